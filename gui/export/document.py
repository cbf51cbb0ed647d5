"""A request for a picture: what to draw, how large, on what, and the formats that can hold it."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from spheroid.core.errors import InputError
from spheroid.gui.model.camera import Size
from spheroid.gui.model.document import Document
from spheroid.gui.model.exports import Chart, Drawing, Still
from spheroid.gui.model.palette import LIGHT, Palette

if TYPE_CHECKING:
    from PIL import Image

SMALLEST_SIDE, LARGEST_SIDE, LARGEST_GIF_SIDE = 16, 8192, 1600
FORMATS = {
    "PNG": (".png",),
    "JPEG": (".jpg", ".jpeg"),
    "TIFF": (".tif", ".tiff"),
    "SVG": (".svg",),
    "PDF": (".pdf",),
    "GIF": (".gif",),
}
PIXELS, VECTORS, OPAQUE = ("PNG", "JPEG", "TIFF"), ("SVG", "PDF"), ("JPEG", "GIF")


@dataclass(frozen=True)
class Orbit:
    """An animation of one turn of the camera about a document, in `count` frames."""

    document: Document[Any]
    count: int = 72
    seconds_each: float = 0.07


@dataclass(frozen=True)
class FrameSequence:
    """An animation of given frames."""

    frames: Sequence[Still]
    seconds_each: float
    camera_document: Document[Any]
    """The document as the user sees it, whose camera every frame takes."""


@dataclass(frozen=True)
class Screenshot:
    """An image of the window. Its 3-D view is drawn again from `document` at the image's resolution."""

    window: "Image.Image"
    document: Document[Any] | None
    view: tuple[int, int, int, int]
    """The 3-D view's left, top, width and height in the image."""
    zoom: float


ExportContent = Still | Orbit | FrameSequence | Screenshot


def formats_for(kind: type) -> tuple[str, ...]:
    """Return the names of the formats that can hold content of class `kind`."""
    if issubclass(kind, Orbit | FrameSequence):
        return ("GIF",)
    return VECTORS + PIXELS if issubclass(kind, Chart | Drawing) else PIXELS


def format_of(path: Path, allowed: Sequence[str], *, transparent: bool = False) -> str:
    """Return the one of the `allowed` formats that the path's suffix names, or raise an InputError."""
    name = next((name for name in allowed if path.suffix.lower() in FORMATS[name]), None)
    if name is None:
        suffixes = ", ".join(FORMATS[name][0] for name in allowed)
        raise InputError(
            f"{path}: this is saved as {', '.join(allowed)}, so the name must end in {suffixes}."
        )
    if transparent and name in OPAQUE:
        raise InputError(f"{path}: {name} cannot have a transparent background. Use PNG or TIFF.")
    return name


@dataclass(frozen=True)
class ExportRequest:
    content: ExportContent
    size: Size
    palette: Palette = LIGHT
    transparent: bool = False
    angles: tuple[float, float] | None = None
    """The azimuth and elevation from which to frame a document, in place of its camera."""
