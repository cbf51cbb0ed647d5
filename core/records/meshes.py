"""Meshes of fitted shapes, trimmed to the surface that their points cover.

The covered part is the points' alpha hull: all but the discs on the surface that are wider than chance
leaves empty. It is found as a signed distance at the vertices of the whole mesh, which is cut at zero.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from spheroid.core.progress import Progress, silent
from spheroid.core.records.arrays import Floats, Integers
from spheroid.core.records.fits import Segmentation
from spheroid.core.records.shapes import Shape

_RESOLUTIONS = (8, 160)
_NEIGHBOURS = 12
"""A point's neighbourhood radius is the distance to this neighbour: about twice the points' spacing."""
_GAP = 1.25
"""The radius of the smallest hole, in neighbourhood radii. Random points leave one at 1 place in 80,000."""
_MARGIN = 0.25
"""How far the surface reaches beyond its outermost points, in neighbourhood radii."""
_STRAY = 4
"""A point is left out if its neighbourhood radius is over this many times the median."""
_MAX_SUBDIVISIONS = 12
_MOSTLY_COVERED = 2 / 3
"""A closed shape stays whole if its points cover this share of its area."""


class Mesh(NamedTuple):
    """Vertices `(V, 3)`, and triangles `(T, 3)` that index them and face outwards."""

    vertices: Floats
    triangles: Integers

    def area_vectors(self) -> Floats:
        """Return each triangle's normal `(T, 3)`, with the triangle's area as its length."""
        first, second, third = self.vertices[self.triangles.T]
        return np.cross(second - first, third - first) / 2

    def area(self) -> float:
        return float(np.linalg.norm(self.area_vectors(), axis=1).sum())

    def boundary(self) -> Integers:
        """Return the edges of only one triangle, as rows `(E, 3)` of start, end and third corner."""
        edges = self.triangles[:, [0, 1, 2, 1, 2, 0, 2, 0, 1]].reshape(-1, 3)
        _, first, uses = np.unique(_edge_keys(*edges.T[:2]), return_index=True, return_counts=True)
        return np.asarray(edges[first[uses == 1]])


def shape_meshes(segmentation: Segmentation, vertices: int, progress: Progress = silent) -> list[Mesh]:
    """Return a mesh for each shape: its covered part in a scene, and the whole shape for a single fit.

    A scene's meshes share about this many `vertices`, half of them equally and half by their points.
    """
    points, counts = segmentation.scene_points, segmentation.point_counts
    if points is None or not segmentation:
        return [Mesh(*fit.shape.mesh()) for fit in segmentation]
    shares = (1 / len(counts) + counts / max(counts.sum(), 1)) / 2
    useful = np.maximum(16 * counts, 32**2)  # Few points give no fine outline.
    resolutions = np.sqrt(np.minimum(vertices * shares, useful)).clip(*_RESOLUTIONS).astype(int).tolist()
    by_label = np.argsort(segmentation.labels, kind="stable")[len(points) - counts.sum() :]
    meshes = []
    for index, rows in enumerate(np.split(by_label, counts.cumsum()[:-1])):
        progress(index / len(counts), "Making the surfaces")
        meshes.append(covered_mesh(segmentation[index].shape, points[rows], resolutions[index]))
    return meshes


def covered_mesh(shape: Shape, points: Floats, resolution: int) -> Mesh:
    """Return the part of `shape.mesh(resolution)` that `points` `(N, 3)` cover.

    A closed shape that is mostly covered stays whole, as does one with too few points to give an outline.
    """
    whole = Mesh(*shape.mesh(resolution))
    origin, size = whole.vertices[0], np.ptp(whole.vertices, axis=0).max()
    if len(points) <= _NEIGHBOURS or not size > 0:
        return whole

    def project(scaled: Floats) -> Floats:
        """Return the closest surface points. Work is in units of `size`, whose squares cannot overflow."""
        return np.asarray((shape.closest_points(origin + size * scaled)[1] - origin) / size)

    most = 30 * resolution**2
    if len(points) > most:
        points = points[np.random.default_rng(0).integers(len(points), size=most)]
    feet = project((points - origin) / size)
    mesh = _refined_about(feet, Mesh((whole.vertices - origin) / size, whole.triangles), project)
    area, boundary = mesh.area(), mesh.boundary()
    feet = _one_per_voxel(feet, max(np.sqrt(area) / resolution / 2, 1e-6))
    if len(feet) > _NEIGHBOURS:
        depths = _depths_in_alpha_hull(mesh, boundary, feet)
        if depths.min() <= 0 < depths.max():
            covered = _positive_part(mesh, depths)
            if len(boundary) or covered.area() < _MOSTLY_COVERED * area:
                mesh = covered
    return Mesh(origin + size * mesh.vertices, mesh.triangles)


def join_meshes(meshes: Sequence[Mesh]) -> tuple[Mesh, Integers]:
    """Return `meshes` as one, and the index of each vertex's mesh."""
    sizes = [len(mesh.vertices) for mesh in meshes]
    starts = np.cumsum([0, *sizes[:-1]])
    triangles = [mesh.triangles + start for mesh, start in zip(meshes, starts, strict=True)]
    joined = Mesh(np.concatenate([mesh.vertices for mesh in meshes]), np.concatenate(triangles))
    return joined, np.repeat(np.arange(len(meshes), dtype=np.int32), sizes)


