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
    document: Document[Any]
    count: int = 72
    seconds_each: float = 0.07


@dataclass(frozen=True)
class Film:
    frames: Sequence[Still]
    seconds_each: float
    framed_on: Document[Any]
    """The document as the user sees it, whose camera every frame takes."""


@dataclass(frozen=True)
class Screenshot:
    """The window, in which the 3-D view is drawn afresh at the picture's resolution."""

    window: "Image.Image"
    document: Document[Any] | None
    view: tuple[int, int, int, int]
    """Its left, top, width and height."""
    zoom: float


Subject = Still | Orbit | Film | Screenshot


def formats_for(kind: type) -> tuple[str, ...]:
    if issubclass(kind, Orbit | Film):
        return ("GIF",)
    return VECTORS + PIXELS if issubclass(kind, Chart | Drawing) else PIXELS


def format_of(path: Path, allowed: Sequence[str], *, transparent: bool = False) -> str:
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
    subject: Subject
    size: Size
    palette: Palette = LIGHT
    transparent: bool = False
    angles: tuple[float, float] | None = None
    """The azimuth and elevation from which to frame a document, in place of its camera."""
