"""Weights for a first fit, made before there is a centre to take directions from."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from spheroid.core.records.arrays import Floats

_BULK = 0.65
"""The share of the samples that sets the scale. The rest may be spikes."""
_NEAR, _REACH = 2.5, 4
"""In radii of the bulk: what a first fit sees, and where the next view begins."""
_BOXES = 4
"""To the bulk's radius."""
_FULLEST_BOX = 0.01
_FILLED = 0.08
"""A bulk with more than this share near its middle is probably a resting pose, and is tried last."""
_FLAT = 0.1
_MOST_VIEWS = 3
_FEWEST = 20


class View(NamedTuple):
    weights: Floats
    """Up to 1; less where samples crowd."""
    near: np.ndarray
    """Which samples lie in or about the bulk."""

    def of(self, rows: np.ndarray) -> "View":
        return View(self.weights[rows], self.near[rows])


def views(samples: Floats) -> Iterator[View]:
    """The log at one scale after another.

    The bulk of a log may be the turning sensor, with spikes far outside it, or a resting pose, with the
    turning far outside it. Only a fit can tell, so each view takes its scale from what lay beyond the last.
    """
    rest, heaps = samples, []
    for _ in range(_MOST_VIEWS):
        middle = np.median(rest, axis=0)
        distance = lengths(rest - middle)
        radius = float(np.quantile(distance, _BULK, method="lower"))
        view = partial(_view, samples, middle, radius, max(1, _FULLEST_BOX * len(rest)))
        if np.mean(distance < radius / 2) > _FILLED:
            heaps.append(view)
        elif radius > 0:
            yield view()
        rest = rest[distance > _REACH * radius]
        if len(rest) < _FEWEST:
            break
    yield from (view() for view in heaps)


def is_flat(samples: Floats, view: View) -> bool:
    """Whether the bulk is too thin for any model but the planar one to be determined."""
    if np.count_nonzero(view.near) < _FEWEST:
        return False
    variances = np.linalg.eigvalsh(np.cov(samples[view.near].T, aweights=view.weights[view.near]))
    return bool(variances[0] < _FLAT**2 * variances[1])


def lengths(vectors: Floats) -> Floats:
    found: Floats = np.sqrt(np.einsum("ij,ij->i", vectors, vectors))
    return found


def weighted_quantile(values: Floats, weights: Floats, share: float = 0.5) -> float:
    return float(np.quantile(values, share, weights=weights, method="inverted_cdf"))


def _view(samples: Floats, middle: Floats, radius: float, most: float) -> View:
    """No box of a grid holds more than `most`. What lies outside the grid falls into its outer boxes."""
    half = 2 * _REACH * _BOXES
    places = ((samples - middle) * (_BOXES / radius) + (half + 0.5)).clip(0, 2 * half).astype(np.intp)
    boxes = np.ravel_multi_index(tuple(places.T), (2 * half + 1,) * samples.shape[1])
    return View(np.minimum(1, most / np.bincount(boxes)[boxes]), lengths(samples - middle) <= _NEAR * radius)
