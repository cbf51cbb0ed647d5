"""What a cloud and the playground share: points, the shapes found in them, and how both are shown."""

import math
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any, TypeVar

import numpy as np

from spheroid.core.options import Control, check_options, option
from spheroid.core.records.arrays import Floats
from spheroid.core.records.feet import distances_and_feet
from spheroid.core.records.fits import Fit, Iteration
from spheroid.gui.cloud.document.region import Mask, Region, Vector, kept_by
from spheroid.gui.cloud.document.result import Found, judged, places_among
from spheroid.gui.cloud.document.sample import Sample
from spheroid.gui.model.document import Document, Source

COLOURINGS = ("inlier probability", "signed distance", "shape")
_REPLAYED_POINTS = 30_000


def _switch(label: str, text: str, *, advanced: bool = False) -> bool:
    return option(True, Control(label, text, "switch", advanced=advanced))


@dataclass(frozen=True)
class CloudDisplay:
    colour: str | None = option(
        None,
        Control(
            "Colour by",
            "What the colours tell; auto is the inlier probability, or with several shapes the shape.",
            "choice",
            choices=COLOURINGS,
        ),
    )
    outliers: bool = _switch("Outliers", "Draw the points that belong to no shape.")
    shapes: bool = _switch("Shapes", "Draw the fitted shapes and their axes.")
    point_size: int | None = option(
        None,
        Control("Point size", "In pixels; auto lets the points just touch.", "integer", (), (1, 12), True),
    )
    distance_range: float | None = option(
        None,
        Control(
            "Distance range",
            "The signed distance at the colour bar's ends; auto is about three times the noise.",
            "length",
            advanced=True,
        ),
    )
    up: str = option(
        "auto",
        Control(
            "Up",
            "The axis of the file that points up; auto goes by the format and the coordinates.",
            "choice",
            choices=("auto", "z", "y", "x", "-z", "-y", "-x"),
            advanced=True,
        ),
    )
    left_out: bool = _switch("Points left out", "Draw faintly what the lasso left out.", advanced=True)
    key: bool = _switch("Colour bar", "Draw the colour bar or the legend.", advanced=True)
    marks: bool = _switch("Scale and axes", "Draw a scale bar, and the file's x, y and z.", advanced=True)

    def __post_init__(self) -> None:
        check_options(self)


@dataclass(frozen=True, kw_only=True)
class FittedState:
    display: CloudDisplay = field(default_factory=CloudDisplay)


State = TypeVar("State", bound=FittedState)


@dataclass(frozen=True, eq=False)
class Probe:
    """A clicked point. One that was left out has no probability, and without a shape there is no foot."""

    point: Floats
    probability: float | None = None
    shape_index: int = 0
    distance: float = np.nan
    foot: Floats | None = None


class FittedDocument(Document[State]):
    def __init__(self, source: Source, first_sample: Sample, state: State) -> None:
        super().__init__(source, state)
        self.first_sample = first_sample
        self.result: Found | None = None
        """The last fit. It stays on screen while its successor is computed."""
        self.problem = ""
        """Why there is no result, where a fit failed or was cancelled."""
        self.selected = 0
        self.step: int | None = None
        """The iteration of the selected shape's run that is shown in place of the result."""
        self.picked: Vector | None = None
        self.orthographic = False
        self._settled_for: object = None

    @property
    def request(self) -> Any:
        """The part of the state that the fit depends on."""
        raise NotImplementedError

    @property
    def regions(self) -> tuple[Region, ...]:
        return ()

    @property
    def needs_fit(self) -> bool:
        return bool(self._settled_for != self.request)

    @property
    def sample(self) -> Sample:
        return (self.result is not None and self.result.sample) or self.first_sample

    @property
    def kept(self) -> Mask:
        """Which points of the sample the lasso has left in."""
        return _kept(self.sample, self.regions)

    @property
    def fit(self) -> Fit | None:
        return self.result[self.selected] if self.result else None

    @property
    def history(self) -> tuple[Iteration, ...]:
        return self.fit.history if self.fit else ()

    @property
    def iteration(self) -> Iteration | None:
        return None if self.step is None else self.history[self.step]

    @property
    def shown(self) -> Found | None:
        """The result, or in a replay the selected shape alone, as it stood at that step."""
        if self.fit and self.iteration:
            return _replayed(self.fit, self.iteration, self.sample, self.regions)
        return self.result

    @property
    def probe(self) -> Probe | None:
        if self.picked is None:
            return None
        point, shown = np.array(self.picked), self.shown
        if not shown:
            return Probe(point)
        points = self.sample.points[: len(shown.labels)]
        rows = [row for row in np.flatnonzero(points[:, 0] == point[0]) if (points[row] == point).all()]
        index, probability = self.selected if self.step is None else 0, None
        if rows and shown.nearest[rows[0]] >= 0:
            index, probability = int(shown.nearest[rows[0]]), float(shown.probability[rows[0]])
        (distance,), (foot,) = distances_and_feet(shown[index].shape, point[None])
        return Probe(point, probability, index if self.step is None else self.selected, distance, foot)

    def expect_fit(self) -> None:
        self._settled_for = None
        self.notify()

    def settle(self, request: object, result: Found | None, problem: str = "") -> None:
        """Record how a fit ended. In a drag, its `request` may be a step behind the present one."""
        self.result, self.problem, self._settled_for = result, problem, request
        self.select(self.selected if self.selected < len(result or ()) else 0)

    def select(self, index: int) -> None:
        self.selected, self.step = index, None
        self.notify()

    def go_to(self, step: int | None) -> None:
        """The last step, and any beyond it, is the result."""
        last = len(self.history) - 1
        self.step = None if step is None or max(step, 0) >= last else max(step, 0)
        self.notify()

    def pick(self, point: Vector | None) -> None:
        self.picked = point
        self.notify()

    def set_orthographic(self, orthographic: bool) -> None:
        self.orthographic = orthographic
        self.notify()


@lru_cache(maxsize=2)
def _kept(sample: Sample, regions: tuple[Region, ...]) -> Mask:
    return kept_by(regions, sample.points)


@lru_cache(maxsize=1)
def _replayed(fit: Fit, step: Iteration, sample: Sample, regions: tuple[Region, ...]) -> Found:
    kept = _kept(sample, regions)[:_REPLAYED_POINTS]
    then = replace(fit, shape=step.shape, sigma=step.sigma, inlier_fraction=step.inlier_fraction)
    if not kept.any():
        kept = ~kept
    return Found.of(judged([then], sample.points[:_REPLAYED_POINTS][kept]), places_among(kept))


def shape_title(index: int, fit: Fit) -> str:
    return f"{fit.shape.name.capitalize()} {index + 1}"


def rounded(length: float, among: tuple[float, ...] = (1, 1.2, 1.5, 2, 2.5, 3, 4, 5, 6, 8, 10)) -> float:
    """The nearest length that is a power of ten times one of `among`."""
    power = 10.0 ** math.floor(math.log10(length))
    return power * min(among, key=lambda each: abs(math.log(each * power / length)))