def _refined_about(points: Floats, mesh: Mesh, project: Callable[[Floats], Floats]) -> Mesh:
    """Return `mesh` or, if `points` span few of its triangles, those subdivided until there are enough.

    `project` puts the new vertices on the surface.
    """
    low, high, enough = points.min(axis=0), points.max(axis=0), len(mesh.triangles) / 4
    for _ in range(_MAX_SUBDIVISIONS):
        corners = mesh.vertices[mesh.triangles.T]
        lowest, highest = corners.min(axis=0), corners.max(axis=0)
        slack = (highest - lowest).max(axis=1, keepdims=True) / 2
        near = mesh.triangles[((lowest - slack <= high) & (highest + slack >= low)).all(axis=1)]
        if not 0 < len(near) < enough:
            break
        starts, ends = near.T.ravel(), near.T[[1, 2, 0]].ravel()
        _, first, edges = np.unique(_edge_keys(starts, ends), return_index=True, return_inverse=True)
        middles = project((mesh.vertices[starts[first]] + mesh.vertices[ends[first]]) / 2)
        (a, b, c), (ab, bc, ca) = near.T, len(mesh.vertices) + edges.reshape(3, -1)
        triangles = np.column_stack([a, ab, ca, b, bc, ab, c, ca, bc, ab, bc, ca])
        mesh = _without_unused_vertices(np.concatenate([mesh.vertices, middles]), triangles)
    return mesh


def _one_per_voxel(points: Floats, side: float) -> Floats:
    """Return one of `points` `(N, 3)` from each cube of this `side`, which evens out a scan's density."""
    voxels = np.floor(points / side).clip(-1e6, 1e6).astype(np.int64)
    return points[np.unique(voxels @ (1, 1 << 21, 1 << 42), return_index=True)[1]]


def _depths_in_alpha_hull(mesh: Mesh, boundary: Integers, points: Floats) -> Floats:
    """Return about how far each vertex lies inside the part that `points` cover; negative outside it."""
    from scipy.spatial import KDTree

    tree = KDTree(points)
    radii = tree.query(points, [_NEIGHBOURS + 1])[0][:, 0]
    typical = np.median(radii)
    if (is_stray := radii > _STRAY * typical).any():
        tree, radii = KDTree(points[~is_stray]), radii[~is_stray]
    depths = np.full(len(mesh.vertices), typical)
    # Empty discs are centred on vertices, or beyond the mesh's edge, and reach to their nearest point.
    for centres in mesh.vertices, _points_beyond(mesh, boundary, 2 * typical):
        gaps, nearest = tree.query(centres, eps=0.05)
        is_empty = gaps > _GAP * radii[nearest]
        if is_empty.any():
            away, disc = KDTree(centres[is_empty]).query(mesh.vertices, min(3, is_empty.sum()))
            depths = np.minimum(depths, (away - gaps[is_empty][disc]).reshape(len(depths), -1).min(axis=1))
    # The mean over the triangles about each vertex smooths the outline. It is kept from erasing thin strips.
    corners, means = mesh.triangles.ravel(), depths[mesh.triangles].mean(axis=1)
    smooth = np.bincount(corners, means.repeat(3)) / np.bincount(corners)
    margin = _MARGIN * typical
    return np.asarray(smooth.clip(depths - margin / 2, depths + margin / 2) + margin)


def _points_beyond(mesh: Mesh, boundary: Integers, distance: float) -> Floats:
    """Return a point at `distance` outside the middle of each `boundary` edge, in its triangle's plane."""
    start, end, third = mesh.vertices[boundary.T]
    outwards = np.cross(end - start, np.cross(end - start, third - start))
    lengths = np.linalg.norm(outwards, axis=1, keepdims=True).clip(1e-300)
    return np.asarray((start + end) / 2 + distance * outwards / lengths)


def _positive_part(mesh: Mesh, values: Floats) -> Mesh:
    """Return the part of `mesh` where `values`, given at its vertices and linear between, are positive."""
    is_inside = (values > 0)[mesh.triangles]
    inside_corners = is_inside.sum(axis=1)
    is_cut = inside_corners % 3 > 0
    keeps_tip = inside_corners[is_cut] == 1
    # The tip of a cut triangle is the corner that is alone on its side.
    turns = (is_inside[is_cut] == keeps_tip[:, None]).argmax(axis=1)
    tip, left, right = np.take_along_axis(mesh.triangles[is_cut], (turns[:, None] + (0, 1, 2)) % 3, 1).T
    starts, ends = np.tile(tip, 2), np.concatenate([left, right])
    _, first, crossing = np.unique(_edge_keys(starts, ends), return_index=True, return_inverse=True)
    starts, ends = starts[first], ends[first]
    shares = (values[starts] / (values[starts] - values[ends])).clip(0.01, 0.99)[:, None]
    crossings = mesh.vertices[starts] + shares * (mesh.vertices[ends] - mesh.vertices[starts])
    on_left, on_right = len(mesh.vertices) + crossing.reshape(2, -1)
    triangles = np.concatenate(
        [
            mesh.triangles[inside_corners == 3],
            np.column_stack([tip, on_left, on_right])[keeps_tip],
            np.column_stack([on_left, left, right])[~keeps_tip],
            np.column_stack([on_left, right, on_right])[~keeps_tip],
        ]
    )
    return _without_unused_vertices(np.concatenate([mesh.vertices, crossings]), triangles)


def _without_unused_vertices(vertices: Floats, triangles: Integers) -> Mesh:
    used, renumbered = np.unique(triangles, return_inverse=True)
    return Mesh(vertices[used], renumbered.reshape(-1, 3))


def _edge_keys(starts: Integers, ends: Integers) -> Integers:
    """Return one integer for each edge, whichever way it runs."""
    keys: Integers = np.minimum(starts, ends).astype(np.int64) << 32 | np.maximum(starts, ends)
    return keys
