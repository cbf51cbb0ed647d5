"""Robust least squares for an ellipsoid whose centre changes over a log, while its shape stays.

The offset at sample i is `basis[i] @ offsets`. One-hot rows give a set of states, and powers of time a drift.
Residuals follow Student's t with 4 degrees of freedom. Lengths are in units of about the field's strength.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import expm

from spheroid.core.calibration.observability import length_changes, quadratic_forms
from spheroid.core.calibration.weighting import lengths
from spheroid.core.records.arrays import Floats

MIN_SIGMA = 0.003
"""Residuals below this share of the field are no evidence of a change, however quiet the sensor."""
_DEGREES_OF_FREEDOM = 4
_MAX_STEP = 0.3


@dataclass(frozen=True, eq=False)
class OffsetFit:
    """Samples x lie where the length of (x - offset) @ `matrix` is `radius`."""

    matrix: Floats
    """`(D, D)`, with determinant 1."""
    radius: float
    offsets: Floats
    """`(K, D)`: one row for each column of the basis."""
    sigma: float = MIN_SIGMA

    def vectors(self, points: Floats, basis: Floats) -> Floats:
        """Return `points` `(N, D)` calibrated, each by its own offset."""
        return (points - basis @ self.offsets) @ self.matrix

    def residuals(self, points: Floats, basis: Floats) -> Floats:
        """Return the calibrated lengths `(N,)`, less the radius."""
        return lengths(self.vectors(points, basis)) - self.radius

    def residuals_about(self, points: Floats, offsets: Floats) -> Floats:
        """Return the residuals `(C, N)` of all `points` about each of `offsets` `(C, D)`."""
        vectors, centers = points @ self.matrix, offsets @ self.matrix
        squares = lengths(centers)[:, None] ** 2 - 2 * centers @ vectors.T + lengths(vectors) ** 2
        residuals: Floats = np.sqrt(squares.clip(0)) - self.radius
        return residuals

    def costs(self, residuals: Floats) -> Floats:
        """Return the negative log density of each residual. A uniform one over a length of 1 would give 0."""
        tail = np.log1p(np.square(residuals / self.sigma) / _DEGREES_OF_FREEDOM)
        costs: Floats = np.log(self.sigma * 8 / 3) + (_DEGREES_OF_FREEDOM + 1) / 2 * tail
        return costs

    def refined(self, points: Floats, basis: Floats, steps: int = 6) -> "OffsetFit":
        """Return the fit after `steps` of iteratively reweighted Gauss-Newton on `points` `(N, D)`."""
        fit, size = self, points.shape[1]
        forms = quadratic_forms(size)[1 + size :, :size, :size]
        for _ in range(steps):
            vectors = fit.vectors(points, basis)
            length = lengths(vectors).clip(1e-12)
            residual, changes = length - fit.radius, length_changes(vectors / length[:, None])
            by_offset = (basis[:, :, None] * changes[:, None, 1 : 1 + size]).reshape(len(points), -1)
            design = np.column_stack([changes[:, 0], changes[:, 1 + size :] * length[:, None], by_offset])
            weighted = design.T * robust_weights(residual, robust_sigma(residual))
            # The damping holds still what the directions leave undetermined.
            normal = weighted @ design + 1e-5 * len(points) * np.eye(design.shape[1])
            step = np.linalg.solve(normal, weighted @ residual)
            step /= max(1, abs(step).max() / _MAX_STEP)
            growth, stretch, shifts = np.split(step, [1, 1 + len(forms)])
            fit = OffsetFit(
                fit.matrix @ expm(-np.tensordot(stretch, forms, 1)),
                fit.radius + growth[0],
                fit.offsets + shifts.reshape(-1, size) @ np.linalg.inv(fit.matrix),
            )
        return OffsetFit(fit.matrix, fit.radius, fit.offsets, robust_sigma(fit.residuals(points, basis)))


def algebraic_fit(points: Floats) -> OffsetFit | None:
    """Return the least-squares quadric through `points` `(N, D)`, or None unless it is an ellipsoid."""
    size, mean = points.shape[1], points.mean(axis=0)
    centred = points - mean
    forms = quadratic_forms(size)
    terms = np.linalg.lstsq(length_changes(centred), -np.square(centred).sum(axis=1))[0]
    quadric = np.tensordot(terms, forms, 1) + np.diag([*np.ones(size), 0])
    values, axes = np.linalg.eigh(quadric[:size, :size])
    if values[0] < 1e-3:
        return None
    center = -np.linalg.solve(quadric[:size, :size], quadric[size, :size])
    matrix = axes * np.sqrt(values / np.exp(np.log(values).mean())) @ axes.T
    length = lengths((centred - center) @ matrix)
    radius = float(np.median(length))
    return OffsetFit(matrix, radius, (mean + center)[None], robust_sigma(length - radius))


def robust_sigma(residuals: Floats) -> float:
    """Return the scale of the t distribution that has the residuals' median size, at least `MIN_SIGMA`."""
    return max(float(np.median(abs(residuals))) / 0.741, MIN_SIGMA)


def robust_weights(residuals: Floats, sigma: Floats | float) -> Floats:
    """Return each residual's weight in reweighted least squares, up to 1."""
    weights: Floats = 1 / (1 + np.square(residuals / sigma) / _DEGREES_OF_FREEDOM)
    return weights


def correlation_time(residuals: Floats) -> float:
    """Return how many consecutive residuals are worth one independent one: their integrated autocorrelation.

    They are clipped first, so that spikes do not hide it. The sum stops where it first turns negative.
    """
    limit = 3 * robust_sigma(residuals)
    power = abs(np.fft.rfft(residuals.clip(-limit, limit), 2 * len(residuals))) ** 2
    covariance = np.fft.irfft(power)[: len(residuals)]
    positive = covariance[1 : np.argmax(np.append(covariance, 0) <= 0)]
    return 1 + 2 * float(positive.sum()) / max(float(covariance[0]), len(residuals) * MIN_SIGMA**2)
