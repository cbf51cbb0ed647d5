"""Labelled spherical boxes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from unicodedata import normalize


def folded(name: str) -> str:
    """The same for labels or file names that differ only in case, or in how accents and spaces are coded."""
    return normalize("NFKC", name).casefold()


@dataclass(frozen=True)
class Box:
    """A rectangle on the plane that touches the sphere at `lon`, `lat`. All five numbers are degrees."""

    lon: float
    lat: float
    fov_x: float
    fov_y: float
    roll: float = 0.0
    label: str = "object"
    score: float | None = None
    crowd: bool = False

    @property
    def angles(self) -> tuple[float, float, float, float, float]:
        """The five numbers in the order that `core.sphere` takes them."""
        return self.lon, self.lat, self.fov_x, self.fov_y, self.roll


@dataclass(frozen=True)
class CocoImage:
    """How a COCO file lists an image."""

    id: int | str
    file_name: str
    width: int | None = None
    height: int | None = None


@dataclass(frozen=True)
class Dataset:
    """The boxes of each image, by its absolute path, with the numbers by which other formats know them."""

    images: Mapping[Path, Sequence[Box]]
    coco_images: Mapping[Path, CocoImage] = field(default_factory=dict)
    coco_classes: Mapping[str, int] = field(default_factory=dict)
    indoor_classes: Mapping[str, int] = field(default_factory=dict)
    format: str = "spheroid"
    sources: tuple[Path, ...] = ()
    """The files that it was read from."""
    warnings: tuple[str, ...] = ()

    @property
    def boxes(self) -> list[Box]:
        return [box for boxes in self.images.values() for box in boxes]
