"""A cloud's local neighbourhoods, at a resolution where they look like an evenly sampled surface."""

from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from spheroid.core.records.arrays import Floats, Integers

NEIGHBOURS = 12
_POINT_LIMITS = (500, 20_000)
_MAX_MERGED = 200_000
_ROUGH = 0.3
"""A neighbourhood is rough if its least variance is over this share of the next. Clutter's is about 0.55."""
_LINEAR = 0.2
"""A neighbourhood is a line if its middle variance is under this share of the largest."""
_STRAY, _ROUGH_STRAY = 6, 2
"""A point is left out if its neighbourhood's radius is over this many times the median: if flat, if rough."""
_MAX_IRREGULAR = 0.35
"""The share of the area that may be rough, linear or too sparse."""


class Neighbourhoods(NamedTuple):
    """Distinct `points` `(N, 3)`, each with the indices of itself and its nearest `neighbours`."""

    points: Floats
    neighbours: Integers
    frames: Floats
    """The principal axes `(N, 3, 3)` as columns, the normal first."""
    areas: Floats
    """The area of the surface that each point stands for; 0 for a stray one."""
    roughness: Floats
    """The least variance over the next."""
    irregular_share: float


def row_keys(points: Floats) -> Floats:
    """Return a number for each of `points` `(N, 3)` that only equal ones share, for fast sorting."""
    return np.asarray(points[:, 0] + points[:, 1] * np.pi + points[:, 2] * np.e**2)


def distinct(points: Floats) -> Floats:
    return points[np.unique(row_keys(points), return_index=True)[1]]


def cell_indices(points: Floats, side: float) -> Integers:
    """Return the index, counted from 0, of the cube of this `side` that each of `points` `(N, 3)` lies in."""
    return np.unique(row_keys(np.floor(points / side)), return_inverse=True)[1]


def surface_neighbourhoods(points: Floats, rng: np.random.Generator) -> Neighbourhoods:
    """Return the neighbourhoods of a sample of `points`, or of their means in cubes if more regular.

    Means in ever larger cubes even out scan lines and uneven density, and average noise away.
    """
    points = rng.permutation(
        distinct(points[rng.choice(len(points), min(_MAX_MERGED, len(points)), replace=False)])
    )
    first = _neighbourhoods(points[: _POINT_LIMITS[1]])
    if first.irregular_share < _MAX_IRREGULAR:
        return first
    for side in np.sqrt(np.median(first.areas[first.areas > 0])) * 1.5 ** np.arange(1, 9):
        cells = cell_indices(points, side)
        means = np.column_stack([np.bincount(cells, each) for each in points.T]) / np.bincount(cells)[:, None]
        if len(means) < _POINT_LIMITS[0]:
            break
        if (
            len(means) <= _POINT_LIMITS[1]
            and (merged := _neighbourhoods(means)).irregular_share < _MAX_IRREGULAR
        ):
            return merged
    return first


def _neighbourhoods(points: Floats) -> Neighbourhoods:
    distances, neighbours = KDTree(points).query(points, NEIGHBOURS + 1)
    reach = distances[:, -1]
    # A stray point beside the surface must not stand for more area than its neighbours do.
    areas = np.pi / NEIGHBOURS * np.minimum(reach, 1.5 * np.median(reach[neighbours], axis=1)) ** 2
    offsets = points[neighbours] - points[neighbours].mean(axis=1, keepdims=True)
    variances, frames = np.linalg.eigh(offsets.transpose(0, 2, 1) @ offsets)
    least, middle, largest = variances.T
    roughness = least / (middle + 1e-6 * largest)
    is_rough = np.median(roughness[neighbours], axis=1) > _ROUGH
    is_used = reach < np.where(is_rough, _ROUGH_STRAY, _STRAY) * np.median(reach)
    is_irregular = is_rough | ~is_used | (middle < _LINEAR * largest)
    # Unlike strays, the points of a sparse part of the surface have neighbours that are as sparse.
    is_sparse = ~is_rough & (reach[neighbours].min(axis=1) > reach / 3)
    share = float(np.average(is_irregular, weights=areas * (is_used | is_sparse)))
    return Neighbourhoods(points, neighbours, frames, areas * is_used, roughness, share)
