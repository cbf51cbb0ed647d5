"""The meshes that are drawn for a scene's shapes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from spheroid.core.records.arrays import Floats, Integers
from spheroid.core.records.meshes import Mesh, join_meshes
from spheroid.core.records.shapes import Shape
from spheroid.gui.cloud.document.drawn_mesh import vertex_normals

_GRID = [each.reshape(-1, 1) for each in np.mgrid[0.125:1:0.25, 0.125:1:0.25]]


@dataclass(frozen=True, eq=False)
class Surfaces:
    """The covered parts of one or more shapes, as one mesh in file coordinates."""

    mesh: Mesh
    owners: Integers
    """The index of each vertex's shape."""
    normals: Floats
    """Each vertex's outward unit normal `(V, 3)`."""
    outline: Integers
    """The vertices `(E, 2)` of each edge on the boundary."""
    centres: Floats
    """The middle `(shapes, 3)` of each whole shape."""

    @classmethod
    def of(cls, shape: Shape, mesh: Mesh) -> Self:
        """Return the surface of one shape, of which `mesh` is the covered part."""
        offsets = mesh.vertices - mesh.vertices[0]
        normals = vertex_normals(Mesh(offsets / (np.abs(offsets).max() or 1), mesh.triangles))
        mesh, owners = Mesh(mesh.vertices, mesh.triangles.astype(np.int32)), np.zeros(len(normals), np.int32)
        centre = shape.surface(*_GRID).mean(axis=0, keepdims=True)
        return cls(mesh, owners, normals.astype(np.float32), mesh.boundary()[:, :2], centre)

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        """Return the surfaces of single shapes as one."""
        mesh, owners = join_meshes([part.mesh for part in parts])
        starts = np.searchsorted(owners, np.arange(len(parts)))
        return cls(
            mesh,
            owners,
            np.concatenate([part.normals for part in parts]),
            np.concatenate([part.outline + start for part, start in zip(parts, starts, strict=True)]),
            np.concatenate([part.centres for part in parts]),
        )

    def moved_onto(self, shape: Shape) -> Self:
        """Return one shape's surface with each vertex at its closest point of `shape`, which is near by."""
        return replace(self, mesh=Mesh(shape.closest_points(self.mesh.vertices)[1], self.mesh.triangles))
