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
"""The tangent of half the inside view's narrower field of view, at the default zoom."""
_MAX_ZOOM = 40


@dataclass(frozen=True)
class Projection(ABC):
    """The mapping between directions and the pixels of a view of `size`."""

    size: Size

    @abstractmethod
    def pixels(self, points: Floats) -> Floats:
        """Return the pixels `(..., 2)` of points `(..., 3)`, or NaN for those that are hidden."""

    @abstractmethod
    def direction_at(self, pixel: Pixel) -> Floats:
        """Return the unit vector at a pixel. It extends beyond the image, so that a drag can too."""

    @property
    @abstractmethod
    def pixels_per_degree(self) -> float:
        """The scale at the middle of the view."""

    def covers(self, pixel: Pixel) -> bool:
        """Return whether the panorama is drawn at `pixel`."""
        return True

    def diagonal(self, start: Pixel, end: Pixel) -> tuple[Floats, Floats, Floats | None]:
        """Return two opposite corners of the box that a drag spans, and an up vector for near the poles."""
        x, y = (start[0] + end[0]) / 2, (start[1] + end[1]) / 2
        return (
            self.direction_at(start),
            self.direction_at(end),
            self.direction_at((x, y + 1)) - self.direction_at((x, y - 1)),
        )


@dataclass(frozen=True)
class GlobeProjection(Projection):
    """The unit sphere as a perspective camera sees it from outside."""

    camera: Camera

    def pixels(self, points: Floats) -> Floats:
        pixels = self.camera.project(points.reshape(-1, 3), self.size).reshape(*points.shape[:-1], 2)
        return np.where((geometry.unit(points) @ self.camera.position > 1)[..., None], pixels, np.nan)

    def direction_at(self, pixel: Pixel) -> Floats:
        nearest, ray = self._closest_approach(pixel)
        depth = math.sqrt(max(1 - float(nearest @ nearest), 0))
        return geometry.unit(nearest - depth * ray)

    @property
    def pixels_per_degree(self) -> float:
        return math.radians(self.camera.focal_length(self.size) / max(self.camera.distance - 1, 1e-3))

    def covers(self, pixel: Pixel) -> bool:
        nearest, _ = self._closest_approach(pixel)
        return bool(nearest @ nearest <= 1)

    def _closest_approach(self, pixel: Pixel) -> tuple[Floats, Floats]:
        """Return the point of a pixel's ray that is nearest to the origin, and the ray's direction."""
        eye, ray = self.camera.position, self.camera.ray(*pixel, self.size)
        return eye - (eye @ ray) * ray, ray


@dataclass(frozen=True)
class InsideProjection(Projection):
    """A pinhole camera at the sphere's centre."""

    lon: float
    lat: float
    focal: float
    roll: float = 0.0

    @classmethod
    def from_camera(cls, size: Size, camera: Camera) -> Self:
        """Return the projection that faces the point that the globe's camera does, and zooms with it."""
        slope = _INSIDE_SLOPE * max(camera.distance - 1, 1e-3) / (Camera.distance - 1)
        return cls(size, camera.azimuth, camera.elevation, min(size) / 2 / slope)

    @classmethod
    def fitted_to(cls, size: Size, box: Box, fill: float) -> Self:
        """Return the projection in which `box` is upright, undistorted and `fill` of the view's size."""
        halves = np.tan(np.radians([box.fov_x, box.fov_y]) / 2)
        return cls(size, box.lon, box.lat, float(fill * (np.array(size) / 2 / halves).min()), box.roll)

    @cached_property
    def view_box(self) -> Box:
        """The box that exactly fills the view."""
        fov_x, fov_y = (2 * math.degrees(math.atan(side / 2 / self.focal)) for side in self.size)
        return Box(self.lon, self.lat, fov_x, fov_y, self.roll)

    @cached_property
    def _frame(self) -> Floats:
        rows: Floats = geometry.frames([self.view_box])[0]
        return rows

    def pixels(self, points: Floats) -> Floats:
        seen = points @ self._frame.T
        depth = np.where(seen[..., 2:] > 1e-6, seen[..., 2:], np.nan)
        pixels: Floats = np.array(self.size) / 2 + self.focal * seen[..., :2] / depth
        return pixels

    def direction_at(self, pixel: Pixel) -> Floats:
        return geometry.unit(np.append(np.array(pixel) - np.array(self.size) / 2, self.focal) @ self._frame)

    @property
    def pixels_per_degree(self) -> float:
        return math.radians(self.focal)


