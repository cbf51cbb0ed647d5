"""The playground: a generated cloud whose truth is known, and what three methods make of it."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from spheroid.core.fitting.options import SHAPE_NAMES
from spheroid.core.options import Control, check_options, option
from spheroid.core.records.shapes import Shape
from spheroid.gui.cloud.document.fitted import FittedDocument, FittedState
from spheroid.gui.cloud.document.result import Found
from spheroid.gui.cloud.document.sample import Sample
from spheroid.gui.model.document import Source

MOST_POINTS = 10_000
TITLES = {
    "truth": "Truth",
    "surface": "Surface EM",
    "template": "Template EM",
    "least_squares": "Least squares",
}
METHODS = ("surface", "template", "least_squares")


@dataclass(frozen=True)
class Recipe:
    shape: str = option("ellipsoid", Control("Shape", "The true shape.", "choice", choices=SHAPE_NAMES))
    noise: float = option(
        0.03,
        Control("Noise", "Standard deviation, as a share of the shape's radius.", "share", limits=(0, 0.25)),
    )
    outlier_share: float = option(
        0.4, Control("Outliers", "The share of points that are clutter.", "share", limits=(0, 0.95))
    )
    coverage: float = option(
        1.0, Control("Coverage", "The share of the surface that has points on it.", "share", limits=(0.1, 1))
    )
    count: int = option(
        1500, Control("Points", "How many, outliers included.", "integer", limits=(50, MOST_POINTS))
    )
    axis_ratio: int = option(
        2,
        Control(
            "Axis ratio",
            "An ellipsoid's longest axis over its shortest.",
            "integer",
            limits=(1, 10),
            advanced=True,
        ),
    )
    clumped: bool = option(
        False, Control("Clumped outliers", "Gather half of them in dense clumps.", "switch", advanced=True)
    )
    seed: int = option(
        0,
        Control("Seed", "Each gives another pose and other points.", "integer", (), (0, 2**31 - 1), True),
    )

    def __post_init__(self) -> None:
        check_options(self)

    @property
    def suits_template(self) -> bool:
        return self.shape in ("ellipsoid", "sphere")


@dataclass(frozen=True)
class Overlays:
    truth: bool = option(True, Control(TITLES["truth"], "The shape that the points came from.", "switch"))
    surface: bool = option(True, Control(TITLES["surface"], "Spheroid's default method.", "switch"))
    template: bool = option(
        True, Control(TITLES["template"], "The method of Zhao et al., for ellipsoids.", "switch")
    )
    least_squares: bool = option(
        True, Control(TITLES["least_squares"], "Orthogonal distances, with every point alike.", "switch")
    )


@dataclass(frozen=True)
class PlaygroundState(FittedState):
    recipe: Recipe = field(default_factory=Recipe)
    overlays: Overlays = field(default_factory=Overlays)


@dataclass(frozen=True, eq=False)
class Attempt:
    """What one method found."""

    shape: Shape
    errors: Mapping[str, float]
    """By name: in degrees for the angles, and otherwise as a share of the true radius."""
    run: Found | None = None
    """For an EM method."""


@dataclass(frozen=True, eq=False)
class Trial:
    recipe: Recipe
    truth: Shape
    sample: Sample
    attempts: Mapping[str, Attempt]
    """By method. The template's comes last, since it takes longest."""

    @property
    def is_complete(self) -> bool:
        return "template" in self.attempts or not self.recipe.suits_template

    def with_template(self, attempt: Attempt) -> "Trial":
        return replace(self, attempts={**self.attempts, "template": attempt})


class PlaygroundDocument(FittedDocument[PlaygroundState]):
    kind = "playground"

    def __init__(self, source: Source, trial: Trial, state: PlaygroundState) -> None:
        super().__init__(source, trial.sample, state)
        self.followed = "surface"
        """The EM method that colours the points, and whose run is played."""
        self.show_trial(trial)

    @property
    def request(self) -> Recipe:
        return self.state.recipe

    @property
    def method(self) -> str:
        """The followed one, unless it has no answer."""
        return self.followed if self.followed in self.trial.attempts else "surface"

    def show_trial(self, trial: Trial) -> None:
        if trial.sample is not self.first_sample:
            self.picked = None
        self.trial, self.first_sample = trial, trial.sample
        self.follow(self.followed)

    def follow(self, method: str) -> None:
        self.followed = method
        run = self.trial.attempts[self.method].run
        if run is self.result:  # A replay carries on when the template's answer comes.
            self.notify()
        else:
            self.settle(self.trial.recipe, run)

    def overlaid(self) -> dict[str, Shape]:
        """The shapes that are switched on, by name. In a replay the followed one is at its step."""
        shapes = {"truth": self.trial.truth} | {
            name: self.trial.attempts[name].shape for name in METHODS if name in self.trial.attempts
        }
        shapes = {name: shape for name, shape in shapes.items() if getattr(self.state.overlays, name)}
        return shapes | {self.method: self.iteration.shape} if self.iteration else shapes
