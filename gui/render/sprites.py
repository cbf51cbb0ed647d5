"""Labels and legends, as small images.

VTK's own text would read the dollar signs and bars in a user's label as mathematics and table columns.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from spheroid.core.records.arrays import Floats
from spheroid.gui.model.palette import LIGHT, Palette
from spheroid.gui.render.fonts import bundled_font, font_file_for

_LONGEST_LABEL = 40


@dataclass(frozen=True)
class Sprite:
    """An RGBA image whose lower left corner is `x`, `y` pixels from the picture's."""

    image: Image.Image
    x: float
    y: float

    def overlaps(self, other: "Sprite") -> bool:
        across = self.x < other.x + other.image.width and other.x < self.x + self.image.width
        return across and self.y < other.y + other.image.height and other.y < self.y + self.image.height


def spots(centres: Iterable[Floats], side: float) -> list[Sprite]:
    """Return blank squares about `centres` `(2,)`, which mark the places that labels should keep clear of."""
    image, _ = blank_canvas(side, side)
    return [Sprite(image, x - side / 2, y - side / 2) for x, y in centres]


def without_overlaps(sprites: Iterable[Sprite], most: int = 60) -> list[Sprite]:
    """Return up to `most` sprites, leaving out each that overlaps an earlier one."""
    kept: list[Sprite] = []
    for sprite in sprites:
        if not any(sprite.overlaps(other) for other in kept):
            kept.append(sprite)
        if len(kept) == most:
            break
    return kept


_load_truetype = lru_cache(maxsize=32)(ImageFont.truetype)


def load_font(pixels: float, face: str = "DejaVuSans") -> ImageFont.FreeTypeFont:
    return _load_truetype(bundled_font(face), pixels)


def label_with_font(text: str, pixels: float) -> tuple[str, ImageFont.FreeTypeFont]:
    """Return a user's text as one short line, and a font that has its letters."""
    text = " ".join(text.split())
    if len(text) > _LONGEST_LABEL:
        text = text[: _LONGEST_LABEL - 1] + "…"
    return text, _load_truetype(font_file_for(text), pixels)


@lru_cache(maxsize=2048)
def tag_image(text: str, colour: str, scale: float) -> Image.Image:
    """Return a one-line label of dark text on a background of `colour`."""
    text, font = label_with_font(text, 11 * scale)
    image, draw = blank_canvas(font.getlength(text) + 10 * scale, 17 * scale)
    draw.rounded_rectangle((0, 0, image.width - 1, image.height - 1), 3 * scale, colour)
    draw.text((image.width / 2, image.height / 2), text, "#14181f", font, anchor="mm")
    return image


@lru_cache(maxsize=16)
def symbol_image(letter: str, scale: float, palette: Palette = LIGHT) -> Image.Image:
    """Return an italic letter, outlined in the background colour."""
    image, draw = blank_canvas(22 * scale, 26 * scale)
    middle, font = (image.width / 2, image.height / 2), load_font(21 * scale, "STIXGeneralItalic")
    draw.text(
        middle,
        letter,
        palette.ink,
        font,
        anchor="mm",
        stroke_width=1.5 * scale,
        stroke_fill=palette.background,
    )
    return image


@lru_cache(maxsize=4)
def legend_image(entries: Sequence[tuple[str, str]], scale: float, palette: Palette = LIGHT) -> Image.Image:
    """Return a legend with a row for each pair of name and colour."""
    labels = [label_with_font(name, 13 * scale) for name, _ in entries]
    width = max(font.getlength(name) for name, font in labels) / scale + 42
    image, draw = rounded_canvas(width, 20 * len(entries) + 12, scale, palette)
    for row, ((name, font), (_, colour)) in enumerate(zip(labels, entries, strict=True)):
        y = (16 + 20 * row) * scale
        draw.text((17 * scale, y), "●", colour, load_font(14 * scale), anchor="mm")  # Smoother than a circle.
        draw.text((30 * scale, y), name, palette.ink, font, anchor="lm")
    return image


@lru_cache(maxsize=4)
def legend_row_image(
    entries: Sequence[tuple[str, str, str]], scale: float, palette: Palette = LIGHT
) -> Image.Image:
    """Return a one-row legend. Each entry is a marker character, a name and the marker's colour."""
    font = load_font(12 * scale)
    starts = np.cumsum([12 * scale, *(font.getlength(name) + 36 * scale for _, name, _ in entries)])
    image, draw = rounded_canvas(starts[-1] / scale - 6, 24, scale, palette)
    for x, (mark, name, colour) in zip(starts, entries, strict=False):
        draw.text((x + 6 * scale, 11.5 * scale), mark, colour, load_font(13 * scale), anchor="mm")
        draw.text((x + 17 * scale, 12 * scale), name, palette.ink, font, anchor="lm")
    return image


@lru_cache(maxsize=8)
def caption_image(title: str, note: str, scale: float, palette: Palette = LIGHT) -> Image.Image:
    """Return a bold title above a note."""
    bold, plain = load_font(14 * scale, "DejaVuSans-Bold"), load_font(12 * scale)
    image, draw = rounded_canvas(
        max(bold.getlength(title), plain.getlength(note)) / scale + 12, 38, scale, palette
    )
    draw.text((image.width / 2, 10 * scale), title, palette.ink, bold, anchor="mm")
    draw.text((image.width / 2, 28 * scale), note, palette.muted, plain, anchor="mm")
    return image


def rounded_canvas(
    width: float, height: float, scale: float, palette: Palette
) -> tuple[Image.Image, ImageDraw.ImageDraw]:
    """Return an image with a translucent rounded background, and its drawing context.

    `width` and `height` are in logical pixels.
    """
    image, draw = blank_canvas(width * scale, height * scale)
    draw.rounded_rectangle((0, 0, image.width - 1, image.height - 1), 6 * scale, f"{palette.background}e1")
    return image, draw


def blank_canvas(width: float, height: float) -> tuple[Image.Image, ImageDraw.ImageDraw]:
    """Return a transparent image of that many pixels, and its drawing context."""
    image = Image.new("RGBA", (max(round(width), 1), max(round(height), 1)), (255, 255, 255, 0))
    return image, ImageDraw.Draw(image)
