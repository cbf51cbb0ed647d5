"""Making training batches: augmented panoramas, with a target for each anchor.

Boxes are few, so they are handled on the CPU, which avoids synchronising with the GPU.
"""

import zlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from spheroid.core import sphere
from spheroid.core.detection.gldl.anchors import anchor_levels, assign
from spheroid.core.detection.gldl.augmentation import CROWD, AugmentedImage, Augmenter, to_device
from spheroid.core.detection.gldl.box_coder import to_anchor_frame
from spheroid.core.detection.gldl.config import STEPS_PER_VIEW, TrainConfig, cached_views
from spheroid.core.detection.gldl.data import TrainingData
from spheroid.core.detection.gldl.dinov2 import FeatureCache

_COPY_PASTE_UNTIL = 0.9  # of the training, which then ends on images like those seen at test time
_CHANNEL_DROPOUT = 0.3


@dataclass(frozen=True, eq=False)
class TrainingBatch:
    """B panoramas, with the targets of their B * A anchors, of which P are positive."""

    inputs: Tensor
    """The images, or a frozen backbone's features of them."""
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
        return self._collate(
            torch.stack([image.pixels for image in images]), map(self._match_anchors, images)
        )

    def _collate(self, inputs: Tensor, per_image: Iterable[tuple[Tensor, Tensor, Tensor]]) -> TrainingBatch:
        """Return the batch of these inputs, given what `_match_anchors` returned for each."""
        matches, classes, boxes = map(torch.cat, zip(*per_image, strict=True))
        positives = (matches >= 0).nonzero()[:, 0]
        anchors = self._anchors[positives % len(self._anchors)]
        valid = (matches != sphere.IGNORED).view(len(inputs), -1)
        targets = valid, positives, classes, to_anchor_frame(anchors, boxes), anchors[:, 2]
        return TrainingBatch(inputs, *(to_device(each, self._device) for each in targets))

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


class CachedBatchLoader(BatchLoader):
    """Makes batches of a frozen backbone's features, from a fixed number of augmented views.

    A view's features take as long as many steps. So the views come into use one by one, and a training of
    any length has time for both.
    """

    def __init__(
        self,
        data: TrainingData,
        indices: Sequence[int],
        config: TrainConfig,
        device: torch.device,
        cache: FeatureCache,
    ) -> None:
        super().__init__(data, indices, config, device)
        self._pixels, self._cache = data.pixels, cache
        self._views: dict[int, tuple[Path, tuple[Tensor, Tensor, Tensor]]] = {}

    def batch(self, number: int, fraction_done: float) -> TrainingBatch:
        """Return the batch of this number, with some channels dropped from each view's features."""
        random = np.random.default_rng([self._config.seed, 1, number])
        in_use = min(1 + number // STEPS_PER_VIEW, cached_views(len(self._indices)))
        chosen = np.resize(random.permutation(in_use), self._config.batch).tolist()
        files, targets = zip(*map(self._view, chosen), strict=True)
        features = to_device(torch.stack([self._cache.read(file) for file in files]), self._device).float()
        kept = random.random((len(files), 1, 1, self._cache.channels)) >= _CHANNEL_DROPOUT
        scale = torch.from_numpy(kept / (1 - _CHANNEL_DROPOUT)).float()
        return self._collate(features.mul_(to_device(scale, self._device)), targets)

    def _view(self, position: int) -> tuple[Path, tuple[Tensor, Tensor, Tensor]]:
        """Return the file of a view's features, and its targets."""
        if position not in self._views:
            index, epoch = self._image_index(position), position // len(self._indices)
            # Seeded by the image itself, so that its views stay cached when other images are added.
            random = np.random.default_rng([self._config.seed, zlib.crc32(self._pixels[index].data), epoch])
            pasted = random.choice(self._indices, self._config.paste).tolist()
            image = self._augmenter.augment(index, pasted, random)
            self._views[position] = self._cache.add(image.pixels), self._match_anchors(image)
        return self._views[position]
