"""The part of a cloud that is drawn. The whole of it stays in the worker."""

import zlib
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import Self

import numpy as np

from spheroid.core.records.arrays import Floats, Integers
from spheroid.core.records.clouds import Cloud, Colours
from spheroid.gui.cloud.document.drawn_mesh import MAX_DRAWN_TRIANGLES, DrawnMesh
from spheroid.gui.cloud.document.region import Mask

MAX_DRAWN_POINTS = 200_000
_MAX_LEFT_OUT = 40_000
_MAX_COORDINATE = 1e100
"""A larger coordinate marks missing or damaged data, and counts as infinite."""
_DENSE_POINTS, _ENOUGH_IF_SMOOTH = 10_000, 3000
_NEIGHBOURS = 12
_MAX_NORMALS = 50_000
"""Normals are estimated for this many points. The others take a neighbour's, which is much quicker."""


@dataclass(frozen=True, eq=False)
class PointSample:
    """A random sample of a cloud's finite points, with what is needed to draw them."""

    points: Floats
    """`(N, 3)` in the file's units, shuffled so that any leading part is a random sample too."""
    normals: Floats
    """`(N, 3)`, for shading: of length 1 where the neighbours lie on a surface, and near 0 in clutter."""
    spacings: Floats
    """`(N,)`: the typical distance to the sixth neighbour, about each point."""
    is_stray: Mask
    """Whether a point is much farther from its neighbours than they are from one another."""
    rows: Integers
    """Each point's row in the cloud."""
    total: int
    """How many finite points the cloud has."""
    notes: tuple[str, ...]
    checksum: int
    """The CRC-32 of the whole cloud's coordinates."""
    colours: Colours | None = None
    """`(N, 3)`, if the file has any."""
    intensity: Floats | None = None
    """`(N,)` on the file's own scale, if it has any."""
    mesh: DrawnMesh | None = None
    """The surface that the points were sampled from, if the file is a mesh."""

    @cached_property
    def is_surface(self) -> bool:
        """Whether the points are many enough, or smooth enough, to be drawn as discs that close up."""
        if len(self.points) < _ENOUGH_IF_SMOOTH or len(self.points) >= _DENSE_POINTS:
            return len(self.points) >= _DENSE_POINTS
        return bool((np.linalg.norm(self.normals, axis=1) > 0.5).mean() > 0.8)

    @classmethod
    def of(cls, cloud: Cloud, kept: Mask | None = None) -> Self:
        """Sample `cloud`, mostly from the rows that are `kept`, so that a small region shows in full."""
        random = np.random.default_rng(0)
        finite = reduce(
            np.logical_and, ((cloud.points > -_MAX_COORDINATE) & (cloud.points < _MAX_COORDINATE)).T
        )

        def some(among: Mask, most: int) -> Integers:
            rows = np.flatnonzero(among)
            return random.choice(rows, min(len(rows), most), replace=False)

        if kept is None:
            rows = some(finite, MAX_DRAWN_POINTS)
        else:
            others = some(finite & ~kept, _MAX_LEFT_OUT)
            rows = random.permutation(np.append(some(finite & kept, MAX_DRAWN_POINTS - len(others)), others))
        points = cloud.points[rows]
        checksum = zlib.crc32(np.ascontiguousarray(cloud.points).data)
        normals, spacings, is_stray = _neighbourhoods(points)
        colours = None if cloud.colours is None else cloud.colours[rows]
        intensity = None if cloud.intensity is None else cloud.intensity[rows]
        mesh = None
        if (
            cloud.mesh
            and len(cloud.mesh.triangles) <= MAX_DRAWN_TRIANGLES
            and np.isfinite(spacings[:1]).any()
        ):
            mesh = DrawnMesh.of(cloud.mesh, cloud.mesh_colours, points, float(np.median(spacings)))
            normals = mesh.point_normals
        total = int(finite.sum())
        return cls(
            points, normals, spacings, is_stray, rows, total, cloud.notes, checksum, colours, intensity, mesh
        )


def _neighbourhoods(points: Floats) -> tuple[Floats, Floats, Mask]:
    """Return PCA normals `(N, 3)` scaled by local flatness, the local spacings, and a mask of strays."""
    from scipy.spatial import KDTree

    # A tree of repeated points takes quadratic time, and some scanners repeat one point by the thousand.
    distinct = np.unique(points[:_MAX_NORMALS], axis=0)
    if len(distinct) <= _NEIGHBOURS:
        return np.zeros(points.shape, np.float32), np.full(len(points), np.inf), np.ones(len(points), bool)
    tree = KDTree(distinct, leafsize=16, balanced_tree=False)
    distances, neighbours = tree.query(distinct, _NEIGHBOURS, eps=0.3, workers=-1)
    patches = distinct[neighbours]
    patches -= patches.mean(axis=1, keepdims=True)
    spreads, directions = np.linalg.eigh(patches.transpose(0, 2, 1) @ patches)
    flatness = np.clip(1.2 - 4 * spreads[:, :1] / np.maximum(spreads[:, 1:2], 1e-300), 0, 1)
    # Clutter is flat here and there by chance, and a crease is not, so the neighbours decide.
    flatness = np.minimum(1.4 * flatness[neighbours].mean(axis=1), 1)
    spacings = np.median(distances[:, 6][neighbours], axis=1)
    away, nearby = tree.query(points, eps=3, workers=-1)
    is_stray = np.maximum(distances[nearby, 6], away) > 1.7 * spacings[nearby]
    normals = (directions[..., 0] * flatness).astype(np.float32)[nearby]
    return normals, spacings[nearby] * min(_MAX_NORMALS / len(points), 1) ** 0.5, is_stray
