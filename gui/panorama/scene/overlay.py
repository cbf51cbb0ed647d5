"""What one view shows of a panorama's boxes: figures, labels that have room, and handles."""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from itertools import compress
from typing import Self

import numpy as np
from PIL import Image, ImageDraw

from spheroid.core.records.arrays import Floats, Integers
from spheroid.core.records.boxes import Box
from spheroid.gui.panorama.document import PanoramaDocument, geometry
from spheroid.gui.panorama.document.evaluation import FALSE_NEGATIVE
from spheroid.gui.panorama.document.figures import Areas, Figure, Lines, Tag
from spheroid.gui.panorama.document.handles import ROLL, Handles
from spheroid.gui.panorama.document.projections import FlatProjection, GlobeProjection, Projection
from spheroid.gui.panorama.document.state import FEW_BOXES
from spheroid.gui.panorama.scene import box_figures
from spheroid.gui.panorama.scene.box_figures import MANY_BOXES, SHADOW
from spheroid.gui.render.sprites import Sprite, spots, tag_image, without_overlaps

_MIN_PIXELS_PER_TAG = 3000
"""With less screen area for each box, only the selected ones are labelled."""
_MAX_TAGS = 50
_SMALL_BOX = 40
"""Labels keep clear of boxes with no side longer than this many pixels, which they would hide."""


@dataclass(frozen=True, eq=False)
class StaticFigures:
    """The figures of the unselected boxes. A drag leaves the object the same, so that views can cache it."""

    figures: tuple[Figure, ...]
    labelled: Sequence[Box]
    colours: Sequence[str]

    @cached_property
    def centres(self) -> Floats:
        return geometry.centres(self.labelled)


_static_cache: deque[tuple[object, StaticFigures]] = deque(maxlen=3)


