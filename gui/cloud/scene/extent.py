"""The room that a cloud takes up, and the clipping box and section that suit it at first."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Self

import numpy as np

from spheroid.core.records.arrays import Floats
from spheroid.core.records.shapes import Plane, Shape, frame_about
from spheroid.gui.cloud.document.clipping import ClippingBox, SectionPlane
from spheroid.gui.cloud.document.region import vector
from spheroid.gui.cloud.document.sample import PointSample
from spheroid.gui.cloud.scene.transform import SceneTransform
from spheroid.gui.model.camera import Camera

_POINTS = 20_000
_FARTHEST = 5
"""In scene units. Points beyond this are taken for strays."""
_OPENED, _MARGIN = 0.15, 0.03
"""The shares of the cloud's size that a new box cuts from its near sides, and adds to its far ones."""


@dataclass(frozen=True, eq=False)
class Extent:
    """Points `(N, 3)` that span a cloud, and the axes `(3, 3)` of its walls, both in the scene."""

    points: Floats
    axes: Floats
    transform: SceneTransform

    @classmethod
    @lru_cache(maxsize=1)
    def of(cls, sample: PointSample, transform: SceneTransform) -> Self:
        points, normals = transform.apply(sample.points[:_POINTS]), transform.turn(sample.normals[:_POINTS])
        # Walls at right angles agree on four times their heading. Without walls, the axes are the file's.
        headings = (normals[:, 0] + 1j * normals[:, 1]).astype(complex) ** 4
        has_walls = abs(headings.sum()) > max(0.5 * np.abs(headings).sum(), 0.02 * len(normals))
        axes = turn_about_z(float(np.angle(headings.sum())) / 4 if has_walls else 0)
        return cls(points[np.linalg.norm(points, axis=1) < _FARTHEST], axes, transform)

    def starting_box(self, camera: Camera) -> ClippingBox:
        """Return a box along the walls that cuts open the cloud's sides near the camera."""
        low, high = self._bounds(self.axes)
        sizes, is_near = (high - low).clip(0.05), self.axes @ camera.axes[2] > 0
        # A thin cloud, such as a wall, would vanish if its near side were cut.
        near, far = np.where(sizes > 0.1 * sizes.max(), -_OPENED, _MARGIN) * sizes, _MARGIN * sizes
        low, high = low - np.where(is_near, far, near), high + np.where(is_near, near, far)
        first, second, third = map(vector, self.axes @ self.transform.rotation)
        centre = vector(self.transform.restore((low + high) / 2 @ self.axes))
        return ClippingBox(centre, (first, second, third), vector(self.transform.radius * (high - low) / 2))

    def starting_section(self, camera: Camera, across: str | None = None) -> SectionPlane:
        """Return a section through the cloud's middle that removes the half near the camera.

        It cuts `across` the file's "x", "y" or "z", or the "view"; by default, along the nearest wall.
        """
        back, rotation = camera.axes[2], self.transform.rotation
        if across in ("x", "y", "z"):
            choices = rotation.T[["xyz".index(across)]]
        else:
            choices = back[None] if across == "view" else self.axes
        normal = choices[np.abs(choices @ back).argmax()]
        axes = self._axes_about(normal if normal @ back >= 0 else -normal)
        middle = np.mean(self._bounds(axes), axis=0) @ axes
        return SectionPlane(vector(self.transform.restore(middle)), vector(axes[2] @ rotation))

    def section_through(self, shape: Shape, camera: Camera) -> SectionPlane:
        """Return a section along the shape's axis or through its centre. For a plane, it is the default."""
        section, back = self.starting_section(camera), camera.axes[2] @ self.transform.rotation
        if isinstance(shape, Plane):
            return section
        normal = np.array(section.normal)
        if (axis := getattr(shape, "axis", None)) is not None:
            normal = back - (back @ axis) * axis
            normal = normal if np.linalg.norm(normal) > 1e-3 else frame_about(axis)[0]
        u, v = (each.reshape(-1, 1) for each in np.mgrid[0.125:1:0.25, 0.125:1:0.25])
        return SectionPlane(vector(shape.surface(u, v).mean(axis=0)), vector(normal / np.linalg.norm(normal)))

    def depths(self, section: SectionPlane) -> tuple[float, float]:
        """Return the heights of the cloud's two ends over the section, in the file's units."""
        point, normal = self._in_scene(section)
        heights = (self.points - point) @ normal
        return self.transform.radius * (heights.min() - 1e-3), self.transform.radius * (heights.max() + 1e-3)

    def corners(self, section: SectionPlane) -> Floats:
        """Return the scene corners `(4, 3)` of a rectangle about the cloud, in the section's plane."""
        point, normal = self._in_scene(section)
        axes = self._axes_about(normal)
        low, high = self._bounds(axes[:2])
        margin = _MARGIN * (high - low).max()
        (left, bottom), (right, top) = low - margin, high + margin
        corners = np.array([(left, bottom), (right, bottom), (right, top), (left, top)])
        return np.asarray(corners @ axes[:2] + (point @ normal) * normal)

    def _in_scene(self, section: SectionPlane) -> tuple[Floats, Floats]:
        return self.transform.apply(np.array(section.point)), self.transform.turn(np.array(section.normal))

    def _bounds(self, axes: Floats) -> tuple[Floats, Floats]:
        along = axes @ self.points.T
        return along.min(axis=1), along.max(axis=1)

    def _axes_about(self, normal: Floats) -> Floats:
        """Return three unit rows that end in `normal`. The first is level, and along a wall if it can be."""
        level = np.cross((0, 0, 1) if abs(normal[2]) < 0.9 else self.axes[1], normal)
        level /= np.linalg.norm(level)
        return np.array([level, np.cross(normal, level), normal])


def turn_about_z(angle: float) -> Floats:
    """Return the matrix that turns row vectors by `angle` radians."""
    cos, sin = np.cos(angle), np.sin(angle)
    return np.array([[cos, sin, 0], [-sin, cos, 0], [0, 0, 1]])
