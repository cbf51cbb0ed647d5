"""Lasso regions, and the test of points against them."""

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
    """The volume seen inside a lasso's outline, at any depth, in the file's coordinates."""

    keep: bool
    """True to fit only the points inside; False to leave them out."""
    eye: Vector
    axes: tuple[Vector, Vector, Vector]
    """Unit rows: the picture's right, its up, and towards the eye."""
    orthographic: bool
    outline: tuple[tuple[float, float], ...]
    """The vertices, right and up from the line of sight: lengths if orthographic, else over the depth."""
    planes: tuple[tuple[Vector, Vector], ...] = ()
    """A point and the outward normal of each plane that clipped the picture. The volume ends at them."""

    def contains(self, points: Floats) -> Mask:
        """Return a mask of the `points` `(N, 3)` that are inside."""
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
        inside[rows] = _winding_numbers(outline, x[rows], y[rows]) != 0
        for point, normal in self.planes:
            inside[rows] &= (points[rows] - point) @ normal <= 0
        return inside


def vector(values: Floats) -> Vector:
    """Return an array `(3,)` as a tuple."""
    x, y, z = values.tolist()
    return x, y, z


def kept_mask(regions: Sequence[Region], points: Floats, progress: Progress = silent) -> Mask:
    """Return a mask of the points inside every region that keeps, and outside all the others."""
    kept = np.ones(len(points), dtype=bool)
    for start in range(0, len(points) if regions else 0, _CHUNK):
        progress(start / len(points), "Applying the lasso")
        rows = slice(start, start + _CHUNK)
        for region in regions:
            kept[rows] &= region.contains(points[rows]) == region.keep
    return kept


def _winding_numbers(outline: Floats, x: Floats, y: Floats) -> NDArray[np.int32]:
    """Return the outline's winding number about each point. `y` must be sorted."""
    windings = np.zeros(len(x), dtype=np.int32)
    for (x0, y0), (x1, y1) in zip(outline, np.roll(outline, -1, axis=0), strict=True):
        if y0 != y1:
            beside = slice(*np.searchsorted(y, sorted((y0, y1))))
            crossed = x[beside] < x0 + (y[beside] - y0) * ((x1 - x0) / (y1 - y0))
            windings[beside] += crossed * (1 if y1 > y0 else -1)
    return windings
