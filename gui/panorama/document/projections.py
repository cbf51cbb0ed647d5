"""How each view maps pixels to directions and back. Pixels count from the lower left corner."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from spheroid.core.records.arrays import Floats
from spheroid.core.records.boxes import Box
from spheroid.gui.model.camera import Camera, Size
from spheroid.gui.panorama.document import geometry

Pixel = tuple[float, float]

_INSIDE_SLOPE = math.tan(math.radians(75 / 2))
"""Across half the inside view's shorter side, when the globe is at its usual distance."""
_MOST_ZOOM = 40


@dataclass(frozen=True)
class Lens(ABC):
    size: Size

    @abstractmethod
    def pixels(self, points: Floats) -> Floats:
        """`(..., 2)` for points `(..., 3)`. NaN for those that cannot be seen from here."""

    @abstractmethod
    def toward(self, pixel: Pixel) -> Floats:
        """The unit direction at a pixel. Beside the picture it carries on, so that a drag can too."""

    @property
    @abstractmethod
    def sharpness(self) -> float:
        """Pixels to a degree, in the middle."""

    def covers(self, pixel: Pixel) -> bool:
        return True

    def diagonal(self, start: Pixel, end: Pixel) -> tuple[Floats, Floats, Floats | None]:
        """The opposite corners of the box that a drag means, and which way is up where north is no guide."""
        x, y = (start[0] + end[0]) / 2, (start[1] + end[1]) / 2
        return self.toward(start), self.toward(end), self.toward((x, y + 1)) - self.toward((x, y - 1))


@dataclass(frozen=True)
class GlobeLens(Lens):
    camera: Camera

    def pixels(self, points: Floats) -> Floats:
        pixels = self.camera.project(points.reshape(-1, 3), self.size).reshape(*points.shape[:-1], 2)
        return np.where((geometry.unit(points) @ self.camera.position > 1)[..., None], pixels, np.nan)

    def toward(self, pixel: Pixel) -> Floats:
        nearest, ray = self._passing(pixel)
        depth = math.sqrt(max(1 - float(nearest @ nearest), 0))
        return geometry.unit(nearest - depth * ray)

    @property
    def sharpness(self) -> float:
        return math.radians(self.camera.focal_length(self.size) / max(self.camera.distance - 1, 1e-3))

    def covers(self, pixel: Pixel) -> bool:
        nearest, _ = self._passing(pixel)
        return bool(nearest @ nearest <= 1)

    def _passing(self, pixel: Pixel) -> tuple[Floats, Floats]:
        """Where a pixel's ray is nearest to the centre, and the ray."""
        eye, ray = self.camera.position, self.camera.ray(*pixel, self.size)
        return eye - (eye @ ray) * ray, ray


@dataclass(frozen=True)
class InsideLens(Lens):
    """A pinhole camera at the sphere's centre."""

    lon: float
    lat: float
    focal: float
    roll: float = 0.0

    @classmethod
    def linked(cls, size: Size, gaze: Camera) -> Self:
        """It faces what the globe's camera does, and zooms with it."""
        slope = _INSIDE_SLOPE * max(gaze.distance - 1, 1e-3) / (Camera.distance - 1)
        return cls(size, gaze.azimuth, gaze.elevation, min(size) / 2 / slope)

    @classmethod
    def through(cls, size: Size, box: Box, fill: float) -> Self:
        """It shows the box upright and undistorted."""
        halves = np.tan(np.radians([box.fov_x, box.fov_y]) / 2)
        return cls(size, box.lon, box.lat, float(fill * (np.array(size) / 2 / halves).min()), box.roll)

    @cached_property
    def window(self) -> Box:
        """All that it sees."""
        fov_x, fov_y = (2 * math.degrees(math.atan(side / 2 / self.focal)) for side in self.size)
        return Box(self.lon, self.lat, fov_x, fov_y, self.roll)

    @cached_property
    def _rows(self) -> Floats:
        rows: Floats = geometry.frames([self.window])[0]
        return rows

    def pixels(self, points: Floats) -> Floats:
        seen = points @ self._rows.T
        depth = np.where(seen[..., 2:] > 1e-6, seen[..., 2:], np.nan)
        pixels: Floats = np.array(self.size) / 2 + self.focal * seen[..., :2] / depth
        return pixels

    def toward(self, pixel: Pixel) -> Floats:
        return geometry.unit(np.append(np.array(pixel) - np.array(self.size) / 2, self.focal) @ self._rows)

    @property
    def sharpness(self) -> float:
        return math.radians(self.focal)


@dataclass(frozen=True)
class FlatLens(Lens):
    """The equirectangular image, which scrolls round so that any longitude can be in the middle."""

    zoom: float = 1.0
    lon: float = 0.0
    lat: float = 0.0

    @property
    def sharpness(self) -> float:
        return self.zoom * max(min(self.size[0] / 360, self.size[1] / 180), 1e-3)

    @cached_property
    def reach(self) -> tuple[float, float]:
        """The degrees that are on show to each side of the middle, and above and below it."""
        return min(self.size[0] / 2 / self.sharpness, 180), min(self.size[1] / 2 / self.sharpness, 90)

    def pixels(self, points: Floats) -> Floats:
        offsets = geometry.lon_lat(points) - (self.lon, self.lat)
        offsets[..., 0] = (offsets[..., 0] + 180) % 360 - 180
        pixels: Floats = np.array(self.size) / 2 + self.sharpness * offsets
        return pixels

    def toward(self, pixel: Pixel) -> Floats:
        return geometry.direction(*self.place(pixel))

    def place(self, pixel: Pixel) -> tuple[float, float]:
        """Degrees, of which the longitude runs on past the seam."""
        right, up = self._offset(pixel)
        return self.lon + right, min(max(self.lat + up, -90), 90)

    def covers(self, pixel: Pixel) -> bool:
        return bool((np.abs(self._offset(pixel)) <= self.reach).all())

    def diagonal(self, start: Pixel, end: Pixel) -> tuple[Floats, Floats, Floats | None]:
        (lon, lat), (end_lon, end_lat) = self.place(start), self.place(end)
        rim = min(lat, end_lat, key=abs)
        if abs(end_lon - lon) < 120 or abs(rim) < 30 or lat * end_lat < 0:
            end_lon = min(max(end_lon, lon - 175), lon + 175)
            return self.toward(start), geometry.direction(end_lon, end_lat), None
        # What lies on a pole is smeared along the image's edge, so a drag along there means a box round it.
        cap = Box(0, math.copysign(90, rim), 180 - 2 * abs(rim), 180 - 2 * abs(rim))
        first, _, second, _ = geometry.unit(geometry.corners([cap])[0])
        return first, second, geometry.frames([cap])[0, 1]

    def panned(self, right: float, up: float) -> Self:
        """The lens under which the image has moved by so many pixels."""
        spare = 90 - self.reach[1]
        lat = min(max(self.lat - up / self.sharpness, -spare), spare)
        return replace(self, lon=math.remainder(self.lon - right / self.sharpness, 360), lat=lat)

    def zoomed(self, factor: float, about: Pixel) -> Self:
        zoom = min(max(self.zoom * factor, 1), _MOST_ZOOM)
        if zoom == 1:
            return type(self)(self.size)
        right, up = (np.array(about) - np.array(self.size) / 2) * (1 - zoom / self.zoom)
        return replace(self, zoom=zoom).panned(float(right), float(up))

    def _offset(self, pixel: Pixel) -> tuple[float, float]:
        return (pixel[0] - self.size[0] / 2) / self.sharpness, (pixel[1] - self.size[1] / 2) / self.sharpness
