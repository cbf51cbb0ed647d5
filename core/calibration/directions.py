"""Binning directions into cells of equal size, for weights, coverage and gaps."""

from functools import cache

import numpy as np

from spheroid.core.records.arrays import Floats, Integers
from spheroid.core.records.calibrations import Coverage

_CHUNK = 4096
_MIN_CELL_INLIER_SHARE = 0.12
"""A cell with a smaller share of inliers is not covered: some outliers land on the surface by chance."""
_SMALL_GAP = np.cos(np.radians(28))


@cache
def cell_centers(dimensions: int) -> Floats:
    """Return 100 unit vectors on a Fibonacci lattice, about 20 degrees apart; in 2-D, 36 around a circle."""
    if dimensions == 2:
        angle = np.radians(np.arange(5, 360, 10))
        return np.column_stack([np.cos(angle), np.sin(angle)])
    height, angle = np.linspace(0.99, -0.99, 100), np.arange(100) * np.pi * (3 - 5**0.5)
    ring = np.sqrt(1 - height**2)
    return np.column_stack([ring * np.cos(angle), ring * np.sin(angle), height])


def cells_of(vectors: Floats) -> Integers:
    """Return the index `(N,)` of the cell that each of `vectors` `(N, D)` points into."""
    centers = cell_centers(vectors.shape[1]).T
    starts = range(0, len(vectors), _CHUNK)
    return np.concatenate([(vectors[start : start + _CHUNK] @ centers).argmax(axis=1) for start in starts])


def direction_weights(cells: Integers, on_surface: np.ndarray) -> Floats:
    """Return weights `(N,)` up to 1, under which no cell counts for more than the median one.

    The median is over the cells whose samples are mostly `on_surface`. Sparser cells are not raised to it, or
    one spike would weigh as much as a well-sampled direction.
    """
    counts = np.bincount(cells)
    seen = np.bincount(cells, on_surface) > counts / 2
    typical = np.median(counts[seen if seen.any() else counts > 0])
    weights: Floats = np.minimum(1, typical / counts[cells])
    return weights


def cell_inlier_shares(cells: Integers, probability: Floats) -> Floats:
    """Return, for each sample, the mean inlier `probability` of the samples in its cell."""
    shares: Floats = (np.bincount(cells, probability) / np.bincount(cells).clip(1))[cells]
    return shares


def coverage(cells: Integers, probability: Floats, dimensions: int) -> Coverage:
    """Return each cell's count of inliers, and the centre of the widest gap, from the samples' `cells`."""
    centers = cell_centers(dimensions)
    accepted = (probability >= 0.5) & (cell_inlier_shares(cells, probability) >= _MIN_CELL_INLIER_SHARE)
    counts = np.bincount(cells[accepted], minlength=len(centers))
    nearest = (centers @ centers[counts > 0].T).max(axis=1, initial=-1)
    return Coverage(centers, counts, centers[nearest.argmin()] if nearest.min() < _SMALL_GAP else None)
