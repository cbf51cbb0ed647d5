"""The geometry of fitted shapes, in the input's units."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, fields
from typing import Any, ClassVar

import numpy as np

from spheroid.core.records.arrays import Floats, Integers

_GOLDEN = (5**0.5 - 1) / 2


@dataclass(frozen=True, eq=False)
class Shape(ABC):
    """A surface with its extent. The fields' names are the keys of its JSON."""

    name: ClassVar[str]

    @abstractmethod
    def surface(self, u: Floats, v: Floats) -> Floats:
        """Return points `(..., 3)` at surface coordinates `u` and `v`, each `(..., 1)` and from 0 to 1."""

    def area_element(self, u: Floats, v: Floats) -> Floats:
        """Return the area `(...)` per unit of `u` and `v`, at those surface coordinates."""
        step, here = 1e-3, self.surface(u, v)
        normal = np.cross(self.surface(u + step, v) - here, self.surface(u, v + step) - here)
        area: Floats = np.linalg.norm(normal, axis=-1) / step**2
        return area

    def lattice(self, count: int) -> Floats:
        """Return points `(count, 3)` on a Fibonacci lattice, spread nearly evenly by area over the shape."""
        u, levels = np.meshgrid(np.arange(8) / 8, np.linspace(0, 1, 33))
        ring_area = self.area_element(u[..., None], levels[..., None]).sum(axis=1)
        below = np.r_[0, np.cumsum(ring_area[1:] + ring_area[:-1])]
        index = np.arange(count)[:, None] + 0.5
        return self.surface(index * _GOLDEN % 1, np.interp(index / count * below[-1], below, levels[:, 0]))

    def mesh(self, resolution: int = 64) -> tuple[Floats, Integers]:
        """Return vertices `(V, 3)` and triangles `(T, 3)` that face outwards, with no vertex repeated."""
        steps = np.linspace(0, 1, resolution + 1)
        u, v = np.meshgrid(steps, steps)
        vertices = self.surface(u.reshape(-1, 1), v.reshape(-1, 1))
        index = self._merge_vertices(np.arange(u.size).reshape(u.shape))
        a, b, c, d = index[:-1, :-1], index[:-1, 1:], index[1:, 1:], index[1:, :-1]
        triangles = np.stack([a, b, c, a, c, d], axis=-1).reshape(-1, 3)
        triangles = triangles[(triangles != np.roll(triangles, 1, axis=1)).all(axis=1)]
        used, renumbered = np.unique(triangles, return_inverse=True)
        return vertices[used], renumbered.reshape(-1, 3)

    def _merge_vertices(self, index: Integers) -> Integers:
        """Return the grid of vertex indices with one index for coincident points: by default, the seam's."""
        index[:, -1] = index[:, 0]
        return index

    def to_dict(self) -> dict[str, Any]:
        """Return the shape's name and fields as plain JSON values."""
        values = {item.name: np.asarray(getattr(self, item.name)).tolist() for item in fields(self)}
        return {"shape": self.name, **values}


@dataclass(frozen=True, eq=False)
class _Closed(Shape):
    """A shape whose first and last rows of vertices are its poles."""

    def _merge_vertices(self, index: Integers) -> Integers:
        index[[0, -1]] = index[[0, -1], :1]
        return super()._merge_vertices(index)


@dataclass(frozen=True, eq=False)
class Ellipsoid(_Closed):
    """An ellipsoid. `semi_axes` descend; `axes` holds one unit row for each, and is right-handed."""

    name = "ellipsoid"
    center: Floats
    semi_axes: Floats
    axes: Floats

    @property
    def euler_degrees(self) -> Floats:
        """The paper's alpha, beta and gamma: `axes.T` = Rz(beta) Ry(alpha) Rx(gamma)."""
        q = self.axes.T
        level = np.hypot(q[0, 0], q[1, 0])
        alpha = np.arctan2(-q[2, 0], level)
        if level < 1e-9:  # The long axis is upright, so beta and gamma turn about the same line.
            return np.degrees([alpha, 0.0, np.arctan2(-q[1, 2], q[1, 1])])
        return np.degrees([alpha, np.arctan2(q[1, 0], q[0, 0]), np.arctan2(q[2, 1], q[2, 2])])

    def surface(self, u: Floats, v: Floats) -> Floats:
        return self.center + (_unit_sphere(u, v) * self.semi_axes) @ self.axes

    def to_dict(self) -> dict[str, Any]:
        return {**super().to_dict(), "euler_degrees": self.euler_degrees.tolist()}


@dataclass(frozen=True, eq=False)
class Sphere(_Closed):
    name = "sphere"
    center: Floats
    radius: float

    def surface(self, u: Floats, v: Floats) -> Floats:
        return self.center + self.radius * _unit_sphere(u, v)


@dataclass(frozen=True, eq=False)
class Cylinder(Shape):
    """A cylinder. `center` is the middle of the `length` that the points cover."""

    name = "cylinder"
    center: Floats
    axis: Floats
    radius: float
    length: float

    def surface(self, u: Floats, v: Floats) -> Floats:
        return self.center + (v - 0.5) * self.length * self.axis + self.radius * _ring(self.axis, u)


@dataclass(frozen=True, eq=False)
class Cone(Shape):
    """A cone. `axis` points from the apex into it; the points cover `height_range` along that axis."""

    name = "cone"
    apex: Floats
    axis: Floats
    half_angle_degrees: float
    height_range: Floats

    def surface(self, u: Floats, v: Floats) -> Floats:
        low, high = self.height_range
        taper = np.tan(np.radians(self.half_angle_degrees))
        points: Floats = self.apex + (low + v * (high - low)) * (self.axis + taper * _ring(self.axis, u))
        return points


@dataclass(frozen=True, eq=False)
class Plane(Shape):
    """A plane. The points cover a rectangle about `center`, with sides of `size` along the rows of `axes`."""

    name = "plane"
    center: Floats
    normal: Floats
    axes: Floats
    size: Floats

    def surface(self, u: Floats, v: Floats) -> Floats:
        return self.center + ((np.concatenate([u, v], axis=-1) - 0.5) * self.size) @ self.axes

    def _merge_vertices(self, index: Integers) -> Integers:
        return index


def frame_about(axis: Floats) -> Floats:
    """Return right-handed orthonormal rows `(3, 3)`, the last of which is the unit vector `axis`."""
    first = np.cross(axis, np.eye(3)[np.abs(axis).argmin()])
    first /= np.linalg.norm(first)
    return np.stack([first, np.cross(axis, first), axis])


def canonical_direction(direction: Floats) -> Floats:
    """Return `direction` or its opposite, whichever has its largest component positive."""
    return direction if direction[np.abs(direction).argmax()] > 0 else -direction


def _unit_sphere(u: Floats, v: Floats) -> Floats:
    longitude, latitude = 2 * np.pi * u, np.pi * (v - 0.5)
    return np.concatenate(
        [np.cos(latitude) * np.cos(longitude), np.cos(latitude) * np.sin(longitude), np.sin(latitude)],
        axis=-1,
    )


def _ring(axis: Floats, u: Floats) -> Floats:
    """Return unit vectors that go once around `axis`, anticlockwise, as `u` goes from 0 to 1."""
    first, second, _ = frame_about(axis)
    ring: Floats = np.cos(2 * np.pi * u) * first + np.sin(2 * np.pi * u) * second
    return ring
