"""A panorama's boxes as figures, for whichever view draws them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from PIL import Image, ImageDraw

from spheroid.core.records.boxes import Box
from spheroid.gui.documents import geometry
from spheroid.gui.documents.figures import Areas, Figure, Lines, Tag
from spheroid.gui.documents.handles import ROLL, Handles
from spheroid.gui.documents.lenses import FlatLens, GlobeLens, Lens
from spheroid.gui.documents.panorama import PanoramaDocument
from spheroid.gui.documents.panorama_state import FEW_BOXES, PanoramaDisplay
from spheroid.gui.documents.scoring import MISS, Outcomes
from spheroid.gui.scenes import lettering
from spheroid.gui.scenes.lettering import Sprite

CROWD = 150
"""More boxes than this are drawn with hairlines."""

_SHADOW = "#14181f"
_AXES = {"X": "#ff6f61", "Y": "#59e07a", "Z": "#6fb1ff"}
_WIDE = 0.6
"""From a box's centre to its corner, on the tangent plane."""
_SIGMAS = 2.5
_DENSITY = np.exp(-(np.linspace(0, _SIGMAS, 11) ** 2) / 2)
_PIXELS_A_TAG = 9000
"""With less room than this for each, labels would bury the image."""


@dataclass(frozen=True)
class Sketch:
    """What one view draws. During a drag `still` stays the same object, so a view can keep its picture."""

    still: tuple[Figure, ...]
    lively: tuple[Figure, ...]
    handles: Handles | None

    @classmethod
    def of(
        cls,
        document: PanoramaDocument,
        lens: Lens,
        scale: float,
        *,
        hurried: bool = False,
        editing: bool = True,
    ) -> "Sketch":
        state, display, outcomes = document.state, document.state.display, document.outcomes
        on_globe, selected = isinstance(lens, GlobeLens), set(state.selection)
        colours = outcomes.colours if outcomes else [document.colour_of(box.label) for box in state.boxes]
        others = [index for index in range(len(state.boxes)) if index not in selected]
        is_detailed = {
            "auto": on_globe and len(state.boxes) <= FEW_BOXES and not outcomes,
            "selected": False,
            "all": not hurried or len(state.boxes) <= CROWD,
        }[display.details]
        boxes, their_colours = tuple(state.boxes[i] for i in others), tuple(colours[i] for i in others)
        still = _still(boxes, their_colours, outcomes, display, is_detailed, on_globe)

        lively: list[Figure] = []
        if chosen := state.chosen:
            tints = [colours[index] for index in state.selection]
            if len(chosen) <= FEW_BOXES or is_detailed:
                lively += _details(chosen, tints, display, on_globe)
            if editing or display.outlines:
                lively += _outlines(chosen, tints, is_marked=editing)
        handles = Handles.of(chosen[0], lens, scale) if editing and len(chosen) == 1 else None
        if handles:
            lively.append(Lines(handles.stem, "#ffffff", 1.2))
        if display.labels and chosen:
            lively[:0] = _tags(chosen, tints, handles)
        if editing and document.band:
            band = geometry.outlines([document.band], 16)
            lively += [Areas(band[:, :-1], "#ffffff", 0.2), Lines(band, "#ffffff", 1.0)]
        lent = document.figures
        tags, shapes = ([each for each in lent if isinstance(each, Tag) == flag] for flag in (True, False))
        return cls(still, (*tags, *lively, *shapes), handles)

    def tags(self, lens: Lens, scale: float) -> list[tuple[Tag, Sprite]]:
        """Those that have room, each with its place."""
        lively, still = (
            [each for each in part if isinstance(each, Tag)] for part in (self.lively, self.still)
        )
        low, high = _bounds(lens)
        room = max(round(np.prod(high - low) / scale**2 / _PIXELS_A_TAG), 4)
        first, rest = _in_sight(lively, lens), _in_sight(still, lens)
        placed = {}
        for tag, x, y in (first + (rest if len(rest) <= 3 * room else []))[: 3 * room]:
            image = lettering.tag(tag.text, tag.colour, scale)
            left = min(max(x - image.width / 2, low[0]), high[0] - image.width)
            sprite = Sprite(image, round(left), round(min(y + 3 * scale, high[1] - image.height)))
            placed[id(sprite)] = tag, sprite
        kept = lettering.uncrowded((sprite for _, sprite in placed.values()), 2 * room)
        return [placed[id(sprite)] for sprite in kept]

    def sprites(self, lens: Lens, scale: float) -> list[Sprite]:
        return [sprite for _, sprite in self.tags(lens, scale)] + handle_sprites(self.handles, scale)


