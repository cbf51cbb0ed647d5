"""Directions sorted into cells of equal size: for weights, coverage and gaps."""

from functools import cache

import numpy as np

from spheroid.core.records.arrays import Floats, Integers
from spheroid.core.records.calibrations import Coverage

_CHUNK = 4096
_LEAST_PURITY = 0.12
"""Some outliers land on the surface by chance. Where nearly all the others miss it, they show nothing."""
_SMALL_GAP = np.cos(np.radians(28))


@cache
def cell_middles(dimensions: int) -> Floats:
    """100 unit vectors on a Fibonacci lattice, about 20 degrees apart; or 36 around a circle."""
    if dimensions == 2:
        angle = np.radians(np.arange(5, 360, 10))
        return np.column_stack([np.cos(angle), np.sin(angle)])
    height, angle = np.linspace(0.99, -0.99, 100), np.arange(100) * np.pi * (3 - 5**0.5)
    ring = np.sqrt(1 - height**2)
    return np.column_stack([ring * np.cos(angle), ring * np.sin(angle), height])


def cells_of(vectors: Floats) -> Integers:
    """The cell that each of `vectors` `(N, D)` points into."""
    middles = cell_middles(vectors.shape[1]).T
    starts = range(0, len(vectors), _CHUNK)
    return np.concatenate([(vectors[start : start + _CHUNK] @ middles).argmax(axis=1) for start in starts])


def direction_weights(cells: Integers, on_surface: np.ndarray) -> Floats:
    """Weights up to 1, with which no direction counts for more than a typical one.

    Thinner directions are not raised to that, or a lone spike would weigh as much as a well-seen side.
    """
    counts = np.bincount(cells)
    seen = np.bincount(cells, on_surface) > counts / 2
    typical = np.median(counts[seen if seen.any() else counts > 0])
    weights: Floats = np.minimum(1, typical / counts[cells])
    return weights


def purity(cells: Integers, probability: Floats) -> Floats:
    """For each sample, the share of inliers among those that point its way."""
    shares: Floats = (np.bincount(cells, probability) / np.bincount(cells).clip(1))[cells]
    return shares


def coverage(cells: Integers, probability: Floats, dimensions: int) -> Coverage:
    middles = cell_middles(dimensions)
    accepted = (probability >= 0.5) & (purity(cells, probability) >= _LEAST_PURITY)
    counts = np.bincount(cells[accepted], minlength=len(middles))
    nearest = (middles @ middles[counts > 0].T).max(axis=1, initial=-1)
    return Coverage(middles, counts, middles[nearest.argmin()] if nearest.min() < _SMALL_GAP else None)
