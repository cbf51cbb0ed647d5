"""The images drawn over a cloud: colour bar, scale bar, axes, tags and notes."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from PIL import Image, ImageDraw

from spheroid.core.records.arrays import Floats
from spheroid.gui.cloud.document.fitted import round_length
from spheroid.gui.cloud.document.region import Vector
from spheroid.gui.cloud.scene.colours import ramp_colours
from spheroid.gui.model.palette import Palette
from spheroid.gui.render.sprites import blank_canvas, label_with_font, load_font, rounded_canvas

_AXIS_COLOURS = {False: ("#c8500a", "#008a64", "#1b6cc0"), True: ("#f5925a", "#4fd1a5", "#6cb4f7")}
_SUPERSAMPLING = 3
"""Pillow does not anti-alias lines, so they are drawn this many times larger and then reduced."""


@lru_cache(maxsize=4)
def colour_bar(
    title: str, ramp: tuple[str, ...], ticks: tuple[str, str, str], scale: float, palette: Palette
) -> Image.Image:
    """Return a titled colour bar, with `ticks` at its ends and middle."""
    image, draw = rounded_canvas(184, 60, scale, palette)
    left, width = round(12 * scale), round(160 * scale)
    strip = ramp_colours(ramp, np.linspace(0, 1, width))[None].astype(np.uint8)
    image.paste(Image.fromarray(strip).resize((width, max(round(9 * scale), 1))), (left, round(27 * scale)))
    draw.text((left, 14 * scale), title, palette.ink, load_font(12 * scale), anchor="lm")
    for text, share, anchor in zip(ticks, (0, 0.5, 1), ("lm", "mm", "rm"), strict=True):
        draw.text((left + share * width, 47 * scale), text, palette.ink, load_font(11 * scale), anchor=anchor)
    return image


@lru_cache(maxsize=4)
def scale_bar(pixels_per_unit: float, unit: str, scale: float, palette: Palette) -> Image.Image:
    """Return a scale bar of a round length in the file's units."""
    length = round_length(70 * scale / pixels_per_unit, (1, 2, 5, 10))
    text, font, pixels = f"{length:.10g} {unit}".strip(), load_font(12 * scale), length * pixels_per_unit
    image, draw = rounded_canvas(max(pixels, font.getlength(text)) / scale + 16, 32, scale, palette)
    left, right = (image.width - pixels) / 2, (image.width + pixels) / 2
    thick, low = max(round(1.2 * scale), 1), round(25 * scale)
    draw.rectangle((round(left), low, round(right), low + thick - 1), palette.ink)
    for x in (round(left), round(right) - thick + 1):
        draw.rectangle((x, low - round(4 * scale), x + thick - 1, low), palette.ink)
    draw.text((image.width / 2, 12 * scale), text, palette.ink, font, anchor="mm")
    return image


@lru_cache(maxsize=1)
def axes(seen: tuple[Vector, ...], scale: float, palette: Palette) -> Image.Image:
    """Return the axes gizmo. `seen` has the file's x, y and z, each as right, up and towards the eye."""
    supersampling = _SUPERSAMPLING if scale < 2 else 1
    unit, directions = scale * supersampling, np.array(seen)
    image, draw = blank_canvas(round(76 * scale) * supersampling, round(76 * scale) * supersampling)
    middle = np.array(image.size) / 2
    for index in np.argsort(directions[:, 2]):
        way, colour = directions[index, :2] * (1, -1), _AXIS_COLOURS[palette.is_dark][index]
        reach = float(np.hypot(*way))
        draw.line([*middle, *(middle + 22 * unit * way)], colour, max(round(1.8 * unit), 1))
        if reach > 0.15:
            _letter(draw, middle + unit * way * (22 + 8 / reach), "xyz"[index], colour, unit, palette)
    return image.reduce(supersampling)


@lru_cache(maxsize=256)
def shape_tag(text: str, colour: str, is_selected: bool, scale: float, palette: Palette) -> Image.Image:
    """Return a shape's number or name on a pill that is rimmed in its `colour`, and inverted if selected."""
    unit = scale * _SUPERSAMPLING
    text, font = label_with_font(text, 11.5 * unit)
    fill, ink = (palette.ink, palette.background) if is_selected else (palette.background, palette.ink)
    sides = max(font.getlength(text) / unit + 12, 20), 20
    image, draw = blank_canvas(*(round(side * scale) * _SUPERSAMPLING for side in sides))
    box = 0, 0, image.width - 1, image.height - 1
    draw.rounded_rectangle(box, image.height // 2 - 1, fill, colour, max(round(1.6 * unit), 1))
    draw.text((image.width / 2, image.height / 2), text, ink, font, anchor="mm")
    return image.reduce(_SUPERSAMPLING)


@lru_cache(maxsize=64)
def measurement_label(title: str, value: str, scale: float, palette: Palette) -> Image.Image:
    """Return a measurement's small title above its value."""
    small, large = load_font(10 * scale), load_font(12.5 * scale)
    width = max(small.getlength(title), large.getlength(value)) / scale + 12
    image, draw = rounded_canvas(width, 34, scale, palette)
    draw.text((image.width / 2, 9.5 * scale), title, palette.muted, small, anchor="mm")
    draw.text((image.width / 2, 23.5 * scale), value, palette.ink, large, anchor="mm")
    return image


@lru_cache(maxsize=64)
def note(lines: Sequence[str], scale: float, palette: Palette) -> Image.Image:
    """Return lines of text on a rounded background."""
    font = load_font(12 * scale)
    width = max(map(font.getlength, lines)) / scale + 16
    image, draw = rounded_canvas(width, 17 * len(lines) + 8, scale, palette)
    for row, line in enumerate(lines):
        draw.text((8 * scale, (12.5 + 17 * row) * scale), line, palette.ink, font, anchor="lm")
    return image


def _letter(
    draw: ImageDraw.ImageDraw, at: Floats, text: str, colour: str, unit: float, palette: Palette
) -> None:
    font = load_font(12 * unit, "DejaVuSans-Bold")
    draw.text((at[0], at[1]), text, colour, font, "mm", stroke_width=unit, stroke_fill=palette.background)
