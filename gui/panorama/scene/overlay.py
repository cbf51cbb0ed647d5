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
from spheroid.gui.panorama.document.evaluation import MISS
from spheroid.gui.panorama.document.figures import Areas, Figure, Lines, Tag
from spheroid.gui.panorama.document.handles import ROLL, Handles
from spheroid.gui.panorama.document.projections import FlatLens, GlobeLens, Lens
from spheroid.gui.panorama.document.state import FEW_BOXES
from spheroid.gui.panorama.scene import box_figures
from spheroid.gui.panorama.scene.box_figures import CROWD, SHADOW
from spheroid.gui.render.sprites import Sprite, tag_image, without_overlaps

_PIXELS_A_TAG = 3000
"""With less room than this for each, labels would bury the image, so only the selected boxes have one."""
_MOST_TAGS = 50


@dataclass(frozen=True, eq=False)
class Still:
    """The boxes that are not selected. It lasts through a drag, so a view can keep its picture of them."""

    figures: tuple[Figure, ...]
    labelled: Sequence[Box]
    colours: Sequence[str]

    @cached_property
    def centres(self) -> Floats:
        return geometry.centres(self.labelled)


_recent: deque[tuple[object, Still]] = deque(maxlen=3)


@dataclass(frozen=True)
class Sketch:
    still: Still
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
    ) -> Self:
        state, display, outcomes = document.state, document.state.display, document.outcomes
        on_globe, chosen, lent = isinstance(lens, GlobeLens), state.chosen, document.figures
        is_detailed = {
            "auto": on_globe and len(state.boxes) <= FEW_BOXES and not (outcomes or lent),
            "selected": False,
            "all": not hurried or len(state.boxes) <= CROWD,
        }[display.details]
        colours = [document.colour_at(index) for index in state.selection]
        handles = Handles.of(chosen[0], lens, scale) if editing and len(chosen) == 1 else None
        has_knob = handles is not None and ROLL in handles.pixels
        roles = {each.text: each for each in lent if isinstance(each, Tag)}
        labels = []
        if display.labels and 0 < len(chosen) <= CROWD:
            labels = box_figures.tags(chosen, colours, handles if has_knob else None)
        # A label that already names its box's role in a lesson takes the role's colour and its place.
        labels = [replace(tag, colour=roles.pop(tag.text, tag).colour) for tag in labels]
        lively: list[Figure] = [*roles.values(), *labels]
        if chosen and (is_detailed or (len(chosen) <= FEW_BOXES and not lent)):
            lively += box_figures.details(chosen, colours, display, on_globe=on_globe)
        if chosen and (editing or display.outlines):
            lively += box_figures.outlines(chosen, colours, is_marked=editing)
        if handles and has_knob:
            lively.append(Lines(handles.stem, "#ffffff", 1.2))
        lively += [each for each in lent if not isinstance(each, Tag)]
        if editing and document.band:
            band = geometry.outlines([document.band], 16)
            lively += [Areas(band[:, :-1], "#ffffff", 0.2), Lines(band, "#ffffff", 1.0)]
        return cls(_still(document, is_detailed, on_globe and is_detailed), tuple(lively), handles)

    def tags(self, lens: Lens, scale: float) -> list[tuple[Tag, Sprite]]:
        """Those that have room, each with its place."""
        still, (low, high) = self.still, corners_of(lens)
        seen = _in_sight(still.centres, lens).tolist()
        if len(seen) > max(np.prod(high - low) / scale**2 / _PIXELS_A_TAG, FEW_BOXES):
            seen = []
        tags = [
            *(each for each in self.lively if isinstance(each, Tag)),
            *box_figures.tags([still.labelled[i] for i in seen], [still.colours[i] for i in seen]),
            *(each for each in still.figures if isinstance(each, Tag)),
        ]
        if not tags:
            return []
        points = np.concatenate([tag.points for tag in tags])
        starts, pixels = np.cumsum([0, *(len(tag.points) for tag in tags[:-1])]), lens.pixels(points)
        tops, placed = np.fmax.reduceat(pixels[:, 1], starts), {}
        for index in _in_sight(points[starts], lens):
            image = tag_image(tags[index].text, tags[index].colour, scale)
            left = min(max(pixels[starts[index], 0] - image.width / 2, low[0]), high[0] - image.width)
            sprite = Sprite(image, round(left), round(min(tops[index] + 3 * scale, high[1] - image.height)))
            placed[id(sprite)] = tags[index], sprite
        kept = without_overlaps((sprite for _, sprite in placed.values()), _MOST_TAGS)
        return [placed[id(sprite)] for sprite in kept]


