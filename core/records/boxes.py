"""Labelled spherical boxes."""

from dataclasses import dataclass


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
