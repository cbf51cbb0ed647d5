"""The playground's document: a generated cloud, its true shape, and three methods' estimates."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from spheroid.core.fitting.options import SHAPE_NAMES
from spheroid.core.options import Control, check_options, option
from spheroid.core.records.shapes import Shape
from spheroid.gui.cloud.document.fitted import FittedDocument, FittedState
from spheroid.gui.cloud.document.result import FitResult
from spheroid.gui.cloud.document.sample import PointSample
from spheroid.gui.model.document import Source

MAX_POINTS = 10_000
TITLES = {
    "truth": "Truth",
    "surface": "Surface EM",
    "template": "Template EM",
    "least_squares": "Least squares",
}
METHODS = ("surface", "template", "least_squares")


@dataclass(frozen=True)
class GeneratorOptions:
    """The options of the generated cloud."""

    shape: str = option("ellipsoid", Control("Shape", "The true shape.", "choice", choices=SHAPE_NAMES))
    noise: float = option(
        0.03,
        Control("Noise", "Standard deviation, as a share of the shape's radius.", "share", limits=(0, 0.25)),
    )
    noise_model: str = option(
        "round",
        Control(
            "Noise model",
            "Alike in all directions; along the rays of a dense scan; or along those of a few lidar rings.",
            "choice",
            choices=("round", "line of sight", "rings"),
        ),
    )
    outlier_share: float = option(
        0.4, Control("Outliers", "The share of points that are clutter.", "share", limits=(0, 0.95))
    )
    coverage: float = option(
        1.0, Control("Coverage", "The share of the surface that has points on it.", "share", limits=(0.1, 1))
    )
    count: int = option(
        1500, Control("Points", "How many, outliers included.", "integer", limits=(50, MAX_POINTS))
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
        """Whether the template method, which fits only ellipsoids, applies."""
        return self.shape in ("ellipsoid", "sphere")


@dataclass(frozen=True)
class Overlays:
    """Which shapes are drawn."""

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
    options: GeneratorOptions = field(default_factory=GeneratorOptions)
    overlays: Overlays = field(default_factory=Overlays)


@dataclass(frozen=True, eq=False)
class Estimate:
    """One method's estimate of the true shape."""

    shape: Shape
    errors: Mapping[str, float]
    """By name: in degrees for the angles, and otherwise as a share of the true radius."""
    run: FitResult | None = None
    """The full result of an EM method. None for least squares."""


@dataclass(frozen=True, eq=False)
class Comparison:
    """A generated cloud, its true shape, and the methods' estimates so far."""

    options: GeneratorOptions
    truth: Shape
    sample: PointSample
    estimates: Mapping[str, Estimate]
    """By method. The template method's is added last, since it takes longest."""

    @property
    def is_complete(self) -> bool:
        """Whether every method that applies has an estimate."""
        return "template" in self.estimates or not self.options.suits_template

    def with_template(self, estimate: Estimate) -> "Comparison":
        return replace(self, estimates={**self.estimates, "template": estimate})


class PlaygroundDocument(FittedDocument[PlaygroundState]):
    kind = "playground"

    def __init__(self, source: Source, comparison: Comparison, state: PlaygroundState) -> None:
        super().__init__(source, comparison.sample, state)
        self.followed = "surface"
        """The EM method that colours the points, and whose run is played."""
        self.set_comparison(comparison)

    @property
    def request(self) -> GeneratorOptions:
        return self.state.options

    @property
    def method(self) -> str:
        """The `followed` method if it has an estimate, and otherwise the surface method."""
        return self.followed if self.followed in self.comparison.estimates else "surface"

    def set_comparison(self, comparison: Comparison) -> None:
        if comparison.sample is not self.first_sample:
            self.picked = None
        self.comparison, self.first_sample = comparison, comparison.sample
        self.follow(self.followed)

    def follow(self, method: str) -> None:
        """Colour the points by an EM method's result, and replay its run."""
        self.followed = method
        run = self.comparison.estimates[self.method].run
        if run is self.result:  # The template method's arrival must not end a replay.
            self.notify()
        else:
            self.set_result(self.comparison.options, run)

    def visible_shapes(self) -> dict[str, Shape]:
        """Return the shapes that are switched on, by name. In a replay, the followed one is at its step."""
        shapes = {"truth": self.comparison.truth} | {
            name: self.comparison.estimates[name].shape
            for name in METHODS
            if name in self.comparison.estimates
        }
        shapes = {name: shape for name, shape in shapes.items() if getattr(self.state.overlays, name)}
        return shapes | {self.method: self.iteration.shape} if self.iteration else shapes
