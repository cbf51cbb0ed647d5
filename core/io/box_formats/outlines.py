"""The tight rotated box round an outline that is drawn on an equirectangular image.

`core.sphere.enclosing_box` does this for batches on any device. Files are read without torch.
"""

import math
from collections.abc import Sequence

import numpy as np

from spheroid.core.records.arrays import Floats
from spheroid.core.records.boxes import Box

_STEP = 2.0  # degrees between the samples of an edge, which is straight in the image but not on the sphere
_ROLLS = np.radians(np.arange(0, 90, 1.5))
_CENTRING_STEPS = 8
_MIN_GAIN = 0.98  # A rolled box must have at most this share of the upright one's area.


def tight_box(polygons: Sequence[Floats]) -> Box | None:
    """Return the box of least area round polygons `(N, 2)` of lon and lat, or None if no box holds them."""
    lon, lat = np.radians(np.concatenate([_sampled(polygon) for polygon in polygons])).T
    points = np.stack([np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)])
    centre, rolls = points.mean(axis=1), _ROLLS
    for _ in range(3):
        centres, sizes = _centred(points, centre, rolls)
        areas = np.where(sizes.max(axis=1) < np.pi, np.sin(sizes / 2).prod(axis=1), np.inf)
        best = 1 + int(areas[1:].argmin())
        # The next round tries finer rolls round the best. The first roll is always 0.
        step = rolls[2] - rolls[1]
        centre, roll, rolls = centres[best], rolls[best], np.r_[0, rolls[best] + np.linspace(-step, step, 13)]
    if areas[best] > _MIN_GAIN * areas[0]:
        best, roll = 0, 0.0
    if not np.isfinite(areas[best]) or sizes[best].min() <= 0:
        return None
    x, y, z = centres[best]
    angles = (math.atan2(y, x), math.atan2(z, math.hypot(x, y)), *sizes[best], roll)
    lon, lat, fov_x, fov_y, roll = map(math.degrees, angles)
    return Box(lon, lat, fov_x, fov_y, roll)


def _sampled(polygon: Floats) -> Floats:
    """Return a closed polygon's vertices, with points added along its long edges."""
    closed = np.concatenate([polygon, polygon[:1]])
    along = np.r_[0, np.hypot(*np.diff(closed, axis=0).T).cumsum()]
    places = np.r_[along, np.linspace(0, along[-1], min(int(along[-1] / _STEP), 2000))]
    return np.stack([np.interp(places, along, column) for column in closed.T], axis=1)


def _centred(points: Floats, start: Floats, rolls: Floats) -> tuple[Floats, Floats]:
    """Return, for each of K rolls, the centre `(K, 3)` and the size `(K, 2)` of a box round points `(3, N)`.

    Each box moves until it touches the points on opposite sides. Angles are radians.
    """
    centres, cos, sin = np.tile(start, (len(rolls), 1)), np.cos(rolls)[:, None], np.sin(rolls)[:, None]
    moves = np.zeros_like(centres)
    for _ in range(_CENTRING_STEPS):
        centres = centres + moves
        centres /= np.linalg.norm(centres, axis=1, keepdims=True).clip(1e-300)
        (x, y, z), lon = centres.T, np.arctan2(centres[:, 1], centres[:, 0])
        east = np.stack([-np.sin(lon), np.cos(lon), np.zeros_like(lon)], axis=1)
        north = np.stack([-z * np.cos(lon), -z * np.sin(lon), np.hypot(x, y)], axis=1)
        axes = np.stack([cos * east + sin * north, cos * north - sin * east], axis=1)
        angles = np.arctan2(axes @ points, (centres @ points)[:, None])
        low, high = angles.min(axis=-1), angles.max(axis=-1)
        moves = ((low + high)[..., None] / 2 * axes).sum(axis=1)
        if abs(moves).max() < 1e-4 * (high - low).min():
            break
    return centres, 2 * np.maximum(-low, high)
