"""Each step's panoramas, turned at random, with what each anchor should learn from them.

Boxes are few, so they are handled on the CPU, and a GPU never has to wait for a count.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from scipy.spatial.transform import Rotation
from torch import Tensor

from spheroid.core import sphere
from spheroid.core.detection.gldl.data import Examples
from spheroid.core.detection.gldl.network import anchor_levels
from spheroid.core.detection.gldl.offsets import seen_from
from spheroid.core.detection.gldl.recipe import Recipe
from spheroid.core.detection.gldl.turning import turned
from spheroid.core.records.boxes import Box

ASSIGNMENTS = {
    "gldl-atss": sphere.assign_by_gldl_atss,
    "iou-atss": sphere.assign_by_iou_atss,
    "fixed-iou": sphere.assign_by_iou,
}

_FOV_LIMITS = (0.05, 179.0)  # Beyond them a Gaussian overflows float32.
_EXPOSURE = 0.08  # too little to turn one colour into another


@dataclass(frozen=True, eq=False)
class Batch:
    panoramas: Tensor
    counted: Tensor
    """`(B, A)`: false for the anchors that learn nothing."""
    positives: Tensor
    """`(P,)` indices into the anchors of all the images, one image after another."""
    classes: Tensor
    targets: Tensor
    """`(P, 5)`: each positive's object, seen from the anchor."""
    sizes: Tensor
    """`(P,)`: each positive anchor's field of view."""


class Batches:
    """A step's batch depends only on the seed and the step, so a resumed run sees what a whole one would."""

    def __init__(
        self, examples: Examples, chosen: Sequence[int], recipe: Recipe, device: torch.device
    ) -> None:
        self._examples, self._chosen, self._recipe, self._device = examples, chosen, recipe, device
        self._levels = anchor_levels(recipe.width)
        self._anchors = torch.cat(self._levels)
        self._classes = {label: index for index, label in enumerate(examples.labels)}

    def __getitem__(self, number: int) -> Batch:
        recipe, size = self._recipe, self._recipe.batch
        random = np.random.default_rng([recipe.seed, 1, number])
        images = [self._image_at(place) for place in range(number * size, (number + 1) * size)]
        pixels, boxes = self._examples.pixels[images], [self._examples.boxes[index] for index in images]
        for index in np.flatnonzero(recipe.mirror & (random.random(size) < 0.5)):
            pixels[index] = pixels[index, :, ::-1]
            boxes[index] = [replace(box, lon=-box.lon, roll=-box.roll) for box in boxes[index]]
        rotations = random_rotations(size, recipe.tilt, random)
        exposure = torch.from_numpy(random.uniform(1 - _EXPOSURE, 1 + _EXPOSURE, (size, 1, 1, 1))).float()

        assigned, classes, targets = map(torch.cat, zip(*map(self._assign, boxes, rotations), strict=True))
        positives = (assigned >= 0).nonzero()[:, 0]
        anchors = self._anchors[positives % len(self._anchors)]
        labels = (assigned != sphere.IGNORED).view(size, -1), positives, classes, seen_from(anchors, targets)
        panoramas = turned(self._sent(torch.from_numpy(pixels)), self._sent(rotations))
        return Batch(panoramas.mul_(self._sent(exposure)), *map(self._sent, (*labels, anchors[:, 2])))

    def _image_at(self, place: int) -> int:
        epoch, index = divmod(place, len(self._chosen))
        return self._chosen[
            np.random.default_rng([self._recipe.seed, 2, epoch]).permutation(len(self._chosen))[index]
        ]

    def _assign(self, boxes: Sequence[Box], rotation: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Each anchor's assignment, and the class and the box of each positive."""
        objects = [box for box in boxes if not box.crowd]
        targets = _turned_boxes(objects, rotation)
        assigned = ASSIGNMENTS[self._recipe.assignment](self._levels, targets)  # type: ignore[operator]
        if crowds := [box for box in boxes if box.crowd]:
            centres = sphere.directions(self._anchors[:, 0], self._anchors[:, 1])
            in_crowd = sphere.contains(_turned_boxes(crowds, rotation)[:, None], centres).any(0)
            assigned[in_crowd & (assigned < 0)] = sphere.IGNORED
        classes = torch.tensor([self._classes[box.label] for box in objects], dtype=torch.long, device="cpu")
        owners = assigned[assigned >= 0]
        return assigned, classes[owners], targets[owners]

    def _sent(self, values: Tensor) -> Tensor:
        return values.to(self._device, non_blocking=self._device.type == "cuda")


def random_rotations(count: int, tilt: float, random: np.random.Generator) -> Tensor:
    """Matrices `(count, 3, 3)`, evenly spread over those that move the poles by at most `tilt` degrees."""
    before, after = random.uniform(0, math.tau, (2, count))
    lean = np.arccos(random.uniform(math.cos(math.radians(tilt)), 1, count))
    return torch.from_numpy(
        Rotation.from_euler("zyz", np.stack([before, lean, after], -1)).as_matrix()
    ).float()


def _turned_boxes(boxes: Sequence[Box], rotation: Tensor) -> Tensor:
    angles = torch.tensor([box.angles for box in boxes], dtype=torch.float32, device="cpu").reshape(-1, 5)
    angles[:, 2:4].clamp_(*_FOV_LIMITS)
    return sphere.rotate(angles, rotation)
