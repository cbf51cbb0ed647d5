"""Sampling an equirectangular panorama: in any direction, and as undistorted tangent views."""

import torch
from torch import Tensor

from spheroid.core.sphere.boxes import float_type, from_plane
from spheroid.core.sphere.coordinates import lon_lat, pixel_centres


def sample_panorama(image: Tensor, directions: Tensor) -> Tensor:
    """Return the colours `(..., C)` of an `(H, W, C)` panorama in the directions `(..., 3)`.

    Sampling is bilinear and wraps across the seam. The image may hold bytes, and a contiguous one is not
    copied. The result has the image's scale and the directions' type. Shrink the image first where samples
    lie pixels apart.
    """
    height, width, channels = image.shape
    lon, lat = lon_lat(directions)
    x = (lon / 360 + 0.5) * width - 0.5
    y = ((0.5 - lat / 180) * height - 0.5).clamp(0, height - 1)
    column, row = x.floor(), y.floor()
    across, down = x - column, y - row
    left, right = (column % width).long(), ((column + 1) % width).long()
    top, bottom = row.long() * width, (row + 1).clamp_max(height - 1).long() * width
    planes = image.flatten(0, 1).T  # With the channels first, the arithmetic is vectorised.

    def at(pixels: Tensor) -> Tensor:
        return (
            planes.gather(1, pixels.reshape(1, -1).expand(channels, -1)).view(channels, *x.shape).to(x.dtype)
        )

    upper, lower = (at(start + left).lerp_(at(start + right), across) for start in (top, bottom))
    return upper.lerp_(lower, down).movedim(0, -1).contiguous()


def view_directions(boxes: Tensor, height: int, width: int) -> Tensor:
    """Return rays `(..., height, width, 3)`, not of unit length, through the pixels of each box's view."""
    x, y = (pixel_centres(count, boxes.device, float_type(boxes)) for count in (width, height))
    grid = torch.stack(torch.meshgrid(x, -y, indexing="xy"), dim=-1)
    return torch.unflatten(from_plane(boxes, grid.flatten(0, 1)), -2, (height, width))


def tangent_views(image: Tensor, boxes: Tensor, height: int, width: int) -> Tensor:
    """Return the pinhole view `(..., height, width, C)` through each box of an `(H, W, C)` panorama."""
    return sample_panorama(image, view_directions(boxes, height, width))
