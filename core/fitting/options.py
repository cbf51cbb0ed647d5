"""What users can tune in a fit. Free of torch, so that `--help` and the panels can be built from it."""

from dataclasses import dataclass

from spheroid.core.errors import InputError
from spheroid.core.options import Control, check_options, controls, option
from spheroid.core.records.shapes import SHAPES

SHAPE_NAMES = tuple(SHAPES)
MAX_SHAPES = 5000
MAX_SOLIDS = 64
SURFACE_OPTIONS = ("noise", "outlier_share", "min_radius", "max_radius", "radius", "scanner")


@dataclass(frozen=True)
class FitOptions:
    """The options of a fit.

    Every field is a keyword of `fit_many` and, but for `count`, of `fit`. None means automatic.
    """

    shape: str = option(
        "ellipsoid",
        Control(
            "Shape",
            "The shape to fit; auto takes the simplest one that explains the points.",
            "choice",
            choices=(*SHAPE_NAMES, "auto"),
        ),
    )
    count: int | str = option(
        1,
        Control(
            "Count",
            "The most shapes to find, or all; the search stops early when only clutter is left.",
            "integer",
            choices=("all",),
            limits=(1, MAX_SHAPES),
        ),
    )
    method: str = option(
        "surface",
        Control(
            "Method",
            "surface is fast and handles partial scans; template is the paper's own, for ellipsoids; "
            "solid fills a whole object with ellipsoids.",
            "choice",
            choices=("surface", "template", "solid"),
        ),
    )
    noise: float | None = option(
        None, Control("Noise", "Standard deviation of the points about the surface.", "length")
    )
    outlier_share: float | None = option(
        None,
        Control(
            "Outlier share", "The share of the whole cloud that lies on no shape.", "share", limits=(0, 0.99)
        ),
    )
    min_radius: float | None = option(
        None,
        Control("Smallest radius", "Lower limit on the radius or the semi-axes.", "length", advanced=True),
    )
    max_radius: float | None = option(
        None,
        Control("Largest radius", "Upper limit on the radius or the semi-axes.", "length", advanced=True),
    )
    radius: float | None = option(
        None,
        Control("Known radius", "Fix the radius, as for a survey target.", "length", advanced=True),
    )
    noise_model: str = option(
        "auto",
        Control(
            "Noise model",
            "auto finds whether the noise lies along a scanner's line of sight; round is alike all ways.",
            "choice",
            choices=("auto", "round"),
            advanced=True,
        ),
    )
    scanner: tuple[float, float, float] | None = option(
        None,
        Control(
            "Scanner", "Where the scanner stood, as x y z, if the file does not say.", "point", advanced=True
        ),
    )
    effort: str = option(
        "auto",
        Control(
            "Effort",
            "How long to search; auto stops as soon as the answer is clear.",
            "choice",
            choices=("auto", "quick", "thorough"),
            advanced=True,
        ),
    )
    template_size: int | None = option(
        None,
        Control(
            "Template size",
            "Points on the sphere of the template method.",
            "integer",
            limits=(20, 5000),
            advanced=True,
        ),
    )
    accelerate: bool = option(
        True,
        Control("Accelerate", "Extrapolate the template method's steps.", "switch", advanced=True),
    )
    seed: int = option(
        0,
        Control(
            "Seed", "The same seed gives the same result.", "integer", limits=(0, 2**31 - 1), advanced=True
        ),
    )
    device: str = "auto"
    enclose: bool = option(
        False,
        Control(
            "Enclose the object",
            "Make the solid method's union contain the whole object, for collisions.",
            "switch",
        ),
    )

    def __post_init__(self) -> None:
        check_options(self)
        if self.scanner is not None:  # A list or an array would not compare or hash.
            object.__setattr__(self, "scanner", tuple(map(float, self.scanner)))
        if self.method != "surface" and self.shape != "ellipsoid":
            raise InputError(
                f"The {self.method} method fits ellipsoids only. Use the surface method for other shapes."
            )
        if self.method == "solid":
            self._check_solid()
        elif self.enclose:
            raise InputError("Only the solid method can enclose an object.")
        if self.method == "template" and self.count == "all":
            raise InputError(
                "The template method needs a number for the count. Use the surface method to find all shapes."
            )
        low, high = self.min_radius or 0.0, self.max_radius or float("inf")
        if low > high:
            raise InputError(f"The smallest radius, {low:g}, is above the largest, {high:g}.")
        if self.radius is not None and not low <= self.radius <= high:
            raise InputError(f"The known radius, {self.radius:g}, lies outside the limits on the radius.")

    def _check_solid(self) -> None:
        if self.count != "all" and int(self.count) > MAX_SOLIDS:
            raise InputError(f"The solid method fits at most {MAX_SOLIDS} ellipsoids.")
        for name, control, _ in controls(self):
            if name in SURFACE_OPTIONS and getattr(self, name) is not None:
                raise InputError(f"The solid method takes no {control.label.lower()}. Leave it automatic.")

    @property
    def max_shapes(self) -> int:
        """The most shapes to find: `count`, or `MAX_SHAPES` for "all"."""
        return MAX_SHAPES if self.count == "all" else int(self.count)

    @property
    def radius_limits(self) -> tuple[float, float]:
        """The smallest and largest radius allowed; equal for a known radius."""
        return self.radius or self.min_radius or 0.0, self.radius or self.max_radius or float("inf")
