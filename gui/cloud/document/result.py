"""Fitted shapes as the window holds them, with values for the drawn points alone."""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from spheroid.core.records.arrays import Integers
from spheroid.core.records.fits import NO_VALUES, Segmentation
from spheroid.gui.cloud.document.region import Mask
from spheroid.gui.cloud.document.sample import PointSample


@dataclass(frozen=True, eq=False, kw_only=True)
class FitResult(Segmentation):
    """Fits with per-point values for the drawn sample, or a leading part of it.

    The fits' own per-point arrays are empty.
    """

    nearest: Integers = field(repr=False)
    """The index of the point's shape, or for an outlier the nearest; -1 for a point that was left out."""
    fitted: int
    """How many points of the whole cloud took part."""
    sample: PointSample | None = None
    """The points that the values are for, where they are not the document's first sample."""

    @classmethod
    def of(cls, whole: Segmentation, rows: Integers, sample: PointSample | None = None) -> Self:
        """Return `whole` reduced to the drawn points.

        `rows` has each one's index in it, or -1 if left out.
        """
        is_fitted = rows >= 0
        labels = np.where(is_fitted, whole.labels[rows], -1)
        probability, distance = np.zeros(len(rows), np.float32), np.full(len(rows), np.nan, np.float32)
        nearest = np.full(len(rows), -1, np.int16)
        for index, fit in enumerate(whole):
            away = fit.distance[rows]
            own = is_fitted & np.where(labels < 0, ~(np.abs(away) >= np.abs(distance)), labels == index)
            nearest[own], distance[own] = index, away[own]
            probability += fit.inlier_probability[rows] * is_fitted
        fits = tuple(replace(fit, inlier_probability=NO_VALUES, distance=NO_VALUES) for fit in whole)
        fitted = len(whole.labels) - whole.dropped
        return cls(
            fits, labels, 0, probability.clip(0, 1), distance, nearest=nearest, fitted=fitted, sample=sample
        )


def indices_among(kept: Mask) -> Integers:
    """Return each row's index among the rows that are `kept`, or -1 for the others."""
    return np.where(kept, np.cumsum(kept) - 1, -1)
