"""Which directions a sensor has seen: as colours for the globe, and as a flat map of all of it."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from PIL import Image, ImageDraw

from spheroid.core.records.arrays import Floats
from spheroid.core.records.calibrations import Calibration
from spheroid.gui.model.palette import DARK, LIGHT, Palette, rgb
from spheroid.gui.render.sprites import load_font

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_RING = (0.66, 0.98)


@dataclass(frozen=True)
class SensorColours:
    raw: str
    shell: str
    calibrated: str
    rejected: str
    seen: str
    gap: str


SENSOR_COLOURS = {
    LIGHT: SensorColours("#6f7b8f", "#eceef2", LIGHT.accent, "#d1401a", "#dcebfa", "#ffc95c"),
    DARK: SensorColours("#a9b4c6", "#2e343f", DARK.accent, "#ff7d5c", "#21364f", "#b98420"),
}


def as_3d(vectors: Floats) -> Floats:
    """Return `vectors` as `(..., 3)`, with z = 0 for a two-axis compass."""
    return np.concatenate([vectors, np.zeros((*vectors.shape[:-1], 3 - vectors.shape[-1]))], axis=-1)


def coverage_colours(calibration: Calibration, directions: Floats, blur: float, palette: Palette) -> Floats:
    """Return RGB `(..., 3)` for unit `directions`. Each gap's edge is `blur` radians wide."""
    seen, gap = rgb(SENSOR_COLOURS[palette].seen), rgb(SENSOR_COLOURS[palette].gap)
    share = (0.5 + _gap_depth(calibration, directions) / blur).clip(0, 1)
    colours: Floats = seen + share[..., None] * (gap - seen)
    return colours


def _gap_depth(calibration: Calibration, directions: Floats) -> Floats:
    """Return roughly how many radians each direction lies inside a gap in coverage; negative outside."""
    cells, seen = as_3d(calibration.cells.directions), calibration.cells.counts > 0
    # A von Mises-Fisher kernel on each cell rounds the corners of the gaps.
    spacing = float(np.median(np.arccos(np.sort(cells @ cells.T)[:, -2].clip(-1, 1))))
    sharpness = 6 / spacing**2
    weights = np.exp(
        sharpness * (directions.astype(np.float32) @ cells.T.astype(np.float32) - 1).clip(-60 / sharpness)
    )
    depth: Floats = np.log((weights @ ~seen + 1e-30) / (weights @ seen + 1e-30)) / (sharpness * spacing)
    return depth


def coverage_map(
    calibration: Calibration, width: int, scale: float, latest: Floats | None, palette: Palette = LIGHT
) -> Image.Image:
    """Return the coverage in Hammer's equal-area projection, or as a ring for a two-axis compass.

    `latest` is a calibrated sample to mark.
    """
    height, size = width // 2, len(calibration.offset)
    directions, inside = _unproject(size, *np.meshgrid(np.linspace(-2, 2, width), np.linspace(1, -1, height)))
    colours = coverage_colours(calibration, directions, 6 / width, palette)
    opacity = 255 * (inside * height / 2).clip(0, 1)
    image = Image.fromarray(np.dstack([colours, opacity]).astype(np.uint8))
    marks = [(text, place, 11) for text, place in _axis_marks(size)]
    if latest is not None:
        marks.append(("●", _project(size, as_3d(latest)), 14))
    for text, (across, up), pixels in marks:
        at = width / 2 + across * height / 2, height / 2 * (1 - up)
        ImageDraw.Draw(image).text(at, text, palette.ink, load_font(pixels * scale), anchor="mm")
    return image


def draw_coverage(calibration: Calibration, figure: "Figure", palette: Palette) -> None:
    """Draw the coverage map on an empty figure, as vectors."""
    size, colours = len(calibration.offset), SENSOR_COLOURS[palette]
    x, y = np.meshgrid(np.linspace(-2.02, 2.02, 400), np.linspace(-1.01, 1.01, 200))
    directions, inside = _unproject(size, x, y)
    axes = figure.add_axes((0.02, 0.02, 0.96, 0.86), aspect="equal")
    in_gap = np.minimum(inside, _gap_depth(calibration, directions))
    for region, colour in ((inside, colours.seen), (in_gap, colours.gap)):
        axes.contourf(x, y, region, [0, 2], colors=[colour])
    for text, place in _axis_marks(size):
        axes.text(*place, text, ha="center", va="center")
    axes.set_title(f"Coverage {calibration.coverage:.0%}")
    axes.set_axis_off()


def _unproject(size: int, x: Floats, y: Floats) -> tuple[Floats, Floats]:
    """Return the direction at each map position, and its distance inside the map's edge.

    `size` is the sensor's number of axes.
    """
    if size == 3:
        return _from_hammer(x, y), 1 - np.hypot(x / 2, y)
    turn, radius = np.arctan2(y, x), np.hypot(x, y)
    directions = as_3d(np.stack([np.cos(turn), np.sin(turn)], axis=-1))
    return directions, np.minimum(radius - _RING[0], _RING[1] - radius)


def _project(size: int, direction: Floats) -> tuple[float, float]:
    """Return the map position of `direction`, for a sensor of `size` axes."""
    if size == 3:
        across, up = np.clip(_to_hammer(direction), (-1.8, -0.86), (1.8, 0.86))
    else:
        across, up = direction[:2] / (np.linalg.norm(direction[:2]) or 1) * np.mean(_RING)
    return across, up


def _axis_marks(size: int) -> Iterator[tuple[str, tuple[float, float]]]:
    """Yield the label and the map position of each end of the sensor's axes."""
    for letter, axis in zip("xyz"[:size], np.eye(3), strict=False):
        yield f"+{letter}", _project(size, axis)
        yield f"−{letter}", _project(size, -axis)


def _from_hammer(x: Floats, y: Floats) -> Floats:
    """Return the directions `(..., 3)` at positions on a Hammer map 4 wide and 2 high."""
    z = np.sqrt((1 - x**2 / 8 - y**2 / 2).clip(0.5))
    lon, height = 2 * np.arctan2(z * x / np.sqrt(2), 2 * z**2 - 1), (np.sqrt(2) * z * y).clip(-1, 1)
    ring = np.sqrt(1 - height**2)
    return np.stack([ring * np.cos(lon), ring * np.sin(lon), height], axis=-1)


def _to_hammer(direction: Floats) -> Floats:
    x, y, z = direction
    lon, lat = np.arctan2(y, x), np.arctan2(z, np.hypot(x, y))
    place: Floats = np.array([2 * np.cos(lat) * np.sin(lon / 2), np.sin(lat)])
    return place / math.sqrt(1 + np.cos(lat) * np.cos(lon / 2))
