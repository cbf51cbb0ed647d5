"""A fitted shape with its own points."""

from typing import NamedTuple

import numpy as np

from spheroid.core.records.arrays import Floats, Integers
from spheroid.core.records.fits import Fit, Segmentation


class Segment(NamedTuple):
    """A fit without per-row values, the ascending rows of its points, and their inlier probabilities."""

    fit: Fit
    rows: Integers
    probability: Floats


def segments_of(whole: Segmentation) -> list[Segment]:
    """Return each shape of `whole` with the rows that have its label."""
    labelled = np.flatnonzero(whole.labels >= 0)
    # A stable sort of 16-bit keys takes linear time.
    by_label = labelled[np.argsort(whole.labels[labelled].astype(np.int16), kind="stable")]
    return [
        Segment(fit.without_row_values(), rows, whole.probability[rows])
        for fit, rows in zip(whole, np.split(by_label, whole.point_counts.cumsum()[:-1]), strict=False)
    ]
