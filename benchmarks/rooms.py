"""A second generator of labelled panoramas, unlike the lake in everything, on which training was not tuned.

Striped signs hang in tiled rooms, among specks of their own colours, and the picture is noisy. It shares no
geometry with Spheroid. The class of a sign is either its colour or its shape, and the other is random.
"""

import colorsys

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.transform import Rotation

from spheroid.core.records.arrays import Floats
from spheroid.core.records.boxes import Box

HUES = {"red": 0.0, "yellow": 0.15, "green": 0.35, "blue": 0.62}
# Each touches all four sides of the square from -1 to 1.
SHAPES = {
    "plate": lambda x, y: np.maximum(abs(x), abs(y)) < 1,
    "ring": lambda x, y: abs(np.hypot(x, y) - 0.72) < 0.28,
    "cross": lambda x, y: (np.maximum(abs(x), abs(y)) < 1) & (np.minimum(abs(x), abs(y)) < 0.35),
    "arrow": lambda x, y: np.where(x > 0, abs(y) < 1 - x, (x > -1) & (abs(y) < 0.4)),
}


def generate_room(by: str, seed: int, number: int) -> tuple[NDArray[np.uint8], tuple[Box, ...]]:
    """Return a 512 x 256 panorama and its boxes, whose classes go `by` "colour" or "shape"."""
    random = np.random.default_rng([seed, number, 360])
    # At twice the size, to smooth the edges
    lon, lat = np.meshgrid(
        (np.arange(1024) + 0.5) * np.pi / 512 - np.pi, (255.5 - np.arange(512)) * np.pi / 512
    )
    rays = np.stack([np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)], -1, dtype=np.float32)
    image = _render_walls(rays, random)
    for centre in Rotation.random(25, random).apply([1, 0, 0]).astype(np.float32):
        image[rays @ centre > np.cos(np.radians(random.uniform(0.5, 1.8)))] = _random_colour(
            random.random(), random
        )

    boxes: list[Box] = []
    caps: list[tuple[Floats, float]] = []
    for _ in range(random.integers(3, 9)):
        longer = random.uniform(12, 60)
        fov = longer, max(8.0, longer / random.uniform(1, 3))
        pose = random.uniform(
            [-180, -90, -90], [180, 90, 90]
        ).tolist()  # uniform in latitude, so denser at the poles
        axes = Rotation.from_euler("ZYX", [pose[0], -pose[1], pose[2]], degrees=True).as_matrix()
        radius = np.radians(np.hypot(*fov)) / 2
        if any(axes[:, 0] @ centre > np.cos(0.8 * (radius + other)) for centre, other in caps):
            continue
        colour, shape = list(HUES)[random.integers(4)], list(SHAPES)[random.integers(4)]
        near = rays @ axes[:, 0].astype(np.float32) > np.cos(1.05 * radius)
        forward, *sideways = (rays[near] @ axes).T
        x, y = np.array(sideways) / forward / np.tan(np.radians(fov) / 2)[:, None]
        hue = HUES[colour] + random.uniform(-0.03, 0.03) if by == "colour" else random.random()
        stripes = 0.88 + 0.12 * np.sin(random.uniform(-9, 9, 2) @ [x, y])[:, None]
        image[near] = np.where(
            SHAPES[shape](x, y)[:, None], stripes * _random_colour(hue, random), image[near]
        )
        boxes.append(Box(pose[0], pose[1], *fov, pose[2], colour if by == "colour" else shape))
        caps.append((axes[:, 0], radius))
    image = image.reshape(256, 2, 512, 2, 3).mean((1, 3)) + random.normal(0, 0.025, (256, 512, 3))
    return (255 * image.clip(0, 1)).astype(np.uint8), tuple(boxes)


def _random_colour(hue: float, random: np.random.Generator) -> Floats:
    """Return an RGB colour of this hue, with a random saturation and brightness."""
    return np.array(colorsys.hsv_to_rgb(hue % 1, random.uniform(0.6, 1), random.uniform(0.7, 1)))


def _render_walls(rays: Floats, random: np.random.Generator) -> Floats:
    """Return the RGB colour, from 0 to 1, of a random tiled room along each of the rays."""
    rays = rays @ Rotation.from_euler("z", random.uniform(0, 7)).as_matrix().astype(np.float32)
    distances = np.where(rays > 0, *random.uniform(1.2, 4, (2, 3)).astype(np.float32)) / (abs(rays) + 1e-9)
    axis, distance = distances.argmin(-1), distances.min(-1, keepdims=True)
    tiles = np.floor(rays * distance * random.uniform(0.8, 2.5) + 0.37).sum(-1) % 2
    colours = [colorsys.hsv_to_rgb(*random.uniform([0, 0, 0.3], [1, 0.4, 0.85])) for _ in range(3)]
    shaded: Floats = np.array(colours)[axis] * (1 - 0.2 * tiles[..., None]) * (1.1 - 0.07 * distance)
    return shaded
