"""A file's mesh, prepared for drawing in the colours of the points that were sampled from it."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from spheroid.core.records.arrays import Floats, Integers
from spheroid.core.records.clouds import Colours
from spheroid.core.records.meshes import Mesh

MAX_DRAWN_TRIANGLES = 500_000
"""A larger mesh is drawn as its sampled points, since preparing it would take seconds."""
_MAX_SUBDIVIDED = 150_000
_CREASE = np.cos(np.radians(40))
"""Two triangles are shaded as one smooth surface if the cosine between their normals is above this."""
_BLENDED = 4


@dataclass(frozen=True, eq=False)
class DrawnMesh:
    """A mesh in file coordinates, split at creases, and with vertices about as close as the points."""

    mesh: Mesh
    normals: Floats
    """`(V, 3)`, of length 1. They may face either way."""
    nearest: Integers
    """`(V, 4)`: the sample's points nearest to each vertex."""
    weights: Floats
    """`(V, 4)`: their shares in the vertex's colour."""
    colours: Colours | None
    """`(V, 3)`, if the file colours its vertices."""
    point_normals: Floats
    """`(N, 3)`: the mesh's unit normal at each of the sample's points."""

    @classmethod
    def of(cls, mesh: Mesh, colours: Colours | None, points: Floats, spacing: float) -> Self:
        """Prepare `mesh`, with any `colours` of its vertices, for sampled `points` about `spacing` apart."""
        from scipy.spatial import KDTree

        # Work is in units of the mesh's size, whose squares cannot overflow.
        origin, size = points[0], np.ptp(points, axis=0).max()
        triangles = mesh.triangles[np.isfinite(mesh.vertices.sum(axis=1))[mesh.triangles].all(axis=1)]
        scaled = (mesh.vertices - origin) / size
        sources, normals, triangles = _split_at_creases(Mesh(scaled, triangles))
        values = np.column_stack([scaled[sources], normals, *([] if colours is None else [colours[sources]])])
        values, triangles = _subdivided(values, triangles, 2 * spacing / size)
        vertices, normals = values[:, :3], _unit(values[:, 3:6])
        points, spacing = (points - origin) / size, spacing / size
        point_normals = _normals_at(points, Mesh(vertices, triangles))
        # With the normals among the coordinates, no colour crosses a crease or a thin wall.
        tree = KDTree(np.column_stack([points, 2 * spacing * point_normals]))
        distances, nearest = tree.query(np.column_stack([vertices, 2 * spacing * normals]), _BLENDED, eps=0.3)
        weights = 1 / (distances**2 + (0.3 * spacing) ** 2)
        return cls(
            Mesh(origin + size * vertices, triangles.astype(np.int32)),
            normals.astype(np.float32),
            nearest.astype(np.int32),
            (weights / weights.sum(axis=1, keepdims=True)).astype(np.float32),
            None if colours is None else values[:, 6:].round().astype(np.uint8),
            point_normals.astype(np.float32),
        )

    def blend(self, values: Floats) -> Floats:
        """Return values `(V, C)` at the vertices from `values` `(N, C)` at the sample's points."""
        blended: Floats = np.einsum("vk,vkc->vc", self.weights, values.take(self.nearest, axis=0))
        return blended


def vertex_normals(mesh: Mesh) -> Floats:
    """Return unit normals `(V, 3)`: the mean of those of the triangles about each vertex, by area."""
    return _unit(_sums_at(mesh.triangles, mesh.area_vectors()))


def _normals_at(points: Floats, mesh: Mesh) -> Floats:
    """Return the normal `(N, 3)` of the triangle in which each of `points` lies, among small triangles."""
    from scipy.spatial import KDTree

    centres, normals = mesh.vertices[mesh.triangles].mean(axis=1), _unit(mesh.area_vectors())
    # A tree of repeated points takes quadratic time.
    usable = np.flatnonzero(normals.any(axis=1))
    usable = usable[np.unique(_row_keys(centres[usable]), return_index=True)[1]]
    centres, normals = centres[usable], normals[usable]
    near = KDTree(centres).query(points, range(1, min(len(centres), 6) + 1), eps=0.3)[1]
    heights = np.abs(np.einsum("nkj,nkj->nk", centres[near] - points[:, None], normals[near]))
    return np.asarray(normals[near[np.arange(len(points)), heights.argmin(axis=1)]])


