"""Turning whole panoramas, for augmentation and for looking at the poles from the side."""

from functools import lru_cache

import torch
import torch.nn.functional as F
from torch import Tensor

from spheroid.core import sphere


def turned(panoramas: Tensor, rotations: Tensor) -> Tensor:
    """`(B, 3, H, W)` floats from `(B, H, W, 3)` bytes, each turned as `sphere.rotate` turns its boxes.

    `sphere.sample_panorama` gives the same, but takes as long as the tiny network's forward pass.
    """
    count, height, width, _ = panoramas.shape
    x, y, z = (rotations.mT @ _rays(height, width, panoramas.device)).unbind(1)
    across = torch.atan2(y, x) * (width / (width + 2) / torch.pi)
    down = z.clamp(-1, 1).asin() * (-2 / torch.pi)
    # Within the outer pixels' centres, since Apple's GPUs cannot pad with the border.
    grid = torch.stack([across, down.clamp(1 / height - 1, 1 - 1 / height)], -1).view(count, height, width, 2)
    wrapped = torch.cat([panoramas[:, :, -1:], panoramas, panoramas[:, :, :1]], dim=2)
    return F.grid_sample(wrapped.permute(0, 3, 1, 2).float(), grid, align_corners=False)


@lru_cache(maxsize=2)
def _rays(height: int, width: int, device: torch.device) -> Tensor:
    return sphere.pixel_directions(height, width, device=device).flatten(0, 1).T.contiguous()
