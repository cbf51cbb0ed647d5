"""Fitted shapes as the window holds them, with values for the drawn points alone."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from spheroid.core.records.arrays import Floats, Integers
from spheroid.core.records.feet import distances_and_feet
from spheroid.core.records.fits import Fit, Segmentation
from spheroid.core.records.shapes import Shape
from spheroid.gui.cloud.document.region import Mask
from spheroid.gui.cloud.document.sample import Sample

NO_VALUES = np.zeros(0, np.float32)


@dataclass(frozen=True, eq=False)
class Found(Segmentation):
    """The fits' own per-point arrays are empty. Those here cover the sample, or a leading part of it."""

    probability: Floats = field(repr=False)
    """Of lying on any of the shapes."""
    nearest: Integers = field(repr=False)
    """The point's own shape, or for an outlier the nearest; -1 for a point that was left out."""
    distance: Floats = field(repr=False)
    """From that shape."""
    fitted: int
    """How many points of the whole cloud took part."""
    sample: Sample | None = None
    """The points that the values are for, where they are not the document's first sample."""

    @classmethod
    def of(cls, whole: Segmentation, rows: Integers, sample: Sample | None = None) -> Self:
        """`rows` says where each drawn point is among those of `whole`, with -1 for one left out."""
        is_fitted = rows >= 0
        labels = np.where(is_fitted, whole.labels[rows], -1)
        probability, distance = np.zeros(len(rows), np.float32), np.full(len(rows), np.nan, np.float32)
        nearest = np.full(len(rows), -1, np.int8)
        for index, fit in enumerate(whole):
            away = fit.distance[rows]
            own = is_fitted & np.where(labels < 0, ~(np.abs(away) >= np.abs(distance)), labels == index)
            nearest[own], distance[own] = index, away[own]
            probability += fit.inlier_probability[rows] * is_fitted
        fits = tuple(replace(fit, inlier_probability=NO_VALUES, distance=NO_VALUES) for fit in whole)
        fitted = len(whole.labels) - whole.dropped
        return cls(fits, labels, 0, probability.clip(0, 1), nearest, distance, fitted, sample)


def places_among(kept: Mask) -> Integers:
    """For each row, its place among those kept, or -1."""
    return np.where(kept, np.cumsum(kept) - 1, -1)


def judged(fits: Sequence[Fit], points: Floats) -> Segmentation:
    """An E step on `points`, for fits that have no values of their own.

    It takes the inliers to cover each shape evenly, and the outliers to fill the points' bounding box.
    """
    finite = np.isfinite(points).all(axis=1)
    usable = points[finite]
    sides = np.ptp(np.quantile(usable[:: len(usable) // 2000 + 1], [0.002, 0.998], axis=0), axis=0)
    volume = np.maximum(sides, max((6 * fit.sigma for fit in fits), default=1)).prod()
    clutter = max(1 - sum(fit.inlier_fraction for fit in fits), 1e-4) / volume
    distances = np.full((len(fits), len(points)), np.nan, np.float32)
    probabilities = np.zeros((len(fits) + 1, len(points)), np.float32)
    probabilities[-1] = 1
    for index, fit in enumerate(fits):
        distances[index, finite] = away = distances_and_feet(fit.shape, usable)[0]
        odds = fit.inlier_fraction / (np.sqrt(2 * np.pi) * fit.sigma * _area(fit.shape) * clutter)
        probabilities[index, finite] = min(odds, 1e30) * np.exp(
            -0.5 * np.minimum(np.abs(away / fit.sigma), 30) ** 2
        )
    probabilities /= probabilities.sum(axis=0)
    valued = tuple(
        replace(fit, inlier_probability=probability, distance=distance)
        for fit, probability, distance in zip(fits, probabilities, distances, strict=False)
    )
    labels = np.where(probabilities[-1] < 0.5, probabilities[:-1].argmax(axis=0) if fits else -1, -1)
    return Segmentation(valued, labels, int((~finite).sum()))


def _area(shape: Shape) -> float:
    u, v = np.meshgrid((np.arange(12) + 0.5) / 12, (np.arange(12) + 0.5) / 12)
    return max(float(shape.area_element(u[..., None], v[..., None]).mean()), 1e-100)
