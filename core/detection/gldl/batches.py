"""Making training batches: augmented panoramas, with a target for each anchor.

Boxes are few, so they are handled on the CPU, which avoids synchronising with the GPU.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from spheroid.core import sphere
from spheroid.core.detection.gldl.anchors import anchor_levels, assign
from spheroid.core.detection.gldl.augmentation import CROWD, AugmentedImage, Augmenter, to_device
from spheroid.core.detection.gldl.box_coder import to_anchor_frame
from spheroid.core.detection.gldl.config import TrainConfig
from spheroid.core.detection.gldl.data import TrainingData

_COPY_PASTE_UNTIL = 0.9  # of the training, which then ends on images like those seen at test time


@dataclass(frozen=True, eq=False)
class TrainingBatch:
    """B panoramas, with the targets of their B * A anchors, of which P are positive."""

    panoramas: Tensor
    valid: Tensor
    """`(B, A)`: false for the anchors that the loss ignores."""
    positives: Tensor
    """`(P,)` indices into the flattened anchors."""
    classes: Tensor
    targets: Tensor
    """`(P, 5)`: each positive anchor's ground-truth box, in the anchor's frame."""
    anchor_fovs: Tensor
    """`(P,)`: each positive anchor's field of view in degrees."""


class BatchLoader:
    """Makes batches from the images at `indices`.

    A batch depends only on the seed and its number, so a resumed training sees the same ones.
    """

    def __init__(
        self, data: TrainingData, indices: Sequence[int], config: TrainConfig, device: torch.device
    ) -> None:
        self._indices, self._config, self._device = np.array(indices), config, device
        self._augmenter = Augmenter(data, config, device)
        self._levels = anchor_levels(config.width)
        self._anchors = torch.cat(self._levels)

    def batch(self, number: int, fraction_done: float) -> TrainingBatch:
        """Return the batch of this number. Copy-paste is turned off as `fraction_done` nears 1."""
        size, pasted = self._config.batch, self._config.paste if fraction_done < _COPY_PASTE_UNTIL else 0
        random = np.random.default_rng([self._config.seed, 1, number])
        images = [
            self._augmenter.augment(index, random.choice(self._indices, pasted).tolist(), random)
            for index in map(self._image_index, range(number * size, (number + 1) * size))
        ]
        matches, classes, boxes = map(torch.cat, zip(*map(self._match_anchors, images), strict=True))
        positives = (matches >= 0).nonzero()[:, 0]
        anchors = self._anchors[positives % len(self._anchors)]
        valid = (matches != sphere.IGNORED).view(size, -1)
        targets = valid, positives, classes, to_anchor_frame(anchors, boxes), anchors[:, 2]
        panoramas = torch.stack([image.pixels for image in images])
        return TrainingBatch(panoramas, *(to_device(each, self._device) for each in targets))

    def _image_index(self, position: int) -> int:
        """Return the image at this position in the sequence of shuffled epochs."""
        epoch, offset = divmod(position, len(self._indices))
        return int(np.random.default_rng([self._config.seed, 2, epoch]).permutation(self._indices)[offset])

    def _match_anchors(self, image: AugmentedImage) -> tuple[Tensor, Tensor, Tensor]:
        """Return each anchor's match, and the class and the box of each positive anchor.

        Negative anchors inside a crowd box are ignored.
        """
        crowd = image.classes == CROWD
        boxes, classes = image.boxes[~crowd], image.classes[~crowd]
        matches = assign(self._config.assignment, self._levels, boxes)
        if crowd.any():
            centres = sphere.directions(self._anchors[:, 0], self._anchors[:, 1])
            in_crowd = sphere.contains(image.boxes[crowd, None], centres).any(0)
            matches[in_crowd & (matches < 0)] = sphere.IGNORED
        matched = matches[matches >= 0]
        return matches, classes[matched], boxes[matched]
