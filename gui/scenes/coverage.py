"""Which directions a sensor has seen: as colours for the globe, and as a flat map of all of it."""

import math

import numpy as np
from PIL import Image, ImageDraw

from spheroid.core.records.arrays import Floats
from spheroid.core.records.calibrations import Calibration
from spheroid.gui.scenes.colours import GAP, INK, SEEN, rgb
from spheroid.gui.scenes.lettering import font

_RING = (0.66, 0.98)


def in_space(vectors: Floats) -> Floats:
    """A two-axis compass lies in the plane z = 0."""
    return np.concatenate([vectors, np.zeros((*vectors.shape[:-1], 3 - vectors.shape[-1]))], axis=-1)


def coverage_colours(calibration: Calibration, directions: Floats, blur: float) -> Floats:
    """RGB `(..., 3)` for unit `directions`. Each gap's edge is `blur` radians wide."""
    cells, seen = in_space(calibration.cells.directions), calibration.cells.counts > 0
    # Each cell has some say near its neighbours, which rounds the corners off the gaps.
    spacing = float(np.median(np.arccos(np.sort(cells @ cells.T)[:, -2].clip(-1, 1))))
    sharpness = 6 / spacing**2
    say = np.exp(
        sharpness * (directions.astype(np.float32) @ cells.T.astype(np.float32) - 1).clip(-60 / sharpness)
    )
    into_gap = np.log((say @ ~seen + 1e-30) / (say @ seen + 1e-30)) / (sharpness * spacing)
    share = (0.5 + into_gap / blur).clip(0, 1)
    colours: Floats = rgb(SEEN) + share[..., None] * (rgb(GAP) - rgb(SEEN))
    return colours


def coverage_map(calibration: Calibration, width: int, scale: float, now: Floats | None) -> Image.Image:
    """The whole globe in Hammer's equal-area projection, or the ring of a two-axis compass."""
    height, size = width // 2, len(calibration.offset)
    x, y = np.meshgrid(np.linspace(-2, 2, width), np.linspace(1, -1, height))
    if size == 3:
        directions, inside = _from_hammer(x, y), 1 - np.hypot(x / 2, y)
    else:
        turn, radius = np.arctan2(y, x), np.hypot(x, y)
        directions = in_space(np.stack([np.cos(turn), np.sin(turn)], axis=-1))
        inside = np.minimum(radius - _RING[0], _RING[1] - radius)
    colours = coverage_colours(calibration, directions, blur=6 / width)
    opacity = 255 * (inside * height / 2).clip(0, 1)
    image = Image.fromarray(np.dstack([colours, opacity]).astype(np.uint8))

    def pixel(direction: Floats) -> tuple[float, float]:
        if size == 3:
            across, up = np.clip(_to_hammer(direction), (-1.8, -0.86), (1.8, 0.86))
        else:
            flat = direction[:2]
            across, up = flat / (np.linalg.norm(flat) or 1) * np.mean(_RING)
        return width / 2 + across * height / 2, height / 2 * (1 - up)

    draw = ImageDraw.Draw(image)
    for letter, axis in zip("xyz"[:size], np.eye(3), strict=False):
        for sign, end in (("+", axis), ("−", -axis)):
            draw.text(pixel(end), sign + letter, INK, font(11 * scale), anchor="mm")
    if now is not None:
        draw.text(pixel(in_space(now)), "●", INK, font(14 * scale), anchor="mm")
    return image


def _from_hammer(x: Floats, y: Floats) -> Floats:
    """Directions for places on a map 4 wide and 2 high."""
    z = np.sqrt((1 - x**2 / 8 - y**2 / 2).clip(0.5))
    lon, height = 2 * np.arctan2(z * x / np.sqrt(2), 2 * z**2 - 1), (np.sqrt(2) * z * y).clip(-1, 1)
    ring = np.sqrt(1 - height**2)
    return np.stack([ring * np.cos(lon), ring * np.sin(lon), height], axis=-1)


def _to_hammer(direction: Floats) -> Floats:
    x, y, z = direction
    lon, lat = np.arctan2(y, x), np.arctan2(z, np.hypot(x, y))
    place: Floats = np.array([2 * np.cos(lat) * np.sin(lon / 2), np.sin(lat)])
    return place / math.sqrt(1 + np.cos(lat) * np.cos(lon / 2))
