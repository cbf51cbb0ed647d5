"""The pictures' colours. The categories are after Okabe and Ito, and stay apart for colour-blind readers."""

from collections.abc import Sequence
from functools import cache

import numpy as np

from spheroid.core.records.arrays import Floats
from spheroid.gui.model.palette import Palette, rgb

ONLY_SHAPE = "#f09a1a"
_SHAPES = ("#1f78c1", "#e69f00", "#009e73", "#cc79a7", "#d55e00", "#56b4e9", "#7b5fc9", "#b8ad1f")
_PALE_SHAPES = ("#7aaddb", "#e8c474", "#72c2a9", "#dbaec9", "#e0a074", "#9ccdeb", "#ad9fdc", "#cfcb7f")
SHAPE_COLOUR_COUNT = len(_SHAPES)
DISTANCE_RAMP = ("#27509b", "#5fa8d3", "#ecdf9c", "#f08a4b", "#b2182b")
INTENSITY_RAMP = ("#2f3e6b", "#56658a", "#8b8f98", "#cfc3a0", "#f7efcf")
PLAIN = "#aab6c6"
TEMPLATE_POINTS = "#d9480f"
METHOD_COLOURS = {"truth": "#8b95a5", "surface": "#f09a1a", "template": "#009e73", "least_squares": "#d0459b"}


def probability_ramp(palette: Palette) -> tuple[str, ...]:
    """Return the colour stops from outlier grey to the blue that contrasts most with the background."""
    rest = ("#3f8f96", "#45a9d8", "#7cc4ff") if palette.is_dark else ("#86c5c0", "#3fa3cc", "#1b6cc0")
    return palette.clutter, *rest


def ramp_colours(ramp: tuple[str, ...], shares: Floats) -> Floats:
    """Return RGB `(N, 3)` from `ramp` for `shares` from 0 to 1."""
    places = (np.nan_to_num(shares).clip(0, 1) * 255).astype(np.uint8)
    colours: Floats = _table(ramp).take(places, axis=0)
    return colours


@cache
def _table(ramp: tuple[str, ...]) -> Floats:
    """Return the lookup table `(256, 3)` of a ramp."""
    stops, places = np.array([rgb(colour) for colour in ramp]), np.linspace(0, 255, len(ramp))
    return np.stack([np.interp(np.arange(256), places, each) for each in stops.T], axis=-1).astype(np.float32)


def rgb_table(colours: Sequence[str]) -> Floats:
    """Return RGB `(N, 3)` for colours of which few are distinct."""
    distinct, index = np.unique(colours, return_inverse=True)
    return np.array([rgb(str(each)) for each in distinct], np.float32)[index]


def shape_colour(index: int, count: int, *, is_pale: bool = False) -> str:
    """Return the colour of the shape at `index` among `count`."""
    return ONLY_SHAPE if count == 1 else (_PALE_SHAPES if is_pale else _SHAPES)[index % len(_SHAPES)]
