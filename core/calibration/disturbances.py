"""Finding a stretch of a log during which the field was disturbed.

A weak magnet moves samples by only a few times the noise, and a strong one leaves some on the surface by
chance. No test of single samples can tell those, but they come in a row.
"""

import numpy as np

from spheroid.core.calibration.geometry import length_changes
from spheroid.core.calibration.thinning import lengths
from spheroid.core.records.arrays import Floats

_BLOCKS = 40
_LONGEST = 15
"""Blocks. What is left must be a clear majority."""
_MOST_SAMPLES = 2000
_CLIP = 3.5
"""Sigmas. A spike counts for no more than this."""
_NEGLIGIBLE = 0.008
"""Of the field. However quiet the rest of a log is, errors of about this size are no disturbance."""
_WORSE_INSIDE = 4.0
_BETTER_WITHOUT = 1.35
"""Ratios of mean squares. The second keeps a stretch that merely shows a side which the rest does not."""


def disturbed_stretch(
    vectors: Floats, weights: Floats, probability: Floats, sigma: float, parameters: int
) -> tuple[float, float] | None:
    """Where the worst stretch starts and ends, as shares of the samples, if it clearly stands out.

    `vectors` `(N, D)` are calibrated samples in the log's order, scaled to a field of 1, as is `sigma`.
    Each stretch is judged by the calibration that the others would give, to first order.
    """
    if len(vectors) < 3 * _BLOCKS:
        return None
    rows = np.linspace(0, len(vectors) - 1, min(len(vectors), _MOST_SAMPLES)).round().astype(np.intp)
    length, weights = lengths(vectors[rows]).clip(1e-12), weights[rows]
    design = length_changes(vectors[rows] / length[:, None])[:, :parameters]
    residual, kept = (length - 1).clip(max=10), weights * probability[rows]

    block = np.arange(len(rows)) * _BLOCKS // len(rows)
    start, end = np.triu_indices(_BLOCKS + 1, 1)
    start, end = start[end - start <= _LONGEST], end[end - start <= _LONGEST]
    outside = (block < start[:, None]) | (block >= end[:, None])
    both = np.column_stack([design, residual])
    sums = (outside * kept) @ (both[:, :, None] * both[:, None]).reshape(len(rows), -1)
    sums = sums.reshape(-1, parameters + 1, parameters + 1)
    changes = np.linalg.solve(sums[:, :-1, :-1] + 1e-6 * np.eye(parameters), sums[:, :-1, -1:])[..., 0]

    ceiling = (_CLIP * max(sigma, _NEGLIGIBLE)) ** 2
    squares = np.square(residual - changes @ design.T).clip(1e-30, ceiling)
    count_out, count_in = outside @ weights, ~outside @ weights
    mean_out, mean_in = (squares * outside) @ weights / count_out, (squares * ~outside) @ weights / count_in
    best = np.argmin(count_out * np.log(mean_out) + count_in * np.log(mean_in))
    overall = np.average(np.square(residual).clip(max=ceiling), weights=weights)
    calm = max(mean_out[best], _NEGLIGIBLE**2)
    if mean_in[best] < _WORSE_INSIDE * calm or overall < _BETTER_WITHOUT * mean_out[best]:
        return None
    return start[best] / _BLOCKS, end[best] / _BLOCKS
