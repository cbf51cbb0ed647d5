"""How a cloud and its shapes are shown. Nothing here changes a fit."""

from dataclasses import dataclass, field

from spheroid.core.options import Control, check_options, option
from spheroid.gui.cloud.document.clipping import Clipping

COLOURINGS = ("inlier probability", "signed distance", "shape", "own colours", "intensity", "plain")


def _switch(label: str, text: str, *, advanced: bool = False, default: bool = True) -> bool:
    return option(default, Control(label, text, "switch", advanced=advanced))


def _opacity(label: str, text: str) -> float | None:
    return option(None, Control(label, text, "share", limits=(0, 1)))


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
    points: bool = _switch("Points", "Draw the points, or the mesh.")
    point_opacity: float | None = _opacity(
        "Point opacity", "The opacity of the points or the mesh; auto is opaque, except around solids."
    )
    shapes: bool = _switch("Shapes", "Draw the fitted shapes and their axes.")
    shape_opacity: float | None = _opacity(
        "Shape opacity", "The opacity of the shapes; auto lets the points show."
    )
    outliers: bool = _switch("Outliers", "Draw the points that belong to no shape.")
    beside: bool = _switch("Side by side", "Draw the solids beside the object, not within it.", default=False)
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
    mesh: bool = _switch("Mesh", "Draw a mesh's faces, not the points sampled from them.", advanced=True)
    depth_shading: bool = _switch(
        "Depth shading", "Darken creases and what lies behind an edge, and fade far points.", advanced=True
    )
    dimensions: bool = _switch("Dimensions", "Draw the measurements.", advanced=True)
    left_out: bool = _switch("Points left out", "Draw faintly what the lasso left out.", advanced=True)
    key: bool = _switch("Key", "Draw the colour bar, the legend or the shapes' numbers.", advanced=True)
    marks: bool = _switch("Scale and axes", "Draw a scale bar, and the file's x, y and z.", advanced=True)
    handles: bool = _switch("Clipping handles", "Draw the handles of the box and the section.", advanced=True)
    clipping: Clipping = field(default_factory=Clipping)

    def __post_init__(self) -> None:
        check_options(self)