def _split_at_creases(mesh: Mesh) -> tuple[Integers, Floats, Integers]:
    """Return vertices that are shared across smooth edges only, and the triangles `(T, 3)` among them.

    The vertices come as their rows `(V,)` in `mesh` and their normals `(V, 3)`.
    """
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    welded = (
        np.unique(_row_keys(mesh.vertices), return_inverse=True)[1][mesh.triangles].ravel().astype(np.int64)
    )
    corners = np.arange(len(welded))
    following = np.roll(corners.reshape(-1, 3), -1, axis=1).ravel()
    keys = np.minimum(welded, welded[following]) << 32 | np.maximum(welded, welded[following])
    order = np.argsort(keys)
    one, other, faces = order[:-1], order[1:], _unit(mesh.area_vectors())
    is_smooth = (welded[one] == welded[following[other]]) & (keys[one] == keys[other])
    is_smooth &= np.einsum("ij,ij->i", faces[one // 3], faces[other // 3]) > _CREASE
    one, other = one[is_smooth], other[is_smooth]
    pairs = np.append(one, following[one]), np.append(following[other], other)
    graph = coo_array((np.ones(len(pairs[0]), bool), pairs), shape=(len(corners),) * 2)
    count, groups = connected_components(graph, directed=False)
    sources = np.empty(count, np.int64)
    sources[groups] = mesh.triangles.ravel()
    triangles = groups.reshape(-1, 3)
    return sources, vertex_normals(Mesh(mesh.vertices[sources], triangles)), triangles


def _subdivided(values: Floats, triangles: Integers, longest: float) -> tuple[Floats, Integers]:
    """Return the mesh after longest-edge bisection, until no edge exceeds `longest` or it grows too large.

    `values` `(V, C)` start with the coordinates, and are interpolated.
    """
    finished: list[Integers] = []
    while len(triangles):
        corners = values[:, :3][triangles]
        lengths = np.linalg.norm(np.roll(corners, -1, axis=1) - corners, axis=2)
        is_long = lengths.max(axis=1) > longest
        if sum(map(len, finished)) + len(triangles) + is_long.sum() > _MAX_SUBDIVIDED:
            break
        finished.append(triangles[~is_long])
        turns = (lengths[is_long].argmax(axis=1)[:, None] + (0, 1, 2)) % 3
        start, end, tip = np.take_along_axis(triangles[is_long], turns, axis=1).T.astype(np.int64)
        keys = np.minimum(start, end) << 32 | np.maximum(start, end)
        _, first, edges = np.unique(keys, return_index=True, return_inverse=True)
        middle = len(values) + edges
        values = np.concatenate([values, (values[start[first]] + values[end[first]]) / 2])
        triangles = np.column_stack([start, middle, tip, middle, end, tip]).reshape(-1, 3)
    return values, np.concatenate([*finished, triangles])


def _row_keys(points: Floats) -> NDArray[np.void]:
    """Return a value `(N,)` for each of `points` `(N, 3)`, which sorts much faster than the rows do."""
    return np.ascontiguousarray(points + 0.0, np.float64).view("V24").ravel()  # Adding 0 turns -0 into 0.


def _sums_at(triangles: Integers, values: Floats) -> Floats:
    """Return for each vertex the sum `(V, C)` of the `values` `(T, C)` of the triangles about it."""
    return np.column_stack([np.bincount(triangles.ravel(), each.repeat(3)) for each in values.T])


def _unit(vectors: Floats) -> Floats:
    unit: Floats = vectors / (np.linalg.norm(vectors, axis=1, keepdims=True) + 1e-300)
    return unit
