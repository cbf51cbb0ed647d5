"""Turning panoramas, for augmentation and for looking at the poles from the side."""

from functools import lru_cache

import torch
import torch.nn.functional as F
from numpy.typing import ArrayLike
from torch import Tensor

from spheroid.core import sphere
from spheroid.core.device import HOST


def to_pole(turns: ArrayLike) -> Tensor:
    """Rotations `(N, 3, 3)` from rows of lon, lat and roll. Each takes that place to the north pole."""
    lon, lat, roll = torch.tensor(turns, dtype=torch.float64, device=HOST).T
    return sphere.frame(torch.stack([lon, lat, torch.ones_like(lon), torch.ones_like(lon), roll], -1))


def turned(panorama: Tensor, rotation: Tensor, only: Tensor | None = None) -> Tensor:
    """`(3, H, W)` floats from `(H, W, 3)` bytes, turned as `sphere.rotate` turns their boxes.

    With `only`, the result is `(3, N)`: the pixels of those indices, counted row by row.
    `sphere.sample_panorama` gives the same, but more slowly, since it never copies the image.
    """
    height, width, _ = panorama.shape
    rays = pixel_rays(height, panorama.device)
    x, y, z = rotation.T @ (rays if only is None else rays.index_select(1, only))
    across = torch.atan2(y, x) * (width / (width + 2) / torch.pi)
    # Within the outer pixels' centres, since Apple's GPUs cannot pad with the border.
    down = (z.clamp(-1, 1).asin() * (-2 / torch.pi)).clamp(1 / height - 1, 1 - 1 / height)
    wrapped = torch.cat([panorama[:, -1:], panorama, panorama[:, :1]], dim=1).permute(2, 0, 1).float()
    colours = F.grid_sample(wrapped[None], torch.stack([across, down], -1)[None, None], align_corners=False)
    return colours.view(3, height, width) if only is None else colours[0, :, 0]


@lru_cache(maxsize=4)
def pixel_rays(height: int, device: torch.device) -> Tensor:
    """`(3, H * W)` unit vectors."""
    return sphere.pixel_directions(height, 2 * height, device=device).flatten(0, 1).T.contiguous()
