"""Voxel weights for a first fit, made before there is a centre to take directions from."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from spheroid.core.records.arrays import Floats, Integers

_BULK = 0.65
"""The share of the samples, nearest to their median, whose radius sets the scale. The rest may be spikes."""
_NEAR, _FAR = 2.5, 4
"""In radii of the bulk: how far a first fit sees, and where the samples for the next scale begin."""
_VOXELS_PER_RADIUS = 4
"""Voxels along one radius of the bulk."""
_MAX_VOXEL_SHARE = 0.01
_MAX_CENTRAL_SHARE = 0.08
"""A bulk with more than this share near its centre is probably a resting pose, and is tried last."""
_FLAT = 0.1
_MAX_SCALES = 3
_MIN_SAMPLES = 20


class Weighting(NamedTuple):
    """The samples that a first fit uses, and their weights."""

    weights: Floats
    """`(N,)`, up to 1; less where samples crowd."""
    near: np.ndarray
    """`(N,)`: a mask of the samples in or near the bulk."""

    @property
    def near_weights(self) -> Floats:
        """The weights, with 0 for the samples far from the bulk."""
        weights: Floats = self.weights * self.near
        return weights

    def select(self, rows: np.ndarray) -> "Weighting":
        """Return the weighting of the samples at `rows`."""
        return Weighting(self.weights[rows], self.near[rows])


def initial_weightings(samples: Floats) -> Iterator[Weighting]:
    """Yield a `Weighting` of `samples` `(N, D)` for each scale at which the sensor may have turned.

    The bulk of a log may be the turning sensor, with spikes far outside it, or a resting pose, with the
    turning far outside it. Only a fit can tell, so each scale comes from the samples beyond the last.
    """
    rest, deferred = samples, []
    for _ in range(_MAX_SCALES):
        center = np.median(rest, axis=0)
        distance = lengths(rest - center)
        radius = float(np.quantile(distance, _BULK, method="lower"))
        weighting = partial(_voxel_weighting, samples, center, radius, max(1, _MAX_VOXEL_SHARE * len(rest)))
        if np.mean(distance < radius / 2) > _MAX_CENTRAL_SHARE:
            deferred.append(weighting)
        elif radius > 0:
            yield weighting()
        rest = rest[distance > _FAR * radius]
        if len(rest) < _MIN_SAMPLES:
            break
    yield from (weighting() for weighting in deferred)


def is_flat(samples: Floats, weighting: Weighting) -> bool:
    """Return whether the bulk is too thin to determine the full or the diagonal model."""
    if np.count_nonzero(weighting.near) < _MIN_SAMPLES:
        return False
    variances = np.linalg.eigvalsh(
        np.cov(samples[weighting.near].T, aweights=weighting.weights[weighting.near])
    )
    return bool(variances[0] < _FLAT**2 * variances[1])


def evenly_turned_rows(samples: Floats, limit: int, radius: float | None) -> tuple[Integers, Floats, float]:
    """Return up to `limit` ascending rows of `samples` `(N, D)`, thinned where the sensor rested.

    Also returns their median and their median distance from it. `radius` is the field's, if it is known.
    """
    center = np.median(samples, axis=0)
    radius = radius or float(np.quantile(lengths(samples - center), 0.995)) / 2
    if not radius > 0:
        return np.zeros(0, np.intp), center, 0.0
    voxels = _voxels(samples, center, radius)
    counts = np.bincount(voxels)
    total = np.cumsum(np.minimum(1, np.quantile(counts[counts > 0], 0.9) / counts[voxels]))
    count = min(limit, int(total[-1]))
    rows = np.unique(np.searchsorted(total, (np.arange(count) + 0.5) * total[-1] / count))
    center = np.median(samples[rows], axis=0)
    return rows, center, float(np.median(lengths(samples[rows] - center))) or radius


def lengths(vectors: Floats) -> Floats:
    """Return the Euclidean length `(N,)` of each of `vectors` `(N, D)`."""
    found: Floats = np.sqrt(np.einsum("ij,ij->i", vectors, vectors))
    return found


def _voxel_weighting(samples: Floats, center: Floats, radius: float, max_weight: float) -> Weighting:
    """Return the weighting under which no voxel of a grid about `center` weighs more than `max_weight`."""
    voxels = _voxels(samples, center, radius)
    return Weighting(
        np.minimum(1, max_weight / np.bincount(voxels)[voxels]), lengths(samples - center) <= _NEAR * radius
    )


def _voxels(samples: Floats, center: Floats, radius: float) -> Integers:
    """Return each sample's voxel in a grid about `center`. Samples outside it count in its outermost."""
    half = 2 * _FAR * _VOXELS_PER_RADIUS
    indices = (
        ((samples - center) * (_VOXELS_PER_RADIUS / radius) + (half + 0.5)).clip(0, 2 * half).astype(np.intp)
    )
    return np.asarray(np.ravel_multi_index(tuple(indices.T), (2 * half + 1,) * samples.shape[1]))
