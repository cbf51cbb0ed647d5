"""Finding lone spikes from the log's order, before any fit.

On a rough or unevenly turned log, spikes that happen to land near the surface can outweigh the few true
samples in their direction. But a log is a path, and a spike jumps off it.
"""

import numpy as np
from scipy.ndimage import median_filter

from spheroid.core.calibration.thinning import lengths
from spheroid.core.records.arrays import Floats

_REACH = 3
_WINDOW = 41
_JUMP = 5.0


def lone_spikes(samples: Floats) -> np.ndarray:
    """Which samples are much further from all their neighbours in time than the samples about them are.

    Samples in no order are all far from their neighbours, so none of them stands out.
    """
    gap = np.full(len(samples), np.inf)
    for lag in range(1, _REACH + 1):
        step = lengths(samples[lag:] - samples[:-lag])
        np.minimum(gap[lag:], step, out=gap[lag:])
        np.minimum(gap[:-lag], step, out=gap[:-lag])
    if len(samples) < _WINDOW or not gap.any():
        return np.zeros(len(samples), dtype=bool)
    # A sensor at rest repeats itself exactly, and then its last bit is no jump.
    usual = np.maximum(median_filter(gap, _WINDOW), np.quantile(gap[gap > 0], 0.25))
    lone = np.asarray(gap > _JUMP * usual)
    # In a quick flick the samples are far apart too, but each lies on the way from the last to the next.
    before, here, after = samples[:-2], samples[1:-1], samples[2:]
    lone[1:-1] &= lengths(2 * here - before - after) > 0.8 * lengths(after - before)
    return lone