def handle_sprites(handles: Handles | None, scale: float) -> list[Sprite]:
    sprites = []
    for side, (x, y) in handles.pixels.items() if handles else ():
        image = _handle(side == ROLL, scale)
        sprites.append(Sprite(image, round(x - image.width / 2), round(y - image.height / 2)))
    return sprites


def box_title(box: Box) -> str:
    return box.label if box.score is None else f"{box.label} {box.score:.2f}"


@lru_cache(maxsize=4)
def _still(
    boxes: tuple[Box, ...],
    colours: tuple[str, ...],
    outcomes: Outcomes | None,
    display: PanoramaDisplay,
    is_detailed: bool,
    on_globe: bool,
) -> tuple[Figure, ...]:
    figures: list[Figure] = list(_graticule()) if display.graticule else []
    if outcomes and outcomes.found:
        figures.append(Lines(geometry.outlines(outcomes.found, 12), "#ffffff", 1.0, 0.7))
    if boxes and is_detailed:
        figures += _details(boxes, colours, display, on_globe)
    if boxes and display.outlines:
        figures += _outlines(boxes, colours, is_marked=False)
    tags = _tags(boxes, colours) if display.labels else []
    if outcomes and (missed := outcomes.missed):
        figures += _outlines(missed, [MISS] * len(missed), is_marked=False)
        if display.labels:
            tags += [
                Tag(tag.points, f"missed {tag.text}", MISS) for tag in _tags(missed, [MISS] * len(missed))
            ]
    return (*tags, *figures)


def _outlines(boxes: Sequence[Box], colours: Sequence[str], *, is_marked: bool) -> list[Figure]:
    """Each has a dark rim, so that it shows on a bright wall as well."""
    if len(boxes) > CROWD:
        widest = max(max(box.fov_x, box.fov_y) for box in boxes)
        loops = geometry.outlines(boxes, 4 if widest < 25 else 12)
        return [Lines(loops, "#ffffff" if is_marked else colours, 1.0)]
    loops = geometry.outlines(boxes, 24)
    if is_marked:
        return [Lines(loops, _SHADOW, 5.6, 0.45), Lines(loops, "#ffffff", 3.8), Lines(loops, colours, 1.8)]
    return [Lines(loops, _SHADOW, 3.6, 0.3), Lines(loops, colours, 2.0)]


