"""The pictures that a network is shown of a panorama."""

import math
from functools import cached_property

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torch.utils.dlpack import from_dlpack

from spheroid.core import sphere
from spheroid.core.detection.findings import Pixels
from spheroid.core.detection.lens import View


class Pictures:
    """Keeps a panorama at the sizes that its views need, so that sampling a large one does not alias."""

    def __init__(self, image: Pixels, device: torch.device) -> None:
        self._pixels = image
        self._device = device
        self._reduced: dict[int, Tensor] = {}
        self.width = image.shape[1]

    def flat(self, width: int) -> Tensor:
        return self._tensor(self._image.resize((width, width // 2), Image.Resampling.BICUBIC, reducing_gap=2))

    def through(self, view: View) -> Tensor:
        """`(height, width, 3)` bytes."""
        # Pixels are coarsest at a view's centre. Powers of two let views share a size.
        factor = 2 ** max(0, round(math.log2(self.width / (math.pi * view.focal_length))))
        if factor not in self._reduced:
            self._reduced[factor] = self._tensor(self._image.reduce(factor) if factor > 1 else self._pixels)
        x, y = ((torch.arange(side, device=self._device) + 0.5) / side for side in (view.width, view.height))
        return sphere.sample_panorama(self._reduced[factor], view.rays(x, y[:, None])).round().byte()

    @cached_property
    def _image(self) -> Image.Image:
        return Image.fromarray(self._pixels)

    def _tensor(self, image: Image.Image | Pixels) -> Tensor:
        return as_tensor(np.asarray(image)).to(self._device)


def as_tensor(image: Pixels) -> Tensor:
    """DLPack shares the memory whether or not the array may be written to."""
    return from_dlpack(np.ascontiguousarray(image))
