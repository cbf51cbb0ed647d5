"""Finding where a sensor was held still. An accelerometer measures gravity alone only there."""

import numpy as np
from scipy.ndimage import uniform_filter1d

from spheroid.core.calibration.thinning import lengths
from spheroid.core.records.arrays import Floats

_WINDOW = 11
_NOISIEST, _QUIETEST = 0.05, 0.003
"""Of the log's radius: bounds on the noise of a sensor that lies still."""
_MARGIN = 1.6


def still_samples(samples: Floats) -> np.ndarray | None:
    """Which samples vary no more than noise does. None unless the log has both long poses and movement."""
    centred = samples - np.median(samples, axis=0)
    radius = np.quantile(lengths(centred), 0.8)
    if not radius > 0:
        return None
    scaled = (centred / radius).clip(-100, 100)
    travel = np.square(np.roll(scaled, _WINDOW // 2, axis=0) - scaled).sum(axis=1) / 2
    unrest = np.sqrt(uniform_filter1d(travel, _WINDOW).clip(0))
    noise = max(np.quantile(unrest, 0.2), _QUIETEST)
    still: np.ndarray = unrest < _MARGIN * noise
    return still if noise < _NOISIEST and 0.3 < still.mean() < 0.99 else None
