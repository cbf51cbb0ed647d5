"""Sampling points from a mesh, uniformly by area."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from spheroid.core.io.checks import check_limit, check_vertex_indices
from spheroid.core.records.arrays import Floats, Integers
from spheroid.core.records.clouds import Cloud, Colours
from spheroid.core.records.meshes import Mesh

MIN_SAMPLES, MAX_SAMPLES = 20_000, 200_000
_BATCH = 500_000


def sample_polygons(
    vertices: Floats,
    faces: Sequence[Sequence[int]] | Integers,
    colours: Colours | None = None,
    intensity: Floats | None = None,
) -> Cloud:
    """Return `sample_mesh` of faces with any number of vertices, each given by their indices."""
    sizes = {faces.shape[1]} if isinstance(faces, np.ndarray) else set(map(len, faces))
    if sizes <= {3}:
        return sample_mesh(vertices, np.asarray(faces, dtype=np.int64).reshape(-1, 3), colours, intensity)
    from spheroid.core.io.clouds.polygons import triangulate  # VTK is slow to import.

    return sample_mesh(vertices, triangulate(vertices, faces), colours, intensity)


def sample_mesh(
    vertices: Floats, triangles: Integers, colours: Colours | None = None, intensity: Floats | None = None
) -> Cloud:
    """Sample a mesh of `vertices` `(V, 3)` and `triangles` `(T, 3)` uniformly by area, with a fixed seed.

    The vertices' `colours` and `intensity` are interpolated.
    If the triangles have no area or use under half of the vertices, return the vertices instead.
    """
    check_limit(len(vertices))
    vertices = np.asarray(vertices, dtype=np.float64)
    if not len(triangles):
        return Cloud(vertices, (), colours, intensity)
    check_vertex_indices(triangles, len(vertices))
    used = np.count_nonzero(np.bincount(triangles.ravel()))
    batches = np.split(triangles, range(_BATCH, len(triangles), _BATCH))
    areas = np.concatenate([_areas(vertices[batch]) for batch in batches])
    missing = ~np.isfinite(areas)
    cumulative_area = np.cumsum(np.where(missing, 0, areas))
    if cumulative_area[-1] == 0 or 2 * used < len(vertices):
        note = "The faces leave out most of the vertices, so the vertices are used."
        return Cloud(vertices, (note,), colours, intensity)

    # A mesh has about half as many distinct vertices as triangles.
    count = min(max(len(triangles) // 2, MIN_SAMPLES), MAX_SAMPLES)
    # Sampling is stratified: one point falls in each of `count` equal parts of the cumulative area.
    jitter, u, v = np.random.default_rng(0).random((3, count, 1))
    chosen = np.searchsorted(cumulative_area, (np.arange(count) + jitter[:, 0]) / count * cumulative_area[-1])
    corners = triangles[chosen].T

    def sampled(values: NDArray[Any]) -> Floats:
        a, b, c = values[corners].astype(np.float64)
        return np.asarray(a + np.sqrt(u) * ((1 - v) * (b - a) + v * (c - a)))

    notes = [f"Sampled {count:,} points by area from the mesh's {len(triangles):,} triangles."]
    if missing.any():
        notes.append(f"Triangles left out because a corner is missing: {missing.sum():,}.")
        triangles = triangles[~missing]
    return Cloud(
        sampled(vertices),
        tuple(notes),
        colours=None if colours is None else sampled(colours).round().astype(np.uint8),
        intensity=None if intensity is None else sampled(intensity[:, None]).ravel().astype(np.float32),
        mesh=Mesh(vertices, triangles.astype(np.int32)),
        mesh_colours=colours,
    )


def _areas(corners: Floats) -> Floats:
    """Return the areas `(T,)` of triangles with `corners` `(T, 3, 3)`."""
    normals = np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])
    areas: Floats = np.linalg.norm(normals, axis=1) / 2
    return areas
