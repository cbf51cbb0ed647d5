"""A lake among mountains, at several times of day."""

from typing import NamedTuple

import numpy as np
from PIL import ImageColor

from spheroid.core.records.arrays import Floats

_SHORE = -8.0
"""The latitude where the mountains meet the water."""


class Light(NamedTuple):
    """The colours of the sky from the horizon up, of the ridges from the farthest, and of the water."""

    sky: str
    ridges: str
    water: str


LIGHTS = {
    "dawn": Light(
        "#ffd9a8 #f6c6ae #9fb9dd #4f86c6 #1d3f80",
        "#a9a8cc #737fb0 #46598a #27405f",
        "#3f86a8 #1f628c #0f2f55",
    ),
    "noon": Light(
        "#e8f4fa #c4e3f5 #8fc8f0 #57a3e6 #2f74cf",
        "#a9c6d6 #76a3a6 #477f6a #27553f",
        "#46a9b8 #1f8399 #0f5470",
    ),
    "sunset": Light(
        "#ffc46b #f7906b #c76a8c #6b4d96 #2a2a63",
        "#c9808f #8f5a80 #5c3d6b #33264a",
        "#8a5a86 #4a3a73 #1f1c45",
    ),
    "mist": Light(
        "#f2efe6 #e0e3e0 #c5d0d4 #a3b5c2 #7d93a8",
        "#c3ccce #9fadb0 #73878a #4a5f5e",
        "#8fa6a8 #648285 #3d585e",
    ),
    "night": Light(
        "#4f7396 #35547f #223a66 #16264d #0b1330",
        "#35496e #26365a #192645 #0e172e",
        "#22406b #14294d #08122b",
    ),
}


def landscape(width: int, light: Light, random: np.random.Generator) -> Floats:
    """Return a panorama of sky, mountains and water, as RGB `(width / 2, width, 3)` from 0 to 255."""
    rows = width // 2
    lat = 90 - (np.arange(rows, dtype=np.float32)[:, None] + 0.5) * 180 / rows
    turn = np.linspace(0, 2 * np.pi, width, endpoint=False, dtype=np.float32)
    # The water mirrors what is above the shore, with ripples that widen towards the viewer.
    depth = np.maximum(_SHORE - lat, 0)
    ripple = np.sin(14 * np.sqrt(depth) + 1.5 * np.sin(17 * turn + depth) + np.sin(7 * turn - 2 * depth))
    height = np.abs(lat - _SHORE) + 0.22 * np.sqrt(depth) * ripple * np.exp(-depth / 40)
    sky = _ramp(height, (0, 12, 24, 42, 90), light.sky)
    waves = np.arange(2, 90)[:, None]
    for rise, colour in zip((12, 8, 4.6, 1.8), light.ridges.split(), strict=True):
        ridge = (np.sin(waves * turn + random.uniform(0, 7, waves.shape)) / (waves + 4) ** 1.55).sum(axis=0)
        top = (rise * (1 + 0.24 * ridge / ridge.std())).astype(np.float32)
        cover = ((top - height) * rows / 180 + 0.5).clip(0, 1)[..., None]
        sky += cover * (np.array(ImageColor.getrgb(colour), dtype=np.float32) - sky)
    murk = np.where(depth > 0, 0.42 + 0.58 * np.minimum(depth / 50, 1) ** 0.7, 0)[..., None]
    colours: Floats = sky + murk * (_ramp(depth, (0, 30, 82), light.water) - sky)
    return colours


def _ramp(values: Floats, stops: tuple[int, ...], colours: str) -> Floats:
    """Return RGB `(..., 3)` for `values`, interpolated between space-separated `colours` at `stops`."""
    channels = np.array([ImageColor.getrgb(colour) for colour in colours.split()]).T
    return np.stack([np.interp(values, stops, channel) for channel in channels], -1, dtype=np.float32)
