"""Recognising images that are not equirectangular: unstitched fisheye pictures and cube maps."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from numpy.typing import NDArray
    from PIL.Image import Image

    from spheroid.core.records.arrays import Floats

_CELL = 128
"""The thumbnail's pixels across one lens's share of the image. Lengths below are in halves of this."""
_RADII = np.arange(0.92, 1.14, 0.015)
_SHIFTS = np.arange(-3, 4) * 0.02
_ANGLES = (np.arange(72) + 0.5) * np.pi / 36
_RIM = 0.04  # on each side of an image circle, within which its brightness falls off
_DEPTH = 0.25  # inside an image circle, where the scene's own brightness is read

_MAX_DARK = 64  # of 255: flare and noise lift the corners of real pictures above black
_MIN_STEP = 10  # of 255: the fall in brightness across the rim
_MIN_SHARPNESS = 0.4  # the same, as a fraction of the scene's brightness
_MIN_EDGE_FRACTIONS = (0.45, 0.62)  # of the lit part of the rim: for the worst circle, and on average
_MIN_LIT_ANGLES = 30

_CROSSES = {(4, 3): "a horizontal cross", (3, 4): "a vertical cross"}
_GRIDS = {(6, 1): "a 6x1 strip", (1, 6): "a 1x6 strip", (3, 2): "a 3x2 grid", (2, 3): "a 2x3 grid"}


def is_fisheye(image: Image, lenses: int) -> bool:
    """Return whether an RGB image shows one image circle for each of 1 or 2 lenses, with dark corners."""
    aspect = max(image.size) / min(image.size)
    lowest, highest = (1, 1.8) if lenses == 1 else (1.7, 2.3)
    if not lowest <= aspect <= highest or min(image.size) < _CELL / 2:
        return False
    length = round(_CELL * aspect) if lenses == 1 else lenses * _CELL
    size = length, round(length / aspect)
    is_tall = image.height > image.width
    grey = _thumbnail(image, size[::-1]).T if is_tall else _thumbnail(image, size)
    # Some cameras fill a 16:9 frame with a black strip below the circles.
    for middle in {size[1] / 2, min(size[1], _CELL) / 2}:
        fractions = [_edge_fraction(cell, middle) for cell in np.split(grey, lenses, axis=1)]
        if min(fractions) >= _MIN_EDGE_FRACTIONS[0] and np.mean(fractions) >= _MIN_EDGE_FRACTIONS[1]:
            return True
    return False


def cube_map_layout(image: Image) -> str | None:
    """Return the layout of an RGB cube map, such as "a 6x1 strip", or None if the image is not one."""
    for (columns, rows), name in (_CROSSES | _GRIDS).items():
        if image.width * rows != image.height * columns or image.width < 16 * columns:
            continue
        if (columns, rows) in _GRIDS:
            # Six faces in a grid cannot all join: at least two borders are discontinuous.
            return name if _count_discontinuous_borders(image, columns, rows) >= 2 else None
        cells = _thumbnail(image, (16 * columns, 16 * rows)).reshape(rows, 16, columns, 16)[:, 1:-1, :, 1:-1]
        is_face = np.ptp(cells, axis=(1, 3)) > 2
        is_face |= abs(cells.mean(axis=(1, 3)) - cells[0, :, 0].mean()) > 2
        if is_face.sum() == 6 and is_face.all(axis=0).any() and is_face.all(axis=1).any():
            return name
    return None


def _thumbnail(image: Image, size: tuple[int, int]) -> Floats:
    """Return grey values `(height, width)`. Each averages 16 samples, so a large image costs no more."""
    from PIL import Image

    samples = image.resize((4 * size[0], 4 * size[1]), Image.Resampling.NEAREST)
    return np.asarray(samples.convert("L").reduce(4), dtype=float)


def _edge_fraction(cell: Floats, middle: float) -> float:
    """Return how much of the best-fitting image circle, centred near the row `middle`, is a sharp edge.

    Parts that show another shape count against it, and it is 0 unless the cell is dark outside the circle.
    """
    height, width = cell.shape
    if (corner := np.median(cell[[0, 0, -1, -1], [0, -1, 0, -1]])) > _MAX_DARK:
        return 0.0
    shift_x, shift_y, radius = (each.reshape(-1, 1) for each in np.meshgrid(_SHIFTS, _SHIFTS, _RADII))
    centre_x, centre_y = width / 2 + shift_x * _CELL / 2, middle + shift_y * _CELL / 2

    def ring(radii: Floats) -> tuple[Floats, NDArray[np.bool_]]:
        """Return grey values `(circles, angles)` at these radii, and which of them lie within the cell."""
        x, y = centre_x + radii * _CELL / 2 * np.cos(_ANGLES), centre_y + radii * _CELL / 2 * np.sin(_ANGLES)
        values = cell[y.astype(int).clip(0, height - 1), x.astype(int).clip(0, width - 1)]
        return values, (x >= 0) & (x < width) & (y >= 0) & (y < height)

    (deep, _), (inner, _), (outer, is_visible) = (ring(radius + step) for step in (-_DEPTH, -_RIM, _RIM))
    # A lens's image ends at once, whereas a vignette or a pool of light fades gradually.
    is_edge = is_visible & (inner - outer >= np.maximum(_MIN_STEP, _MIN_SHARPNESS * (deep - corner)))
    is_edge &= inner - corner >= 2 * (outer - corner)
    # A lit region of another shape ends short of the circle in places, or goes on beyond it.
    is_short = inner - corner < 0.1 * (deep - corner)
    is_beyond = is_visible & (outer - corner > 0.5 * (deep - corner)) & ~is_edge
    is_lit = deep - corner >= _MIN_STEP
    votes = is_edge.sum(axis=1) - (is_lit & (is_short | is_beyond)).sum(axis=1)
    # Where the scene is as dark as the corners, as a night sky is, no edge can be expected.
    scores = votes / (is_edge | is_visible & is_lit).sum(axis=1).clip(_MIN_LIT_ANGLES)
    best = scores.argmax()
    y, x = np.ogrid[:height, :width]
    distance = np.hypot(x + 0.5 - centre_x[best], y + 0.5 - centre_y[best]) / (_CELL / 2)
    outside = cell[distance > radius[best] + _RIM]
    limit = min(_MAX_DARK, (corner + np.quantile(inner[best], 0.75)) / 2)
    return float(scores[best]) if np.quantile(outside, 0.8) <= limit else 0.0


def _count_discontinuous_borders(image: Image, columns: int, rows: int) -> int:
    """Count the borders between the cells of a grid at which the image changes far more than beside them."""
    side, count = image.width // columns, 0
    for top in range(0, rows * side, side):
        for left in range(0, columns * side, side):
            strips = [np.asarray(image.crop((left - 4, top, left + 4, top + side)))] if left else []
            if top:
                strips.append(np.asarray(image.crop((left, top - 4, left + side, top + 4))).swapaxes(0, 1))
            for strip in strips:
                steps = np.median(abs(np.diff(strip.astype(float), axis=1)).max(axis=2), axis=0)
                count += steps[2:5].max() > 6 + 3 * steps[[0, 1, 5, 6]].max()
    return int(count)
