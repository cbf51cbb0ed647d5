"""A panorama's boxes as figures, for whichever view draws them."""

from collections.abc import Iterator, Sequence
from functools import lru_cache

import numpy as np

from spheroid.core.records.boxes import Box
from spheroid.gui.panorama.document import geometry
from spheroid.gui.panorama.document.annotations import confidence
from spheroid.gui.panorama.document.figures import Areas, Figure, Lines, Tag
from spheroid.gui.panorama.document.handles import ROLL, Handles
from spheroid.gui.panorama.document.state import PanoramaDisplay

MANY_BOXES = 150
"""More boxes than this are drawn with hairlines."""
MAX_FRAMED_RADIUS = 3.0
"""An export frames figures up to this far from the sphere's centre. A tangent plane can be endless."""

SHADOW = "#14181f"
_AXES = {"X": "#ff6f61", "Y": "#59e07a", "Z": "#6fb1ff"}
_WIDE_HALF_DIAGONAL = 0.6
"""The fill of a box is dimmed if its centre is farther than this from its corners, on its tangent plane."""
_SIGMAS = 2.5
_DENSITY = np.exp(-(np.linspace(0, _SIGMAS, 11) ** 2) / 2)
_CENTRE_AND_RIM = np.array([(x, y) for x in (0, -1, 1) for y in (0, -1, 1)], dtype=float)


def outlines(boxes: Sequence[Box], colours: Sequence[str], *, is_selected: bool = False) -> list[Figure]:
    """Return the boxes' outlines, with a dark rim so that they show on bright backgrounds."""
    if len(boxes) > MANY_BOXES:
        widest = max(max(box.fov_x, box.fov_y) for box in boxes)
        loops = geometry.outlines(boxes, 4 if widest < 25 else 12)
        return [Lines(loops, "#ffffff" if is_selected else colours, 1.0)]
    loops = geometry.outlines(boxes, 24)
    if is_selected:
        return [Lines(loops, SHADOW, 5.6, 0.45), Lines(loops, "#ffffff", 3.8), Lines(loops, colours, 1.8)]
    return [Lines(loops, SHADOW, 3.6, 0.3), Lines(loops, colours, 2.0)]


def details(
    boxes: Sequence[Box], colours: Sequence[str], display: PanoramaDisplay, *, on_globe: bool
) -> Iterator[Figure]:
    """Yield the tangent rectangles, Gaussians and axes that `display` asks for."""
    rows, corners = geometry.frames(boxes), geometry.corners(boxes)
    half_diagonal = np.linalg.norm(corners[:, 0] - rows[:, 2], axis=1)
    # A wide Gaussian at full opacity would tint the whole image.
    dimming = (_WIDE_HALF_DIAGONAL / np.maximum(half_diagonal, _WIDE_HALF_DIAGONAL)) ** 2
    samples = 64 if len(boxes) <= MANY_BOXES else 20
    if display.rectangles and on_globe:  # From the centre it looks just like the outline.
        yield Areas(corners, colours, 0.06 * dimming, on_sphere=False)
        yield Lines(geometry.closed(corners), colours, 1.0, 0.95)
    if display.gaussians:
        rims = geometry.ellipses(boxes, samples // 2, _SIGMAS)[:, :-1]
        fading = tuple((_DENSITY - _DENSITY[-1]).tolist())
        yield Areas(rims, colours, (0.27 if on_globe else 0.18) * dimming, on_sphere=False, fading=fading)
        yield Lines(geometry.ellipses(boxes, samples), colours, 1.2, 0.95)
        yield Lines(geometry.ellipses(boxes, samples, 2), colours, 1.0, 0.45)
    if display.axes:
        lengths = (1.3 * half_diagonal).clip(0.2, 0.4)[:, None]
        for axis, (name, colour) in enumerate(list(_AXES.items())[: 3 if on_globe else 2]):
            tips = rows[:, 2] + lengths * rows[:, axis]
            yield Lines(geometry.subdivided(np.stack([rows[:, 2], tips], axis=1), 4), colour, 2.2)
            if len(boxes) == 1:
                yield Tag(tips, name, colour)


def tags(boxes: Sequence[Box], colours: Sequence[str], handles: Handles | None = None) -> list[Tag]:
    """Return the boxes' labels by falling confidence, each placed above its box and any roll handle."""
    if not boxes:
        return []
    points = geometry.unit(geometry.gaussian_points(boxes, _CENTRE_AND_RIM))
    if handles:
        knob = handles.points[ROLL]
        points = np.concatenate([points, [[knob + 0.3 * (knob - handles.points[0, 1])]]], axis=1)
    order = sorted(range(len(boxes)), key=lambda index: -confidence(boxes[index]))
    return [Tag(points[index], _title(boxes[index]), colours[index]) for index in order]


@lru_cache(maxsize=1)
def graticule() -> tuple[Figure, ...]:
    """Return meridians and parallels every 30°, with their labels."""
    steps = np.linspace(-1, 1, 121)
    meridians = geometry.direction(np.arange(-180.0, 180, 30)[:, None], 89.9 * steps)
    parallels = geometry.direction(179.99 * steps, np.arange(-60.0, 61, 30)[:, None])
    lines = np.concatenate([meridians, parallels])
    places = [(lon, 0) for lon in (0, 60, -60, 120, -120)] + [(0, lat) for lat in (30, -30, 60, -60)]
    return (
        Lines(lines, SHADOW, 2.2, 0.15),
        Lines(lines, "#ffffff", 1.0, 0.5),
        Lines(np.stack([meridians[6], parallels[2]]), "#ffffff", 1.4, 0.8),
        *(Tag(geometry.direction(lon, lat)[None], f"{lon or lat}°", "#e9edf2") for lon, lat in places),
    )


def _title(box: Box) -> str:
    return box.label if box.score is None else f"{box.label} {box.score:.2f}"
