"""Finding where a sensor was held still. An accelerometer measures gravity alone only there."""

import numpy as np
from scipy.ndimage import uniform_filter1d

from spheroid.core.calibration.weighting import lengths
from spheroid.core.records.arrays import Floats

_WINDOW = 11
_MAX_NOISE, _MIN_NOISE = 0.05, 0.003
"""Bounds on the noise of a sensor that lies still, over the log's radius."""
_MARGIN = 1.6


def still_samples(samples: Floats) -> np.ndarray | None:
    """Return a mask of samples that vary only by noise; None unless the log has poses and movement."""
    centred = samples - np.median(samples, axis=0)
    radius = np.quantile(lengths(centred), 0.8)
    if not radius > 0:
        return None
    scaled = (centred / radius).clip(-100, 100)
    squared_change = np.square(np.roll(scaled, _WINDOW // 2, axis=0) - scaled).sum(axis=1) / 2
    motion = np.sqrt(uniform_filter1d(squared_change, _WINDOW).clip(0))
    noise = max(np.quantile(motion, 0.2), _MIN_NOISE)
    still: np.ndarray = motion < _MARGIN * noise
    return still if noise < _MAX_NOISE and 0.3 < still.mean() < 0.99 else None
