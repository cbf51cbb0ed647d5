"""What a cloud and the playground share: points, the shapes found in them, and how both are shown."""

import math
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any, TypeVar

import numpy as np

from spheroid.core import fitting
from spheroid.core.records.arrays import Floats
from spheroid.core.records.fits import Fit, Iteration
from spheroid.core.records.measurements import Measurement
from spheroid.gui.cloud.document.display import CloudDisplay
from spheroid.gui.cloud.document.listing import ListedShape, numbered
from spheroid.gui.cloud.document.region import Mask, Region, Vector, kept_mask
from spheroid.gui.cloud.document.result import FitResult, indices_among
from spheroid.gui.cloud.document.sample import PointSample
from spheroid.gui.model.document import Document, Source

_REPLAYED_POINTS = 30_000


@dataclass(frozen=True, kw_only=True)
class FittedState:
    """The part of the undoable state that a cloud and the playground share."""

    display: CloudDisplay = field(default_factory=CloudDisplay)


State = TypeVar("State", bound=FittedState)


@dataclass(frozen=True, eq=False)
class Probe:
    """A clicked point, with its inlier probability, signed distance and foot (nearest point on the shape).

    A point that the lasso left out has no probability. Without a shape there is no foot.
    """

    point: Floats
    probability: float | None = None
    shape_index: int = 0
    distance: float = np.nan
    foot: Floats | None = None


