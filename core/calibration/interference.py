"""Finding a field of fixed direction whose strength varies, as a motor's does with its current.

A field a(t) m changes the length of a sample in direction u by a(t) u . m, so the residuals vanish across m
and change sign beyond it. A field that varies about the room changes the length by b(t), whatever u is. With
a and b as first-order autoregressive processes, the likelihood of the residuals tells the two apart.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import cho_solve_banded, cholesky_banded
from scipy.optimize import minimize

from spheroid.core.calibration.offset_fit import MIN_SIGMA
from spheroid.core.records.arrays import Floats

_MIN_SAMPLES = 100
_MAX_BLOCKS = 500
_MIN_STRENGTH = 0.005
_POSSIBLE_GAIN, _CERTAIN_GAIN = 6.0, 20.0
"""Gains in log likelihood over residuals that do not depend on the direction."""
_MIN_DOMINANCE = 3.5
"""The size of a over that of b. The flaws of real sensors and rooms resemble a too, but less."""
_MIN_LOG_TIME, _MAX_NOISE_RATIO = 0.3, 4.0
_LOG_SCALE, _LOG_TIME = (-5.0, 1.0), (-1.0, 6.0)


class VaryingField(NamedTuple):
    """A field that may vary along one direction."""

    rms: Floats
    """`(D,)`: its standard deviation, along its direction, as a share of the calibrated field."""
    is_certain: bool
    """Whether it explains the residuals so well that no other cause is likely."""


def varying_field(directions: Floats, residuals: Floats) -> VaryingField | None:
    """Return the varying field that would explain the residuals, or None if there is no sign of one.

    `directions` `(N, D)` and `residuals` `(N,)`, as shares of the field, are those of calibrated samples in
    the log's order.
    """
    if len(residuals) < _MIN_SAMPLES:
        return None
    starts = np.arange(0, len(residuals), -(-len(residuals) // _MAX_BLOCKS))
    both = np.add.reduceat(np.column_stack([residuals, directions]), starts)
    both /= np.diff(starts, append=len(residuals))[:, None]
    scale = float(np.sqrt(np.mean(both[:, 0] ** 2)))
    if scale < MIN_SIGMA:
        return None
    values, u = both[:, 0] / scale, both[:, 1:]

    def cost(parameters: Floats) -> float:
        """Take the logs of the noise, of b's size, of b's time and of a's time; and then m."""
        noise, room, *times = np.exp(parameters[:4])
        loadings = np.column_stack([np.full(len(u), room), u @ parameters[4:]])
        return _negative_log_likelihood(values, noise, loadings, np.array(times))

    bounds, none = [_LOG_SCALE, _LOG_SCALE, _LOG_TIME, _LOG_TIME], np.zeros(u.shape[1])
    options = {"ftol": 1e-5, "maxiter": 40}
    null = minimize(lambda p: cost(np.r_[p, 0, none]), [-0.7, -0.5, 1.5], bounds=bounds[:3], options=options)
    main = np.linalg.eigh((u.T * (abs(values) - abs(values).mean())) @ u)[1][:, -1]
    start = np.r_[null.x[0], null.x[1] - 1, null.x[2], null.x[2], 1.5 * main]
    best = minimize(cost, start, bounds=bounds + [(-5, 5)] * len(none), options=options)
    gain, strength = null.fun - best.fun, np.linalg.norm(best.x[4:])
    if gain < _POSSIBLE_GAIN or strength * scale < _MIN_STRENGTH:
        return None
    # One noisy axis gives the same pattern, but uncorrelated in time and at most a few times the others'.
    if best.x[3] < _MIN_LOG_TIME and strength < _MAX_NOISE_RATIO * np.hypot(*np.exp(best.x[:2])):
        return None
    is_certain = gain > _CERTAIN_GAIN and strength > _MIN_DOMINANCE * np.exp(best.x[1])
    return VaryingField(best.x[4:] * scale, bool(is_certain))


def _negative_log_likelihood(values: Floats, noise: float, loadings: Floats, times: Floats) -> float:
    """Return that of `values` `(N,)` as white `noise` plus two processes, times their `loadings` `(N, 2)`.

    The processes have unit variance and correlation `times` `(2,)`, so their joint precision is banded.
    """
    count, decay = len(values), np.exp(-1 / times)
    scaled, innovation = loadings / noise, 1 - decay**2
    bands = np.zeros((3, count, 2))
    bands[0] = (1 + decay**2) / innovation + scaled**2
    bands[0, [0, -1]] -= decay**2 / innovation
    bands[1, :, 0] = scaled.prod(axis=1)
    bands[2] = -decay / innovation
    factor = cholesky_banded(bands.reshape(3, -1), lower=True, check_finite=False)
    projected = (scaled * values[:, None] / noise).ravel()
    explained = projected @ cho_solve_banded((factor, True), projected, check_finite=False)
    log_determinant = np.log(factor[0]).sum() + (count - 1) * np.log(innovation).sum() / 2
    return float((values @ values / noise**2 - explained) / 2 + count * np.log(noise) + log_determinant)
