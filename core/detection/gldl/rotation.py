"""Rotating panoramas on the sphere, for augmentation in training and at test time."""

from functools import lru_cache

import torch
import torch.nn.functional as F
from numpy.typing import ArrayLike
from torch import Tensor

from spheroid.core import sphere
from spheroid.core.device import HOST


def rotations_to_pole(angles: ArrayLike) -> Tensor:
    """Return rotations `(N, 3, 3)` that take lon, lat to the north pole, from rows of lon, lat and roll."""
    lon, lat, roll = torch.tensor(angles, dtype=torch.float64, device=HOST).T
    return sphere.frame(torch.stack([lon, lat, torch.ones_like(lon), torch.ones_like(lon), roll], -1))


def rotate_panorama(panorama: Tensor, rotation: Tensor, indices: Tensor | None = None) -> Tensor:
    """Rotate a uint8 panorama `(H, W, 3)` as `sphere.rotate` rotates its boxes. Return floats `(3, H, W)`.

    With N row-major `indices`, return only those pixels, as `(3, N)`.
    `sphere.sample_panorama` gives the same, but more slowly, since it never copies the image.
    """
    height, width, _ = panorama.shape
    rays = pixel_rays(height, panorama.device)
    x, y, z = rotation.T @ (rays if indices is None else rays.index_select(1, indices))
    grid_x = torch.atan2(y, x) * (width / (width + 2) / torch.pi)
    # Clamp to the centres of the outer rows, since MPS lacks grid_sample's border padding.
    grid_y = (z.clamp(-1, 1).asin() * (-2 / torch.pi)).clamp(1 / height - 1, 1 - 1 / height)
    padded = torch.cat([panorama[:, -1:], panorama, panorama[:, :1]], dim=1).permute(2, 0, 1).float()
    colours = F.grid_sample(padded[None], torch.stack([grid_x, grid_y], -1)[None, None], align_corners=False)
    return colours.view(3, height, width) if indices is None else colours[0, :, 0]


@lru_cache(maxsize=4)
def pixel_rays(height: int, device: torch.device) -> Tensor:
    """Return the unit direction of every pixel of a panorama of this height, as `(3, H * W)`."""
    return sphere.pixel_directions(height, 2 * height, device=device).flatten(0, 1).T.contiguous()
