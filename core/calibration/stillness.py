"""Finding where a sensor was held still. An accelerometer measures gravity alone only there."""

import numpy as np
from scipy.ndimage import minimum_filter1d, uniform_filter1d

from spheroid.core.calibration.weighting import lengths
from spheroid.core.records.arrays import Floats

_WINDOW = 11
_MAX_NOISE, _MIN_NOISE = 0.05, 0.003
"""Bounds on the noise of a sensor that lies still, over the log's radius."""
_MARGIN = 1.6


def is_held_in_poses(samples: Floats) -> bool:
    """Return whether `samples` `(N, D)` mostly lie no further from later ones than from the next.

    The order within such a log says little, as does that of a shuffled one, for which this holds too.
    """
    lag = max(len(samples) // 200, 4)
    if len(samples) <= lag:
        return True
    far, near = (np.median(lengths(samples[step:] - samples[:-step])) for step in (lag, 1))
    return bool(far <= _MARGIN * near)


def still_samples(samples: Floats) -> np.ndarray | None:
    """Return a mask of samples that vary only by noise; None unless the log has poses and movement."""
    centred = samples - np.median(samples, axis=0)
    radius = np.quantile(lengths(centred), 0.8)
    if not radius > 0:
        return None
    scaled = (centred / radius).clip(-100, 100)
    variance = uniform_filter1d(scaled**2, _WINDOW, axis=0) - uniform_filter1d(scaled, _WINDOW, axis=0) ** 2
    motion = np.sqrt(variance.sum(axis=1).clip(0))
    noise = max(np.quantile(motion, 0.2), _MIN_NOISE)
    # Every sample of a quiet window is still, so a pose keeps its first and last samples.
    still: np.ndarray = minimum_filter1d(motion, _WINDOW) < _MARGIN * noise
    return still if noise < _MAX_NOISE and 0.3 < still.mean() < 0.99 else None
