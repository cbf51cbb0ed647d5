"""The clipping box and the section plane, which hide a part of the picture. Both are in file coordinates."""

from dataclasses import dataclass

import numpy as np

from spheroid.core.records.arrays import Floats
from spheroid.gui.cloud.document.region import Mask, Vector


@dataclass(frozen=True)
class ClippingBox:
    """A box, outside which nothing is drawn."""

    center: Vector
    axes: tuple[Vector, Vector, Vector]
    """Unit rows, along its edges."""
    half_sizes: Vector


@dataclass(frozen=True)
class SectionPlane:
    """A plane that hides everything on the side to which its unit `normal` points."""

    point: Vector
    normal: Vector
    thickness: float | None = None
    """If given, only a slice this thick is drawn, behind the plane."""


@dataclass(frozen=True)
class Clipping:
    """The part of space that is drawn."""

    box: ClippingBox | None = None
    section: SectionPlane | None = None

    def __bool__(self) -> bool:
        return bool(self.box or self.section)

    def planes(self) -> tuple[Floats, Floats]:
        """Return a point on each bounding plane `(P, 3)`, and its outward unit normal `(P, 3)`."""
        points, normals = [np.zeros((0, 3))], [np.zeros((0, 3))]
        if box := self.box:
            outwards = np.concatenate([box.axes, np.negative(box.axes)])
            points.append(box.center + np.tile(box.half_sizes, 2)[:, None] * outwards)
            normals.append(outwards)
        if section := self.section:
            point, normal = np.array([section.point]), np.array([section.normal])
            points.append(point)
            normals.append(normal)
            if section.thickness:
                points.append(point - section.thickness * normal)
                normals.append(-normal)
        return np.concatenate(points), np.concatenate(normals)

    def contains(self, points: Floats) -> Mask:
        """Return a mask of the `points` `(N, 3)` that are not clipped away."""
        inside = np.ones(len(points), dtype=bool)
        for point, normal in zip(*self.planes(), strict=True):
            inside &= np.einsum("ij,j->i", points, normal) <= point @ normal
        return inside
