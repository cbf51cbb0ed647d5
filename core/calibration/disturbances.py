"""Finding a segment of a log during which the field was disturbed.

A weak magnet moves samples by only a few times the noise, and a strong one leaves some on the surface by
chance. No test of single samples can detect those, but they are consecutive.
"""

import numpy as np

from spheroid.core.calibration.observability import length_changes
from spheroid.core.calibration.weighting import lengths
from spheroid.core.records.arrays import Floats

_BLOCKS = 40
_MAX_BLOCKS = 15
"""The longest segment, in blocks. What is left must be a clear majority."""
_MAX_SAMPLES = 2000
_CLIP_SIGMAS = 3.5
"""Residuals are clipped to this many sigmas, which limits a spike's influence."""
_NEGLIGIBLE = 0.008
"""Residuals of about this share of the field are no disturbance, however low the noise is elsewhere."""
_WORSE_INSIDE = 4.0
_BETTER_WITHOUT = 1.35
"""Least ratios of mean squared residuals: inside to outside a segment, and the whole log to outside.

The second keeps a segment that merely covers directions which the rest does not.
"""


def disturbed_segment(
    vectors: Floats, weights: Floats, probability: Floats, sigma: float, parameters: int
) -> tuple[float, float] | None:
    """Return the start and end of the most disturbed segment, as shares of the log, or None.

    `vectors` `(N, D)` are calibrated samples in the log's order, scaled to a field of 1, as is `sigma`. Each
    segment's residuals are taken under the calibration that the other samples would give, to first order. The
    model has `parameters` parameters.
    """
    if len(vectors) < 3 * _BLOCKS:
        return None
    rows = np.linspace(0, len(vectors) - 1, min(len(vectors), _MAX_SAMPLES)).round().astype(np.intp)
    length, weights = lengths(vectors[rows]).clip(1e-12), weights[rows]
    design = length_changes(vectors[rows] / length[:, None])[:, :parameters]
    residual, kept = (length - 1).clip(max=10), weights * probability[rows]

    block = np.arange(len(rows)) * _BLOCKS // len(rows)
    start, end = np.triu_indices(_BLOCKS + 1, 1)
    start, end = start[end - start <= _MAX_BLOCKS], end[end - start <= _MAX_BLOCKS]
    outside = (block < start[:, None]) | (block >= end[:, None])
    both = np.column_stack([design, residual])
    sums = (outside * kept) @ (both[:, :, None] * both[:, None]).reshape(len(rows), -1)
    sums = sums.reshape(-1, parameters + 1, parameters + 1)
    changes = np.linalg.solve(sums[:, :-1, :-1] + 1e-6 * np.eye(parameters), sums[:, :-1, -1:])[..., 0]

    ceiling = (_CLIP_SIGMAS * max(sigma, _NEGLIGIBLE)) ** 2
    squares = np.square(residual - changes @ design.T).clip(1e-30, ceiling)
    count_out, count_in = outside @ weights, ~outside @ weights
    mean_out, mean_in = (squares * outside) @ weights / count_out, (squares * ~outside) @ weights / count_in
    best = np.argmin(count_out * np.log(mean_out) + count_in * np.log(mean_in))
    overall = np.average(np.square(residual).clip(max=ceiling), weights=weights)
    baseline = max(mean_out[best], _NEGLIGIBLE**2)
    if mean_in[best] < _WORSE_INSIDE * baseline or overall < _BETTER_WITHOUT * mean_out[best]:
        return None
    return start[best] / _BLOCKS, end[best] / _BLOCKS