@dataclass(frozen=True)
class FlatProjection(Projection):
    """The equirectangular image, which scrolls round so that any longitude can be in the middle."""

    zoom: float = 1.0
    lon: float = 0.0
    lat: float = 0.0

    @property
    def pixels_per_degree(self) -> float:
        return self.zoom * max(min(self.size[0] / 360, self.size[1] / 180), 1e-3)

    @cached_property
    def half_span(self) -> tuple[float, float]:
        """The degrees shown from the middle to the sides, and from the middle to the top."""
        return min(self.size[0] / 2 / self.pixels_per_degree, 180), min(
            self.size[1] / 2 / self.pixels_per_degree, 90
        )

    def pixels(self, points: Floats) -> Floats:
        offsets = geometry.lon_lat(points) - (self.lon, self.lat)
        offsets[..., 0] = (offsets[..., 0] + 180) % 360 - 180
        pixels: Floats = np.array(self.size) / 2 + self.pixels_per_degree * offsets
        return pixels

    def direction_at(self, pixel: Pixel) -> Floats:
        return geometry.direction(*self.lon_lat_at(pixel))

    def lon_lat_at(self, pixel: Pixel) -> tuple[float, float]:
        """Return the longitude and latitude at a pixel. The longitude is not wrapped at the seam."""
        right, up = self._offset(pixel)
        return self.lon + right, min(max(self.lat + up, -90), 90)

    def covers(self, pixel: Pixel) -> bool:
        return bool((np.abs(self._offset(pixel)) <= self.half_span).all())

    def diagonal(self, start: Pixel, end: Pixel) -> tuple[Floats, Floats, Floats | None]:
        (lon, lat), (end_lon, end_lat) = self.lon_lat_at(start), self.lon_lat_at(end)
        rim = min(lat, end_lat, key=abs)
        if abs(end_lon - lon) < 120 or abs(rim) < 30 or lat * end_lat < 0:
            end_lon = min(max(end_lon, lon - 175), lon + 175)
            return self.direction_at(start), geometry.direction(end_lon, end_lat), None
        # A pole is stretched along the image's edge, so a long drag there means a box round the pole.
        cap = Box(0, math.copysign(90, rim), 180 - 2 * abs(rim), 180 - 2 * abs(rim))
        first, _, second, _ = geometry.unit(geometry.corners([cap])[0])
        return first, second, geometry.frames([cap])[0, 1]

    def panned(self, right: float, up: float) -> Self:
        """Return the projection after the image has been dragged by so many pixels."""
        lat_limit = 90 - self.half_span[1]
        lat = min(max(self.lat - up / self.pixels_per_degree, -lat_limit), lat_limit)
        return replace(self, lon=math.remainder(self.lon - right / self.pixels_per_degree, 360), lat=lat)

    def zoomed(self, factor: float, about: Pixel) -> Self:
        """Return the projection zoomed by `factor`, with the pixel `about` staying in place."""
        zoom = min(max(self.zoom * factor, 1), _MAX_ZOOM)
        if zoom == 1:
            return type(self)(self.size)
        right, up = (np.array(about) - np.array(self.size) / 2) * (1 - zoom / self.zoom)
        return replace(self, zoom=zoom).panned(float(right), float(up))

    def _offset(self, pixel: Pixel) -> tuple[float, float]:
        """Return a pixel's offset from the middle of the view, in degrees."""
        return (pixel[0] - self.size[0] / 2) / self.pixels_per_degree, (
            pixel[1] - self.size[1] / 2
        ) / self.pixels_per_degree
