"""Each step's panoramas, with what each anchor should learn from them.

Boxes are few, so they are handled on the CPU, and a GPU never has to wait for a count.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from spheroid.core import sphere
from spheroid.core.detection.gldl.anchors import anchor_levels, assign
from spheroid.core.detection.gldl.data import Examples
from spheroid.core.detection.gldl.offsets import seen_from
from spheroid.core.detection.gldl.recipe import Recipe
from spheroid.core.detection.gldl.scenes import CROWD, Scene, Scenes, sent

_PASTING_SHARE = 0.9  # Training ends on plain panoramas, such as the model will meet.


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
    """A batch depends only on the seed and its number, so a resumed run sees what a whole one would."""

    def __init__(
        self, examples: Examples, chosen: Sequence[int], recipe: Recipe, device: torch.device
    ) -> None:
        self._chosen, self._recipe, self._device = np.array(chosen), recipe, device
        self._scenes = Scenes(examples, recipe, device)
        self._levels = anchor_levels(recipe.width)
        self._anchors = torch.cat(self._levels)

    def make(self, number: int, share: float) -> Batch:
        """`share` is how much of the training is done."""
        size, donors = self._recipe.batch, self._recipe.paste if share < _PASTING_SHARE else 0
        random = np.random.default_rng([self._recipe.seed, 1, number])
        scenes = [
            self._scenes.draw(self._image_at(place), random.choice(self._chosen, donors).tolist(), random)
            for place in range(number * size, (number + 1) * size)
        ]
        assigned, classes, targets = map(torch.cat, zip(*map(self._assign, scenes), strict=True))
        positives = (assigned >= 0).nonzero()[:, 0]
        anchors = self._anchors[positives % len(self._anchors)]
        counted = (assigned != sphere.IGNORED).view(size, -1)
        labels = counted, positives, classes, seen_from(anchors, targets), anchors[:, 2]
        panoramas = torch.stack([scene.pixels for scene in scenes])
        return Batch(panoramas, *(sent(each, self._device) for each in labels))

    def _image_at(self, place: int) -> int:
        epoch, index = divmod(place, len(self._chosen))
        return int(np.random.default_rng([self._recipe.seed, 2, epoch]).permutation(self._chosen)[index])

    def _assign(self, scene: Scene) -> tuple[Tensor, Tensor, Tensor]:
        """Each anchor's assignment, and the class and the box of each positive."""
        crowd = scene.classes == CROWD
        targets, classes = scene.boxes[~crowd], scene.classes[~crowd]
        assigned = assign(self._recipe.assignment, self._levels, targets)
        if crowd.any():
            centres = sphere.directions(self._anchors[:, 0], self._anchors[:, 1])
            in_crowd = sphere.contains(scene.boxes[crowd, None], centres).any(0)
            assigned[in_crowd & (assigned < 0)] = sphere.IGNORED
        owners = assigned[assigned >= 0]
        return assigned, classes[owners], targets[owners]
