"""Augmentation: a panorama turned at random, with the objects of other panoramas pasted into its gaps.

Objects cover little of a sphere, so without pasting most of a step's work would go to the background.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from spheroid.core import sphere
from spheroid.core.detection.gldl.data import Examples
from spheroid.core.detection.gldl.recipe import Recipe
from spheroid.core.detection.gldl.turning import pixel_rays, to_pole, turned
from spheroid.core.device import HOST
from spheroid.core.sphere.boxes import half_extents

CROWD = -1

_FOV_LIMITS = (0.05, 179.0)  # Beyond them a Gaussian overflows float32.
_EXPOSURE = 0.08  # too little to turn one colour into another
_MASK_ROWS = 64
# How far from its box a pasted patch starts to fade, and ends.
_SOLID, _FADED = math.radians(2), math.radians(7)


@dataclass(frozen=True, eq=False)
class Scene:
    pixels: Tensor
    """`(3, H, W)` on the device. The rest is on the CPU."""
    boxes: Tensor
    classes: Tensor
    """Indices into the labels, or `CROWD`."""


class Scenes:
    def __init__(self, examples: Examples, recipe: Recipe, device: torch.device) -> None:
        self._pixels, self._recipe, self._device = examples.pixels, recipe, device
        numbers = {label: number for number, label in enumerate(examples.labels)}
        self._boxes, self._classes = [], []
        for boxes in examples.boxes:
            angles = torch.tensor([box.angles for box in boxes], dtype=torch.float32, device=HOST).view(-1, 5)
            angles[:, 2:4].clamp_(*_FOV_LIMITS)
            classes = [CROWD if box.crowd else numbers[box.label] for box in boxes]
            self._boxes.append(angles)
            self._classes.append(torch.tensor(classes, dtype=torch.long, device=HOST))

    def draw(self, image: int, donors: Sequence[int], random: np.random.Generator) -> Scene:
        """A donor gives the objects that stand clear of its other boxes, and of those already there."""
        poses = self._posed([image, *donors], random)
        source, rotation, boxes, distances = next(poses)
        pixels = turned(sent(source, self._device), sent(rotation, self._device))
        classes, taken = self._classes[image], (distances < _SOLID).any(0)
        for donor, (source, rotation, offered, distances) in zip(donors, poses, strict=True):
            solid = distances < _SOLID
            others = (solid.sum(0) + taken) > solid
            clear = ~((distances < _FADED) & others).any(1) & (self._classes[donor] != CROWD)
            if clear.any():
                self._paste(pixels, source, rotation, distances[clear].amin(0))
                taken |= solid[clear].any(0)
                boxes = torch.cat([boxes, offered[clear]])
                classes = torch.cat([classes, self._classes[donor][clear]])
        return Scene(pixels.mul_(random.uniform(1 - _EXPOSURE, 1 + _EXPOSURE)), boxes, classes)

    def _posed(self, images: list[int], random: np.random.Generator) -> Iterator[tuple[Tensor, ...]]:
        """Each image's bytes, a turn for them, its boxes after that turn, and their `_distances`."""
        rotations = random_rotations(len(images), self._recipe.tilt, random)
        mirrored = self._recipe.mirror & (random.random(len(images)) < 0.5)
        counts = [len(self._boxes[image]) for image in images]
        owners = np.repeat(np.arange(len(images)), counts)
        boxes = torch.cat([self._boxes[image] for image in images])
        boxes[torch.from_numpy(mirrored[owners])] *= boxes.new_tensor([-1, 1, 1, 1, -1])
        boxes = sphere.rotate(boxes, rotations[owners])
        pixels = (
            torch.from_numpy(np.array(self._pixels[image, :, :: -1 if is_mirrored else 1]))
            for image, is_mirrored in zip(images, mirrored, strict=True)
        )
        return zip(pixels, rotations, boxes.split(counts), _distances(boxes).split(counts), strict=True)

    def _paste(self, pixels: Tensor, source: Tensor, rotation: Tensor, distance: Tensor) -> None:
        coarse = ((_FADED - distance) / (_FADED - _SOLID)).clamp(0, 1).view(1, 1, _MASK_ROWS, -1)
        opacity = F.interpolate(coarse, pixels.shape[1:], mode="bilinear").flatten()
        places = opacity.nonzero()[:, 0]
        source, rotation, opacity, places = (
            sent(each, self._device) for each in (source, rotation, opacity[places], places)
        )
        flat = pixels.view(3, -1)
        flat.index_copy_(
            1, places, flat.index_select(1, places).lerp_(turned(source, rotation, places), opacity)
        )


def sent(values: Tensor, device: torch.device) -> Tensor:
    """On the device, without waiting for a GPU to finish its work."""
    return values.to(device, non_blocking=device.type == "cuda")


def random_rotations(count: int, tilt: float, random: np.random.Generator) -> Tensor:
    """Matrices drawn evenly from those that move the poles by at most `tilt` degrees."""
    lon, roll = random.uniform(0, 360, (2, count))
    lat = np.degrees(np.arcsin(random.uniform(math.cos(math.radians(tilt)), 1, count)))
    return to_pole(np.column_stack([lon, lat, roll])).float()


def _distances(boxes: Tensor) -> Tensor:
    """`(M, cells)`: the sine of the angle by which each cell of a mask lies outside each box."""
    local = sphere.frame(boxes) @ pixel_rays(_MASK_ROWS, HOST)
    half = half_extents(boxes).atan()[..., None]
    return (local[:, :2].abs() * half.cos() - local[:, 2:] * half.sin()).amax(1)
