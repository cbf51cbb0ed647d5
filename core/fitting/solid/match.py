"""How well a union of ellipsoids matches its object, and which ellipsoid each point belongs to."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from scipy.spatial import KDTree

from spheroid.core.fitting.solid.body import MARKER, Body
from spheroid.core.fitting.solid.ellipsoids import Ellipsoids
from spheroid.core.fitting.solid.surface import fibonacci_sphere
from spheroid.core.records.arrays import Floats, Integers
from spheroid.core.records.fits import Fit, Segmentation, UnionMatch
from spheroid.core.records.shapes import Ellipsoid, Shape

_VOLUME_SAMPLES, _SURFACE_SAMPLES = 120_000, 24_000
_CHUNK = 1 << 16
_WORST = 300
"""How many of the points that seem farthest are measured exactly."""


def measure(
    body: Body, union: Ellipsoids, shapes: Sequence[Shape], *, encloses: bool
) -> tuple[UnionMatch, Floats]:
    """Return how `union`, whose records are `shapes`, matches `body`, and each ellipsoid's exposed share."""
    grid = body.grid
    points, volumes = (each.cpu().numpy() for each in union.volume_samples(_VOLUME_SAMPLES // union.size))
    volume = float(volumes.sum(dtype=float))
    common = float(volumes.ravel() @ (grid.at(points.transpose(0, 2, 1).reshape(-1, 3)) < 0).astype(float))
    common = grid.volume if encloses else min(common, grid.volume)

    sphere = fibonacci_sphere(_SURFACE_SAMPLES // union.size).T
    on_surfaces = union.map(torch.as_tensor(sphere, dtype=torch.float32, device=union.center.device))
    is_exposed = (union.levels_in_others(on_surfaces).amin(0) > 0).cpu().numpy()
    skin = on_surfaces.mT.cpu().numpy()[is_exposed]
    beyond = np.abs(skin) - grid.half_sides
    rough = grid.at(skin) + np.linalg.norm(beyond.clip(0), axis=1)
    worst = np.argsort(-rough)[:_WORST]
    exact = KDTree(grid.to_local(body.surface.points[::3]), balanced_tree=False).query(skin[worst])[0]
    # The grid's distance is the smaller one across a closed hole, which has no samples.
    overhang = np.minimum(exact, rough[worst]).max() * body.scale

    outline = (body.points if body.mesh else body.points[:0], body.surface.points[::4])
    surface = body.origin + body.scale * np.vstack([each[:: len(each) // _CHUNK + 1] for each in outline])
    farthest = surface[np.argsort(-nearest_ellipsoids(shapes, surface)[1])[:_WORST]]
    uncovered = np.min([shape.distances_and_normals(farthest)[0] for shape in shapes], axis=0).max()

    iou = min(common / (volume + grid.volume - common), 1.0)
    gap = float(max(overhang, uncovered, 0))
    cube = body.scale**3
    return UnionMatch(iou, gap, volume * cube, grid.volume * cube, encloses, union.size), is_exposed.mean(
        axis=1
    )


def nearest_ellipsoids(shapes: Sequence[Shape], points: Floats) -> tuple[Integers, Floats]:
    """Return the ellipsoid that each of `points` `(N, 3)` is deepest in or nearest to, and the distance.

    The choice goes by a first-order distance; the distance returned is exact. A row that is not finite has
    the label -1 and the distance NaN.
    """
    labels, distances = np.full(len(points), -1, np.int32), np.full(len(points), np.nan, np.float32)
    for start in range(0, len(points), _CHUNK):
        rows = start + np.flatnonzero(np.abs(points[start : start + _CHUNK]).max(axis=1) < MARKER)
        chunk = points[rows].astype(np.float64)
        labels[rows] = np.argmin([_first_order_distances(shape, chunk) for shape in shapes], axis=0)
        for index, shape in enumerate(shapes):
            own = labels[rows] == index
            distances[rows[own]] = shape.distances_and_normals(chunk[own])[0]
    return labels, distances


def label_union(points: Floats, fits: Sequence[Fit]) -> Segmentation:
    """Return the segmentation in which every finite row of `points` has the nearest of a union's `fits`."""
    return segmentation(points, fits, *nearest_ellipsoids([fit.shape for fit in fits], points))


def segmentation(points: Floats, fits: Sequence[Fit], labels: Integers, distances: Floats) -> Segmentation:
    """Return the result of a union's `fits`, which is no scene: its shapes are whole."""
    dropped, probability = int(np.count_nonzero(labels < 0)), (labels >= 0).astype(np.float32)
    return replace(
        Segmentation.from_labels(fits, points, labels, None, probability, distances, dropped),
        scene_points=None,
    )


def _first_order_distances(shape: Shape, points: Floats) -> Floats:
    assert isinstance(shape, Ellipsoid)
    unit = (shape.axes / shape.semi_axes[:, None]) @ (points - shape.center).T
    squares = unit * unit
    radius = np.sqrt(squares.sum(axis=0))
    return np.asarray(radius * (radius - 1) / np.sqrt(shape.semi_axes**-2.0 @ squares + 1e-300))
