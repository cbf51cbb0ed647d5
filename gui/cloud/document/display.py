"""How a cloud and its shapes are shown. Nothing here changes a fit."""

from dataclasses import dataclass, field

from spheroid.core.options import Control, check_options, option
from spheroid.gui.cloud.document.clipping import Clipping

COLOURINGS = ("inlier probability", "signed distance", "shape")


def _switch(label: str, text: str, *, advanced: bool = False) -> bool:
    return option(True, Control(label, text, "switch", advanced=advanced))


@dataclass(frozen=True)
class CloudDisplay:
    """The options under Show, which change only the picture."""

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
    clipping: Clipping = field(default_factory=Clipping)

    def __post_init__(self) -> None:
        check_options(self)
