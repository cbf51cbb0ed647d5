"""An object's surface as oriented samples, from a mesh or from points without normals."""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from spheroid.core.fitting.solid.neighbourhoods import NEIGHBOURS, row_keys, surface_neighbourhoods
from spheroid.core.records.arrays import Floats, Integers
from spheroid.core.records.meshes import Mesh

_SAMPLES = 120_000
_VIEWS = 32
_PROPAGATION_STEPS = 30


class Surface(NamedTuple):
    """Dense samples `(S, 3)` of a surface, each with the outward normal times the area that it stands for."""

    points: Floats
    area_vectors: Floats
    spacing: float
    """The distance between the points that it was estimated from; 0 for a mesh."""
    roughness: float
    """The mean ratio of the least variance to the next in those points' neighbourhoods; 0 for a mesh."""

    @property
    def areas(self) -> Floats:
        return np.asarray(np.linalg.norm(self.area_vectors, axis=1))

    @property
    def thickness(self) -> float:
        """Twice the enclosed volume over the area, which is a plate's thickness or a rod's radius."""
        return (
            2
            / 3
            * abs(
                float(np.vdot(self.points - self.points.mean(axis=0), self.area_vectors) / self.areas.sum())
            )
        )


def fibonacci_sphere(count: int) -> Floats:
    """Return `count` unit vectors that are spread evenly over the sphere."""
    index = np.arange(count) + 0.5
    height, angle = 1 - 2 * index / count, np.pi * (1 + 5**0.5) * index
    ring = np.sqrt(1 - height**2)
    return np.column_stack([ring * np.cos(angle), ring * np.sin(angle), height])


def stratified(weights: Floats, count: int, rng: np.random.Generator) -> Integers:
    """Draw `count` indices, in order: one from each of that many equal parts of the cumulative `weights`."""
    cumulative = np.cumsum(weights, dtype=float)
    return np.asarray(
        np.searchsorted(cumulative, (np.arange(count) + rng.random(count)) / count * cumulative[-1])
    )


def surface_of_mesh(mesh: Mesh, rng: np.random.Generator) -> Surface:
    """Sample `mesh` evenly by area. Triangles that disagree about the outside are oriented like points."""
    vectors = mesh.area_vectors()
    areas = np.linalg.norm(vectors, axis=1)
    chosen = stratified(areas, _SAMPLES, rng)
    u, v = rng.random((2, _SAMPLES, 1))
    a, b, c = mesh.vertices[mesh.triangles[chosen].T]
    points = a + np.sqrt(u) * (b - a + v * (c - b))
    if not _is_oriented(mesh):
        return surface_of_points(points, rng)
    return Surface(points, vectors[chosen] / areas[chosen, None] * (areas.sum() / _SAMPLES), 0.0, 0.0)


def surface_of_points(points: Floats, rng: np.random.Generator) -> Surface:
    """Estimate the surface through `points` `(N, 3)`, as a disc in each one's tangent plane."""
    around = surface_neighbourhoods(points, rng)
    points, neighbours, frames, areas = around.points, around.neighbours, around.frames, around.areas
    normals = frames[:, :, 0]
    spacing = float(np.sqrt(np.average(areas, weights=areas)))

    # Each point's vote spreads to its neighbours. Mirroring the neighbour's normal in the plane halfway
    # between the two predicts the point's own, even round an edge or across a thin wall (Xie et al., 2003).
    votes = _visibility_votes(points, normals, np.flatnonzero(areas), 2 * spacing)
    others = neighbours[:, 1:]
    steps = points[others] - points[:, None]
    steps /= np.linalg.norm(steps, axis=-1, keepdims=True)
    theirs = normals[others]
    agreement = np.einsum("nkd,nd->nk", theirs, normals) - 2 * np.einsum(
        "nkd,nkd->nk", theirs, steps
    ) * np.einsum("nkd,nd->nk", steps, normals)
    rows = np.arange(len(points) + 1) * NEIGHBOURS
    graph = csr_array(((agreement**3).ravel() / NEIGHBOURS, others.ravel(), rows), (len(points),) * 2)
    signs = np.tanh(votes)
    for _ in range(_PROPAGATION_STEPS):
        signs = np.tanh(votes + 3 * (graph @ signs))

    chosen = stratified(areas, _SAMPLES, rng)
    radius, angle = np.sqrt(rng.random(_SAMPLES) * areas[chosen] / 2), 2 * np.pi * rng.random(_SAMPLES)
    in_plane = np.column_stack([radius * np.cos(angle), radius * np.sin(angle)])
    samples = points[chosen] + np.einsum("sdk,sk->sd", frames[chosen, :, 1:], in_plane)
    return Surface(
        samples,
        (normals * np.sign(signs)[:, None])[chosen] * (areas.sum() / _SAMPLES),
        spacing,
        float(np.average(around.roughness, weights=areas)),
    )


def _is_oriented(mesh: Mesh) -> bool:
    """Return whether nearly all neighbouring triangles run along their shared edge in opposite directions."""
    corners = np.unique(row_keys(mesh.vertices), return_inverse=True)[1][mesh.triangles]
    edges = np.sort(corners * np.int64(len(mesh.vertices)) + np.roll(corners, 1, axis=1), axis=None)
    return bool((edges[1:] == edges[:-1]).mean() < 0.001)


def _visibility_votes(points: Floats, normals: Floats, rows: Integers, pixel: float) -> Floats:
    """Return how strongly each normal `(N, 3)` points to the side from which its point can be seen.

    In each pixel of each orthographic view, the nearest point faces the viewer and the farthest away.
    Only the points in `rows` take part.
    """
    votes, points = np.zeros(len(points)), points[rows]
    for view in fibonacci_sphere(2 * _VIEWS)[:_VIEWS]:
        across = np.linalg.svd(view[None])[2][1:]
        cells = np.floor(points @ across.T / pixel).astype(np.int64)
        pixels = np.unique(cells[:, 0] * 2**31 + cells[:, 1], return_inverse=True)[1]
        facing = normals[rows] @ view
        for side in (1, -1):
            depth, front = side * (points @ view), np.full(pixels.max() + 1, -np.inf)
            np.maximum.at(front, pixels, depth)
            votes[rows] += side * facing * (depth == front[pixels])
    return votes * (8 / _VIEWS)