@dataclass(frozen=True)
class BoxOverlay:
    """All that a view draws over the image. `dynamic` has the selected boxes and a lesson's figures."""

    static: StaticFigures
    dynamic: tuple[Figure, ...]
    handles: Handles | None

    @classmethod
    def of(
        cls,
        document: PanoramaDocument,
        projection: Projection,
        scale: float,
        *,
        low_detail: bool = False,
        editing: bool = True,
    ) -> Self:
        """Build the overlay for a view. Without `editing`, it has no handles or selection marks."""
        state, display, matches = document.state, document.state.display, document.matches
        on_globe = isinstance(projection, GlobeProjection)
        selected_boxes = state.selected_boxes
        lesson_figures = document.figures
        is_detailed = {
            "auto": on_globe and len(state.boxes) <= FEW_BOXES and not (matches or lesson_figures),
            "selected": False,
            "all": not low_detail or len(state.boxes) <= MANY_BOXES,
        }[display.details]
        colours = [document.colour_at(index) for index in state.selection]
        handles = (
            Handles.of(selected_boxes[0], projection, scale) if editing and len(selected_boxes) == 1 else None
        )
        has_knob = handles is not None and ROLL in handles.pixels
        roles = {each.text: each for each in lesson_figures if isinstance(each, Tag)}
        labels = []
        if display.labels and 0 < len(selected_boxes) <= MANY_BOXES:
            labels = box_figures.tags(selected_boxes, colours, handles if has_knob else None)
        # A label that already names its box's role in a lesson takes the role's colour and its place.
        labels = [replace(tag, colour=roles.pop(tag.text, tag).colour) for tag in labels]
        dynamic: list[Figure] = [*roles.values(), *labels]
        if selected_boxes and (is_detailed or (len(selected_boxes) <= FEW_BOXES and not lesson_figures)):
            dynamic += box_figures.details(selected_boxes, colours, display, on_globe=on_globe)
        if selected_boxes and (editing or display.outlines):
            dynamic += box_figures.outlines(selected_boxes, colours, is_selected=editing)
        if handles and has_knob:
            dynamic.append(Lines(handles.stem, "#ffffff", 1.2))
        dynamic += [each for each in lesson_figures if not isinstance(each, Tag)]
        if editing and document.rubber_band:
            rubber_band = geometry.outlines([document.rubber_band], 16)
            dynamic += [Areas(rubber_band[:, :-1], "#ffffff", 0.2), Lines(rubber_band, "#ffffff", 1.0)]
        return cls(_static_figures(document, is_detailed, on_globe and is_detailed), tuple(dynamic), handles)

    def tags(self, projection: Projection, scale: float) -> list[tuple[Tag, Sprite]]:
        """Return the labels that are in view and do not overlap, each with its placed sprite."""
        static = self.static
        low, high = image_bounds(projection)
        seen = _visible_indices(static.centres, projection).tolist()
        if len(seen) > max(np.prod(high - low) / scale**2 / _MIN_PIXELS_PER_TAG, FEW_BOXES):
            seen = []
        tags = [
            *(each for each in self.dynamic if isinstance(each, Tag)),
            *box_figures.tags([static.labelled[i] for i in seen], [static.colours[i] for i in seen]),
            *(each for each in static.figures if isinstance(each, Tag)),
        ]
        if not tags:
            return []
        points = np.concatenate([tag.points for tag in tags])
        starts, pixels = np.cumsum([0, *(len(tag.points) for tag in tags[:-1])]), projection.pixels(points)
        seen = _visible_indices(points[starts], projection).tolist()
        tips = _visible_tips(tags, projection)
        for index, pixel in tips.items():
            pixels[starts[index]] = pixel
        tops = np.fmax.reduceat(pixels[:, 1], starts)
        middles = pixels[starts]
        sizes = (np.fmax.reduceat(pixels, starts) - np.fmin.reduceat(pixels, starts)).max(axis=1)
        small = [index for index in seen if 0 < sizes[index] < _SMALL_BOX * scale][:_MAX_TAGS]
        obstacles = {index: spots([middles[index]], sizes[index])[0] for index in small}
        if self.handles and ROLL in self.handles.pixels:
            [obstacles[-1]] = spots([self.handles.pixels[ROLL]], 12 * scale)
        placed: dict[int, tuple[Tag, Sprite]] = {}
        for index in sorted({*seen, *tips}):
            image = tag_image(tags[index].text, tags[index].colour, scale)
            left = min(max(pixels[starts[index], 0] - image.width / 2, low[0]), high[0] - image.width)
            sprite = Sprite(image, round(left), round(min(tops[index] + 3 * scale, high[1] - image.height)))
            others = [each for number, each in obstacles.items() if number != index]
            if index in tips or any(map(sprite.overlaps, others)):
                others += [each for _, each in placed.values()]
                below = 2 * middles[index, 1] - tops[index] - 3 * scale - image.height
                sprite = _moved_clear(sprite, below, others, (low, high))
            placed[id(sprite)] = tags[index], sprite
        kept = without_overlaps((sprite for _, sprite in placed.values()), _MAX_TAGS)
        return [placed[id(sprite)] for sprite in kept]


def _visible_tips(tags: Sequence[Tag], projection: Projection) -> dict[int, Floats]:
    """Return, by index, the pixel of each tag that is in view at one point off the globe, as an axis's is."""
    tips = {}
    if isinstance(projection, GlobeProjection):
        camera = projection.camera
        for index, tag in enumerate(tags):
            if len(tag.points) == 1 and np.linalg.norm(tag.points) > 1.01:
                [pixel] = camera.project(tag.points, projection.size)
                is_in_front = tag.points[0] @ camera.position > 1
                is_inside = ((pixel >= 0) & (pixel <= projection.size)).all()
                if is_inside and (is_in_front or not projection.covers((pixel[0], pixel[1]))):
                    tips[index] = pixel
    return tips


