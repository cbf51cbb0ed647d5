"""The built-in panorama: a mountain lake, with things painted on the tangent planes of their boxes."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageColor, ImageDraw, ImageFont

from spheroid.core.records.arrays import Floats
from spheroid.core.records.boxes import Box

_HEIGHT, _WIDTH = 1280, 2560
_SHORE = -8.0
"""The latitude where the mountains meet the water."""
_CANVAS = 600
"""Each thing is drawn on a square of this many pixels, which is then stretched to fill its box."""


class _Pen:
    """Draws in coordinates from 0 to 100, with y down."""

    def __init__(self) -> None:
        self.image = Image.new("RGBA", (_CANVAS, _CANVAS))
        self._draw = ImageDraw.Draw(self.image)

    def polygon(self, colour: str, *xy: float) -> None:
        self._draw.polygon([value * _CANVAS / 100 for value in xy], colour)

    def gores(self, colours: list[str], along: Floats, half_width: Floats, *, upright: bool = True) -> None:
        """The panels of a round body, whose half width is given at each place along its axis."""
        edges = 50 + np.sin(np.linspace(-np.pi / 2, np.pi / 2, len(colours) + 1))[:, None] * half_width
        for colour, left, right in zip(colours, edges, edges[1:], strict=False):
            outline = np.stack([np.append(left, right[::-1]), np.append(along, along[::-1])], axis=-1)
            self.polygon(colour, *(outline if upright else outline[:, ::-1]).ravel())

    def write(self, text: str, colour: str, left: int, top: int, right: int, bottom: int) -> None:
        mask = Image.new("L", (200 * len(text), 300))
        ImageDraw.Draw(mask).text((20, 20), text, 255, ImageFont.load_default(160), stroke_width=4)
        x0, y0, x1, y1 = (value * _CANVAS // 100 for value in (left, top, right, bottom))
        self.image.paste(colour, (x0, y0, x1, y1), mask.crop(mask.getbbox()).resize((x1 - x0, y1 - y0)))


def _balloon(pen: _Pen, first: str = "#0f6f7a", second: str = "#fff3dc") -> None:
    turn = np.linspace(0, 0.76 * np.pi, 40)
    pen.polygon("#4a3528", 39, 81, 41, 81, 45, 92, 55, 92, 59, 81, 61, 81, 56, 100, 44, 100)
    along, half_width = np.append(36 - 36 * np.cos(turn), 82), np.append(50 * np.sin(turn), 11)
    pen.gores([first, second] * 4 + [first], along, half_width)


def _airship(pen: _Pen) -> None:
    pen.polygon("#e4483b", 0, 4, 10, 4, 26, 50, 10, 96, 0, 96, 4, 50)
    pen.polygon("#2d3f5e", 46, 80, 70, 80, 67, 100, 49, 100)
    turn = np.linspace(0, np.pi, 80)
    along = 52 - 48 * np.cos(turn)
    hull = np.sin(turn) * (0.84 + 0.002 * along)
    shades = ["#ffffff"] * 3 + ["#f7f7f6", "#eef0f2", "#e2e6ec", "#d2d9e3", "#bdc7d6", "#aab6c9"]
    pen.gores(shades, along, 50 * hull / hull.max() * 0.86, upright=False)
    pen.write("SPHEROID", "#203a66", 24, 37, 86, 62)


def _kite(pen: _Pen) -> None:
    tips = [(50, 0), (100, 32), (50, 100), (0, 32), (50, 0)]
    for colour, start, end in zip(("#ffd23f", "#ee4266", "#fff3dc", "#5e3c99"), tips, tips[1:], strict=False):
        pen.polygon(colour, 50, 32, *start, *end)


def _sailboat(pen: _Pen) -> None:
    pen.polygon("#3a2c28", 52, 0, 54, 0, 54, 88, 52, 88)
    pen.polygon("#fffaf0", 50, 3, 50, 80, 6, 80, 24, 40)
    pen.polygon("#ffb547", 56, 12, 80, 42, 96, 80, 56, 80)
    pen.polygon("#c8372d", 0, 86, 100, 84, 84, 100, 10, 100)


def _lighthouse(pen: _Pen) -> None:
    for band in range(5):
        top, bottom = 24 + 14 * band, 38 + 14 * band
        near, far = 17 + 2.5 * band, 19.5 + 2.5 * band
        colour = "#d9412f" if band % 2 else "#fffaf0"
        pen.polygon(colour, 50 - near, top, 50 + near, top, 50 + far, bottom, 50 - far, bottom)
    pen.polygon("#ffe27a", 37, 10, 63, 10, 63, 22, 37, 22)
    pen.polygon("#26344f", 50, 0, 72, 11, 28, 11)
    pen.polygon("#26344f", 24, 21, 76, 21, 72, 25, 28, 25)
    pen.polygon("#37404f", 0, 100, 10, 93, 40, 90, 86, 92, 100, 100)


_THINGS: dict[Box, Callable[[_Pen], None]] = {
    Box(6, 25, 46, 17, 8, "airship"): _airship,
    Box(-33, 8, 20, 27, 0, "balloon"): _balloon,
    Box(38, 5, 12, 18, -32, "kite"): _kite,
    Box(5, -21, 22, 25, 0, "sailboat"): _sailboat,
    Box(112, -3, 14, 34, 0, "lighthouse"): _lighthouse,
    Box(-104, 52, 19, 26, 0, "balloon"): lambda pen: _balloon(pen, "#ffc233", "#e4483b"),
    Box(177, 22, 16, 22, 0, "balloon"): lambda pen: _balloon(pen, "#6d4bb8", "#ffe3ee"),
}


def example_boxes() -> tuple[Box, ...]:
    return tuple(_THINGS)


def example_panorama() -> NDArray[np.uint8]:
    import torch

    from spheroid.core import sphere

    image = _landscape()
    rays = sphere.pixel_directions(_HEIGHT, _WIDTH).float().cpu().numpy()
    for box, draw in _THINGS.items():
        pen = _Pen()
        draw(pen)
        # Reduced to about the panorama's own resolution, which smooths the edges.
        size = np.array([box.fov_x, box.fov_y]) * 1.5 * _WIDTH / 360
        sprite = pen.image.convert("RGBa").resize((round(size[0]), round(size[1])), Image.Resampling.LANCZOS)
        _paint(
            image, rays, box, sphere.frame(torch.tensor(box.angles, device="cpu")).numpy(), np.asarray(sprite)
        )
    return image.clip(0, 255).astype(np.uint8)


def _paint(image: Floats, rays: Floats, box: Box, frame: Floats, sprite: NDArray[np.uint8]) -> None:
    from scipy.ndimage import map_coordinates

    near = rays @ frame[2] > 0.85
    local = rays[near] @ frame.T
    across, up = (local[:, :2] / local[:, 2:] / np.tan(np.radians([box.fov_x, box.fov_y]) / 2)).T
    places = (1 - up) / 2 * sprite.shape[0] - 0.5, (1 + across) / 2 * sprite.shape[1] - 0.5
    planes = sprite.astype(float).transpose(2, 0, 1)
    paint = np.stack([map_coordinates(plane, places, order=1, mode="grid-constant") for plane in planes], -1)
    image[near] = image[near] * (1 - paint[:, 3:] / 255) + paint[:, :3]


def _landscape() -> Floats:
    lat = 90 - (np.arange(_HEIGHT, dtype=np.float32)[:, None] + 0.5) * 180 / _HEIGHT
    turn = np.linspace(0, 2 * np.pi, _WIDTH, endpoint=False, dtype=np.float32)
    # The water mirrors what is above the shore, with ripples that widen towards the viewer.
    depth = np.maximum(_SHORE - lat, 0)
    ripple = np.sin(14 * np.sqrt(depth) + 1.5 * np.sin(17 * turn + depth) + np.sin(7 * turn - 2 * depth))
    height = np.abs(lat - _SHORE) + 0.22 * np.sqrt(depth) * ripple * np.exp(-depth / 40)
    sky = _ramp(height, {0: "#ffd9a8", 12: "#f6c6ae", 24: "#9fb9dd", 42: "#4f86c6", 90: "#1d3f80"})
    random = np.random.default_rng(5)
    waves = np.arange(2, 90)[:, None]
    for rise, colour in ((12, "#a9a8cc"), (8, "#737fb0"), (4.6, "#46598a"), (1.8, "#27405f")):
        ridge = (np.sin(waves * turn + random.uniform(0, 7, waves.shape)) / (waves + 4) ** 1.55).sum(axis=0)
        top = (rise * (1 + 0.24 * ridge / ridge.std())).astype(np.float32)
        cover = ((top - height) * _HEIGHT / 180 + 0.5).clip(0, 1)[..., None]
        sky += cover * (np.array(ImageColor.getrgb(colour), dtype=np.float32) - sky)
    murk = np.where(depth > 0, 0.42 + 0.58 * np.minimum(depth / 50, 1) ** 0.7, 0)[..., None]
    landscape: Floats = sky + murk * (_ramp(depth, {0: "#3f86a8", 30: "#1f628c", 82: "#0f2f55"}) - sky)
    return landscape


def _ramp(values: Floats, stops: dict[int, str]) -> Floats:
    channels = np.array([ImageColor.getrgb(colour) for colour in stops.values()]).T
    return np.stack([np.interp(values, list(stops), channel) for channel in channels], -1, dtype=np.float32)
