"""What a lasso encloses: every point, at any depth, that was seen inside its outline."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from spheroid.core.progress import Progress, silent
from spheroid.core.records.arrays import Floats

Vector = tuple[float, float, float]
Mask = NDArray[np.bool_]

_CHUNK = 250_000


@dataclass(frozen=True)
class Region:
    """It is in the file's own coordinates, so it holds whatever is drawn and however the view is turned."""

    keep: bool
    """Fit only what is inside; or else leave that out."""
    eye: Vector
    axes: tuple[Vector, Vector, Vector]
    """Unit rows: the picture's right, its up, and towards the eye."""
    orthographic: bool
    outline: tuple[tuple[float, float], ...]
    """Right and up from the line of sight: lengths if orthographic, or else lengths over the depth."""

    def contains(self, points: Floats) -> Mask:
        outline = np.array(self.outline)
        with np.errstate(all="ignore"):  # Missing points, and those behind the eye, become NaN.
            x, y, height = np.array(self.axes) @ (points - self.eye).T
            if not self.orthographic:
                depth = np.where(height < 0, -height, np.nan)
                x, y = x / depth, y / depth
        (left, low), (right, high) = outline.min(axis=0), outline.max(axis=0)
        rows = np.flatnonzero((left <= x) & (x <= right) & (low <= y) & (y <= high))
        rows = rows[np.argsort(y[rows])]
        inside = np.zeros(len(points), dtype=bool)
        inside[rows] = _windings(outline, x[rows], y[rows]) != 0
        return inside


def vector(values: Floats) -> Vector:
    x, y, z = values.tolist()
    return x, y, z


def kept_by(regions: Sequence[Region], points: Floats, progress: Progress = silent) -> Mask:
    """The points inside every region that keeps, and outside all the others."""
    kept = np.ones(len(points), dtype=bool)
    for start in range(0, len(points) if regions else 0, _CHUNK):
        progress(start / len(points), "Applying the lasso")
        rows = slice(start, start + _CHUNK)
        for region in regions:
            kept[rows] &= region.contains(points[rows]) == region.keep
    return kept


def _windings(outline: Floats, x: Floats, y: Floats) -> NDArray[np.int32]:
    """The outline's turns about each point. With `y` sorted, an edge meets only those beside it."""
    windings = np.zeros(len(x), dtype=np.int32)
    for (x0, y0), (x1, y1) in zip(outline, np.roll(outline, -1, axis=0), strict=True):
        if y0 != y1:
            beside = slice(*np.searchsorted(y, sorted((y0, y1))))
            crossed = x[beside] < x0 + (y[beside] - y0) * ((x1 - x0) / (y1 - y0))
            windings[beside] += crossed * (1 if y1 > y0 else -1)
    return windings
