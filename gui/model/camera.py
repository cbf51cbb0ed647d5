"""A turntable camera. Scenes are about one unit in radius, with z up."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from spheroid.core.records.arrays import Floats

Size = tuple[int, int]


@dataclass(frozen=True)
class Camera:
    """A camera `distance` from `focus`, at `azimuth` degrees from +x towards +y and `elevation` above."""

    azimuth: float = 0.0
    elevation: float = 0.0
    distance: float = 5.3
    """By default the unit sphere nearly fills the picture."""
    focus: tuple[float, float, float] = (0.0, 0.0, 0.0)
    view_angle: float = 24.0
    """Degrees across the picture's shorter side, so that a framed scene fits a picture of any proportions."""
    orthographic: bool = False
    """Whether everything is drawn at the scale that it would have at the focus."""

    @classmethod
    def inside(cls, azimuth: float, elevation: float) -> Self:
        """Return a camera at the origin that looks out towards `azimuth` and `elevation`."""
        x, y, z = cls(azimuth, elevation).axes[2].tolist()
        return cls(azimuth % 360 - 180, -elevation, 1.0, (x, y, z), view_angle=70.0)

    @classmethod
    def facing(cls, direction: Floats) -> Self:
        """Return a camera that looks at the origin from `direction` `(3,)`."""
        x, y, z = direction
        return cls(math.degrees(math.atan2(y, x)), math.degrees(math.atan2(z, math.hypot(x, y))))

    @cached_property
    def axes(self) -> Floats:
        """Unit rows: the picture's right, its up, and from the focus towards the camera."""
        lon, lat = math.radians(self.azimuth), math.radians(self.elevation)
        right = np.array([-math.sin(lon), math.cos(lon), 0.0])
        back = np.array([math.cos(lat) * math.cos(lon), math.cos(lat) * math.sin(lon), math.sin(lat)])
        return np.array([right, np.cross(back, right), back])

    @property
    def position(self) -> Floats:
        position: Floats = np.array(self.focus) + self.distance * self.axes[2]
        return position

    @property
    def viewpoint(self) -> Floats:
        """Where the lines of sight meet: the position, or if orthographic a point far behind it."""
        viewpoint: Floats = self.position + 1e5 * self.orthographic * self.axes[2]
        return viewpoint

    def focal_length(self, size: Size) -> float:
        """Return the focal length in pixels, for a picture of `size`."""
        return max(min(size), 1) / 2 / math.tan(math.radians(self.view_angle / 2))

    def orbited(self, right: float, up: float) -> Self:
        """Return the camera turned about its focus by `right` and `up` degrees."""
        azimuth = (self.azimuth + right + 180) % 360 - 180
        return replace(self, azimuth=azimuth, elevation=min(max(self.elevation + up, -90), 90))

    def zoomed(self, factor: float, nearest: float) -> Self:
        """Return the camera `factor` times closer to its focus, but no closer than `nearest`."""
        return replace(self, distance=min(max(self.distance / factor, nearest), 1e4))

    def panned(self, right: float, up: float, size: Size) -> Self:
        """Return the camera moved so that the scene shifts by `right` and `up` pixels."""
        x, y, z = self.focus - np.array([right, up]) @ self.axes[:2] * self.distance / self.focal_length(size)
        return replace(self, focus=(float(x), float(y), float(z)))

    def framing(self, points: Floats, size: Size, fill: float) -> Self:
        """Return the camera at these angles in which `points` `(N, 3)` span the share `fill` of a side."""
        seen = points @ self.axes.T
        slopes = fill * np.array(size) / 2 / self.focal_length(size)
        depth = (seen[:, 2].min() + seen[:, 2].max()) / 2
        if self.orthographic:
            seen[:, 2] = depth
        # Find the tightest frustum planes with these slopes. The camera goes where they meet.
        low = (seen[:, :2] - slopes * seen[:, 2:]).min(axis=0)
        high = (seen[:, :2] + slopes * seen[:, 2:]).max(axis=0)
        distance = float(((high - low) / 2 / slopes).max() - depth)
        x, y, z = np.append((low + high) / 2, depth) @ self.axes
        return replace(self, distance=distance if distance > 0 else 1.0, focus=(float(x), float(y), float(z)))

    def project(self, points: Floats, size: Size) -> Floats:
        """Return the pixels `(N, 2)` of `points`, from the lower left. Those behind the camera are NaN."""
        seen = (points - self.position) @ self.axes.T
        depth = self.distance if self.orthographic else np.where(seen[:, 2:] < 0, -seen[:, 2:], np.nan)
        pixels: Floats = np.array(size) / 2 + self.focal_length(size) * seen[:, :2] / depth
        return pixels

    def ray(self, x: float, y: float, size: Size) -> Floats:
        """Return the unit direction through a pixel, counted from the lower left."""
        across = (0, 0) if self.orthographic else (x - size[0] / 2, y - size[1] / 2)
        ray: Floats = np.array([*across, -self.focal_length(size)]) @ self.axes
        return ray / float(np.linalg.norm(ray))

    def eye(self, x: float, y: float, size: Size) -> Floats:
        """Return the origin of the ray through a pixel."""
        if not self.orthographic:
            return self.position
        across = np.array([x - size[0] / 2, y - size[1] / 2]) * self.distance / self.focal_length(size)
        eye: Floats = self.position + across @ self.axes[:2]
        return eye
