"""Labelled panoramas of the lake to train on, with objects at random places and rolls."""

import math

import numpy as np
from numpy.typing import NDArray

from spheroid.core.records.boxes import Box
from spheroid.resources.lake_scenery import LIGHTS, landscape
from spheroid.resources.lake_things import THINGS, paint_things

_COLOURS = ("#e4483b", "#ffc233", "#0f8f8a", "#6d4bb8", "#ee4286", "#ff8a3d", "#4caf50", "#fff3dc", "#2f6fe0")
_SIDES = (8.0, 60.0)
_COUNTS = (5, 10)


def generate_panorama(seed: int, number: int, width: int = 512) -> tuple[NDArray[np.uint8], tuple[Box, ...]]:
    """Return panorama `number` of the series `seed` as RGB `(width / 2, width, 3)`, and its exact boxes.

    An object's class is its shape, in any colours. Its sides are 8 to 60 degrees long, at any roll.
    """
    random = np.random.default_rng([seed, number])
    image = landscape(width, list(LIGHTS.values())[random.integers(len(LIGHTS))], random)
    things: dict[Box, tuple[str, str]] = {}
    for _ in range(random.integers(*_COUNTS, endpoint=True)):
        box = next(
            (box for box in (_random_box(random) for _ in range(20)) if _is_clear(box, list(things))), None
        )
        if box:
            first, second = random.choice(_COLOURS, 2, replace=False).tolist()
            things[box] = first, second
    paint_things(image, things)
    return image.clip(0, 255).astype(np.uint8), tuple(things)


def _random_box(random: np.random.Generator) -> Box:
    label = list(THINGS)[random.integers(len(THINGS))]
    aspect = THINGS[label].aspect * random.uniform(0.85, 1.15)
    elongation = max(aspect, 1 / aspect)
    shorter = math.exp(random.uniform(math.log(_SIDES[0]), math.log(_SIDES[1] / elongation)))
    sides = (shorter * elongation, shorter) if aspect > 1 else (shorter, shorter * elongation)
    lon, roll = random.uniform(-180, 180, 2).tolist()
    lat = math.degrees(math.asin(random.uniform(-1, 1)))
    lon, lat, fov_x, fov_y, roll = (round(angle, 2) for angle in (lon, lat, *sides, roll))
    return Box(lon, lat, fov_x, fov_y, roll, label)


def _is_clear(box: Box, others: list[Box]) -> bool:
    """Return whether `box` is far enough from all `others` that they at most touch."""
    lon, lat, fov_x, fov_y, _ = np.radians([each.angles for each in (box, *others)]).T
    cos_distance = np.sin(lat[0]) * np.sin(lat) + np.cos(lat[0]) * np.cos(lat) * np.cos(lon - lon[0])
    radius = 0.45 * np.maximum(fov_x, fov_y)
    return bool((cos_distance < np.cos(radius[0] + radius))[1:].all())
