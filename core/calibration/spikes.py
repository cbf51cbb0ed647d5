"""Finding isolated spikes from the log's order, before any fit.

On a noisy or unevenly turned log, spikes that happen to land near the surface can outweigh the few true
samples in their direction. But true samples follow a continuous path, and a spike jumps off it.
"""

import numpy as np
from scipy.ndimage import median_filter

from spheroid.core.calibration.weighting import lengths
from spheroid.core.records.arrays import Floats

_MAX_LAG = 3
_WINDOW = 41
_MIN_JUMP = 5.0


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
