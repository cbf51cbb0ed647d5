"""What the colours of a cloud's points tell, and the colour bar or legend that says so."""

from functools import lru_cache
from typing import Any

import numpy as np
from PIL import Image

from spheroid.core.records.arrays import Floats
from spheroid.core.records.shapes import Plane
from spheroid.gui.cloud.document.display import COLOURINGS
from spheroid.gui.cloud.document.fitted import FittedDocument, round_length
from spheroid.gui.cloud.document.listing import ListedShape
from spheroid.gui.cloud.document.sample import PointSample
from spheroid.gui.cloud.scene import annotations
from spheroid.gui.cloud.scene.colours import (
    DISTANCE_RAMP,
    INTENSITY_RAMP,
    PLAIN,
    SHAPE_COLOUR_COUNT,
    probability_ramp,
    ramp_colours,
    rgb_table,
    shape_colour,
)
from spheroid.gui.model.palette import Palette, rgb
from spheroid.gui.render.sprites import legend_image

FIT_COLOURINGS = COLOURINGS[:3]
"""Those that show the fit. The others show the file alone."""


def is_solid(document: FittedDocument[Any]) -> bool:
    """Return whether the shapes are solids, whose union stands for the whole object."""
    return bool(document.result and document.result[0].method == "solid")


def colourings(sample: PointSample) -> tuple[str, ...]:
    """Return those of `COLOURINGS` for which the file has the values."""
    lacks = {"own colours": sample.colours is None, "intensity": sample.intensity is None}
    return tuple(each for each in COLOURINGS if not lacks.get(each))


def colouring(document: FittedDocument[Any]) -> str:
    """Return the one of `COLOURINGS` that is drawn: the chosen one if it can be, or else the default."""
    offered, displayed = colourings(document.sample), document.displayed
    chosen: str | None = document.state.display.colour
    if chosen in offered and (displayed or chosen not in FIT_COLOURINGS):
        return chosen
    if not displayed:
        return offered[len(FIT_COLOURINGS)]
    return "plain" if is_solid(document) else "shape" if len(displayed) > 1 else "inlier probability"


def distance_range(document: FittedDocument[Any]) -> float:
    """Return the signed distance at the colour bar's ends: the chosen one, or about 3 sigma."""
    chosen: float | None = document.state.display.distance_range
    return chosen or round_length(3 * max((fit.sigma for fit in document.displayed or ()), default=1.0))


def listed_colour(shape: ListedShape, count: int) -> str:
    """Return the colour of one of `count` listed shapes. Among several, planes are paler, as a backdrop."""
    return shape_colour(shape.number - 1, count, is_pale=isinstance(shape.fit.shape, Plane))


def shape_colours(document: FittedDocument[Any]) -> list[str]:
    """Return the colours of the displayed shapes."""
    count = len(document.listed)
    return [listed_colour(each, count) for each in document.displayed_shapes]


def marked_table(colours: list[str], marked: tuple[int, ...], palette: Palette) -> Floats:
    """Return RGB `(N, 3)` for `colours`. If any indices are `marked`, the others are paled."""
    table = rgb_table(colours)
    if marked:
        others, grey = (
            ~np.isin(range(len(table)), marked),
            (rgb(palette.clutter) + rgb(palette.background)) / 2,
        )
        table[others] = 0.42 * table[others] + 0.58 * grey
    return table


def point_colours(
    document: FittedDocument[Any], count: int, marked: tuple[int, ...], palette: Palette
) -> Floats:
    """Return RGB `(count, 3)` for the sample's leading points. The shapes at `marked` stand out."""
    sample, displayed = document.sample, document.displayed
    match colouring(document):
        case "shape" if displayed:
            table = marked_table([*shape_colours(document), palette.clutter], marked, palette)
            return table.take(displayed.labels[:count], axis=0)
        case "signed distance" if displayed:
            shares = displayed.distance[:count] / np.float64(distance_range(document))
            colours = ramp_colours(DISTANCE_RAMP, 0.5 + shares / 2)
            colours[~(np.abs(shares) <= 1)] = rgb(palette.clutter)
            return colours
        case "inlier probability" if displayed:
            return ramp_colours(probability_ramp(palette), displayed.probability[:count])
        case "own colours" if sample.colours is not None:
            return sample.colours[:count].astype(np.float32)
        case "intensity" if sample.intensity is not None:
            low, high = _intensity_range(sample)
            return ramp_colours(INTENSITY_RAMP, (sample.intensity[:count] - np.float64(low)) / (high - low))
    return np.tile(rgb(PLAIN).astype(np.float32), (count, 1))


def has_legend(document: FittedDocument[Any]) -> bool:
    """Return whether a legend can name the shapes on show, since each has a colour of its own."""
    if colouring(document) != "shape" or is_solid(document):
        return False
    numbers = [each.number for each in document.displayed_shapes if not each.is_hidden]
    return len({each % SHAPE_COLOUR_COUNT for each in numbers}) == len(numbers)


def key_image(document: FittedDocument[Any], scale: float, palette: Palette) -> Image.Image | None:
    """Return the colour bar or the legend of the present colouring, if it has one."""
    display = document.state.display
    if has_legend(document):
        shapes = zip(document.displayed_shapes, shape_colours(document), strict=True)
        names = [(each.title, colour) for each, colour in shapes if not each.is_hidden]
        if (
            display.outliers
            and display.points
            and document.displayed
            and document.displayed.labels.min(initial=0) < 0
        ):
            names.append(("Outliers", palette.clutter))
        return legend_image(tuple(names), scale, palette) if names else None
    match display.points and colouring(document):
        case "inlier probability":
            title, ramp, ticks = "Inlier probability", probability_ramp(palette), ("0", "0.5", "1")
        case "signed distance":
            reach = f"{distance_range(document):.4g}".replace("-", "−")
            title = f"Signed distance ({document.unit})" if document.unit else "Signed distance"
            ramp, ticks = DISTANCE_RAMP, (f"−{reach}", "0", f"+{reach}")
        case "intensity":
            low, high = (f"{each:.5g}".replace("-", "−") for each in _intensity_range(document.sample))
            title, ramp, ticks = "Intensity", INTENSITY_RAMP, (low, "", high)
        case _:
            return None
    return annotations.colour_bar(title, ramp, ticks, scale, palette)


@lru_cache(maxsize=1)
def _intensity_range(sample: PointSample) -> tuple[float, float]:
    """Return the intensities at the colour bar's ends, which leave out the 1% most extreme on each side."""
    values = np.zeros(0) if sample.intensity is None else sample.intensity[np.isfinite(sample.intensity)]
    for shares in ((0.01, 0.99), (0, 1)) if len(values) else ():
        low, high = np.quantile(values, shares, method="nearest").tolist()
        if low < high:
            return low, high
    return 0.0, 1.0
