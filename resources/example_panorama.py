"""The built-in panorama: the generator's lake at dawn, with seven objects in fixed places."""

import numpy as np
from numpy.typing import NDArray

from spheroid.core.records.boxes import Box
from spheroid.resources.lake_scenery import LIGHTS, landscape
from spheroid.resources.lake_things import paint_things

_THINGS = {
    Box(6, 25, 46, 17, 8, "airship"): ("#e4483b", "#2d3f5e"),
    Box(-33, 8, 20, 27, 0, "balloon"): ("#0f6f7a", "#fff3dc"),
    Box(38, 5, 12, 18, -32, "kite"): ("#ffd23f", "#ee4266"),
    Box(5, -21, 22, 25, 0, "sailboat"): ("#c8372d", "#ffb547"),
    Box(112, -3, 14, 34, 0, "lighthouse"): ("#d9412f", "#ffe27a"),
    Box(-104, 52, 19, 26, 0, "balloon"): ("#ffc233", "#e4483b"),
    Box(177, 22, 16, 22, 0, "balloon"): ("#6d4bb8", "#ffe3ee"),
}


def example_boxes() -> tuple[Box, ...]:
    return tuple(_THINGS)


def example_panorama() -> NDArray[np.uint8]:
    image = landscape(2560, LIGHTS["dawn"], np.random.default_rng(5))
    paint_things(image, _THINGS)
    return image.clip(0, 255).astype(np.uint8)
