"""The part of a cloud that is drawn. The whole of it stays in the worker."""

import zlib
from dataclasses import dataclass
from functools import reduce
from typing import Self

import numpy as np

from spheroid.core.records.arrays import Floats, Integers
from spheroid.core.records.clouds import Cloud
from spheroid.gui.cloud.document.region import Mask

MAX_DRAWN_POINTS = 200_000
_MAX_LEFT_OUT = 40_000
_MAX_COORDINATE = 1e100
"""A larger coordinate marks missing or damaged data, and counts as infinite."""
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
    spacing: float
    """The typical distance from a point to its neighbours."""
    rows: Integers
    """Each point's row in the cloud."""
    total: int
    """How many finite points the cloud has."""
    notes: tuple[str, ...]
    checksum: int
    """The CRC-32 of the whole cloud's coordinates."""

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
        return cls(points, *_normals_and_spacing(points), rows, int(finite.sum()), cloud.notes, checksum)


def _normals_and_spacing(points: Floats) -> tuple[Floats, float]:
    """Return PCA normals `(N, 3)` scaled by local flatness, and the typical distance to a neighbour."""
    from scipy.spatial import KDTree

    # A tree of repeated points takes quadratic time, and some scanners repeat one point by the thousand.
    distinct = np.unique(points[:_MAX_NORMALS], axis=0)
    if len(distinct) <= _NEIGHBOURS:
        return np.zeros(points.shape, np.float32), np.inf
    tree = KDTree(distinct, leafsize=16, balanced_tree=False)
    distances, neighbours = tree.query(distinct, _NEIGHBOURS, eps=0.3, workers=-1)
    patches = distinct[neighbours]
    patches -= patches.mean(axis=1, keepdims=True)
    spreads, directions = np.linalg.eigh(patches.transpose(0, 2, 1) @ patches)
    flatness = np.clip(1.2 - 4 * spreads[:, :1] / np.maximum(spreads[:, 1:2], 1e-300), 0, 1)
    spacing = np.median(distances[:, 6]) * min(_MAX_NORMALS / len(points), 1) ** 0.5
    nearby = tree.query(points, eps=3, workers=-1)[1]
    return (directions[..., 0] * flatness).astype(np.float32)[nearby], float(spacing)