def _moved_clear(
    sprite: Sprite, below: float, others: Sequence[Sprite], bounds: tuple[Floats, Floats]
) -> Sprite:
    """Return the sprite at the first nearby place that is in `bounds` and covers no other, if there is one.

    `below` is its y under the thing that it labels.
    """
    (width, height), x, y = sprite.image.size, sprite.x, sprite.y
    aside = [(x + side * (width + height) / 2, y - drop * height) for drop in (0, 1) for side in (1, -1)]
    for place in (x, y), (x, y + height / 2), (x, below), *aside, (x, y + 1.4 * height), (x, below - height):
        moved = Sprite(sprite.image, round(place[0]), round(place[1]))
        fits = (place >= bounds[0]).all() and (place <= bounds[1] - (width, height)).all()
        if fits and not any(map(moved.overlaps, others)):
            return moved
    return sprite


def handle_sprites(handles: Handles | None, scale: float) -> list[Sprite]:
    sprites = []
    for side, (x, y) in handles.pixels.items() if handles else ():
        image = _handle_image(side == ROLL, scale)
        sprites.append(Sprite(image, round(x - image.width / 2), round(y - image.height / 2)))
    return sprites


def _static_figures(document: PanoramaDocument, is_detailed: bool, on_globe: bool) -> StaticFigures:
    """Return the figures of the unselected boxes and the ground truth, from a small cache if possible."""
    state, display, matches = document.state, document.state.display, document.matches
    is_static = [True] * len(state.boxes)
    for index in state.selection:
        is_static[index] = False
    boxes = list(compress(state.boxes, is_static))
    # Compared, not hashed: the boxes are the very same objects from frame to frame, which is quick to see.
    key = document.source.key, boxes, state.colours, matches, display, is_detailed, on_globe
    if static := next((static for known, static in _static_cache if known == key), None):
        return static
    known = {label: document.colour_of(label) for label in dict.fromkeys(box.label for box in boxes)}
    colours = list(compress(matches.colours, is_static)) if matches else [known[box.label] for box in boxes]
    figures = list(box_figures.graticule()) if display.graticule else []
    if matches and matches.found:
        figures.append(Lines(geometry.outlines(matches.found, 12), "#ffffff", 1.0, 0.7))
    if boxes and is_detailed:
        figures += box_figures.details(boxes, colours, display, on_globe=on_globe)
    if boxes and display.outlines:
        figures += box_figures.outlines(boxes, colours)
    if missed := matches.missed if matches else ():
        figures += box_figures.outlines(missed, [FALSE_NEGATIVE] * len(missed))
    labelled = [*boxes, *missed] if display.labels else []
    _static_cache.append(
        (key, StaticFigures(tuple(figures), labelled, colours + [FALSE_NEGATIVE] * len(missed)))
    )
    return _static_cache[-1][1]


def image_bounds(projection: Projection) -> tuple[Floats, Floats]:
    """Return the pixels of the lower left and upper right corners of the image in a view."""
    middle = np.array(projection.size) / 2
    half = (
        projection.pixels_per_degree * np.array(projection.half_span)
        if isinstance(projection, FlatProjection)
        else middle
    )
    return middle - half, middle + half


def _visible_indices(points: Floats, projection: Projection) -> Integers:
    """Return the indices of the points `(N, 3)` that are in view, and not at the globe's rim."""
    pixels = projection.pixels(points)
    low, high = image_bounds(projection)
    is_seen = ((pixels >= low) & (pixels <= high)).all(axis=1)
    if isinstance(projection, GlobeProjection):  # At the rim a box is too foreshortened to deserve a label.
        is_seen &= points @ projection.camera.position > 1 + 0.2 * (projection.camera.distance - 1)
    return np.flatnonzero(is_seen)


@lru_cache(maxsize=8)
def _handle_image(is_knob: bool, scale: float) -> Image.Image:
    side, supersampling = round((12 if is_knob else 9) * scale), 4
    image = Image.new("RGBA", (supersampling * side, supersampling * side), (20, 24, 31, 0))
    radius = supersampling * (side / 2 if is_knob else 2 * scale)
    corners = (0, 0, image.width - 1, image.height - 1)
    ImageDraw.Draw(image).rounded_rectangle(
        corners, radius, "white", SHADOW, round(1.1 * supersampling * scale)
    )
    return image.reduce(supersampling)
