"""The pictures that a network is shown of a panorama."""

import math

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from spheroid.core import sphere
from spheroid.core.detection.findings import Pixels
from spheroid.core.detection.lens import View


class Pictures:
    """Keeps a panorama at the sizes that its views need, so that sampling a large one does not alias."""

    def __init__(self, image: Pixels, device: torch.device) -> None:
        self._image = Image.fromarray(image)
        self._device = device
        self._reduced: dict[int, Tensor] = {}
        self.width = self._image.width

    def flat(self, width: int) -> Tensor:
        return self._tensor(self._image.resize((width, width // 2), Image.Resampling.BICUBIC, reducing_gap=2))

    def through(self, view: View) -> Tensor:
        """`(height, width, 3)` bytes."""
        # Pixels are coarsest at a view's centre. Powers of two let views share a size.
        factor = 2 ** max(0, round(math.log2(self.width / (math.pi * view.focal_length))))
        if factor not in self._reduced:
            self._reduced[factor] = self._tensor(self._image.reduce(factor))
        x, y = ((torch.arange(side, device=self._device) + 0.5) / side for side in (view.width, view.height))
        return sphere.sample_panorama(self._reduced[factor], view.rays(x, y[:, None])).round().byte()

    def _tensor(self, image: Image.Image) -> Tensor:
        return torch.from_numpy(np.array(image)).to(self._device)