def handle_sprites(handles: Handles | None, scale: float) -> list[Sprite]:
    sprites = []
    for side, (x, y) in handles.pixels.items() if handles else ():
        image = _handle(side == ROLL, scale)
        sprites.append(Sprite(image, round(x - image.width / 2), round(y - image.height / 2)))
    return sprites


def _still(document: PanoramaDocument, is_detailed: bool, on_globe: bool) -> Still:
    state, display, outcomes = document.state, document.state.display, document.outcomes
    is_still = [True] * len(state.boxes)
    for index in state.selection:
        is_still[index] = False
    boxes = list(compress(state.boxes, is_still))
    # Compared, not hashed: the boxes are the very same objects from frame to frame, which is quick to see.
    key = document.source.key, boxes, state.colours, outcomes, display, is_detailed, on_globe
    if still := next((still for known, still in _recent if known == key), None):
        return still
    known = {label: document.colour_of(label) for label in dict.fromkeys(box.label for box in boxes)}
    colours = list(compress(outcomes.colours, is_still)) if outcomes else [known[box.label] for box in boxes]
    figures = list(box_figures.graticule()) if display.graticule else []
    if outcomes and outcomes.found:
        figures.append(Lines(geometry.outlines(outcomes.found, 12), "#ffffff", 1.0, 0.7))
    if boxes and is_detailed:
        figures += box_figures.details(boxes, colours, display, on_globe=on_globe)
    if boxes and display.outlines:
        figures += box_figures.outlines(boxes, colours)
    if missed := outcomes.missed if outcomes else ():
        figures += box_figures.outlines(missed, [MISS] * len(missed))
    labelled = [*boxes, *missed] if display.labels else []
    _recent.append((key, Still(tuple(figures), labelled, colours + [MISS] * len(missed))))
    return _recent[-1][1]


def corners_of(lens: Lens) -> tuple[Floats, Floats]:
    """The lower left and upper right of the picture."""
    middle = np.array(lens.size) / 2
    half = lens.sharpness * np.array(lens.reach) if isinstance(lens, FlatLens) else middle
    return middle - half, middle + half


def _in_sight(points: Floats, lens: Lens) -> Integers:
    pixels, (low, high) = lens.pixels(points), corners_of(lens)
    is_seen = ((pixels >= low) & (pixels <= high)).all(axis=1)
    if isinstance(lens, GlobeLens):  # At the rim a box is too foreshortened to deserve a label.
        is_seen &= points @ lens.camera.position > 1 + 0.2 * (lens.camera.distance - 1)
    return np.flatnonzero(is_seen)


@lru_cache(maxsize=8)
def _handle(is_knob: bool, scale: float) -> Image.Image:
    side, fine = round((12 if is_knob else 9) * scale), 4
    image = Image.new("RGBA", (fine * side, fine * side), (20, 24, 31, 0))
    radius = fine * (side / 2 if is_knob else 2 * scale)
    corners = (0, 0, image.width - 1, image.height - 1)
    ImageDraw.Draw(image).rounded_rectangle(corners, radius, "white", SHADOW, round(1.1 * fine * scale))
    return image.reduce(fine)