class FittedDocument(Document[State]):
    """A sample of points, the shapes fitted to them, and what is selected or being replayed."""

    def __init__(self, source: Source, first_sample: PointSample, state: State) -> None:
        super().__init__(source, state)
        self.first_sample = first_sample
        self.result: FitResult | None = None
        """The last fit. It stays on screen while its successor is computed."""
        self.error = ""
        """Why there is no result, if a fit failed or was cancelled."""
        self.selection: tuple[int, ...] = ()
        """The indices in `result` of the selected shapes, in the order in which they were chosen."""
        self.step: int | None = None
        """The iteration of the selected shape's run that is shown in place of the result."""
        self.picked: Vector | None = None
        self.orthographic = False
        self._result_request: object = None

    @property
    def request(self) -> Any:
        """The part of the state that the fit depends on."""
        raise NotImplementedError

    @property
    def regions(self) -> tuple[Region, ...]:
        return ()

    @property
    def needs_fit(self) -> bool:
        """Whether the present request has neither a result nor an error yet."""
        return bool(self._result_request != self.request)

    @property
    def sample(self) -> PointSample:
        """The points that are drawn."""
        return (self.result is not None and self.result.sample) or self.first_sample

    @property
    def kept(self) -> Mask:
        """A mask of the sample's points that the regions keep."""
        return _kept_mask(self.sample, self.regions)

    @property
    def listed(self) -> tuple[ListedShape, ...]:
        """The number, name and flags of each shape of `result`."""
        return numbered(self.result.fits if self.result else ())

    @property
    def displayed_shapes(self) -> tuple[ListedShape, ...]:
        """The entry in `listed` of each shape of `displayed`."""
        return self.listed if len(self.displayed or ()) == len(self.listed) else (self.listed[self.selected],)

    @property
    def dimensions(self) -> tuple[Measurement, ...]:
        """The measurements that are drawn on the view."""
        return ()

    @property
    def unit(self) -> str:
        """The symbol of the file's unit of length, or "" if it is not known."""
        return ""

    @property
    def selected(self) -> int:
        """The index of the shape that was selected last, or with no selection of the first."""
        return self.selection[-1] if self.selection else 0

    @property
    def fit(self) -> Fit | None:
        """The selected shape's fit."""
        return self.result[self.selected] if self.result else None

    @property
    def history(self) -> tuple[Iteration, ...]:
        """The EM iterations of the selected shape."""
        return self.fit.history if self.fit else ()

    @property
    def iteration(self) -> Iteration | None:
        """The iteration being replayed, or None while the result is shown."""
        return None if self.step is None else self.history[self.step]

    @property
    def displayed(self) -> FitResult | None:
        """The result or, in a replay, the selected shape or its whole union at that iteration."""
        if self.result and self.fit and self.step is not None:
            is_together = self.result.union and all(
                len(fit.history) == len(self.history) for fit in self.result
            )
            fits = self.result.fits if is_together else (self.fit,)
            return _result_at_step(fits, self.step, self.sample, self.regions)
        return self.result

    @property
    def probe(self) -> Probe | None:
        """The clicked point's details under the displayed shapes."""
        if self.picked is None:
            return None
        point, displayed = np.array(self.picked), self.displayed
        if not displayed:
            return Probe(point)
        rows = self._rows_at(self.picked, displayed)
        index, probability = self.selected if self.step is None else 0, None
        if rows and displayed.nearest[rows[0]] >= 0:
            index, probability = int(displayed.nearest[rows[0]]), float(displayed.probability[rows[0]])
        (distance,), (foot,) = displayed[index].shape.closest_points(point[None])
        is_alone = self.step is not None and len(displayed) == 1
        return Probe(point, probability, self.selected if is_alone else index, distance, foot)

    def label_at(self, point: Vector) -> int | None:
        """Return the index in `result` of the shape that a drawn point belongs to, if any."""
        rows = self._rows_at(point, self.result) if self.result else []
        return (
            int(self.result.labels[rows[0]])
            if self.result and rows and self.result.labels[rows[0]] >= 0
            else None
        )

    def _rows_at(self, point: Vector, result: FitResult) -> list[int]:
        """Return the rows of the sample that are at `point`, and for which `result` has values."""
        points = self.sample.points[: len(result.labels)]
        return [
            row for row in np.flatnonzero(points[:, 0] == point[0]).tolist() if (points[row] == point).all()
        ]

    def invalidate_fit(self) -> None:
        """Mark the result as outdated. It stays on screen until the next one is set."""
        self._result_request = None
        self.notify()

    def set_result(self, request: object, result: FitResult | None, error: str = "") -> None:
        """Record the result or the error of the fit for `request`, which in a drag may be outdated."""
        self.result, self.error, self._result_request = result, error, request
        self.select(*self.selection)

    def select(self, *indices: int) -> None:
        """Select the shapes at those `indices` that exist, and end any replay."""
        self.selection = tuple(index for index in indices if index < len(self.result or ()))
        self.step = None
        self.notify()

    def go_to(self, step: int | None) -> None:
        """Show EM iteration `step`. None, the last step or any later one shows the result."""
        last = len(self.history) - 1
        self.step = None if step is None or max(step, 0) >= last else max(step, 0)
        self.notify()

    def pick(self, point: Vector | None) -> None:
        """Set the clicked point, in file coordinates."""
        self.picked = point
        self.notify()

    def set_orthographic(self, orthographic: bool) -> None:
        self.orthographic = orthographic
        self.notify()


@lru_cache(maxsize=2)
def _kept_mask(sample: PointSample, regions: tuple[Region, ...]) -> Mask:
    return kept_mask(regions, sample.points)


@lru_cache(maxsize=1)
def _result_at_step(
    fits: tuple[Fit, ...], step: int, sample: PointSample, regions: tuple[Region, ...]
) -> FitResult:
    """Return `fits` as they were at iteration `step`, with values for the sample's leading points."""
    kept = _kept_mask(sample, regions)[:_REPLAYED_POINTS]
    then = [
        replace(fit, shape=each.shape, sigma=each.sigma, inlier_fraction=each.inlier_fraction)
        for fit in fits
        for each in fit.history[step : step + 1]
    ]
    if not kept.any():  # The lasso keeps none of the leading points, so use them all.
        kept = ~kept
    labelled = fitting.label_points(sample.points[:_REPLAYED_POINTS][kept], then)
    return FitResult.of(labelled, indices_among(kept))


def round_length(length: float, among: tuple[float, ...] = (1, 1.2, 1.5, 2, 2.5, 3, 4, 5, 6, 8, 10)) -> float:
    """Return the power of ten times one of `among` that is nearest to `length` in ratio."""
    power = 10.0 ** math.floor(math.log10(length))
    return power * min(among, key=lambda each: abs(math.log(each * power / length)))