def _details(
    boxes: Sequence[Box], colours: Sequence[str], display: PanoramaDisplay, on_globe: bool
) -> Iterator[Figure]:
    rows, corners = geometry.frames(boxes), geometry.corners(boxes)
    reach = np.linalg.norm(corners[:, 0] - rows[:, 2], axis=1)
    # A wide Gaussian is thin; at full strength it would tint the whole picture.
    thinning = (_WIDE / np.maximum(reach, _WIDE)) ** 2
    samples = 64 if len(boxes) <= CROWD else 20
    if display.rectangles and on_globe:  # From the centre it looks just like the outline.
        yield Areas(corners, colours, 0.06 * thinning, on_sphere=False)
        yield Lines(geometry.closed(corners), colours, 1.0, 0.95)
    if display.gaussians:
        rims = geometry.ellipses(boxes, samples // 2, _SIGMAS)[:, :-1]
        fading = tuple((_DENSITY - _DENSITY[-1]).tolist())
        yield Areas(rims, colours, (0.32 if on_globe else 0.2) * thinning, on_sphere=False, fading=fading)
        yield Lines(geometry.ellipses(boxes, samples), colours, 1.2, 0.95)
        yield Lines(geometry.ellipses(boxes, samples, 2), colours, 1.0, 0.45)
    if display.axes:
        lengths = (0.8 * reach).clip(0.08, 0.3)[:, None]
        for axis, (name, colour) in enumerate(list(_AXES.items())[: 3 if on_globe else 2]):
            tips = rows[:, 2] + lengths * rows[:, axis]
            yield Lines(geometry.divided(np.stack([rows[:, 2], tips], axis=1), 4), colour, 2.2)
            if len(boxes) == 1:
                yield Tag(tips, name, colour)


def _tags(boxes: Sequence[Box], colours: Sequence[str], handles: Handles | None = None) -> list[Tag]:
    """The user's own first, then the surest. Each keeps clear of its box's rim and of the knob."""
    rims = geometry.outlines(boxes, 2)[:, :-1]
    if handles:
        knob = handles.points[ROLL]
        rims = np.concatenate([rims, [[knob + 0.3 * (knob - handles.points[0, 1])]]], axis=1)
    points = np.concatenate([geometry.centres(boxes)[:, None], rims], axis=1)
    order = sorted(range(len(boxes)), key=lambda index: -(boxes[index].score or 2))
    return [Tag(points[index], box_title(boxes[index]), colours[index]) for index in order]


@lru_cache(maxsize=1)
def _graticule() -> tuple[Figure, ...]:
    steps = np.linspace(-1, 1, 121)
    meridians = geometry.direction(np.arange(-180.0, 180, 30)[:, None], 89.9 * steps)
    parallels = geometry.direction(179.99 * steps, np.arange(-60.0, 61, 30)[:, None])
    lines = np.concatenate([meridians, parallels])
    places = [(lon, 0) for lon in (0, 60, -60, 120, -120)] + [(0, lat) for lat in (30, -30, 60, -60)]
    return (
        Lines(lines, _SHADOW, 2.2, 0.15),
        Lines(lines, "#ffffff", 1.0, 0.5),
        Lines(np.stack([meridians[6], parallels[2]]), "#ffffff", 1.4, 0.8),
        *(Tag(geometry.direction(lon, lat)[None], f"{lon or lat}°", "#e9edf2") for lon, lat in places),
    )


def _bounds(lens: Lens) -> tuple[np.ndarray, np.ndarray]:
    """The lower left and upper right of the picture."""
    middle = np.array(lens.size) / 2
    half = lens.sharpness * np.array(lens.reach) if isinstance(lens, FlatLens) else middle
    return middle - half, middle + half


def _in_sight(tags: Sequence[Tag], lens: Lens) -> list[tuple[Tag, float, float]]:
    """The tags whose first point is in the picture, each with its x and the top of its points."""
    if not tags:
        return []
    points = np.concatenate([tag.points for tag in tags])
    starts = np.cumsum([0, *(len(tag.points) for tag in tags[:-1])])
    pixels, (low, high) = lens.pixels(points), _bounds(lens)
    is_seen = ((pixels[starts] >= low) & (pixels[starts] <= high)).all(axis=1)
    if isinstance(lens, GlobeLens):  # At the rim a box is too foreshortened to deserve one.
        is_seen &= points[starts] @ lens.camera.position > 1 + 0.2 * (lens.camera.distance - 1)
    tops = np.fmax.reduceat(pixels[:, 1], starts)
    return [(tags[index], pixels[starts[index], 0], tops[index]) for index in np.flatnonzero(is_seen)]


@lru_cache(maxsize=8)
def _handle(is_knob: bool, scale: float) -> Image.Image:
    side, fine = round((12 if is_knob else 9) * scale), 4
    image = Image.new("RGBA", (fine * side, fine * side), (20, 24, 31, 0))
    radius = fine * (side / 2 if is_knob else 2 * scale)
    corners = (0, 0, image.width - 1, image.height - 1)
    ImageDraw.Draw(image).rounded_rectangle(corners, radius, "white", _SHADOW, round(1.1 * fine * scale))
    return image.reduce(fine)
