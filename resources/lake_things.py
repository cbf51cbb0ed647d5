"""The objects on the lake, each painted on the tangent plane of its box so that it just fills the box."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from spheroid.core.records.arrays import Floats
from spheroid.core.records.boxes import Box


class Pen:
    """A square RGBA canvas with coordinates from 0 to 100, y down."""

    def __init__(self, pixels: int) -> None:
        self.image = Image.new("RGBA", (pixels, pixels))
        self._draw = ImageDraw.Draw(self.image)

    def polygon(self, colour: str, *xy: float) -> None:
        self._draw.polygon([value * self.image.width / 100 for value in xy], colour)

    def gores(self, colours: list[str], along: Floats, half_width: Floats, *, upright: bool = True) -> None:
        """Draw a round body as lengthwise stripes, given its half width at each position `along` its axis."""
        edges = 50 + np.sin(np.linspace(-np.pi / 2, np.pi / 2, len(colours) + 1))[:, None] * half_width
        for colour, left, right in zip(colours, edges, edges[1:], strict=False):
            outline = np.stack([np.append(left, right[::-1]), np.append(along, along[::-1])], axis=-1)
            self.polygon(colour, *(outline if upright else outline[:, ::-1]).ravel())

    def write(self, text: str, colour: str, left: int, top: int, right: int, bottom: int) -> None:
        """Draw `text`, stretched to fill the rectangle."""
        mask = Image.new("L", (200 * len(text), 300))
        ImageDraw.Draw(mask).text((20, 20), text, 255, ImageFont.load_default(160), stroke_width=4)
        x0, y0, x1, y1 = (value * self.image.width // 100 for value in (left, top, right, bottom))
        self.image.paste(colour, (x0, y0, x1, y1), mask.crop(mask.getbbox()).resize((x1 - x0, y1 - y0)))


def _balloon(pen: Pen, first: str, second: str) -> None:
    turn = np.linspace(0, 0.76 * np.pi, 40)
    pen.polygon("#4a3528", 39, 81, 41, 81, 45, 92, 55, 92, 59, 81, 61, 81, 56, 100, 44, 100)
    along, half_width = np.append(36 - 36 * np.cos(turn), 82), np.append(50 * np.sin(turn), 11)
    pen.gores([first, second] * 4 + [first], along, half_width)


def _airship(pen: Pen, fins: str, cabin: str) -> None:
    pen.polygon(fins, 0, 4, 10, 4, 26, 50, 10, 96, 0, 96, 4, 50)
    pen.polygon(cabin, 46, 80, 70, 80, 67, 100, 49, 100)
    turn = np.linspace(0, np.pi, 80)
    along = 52 - 48 * np.cos(turn)
    hull = np.sin(turn) * (0.84 + 0.002 * along)
    shades = ["#ffffff"] * 3 + ["#f7f7f6", "#eef0f2", "#e2e6ec", "#d2d9e3", "#bdc7d6", "#aab6c9"]
    pen.gores(shades, along, 50 * hull / hull.max() * 0.86, upright=False)
    pen.write("SPHEROID", "#203a66", 24, 37, 86, 62)


def _kite(pen: Pen, first: str, second: str) -> None:
    tips = [(50, 0), (100, 32), (50, 100), (0, 32), (50, 0)]
    for colour, start, end in zip((first, second, "#fff3dc", "#5e3c99"), tips, tips[1:], strict=False):
        pen.polygon(colour, 50, 32, *start, *end)


def _sailboat(pen: Pen, hull: str, jib: str) -> None:
    pen.polygon("#3a2c28", 52, 0, 54, 0, 54, 88, 52, 88)
    pen.polygon("#fffaf0", 50, 3, 50, 80, 6, 80, 24, 40)
    pen.polygon(jib, 56, 12, 80, 42, 96, 80, 56, 80)
    pen.polygon(hull, 0, 86, 100, 84, 84, 100, 10, 100)


def _lighthouse(pen: Pen, bands: str, lamp: str) -> None:
    for band in range(5):
        top, bottom = 24 + 14 * band, 38 + 14 * band
        near, far = 17 + 2.5 * band, 19.5 + 2.5 * band
        colour = bands if band % 2 else "#fffaf0"
        pen.polygon(colour, 50 - near, top, 50 + near, top, 50 + far, bottom, 50 - far, bottom)
    pen.polygon(lamp, 37, 10, 63, 10, 63, 22, 37, 22)
    pen.polygon("#26344f", 50, 0, 72, 11, 28, 11)
    pen.polygon("#26344f", 24, 21, 76, 21, 72, 25, 28, 25)
    pen.polygon("#37404f", 0, 100, 10, 93, 40, 90, 86, 92, 100, 100)


class Thing(NamedTuple):
    """A class of object."""

    draw: Callable[[Pen, str, str], None]
    """The function that draws it in two colours."""
    aspect: float
    """Its usual width over its height."""


THINGS = {
    "airship": Thing(_airship, 2.7),
    "balloon": Thing(_balloon, 0.72),
    "kite": Thing(_kite, 0.62),
    "lighthouse": Thing(_lighthouse, 0.4),
    "sailboat": Thing(_sailboat, 0.8),
}


def paint_things(image: Floats, things: dict[Box, tuple[str, str]]) -> None:
    """Paint the object that each box's label names, in its two colours, on an `(H, W, 3)` panorama."""
    import torch
    from scipy.ndimage import map_coordinates

    from spheroid.core import sphere

    rays = sphere.pixel_directions(*image.shape[:2], device="cpu").numpy()
    for box, colours in things.items():
        fov = np.array([box.fov_x, box.fov_y])
        # Drawn large, then reduced to about the panorama's own resolution, which smooths the edges.
        width, height = np.ceil(fov * 1.2 * image.shape[1] / 360).astype(int).tolist()
        pen = Pen(int(np.clip(3 * max(width, height), 100, 600)))
        THINGS[box.label].draw(pen, *colours)
        sprite = np.asarray(pen.image.convert("RGBa").resize((width, height), Image.Resampling.LANCZOS))

        frame = sphere.frame(torch.tensor(box.angles, device="cpu")).numpy()
        extent = np.tan(np.radians(fov) / 2)
        near = rays @ frame[2] > np.cos(np.arctan(1.1 * np.hypot(*extent)))
        local = rays[near] @ frame.T
        across, up = (local[:, :2] / local[:, 2:] / extent).T
        places = (1 - up) / 2 * height - 0.5, (1 + across) / 2 * width - 0.5
        planes = sprite.astype(float).transpose(2, 0, 1)
        paint = np.stack(
            [map_coordinates(each, places, order=1, mode="grid-constant") for each in planes], -1
        )
        image[near] = image[near] * (1 - paint[:, 3:] / 255) + paint[:, :3]
