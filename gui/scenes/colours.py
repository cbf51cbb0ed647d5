"""The pictures' colours. The categories are after Okabe and Ito, and stay apart for colour-blind readers."""

from collections.abc import Sequence
from zlib import crc32

import numpy as np
from PIL import ImageColor

from spheroid.core.records.arrays import Floats
from spheroid.core.records.boxes import Box

BACKGROUND = "#ffffff"
INK = "#242b36"
CLUTTER = "#b9bec6"
ONLY_SHAPE = "#f09a1a"
RAW, RAW_SHELL, CALIBRATED, REJECTED = "#6f7b8f", "#eceef2", "#1b6cc0", "#d1401a"
SEEN, GAP = "#dcebfa", "#ffc95c"

_SHAPES = ("#1f78c1", "#e69f00", "#009e73", "#cc79a7", "#d55e00", "#56b4e9", "#7b5fc9", "#b8ad1f")
# Boxes lie on photographs, under dark lettering, so theirs are lighter.
_BOXES = ("#ffc233", "#4fd1ff", "#ff8fc7", "#3fe0a8", "#ff8a50", "#b79bff", "#c8ec4a")
_PROBABILITY = (CLUTTER, "#86c5c0", "#3fa3cc", "#1b6cc0")


def rgb(colour: str) -> Floats:
    return np.array(ImageColor.getrgb(colour), dtype=float)


def probability_colours(probability: Floats) -> Floats:
    """RGB `(..., 3)` from grey, which recedes, to deep blue."""
    stops = np.array([rgb(colour) for colour in _PROBABILITY])
    places = np.linspace(0, 1, len(stops))
    return np.stack([np.interp(probability, places, channel) for channel in stops.T], axis=-1)


def shape_colour(index: int, count: int) -> str:
    return ONLY_SHAPE if count == 1 else _SHAPES[index % len(_SHAPES)]


def box_colours(boxes: Sequence[Box]) -> list[str]:
    """One colour a label: its own where that is free, so that it is much the same in every panorama."""
    slots: dict[str, int] = {}
    for label in dict.fromkeys(box.label for box in boxes):
        own = crc32(label.encode(errors="replace"))
        candidates = [(own + step) % len(_BOXES) for step in range(len(_BOXES))]
        slots[label] = next((slot for slot in candidates if slot not in slots.values()), candidates[0])
    return [_BOXES[slots[box.label]] for box in boxes]
