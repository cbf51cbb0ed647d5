"""Finding isolated spikes, and averaging heavy noise, from the log's order before any fit.

On a noisy or unevenly turned log, spikes that happen to land near the surface can outweigh the few true
samples in their direction. But true samples follow a continuous path, and a spike jumps off it.
"""

import numpy as np
from scipy.ndimage import median_filter, uniform_filter1d

from spheroid.core.calibration.weighting import evenly_turned_rows, lengths
from spheroid.core.records.arrays import Floats

_MAX_LAG = 3
_WINDOW = 41
_MIN_JUMP = 5.0
_NOISE_RANGE, _AVERAGED_NOISE = (0.11, 0.35), 0.06
"""Shares of the field: the noise that is averaged, and what is left of it. More is a sensor at rest."""
_MAX_TURN = 0.6
"""In radians, within one average."""


def isolated_spikes(samples: Floats) -> np.ndarray:
    """Return a mask of the samples that are much further from their neighbours in time than is usual there.

    Shuffled samples are all far from their neighbours, so none of them is marked.
    """
    gap = np.full(len(samples), np.inf)
    for lag in range(1, _MAX_LAG + 1):
        step = lengths(samples[lag:] - samples[:-lag])
        np.minimum(gap[lag:], step, out=gap[lag:])
        np.minimum(gap[:-lag], step, out=gap[:-lag])
    if len(samples) < _WINDOW or not gap.any():
        return np.zeros(len(samples), dtype=bool)
    # A sensor at rest repeats itself exactly. The floor keeps a change of its last bit from being a spike.
    usual = np.maximum(median_filter(gap, _WINDOW), np.quantile(gap[gap > 0], 0.25))
    isolated = np.asarray(gap > _MIN_JUMP * usual)
    # In a quick flick the samples are far apart too, but each lies on the way from the last to the next.
    before, here, after = samples[:-2], samples[1:-1], samples[2:]
    isolated[1:-1] &= lengths(2 * here - before - after) > 0.8 * lengths(after - before)
    return isolated


def averaged_if_noisy(samples: Floats) -> tuple[Floats, int]:
    """Return `samples` `(N, D)`, as a moving average if they are too noisy for a fit, and its width.

    A sensor that turns far within that width is left as it is, since averaging would shrink its field.
    """
    if len(samples) < _WINDOW:
        return samples, 1
    rows, _, radius = evenly_turned_rows(samples, 2000, None)
    rows = rows[rows < len(samples) - 2]
    if len(rows) < _WINDOW:
        return samples, 1
    # A second difference of white noise has 6 times its variance, and a median size of 0.67 sigma.
    second = samples[rows] - 2 * samples[rows + 1] + samples[rows + 2]
    noise = np.median(abs(second)) / (0.674 * 6**0.5) / radius
    if not _NOISE_RANGE[0] < noise < _NOISE_RANGE[1]:
        return samples, 1
    width = int((noise / _AVERAGED_NOISE) ** 2) | 1
    averaged = uniform_filter1d(samples, width, axis=0)
    turn = np.median(lengths(averaged[width:] - averaged[:-width])) / radius
    return (averaged, width) if turn < _MAX_TURN else (samples, 1)
