"""The part of a cloud that is drawn. The whole of it stays in the worker."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from spheroid.core.records.arrays import Floats, Integers
from spheroid.core.records.clouds import Cloud
from spheroid.core.records.fits import Segmentation

MOST_POINTS = 200_000
_NEIGHBOURS = 12


@dataclass(frozen=True, eq=False)
class Sample:
    points: Floats
    """In the file's units, all finite, and shuffled so that any leading part is a fair sample too."""
    normals: Floats
    """For shading: of length 1 where the neighbours lie on a surface, and near 0 in clutter."""
    spacing: float
    """The typical distance from a point to its neighbours."""
    rows: Integers
    """Where each point is in the cloud."""
    total: int
    """How many finite points the cloud has."""
    notes: tuple[str, ...]

    @classmethod
    def of(cls, cloud: Cloud) -> Self:
        finite = np.flatnonzero(np.isfinite(cloud.points).all(axis=1))
        rows = np.random.default_rng(0).choice(finite, min(len(finite), MOST_POINTS), replace=False)
        points = cloud.points[rows]
        return cls(points, *_normals_and_spacing(points), rows, len(finite), cloud.notes)


def thinned(segmentation: Segmentation, rows: Integers) -> Segmentation:
    """The same fits, with per-point values for `rows` alone."""
    fits = tuple(
        replace(fit, inlier_probability=fit.inlier_probability[rows], distance=fit.distance[rows])
        for fit in segmentation
    )
    return Segmentation(fits, segmentation.labels[rows], dropped=0)


def _normals_and_spacing(points: Floats) -> tuple[Floats, float]:
    from scipy.spatial import KDTree

    # A tree of repeated points takes quadratic time, and some scanners repeat one point by the thousand.
    distinct, place = np.unique(points, axis=0, return_inverse=True)
    if len(distinct) <= _NEIGHBOURS:
        return np.zeros(points.shape, np.float32), np.inf
    distances, neighbours = KDTree(distinct).query(distinct, _NEIGHBOURS, workers=-1)
    patches = distinct[neighbours]
    patches -= patches.mean(axis=1, keepdims=True)
    spreads, directions = np.linalg.eigh(patches.transpose(0, 2, 1) @ patches)
    flatness = np.clip(1.2 - 4 * spreads[:, :1] / np.maximum(spreads[:, 1:2], 1e-300), 0, 1)
    return (directions[..., 0] * flatness).astype(np.float32)[place], float(np.median(distances[:, 6]))
