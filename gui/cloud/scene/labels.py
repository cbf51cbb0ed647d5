"""The shapes' numbers, each placed on a part of its shape that can be seen."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from PIL import Image

from spheroid.core.records.arrays import Floats, Integers
from spheroid.gui.cloud.document.fitted import FittedDocument
from spheroid.gui.cloud.scene.annotations import shape_tag
from spheroid.gui.cloud.scene.colouring import colouring, has_legend, is_solid, listed_colour
from spheroid.gui.render.depth import DepthImage
from spheroid.gui.render.scene import Frame
from spheroid.gui.render.sprites import Sprite

MAX_SINGLED_OUT = 20
"""Up to this many selected shapes get an outline and their title."""
_MAX_NUMBERED = 60
"""With more shapes than this, numbers would hide the points."""
_TRIES = 40
_CELL = 10
"""The side in logical pixels of the squares into which the picture is divided."""
_MIN_VISIBLE_SHARE, _ENOUGH_CELLS = 0.2, 20
"""A shape is labelled if it is in front in this share of its squares, or in this many."""


def shape_tags(
    document: FittedDocument[Any], marked: tuple[int, ...], frame: Frame
) -> dict[int, Image.Image]:
    """Return the tags of the displayed shapes that should have one, by index, those at `marked` first."""
    listed, display = document.displayed_shapes, document.state.display
    shown = [index for index, each in enumerate(listed) if not each.is_hidden]
    texts = {index: listed[index].title for index in marked if len(marked) <= MAX_SINGLED_OUT}
    are_told_apart = len(listed) < 2 or has_legend(document) or is_solid(document)
    are_drawn = display.shapes or colouring(document) == "shape"
    if display.key and are_drawn and not are_told_apart and len(shown) <= _MAX_NUMBERED:
        for index in shown:
            texts.setdefault(index, listed[index].name or str(listed[index].number))
    return {
        index: shape_tag(
            text, listed_colour(listed[index], len(listed)), index in marked, frame.scale, frame.palette
        )
        for index, text in texts.items()
    }


def place_labels(
    tags: Mapping[int, Image.Image],
    points: Floats,
    owners: Integers,
    depths: DepthImage,
    scale: float,
    obstacles: Sequence[Sprite],
) -> list[Sprite]:
    """Return the `tags` of those shapes that can be seen, clear of earlier ones and of `obstacles`.

    `points` `(N, 3)` sample what is drawn, and `owners` has each one's shape, or -1.
    """
    camera, side = depths.camera, _CELL * scale
    pixels = camera.project(points, depths.size)
    order = np.flatnonzero(((pixels >= 0) & (pixels < depths.size)).all(axis=1))
    order = order[np.argsort(-(points[order] @ camera.axes[2]))]
    pixels, owners, points = pixels[order], owners[order], points[order]
    cells = (pixels // side).astype(int) @ (1, 1 << 16)
    front = np.unique(cells, return_index=True)[1]
    front = front[depths.shows(points[front], 2 * side * camera.distance / camera.focal_length(depths.size))]
    sprites: list[Sprite] = []
    for index, image in tags.items():
        seen = pixels[front[owners[front] == index]]
        if not len(seen):
            continue
        own = owners == index
        if len(seen) < min(_ENOUGH_CELLS, _MIN_VISIBLE_SHARE * len(np.unique(cells[own]))):
            continue
        low, high, size = pixels[own].min(axis=0), pixels[own].max(axis=0), np.array(image.size)
        if (high - low < size + min(1.3 * image.width, 4 * image.height)).all():  # It would hide the shape.
            x, reach = (low[0] + high[0]) / 2, image.height / 2 + 4 * scale
            middles = np.array([(x, high[1] + reach), (x, low[1] - reach)])
        else:
            middles = _innermost_first(seen, side)[:_TRIES]
        places, taken = (Sprite(image, *(middle - size / 2)) for middle in middles), [*sprites, *obstacles]
        if place := next((each for each in places if not any(map(each.overlaps, taken))), None):
            sprites.append(place)
    return sprites


def _innermost_first(pixels: Floats, side: float) -> Floats:
    """Return `pixels` `(N, 2)`, at most one to a square of that `side`, the most surrounded first."""
    cells = (pixels // side).astype(int)
    x, y = (cells - cells.min(axis=0)).T
    filled = np.zeros((x.max() + 1, y.max() + 1))
    filled[x, y] = 1
    width = np.sqrt(len(pixels)) / 6 + 1
    across, up = (np.exp(-((np.subtract.outer(range(n), range(n)) / width) ** 2)) for n in filled.shape)
    return np.asarray(pixels[np.argsort(-(across @ filled @ up)[x, y])])
