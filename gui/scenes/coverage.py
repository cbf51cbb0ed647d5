"""Which directions a sensor has seen: as colours for the globe, and as a flat map of all of it."""

import numpy as np
from PIL import Image, ImageDraw

from spheroid.core.records.arrays import Floats
from spheroid.core.records.calibrations import Calibration
from spheroid.gui.scenes.colours import GAP, INK, SEEN, rgb
from spheroid.gui.scenes.lettering import font

_RING = (0.72, 0.96)


def in_space(vectors: Floats) -> Floats:
    """A two-axis compass lies in the plane z = 0."""
    return np.concatenate([vectors, np.zeros((*vectors.shape[:-1], 3 - vectors.shape[-1]))], axis=-1)


def plane_of(calibration: Calibration) -> Floats | None:
    """For a planar calibration, unit rows: two in its plane, the first nearest to x, and then its normal."""
    if calibration.model != "planar":
        return None
    normal = np.array([0.0, 0.0, 1.0]) if calibration.normal is None else calibration.normal
    normal = normal * np.sign(normal[np.abs(normal).argmax()])
    first = np.eye(3)[int(abs(normal[0]) > 0.9)]
    first = first - (first @ normal) * normal
    first /= np.linalg.norm(first)
    return np.array([first, np.cross(normal, first), normal])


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
    """The whole globe in Hammer's equal-area projection, or the ring of a planar calibration."""
    height, plane = width // 2, plane_of(calibration)
    x, y = np.meshgrid(np.linspace(-2, 2, width), np.linspace(1, -1, height))
    if plane is None:
        directions, inside = _from_hammer(x, y), 1 - np.hypot(x / 2, y)
    else:
        turn, radius = np.arctan2(y, x), np.hypot(x, y)
        directions = np.stack([np.cos(turn), np.sin(turn)], axis=-1) @ plane[:2]
        inside = np.minimum(radius - _RING[0], _RING[1] - radius)
    colours = coverage_colours(calibration, directions, blur=6 / width)
    opacity = 255 * (inside * height / 2).clip(0, 1)
    image = Image.fromarray(np.dstack([colours, opacity]).astype(np.uint8))

    def pixel(direction: Floats) -> tuple[float, float]:
        if plane is None:
            across, up = np.clip(_to_hammer(direction), (-1.8, -0.86), (1.8, 0.86))
        else:
            flat = plane[:2] @ direction
            across, up = flat / (np.linalg.norm(flat) or 1) * np.mean(_RING)
        return width / 2 + across * height / 2, height / 2 * (1 - up)

    draw = ImageDraw.Draw(image)
    for letter, axis in zip("xyz", np.eye(3), strict=True):
        if plane is None or abs(axis @ plane[2]) < 0.5:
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
    place = np.array([2 * np.cos(lat) * np.sin(lon / 2), np.sin(lat)])
    return place / float(np.sqrt(1 + np.cos(lat) * np.cos(lon / 2)))
