"""The five numbers by which a box differs from its anchor.

They are taken in the anchor's own frame, where the anchor lies at lon 0, lat 0, so they mean the same at a
pole as on the equator. Two give the centre, in half-widths of the anchor. One is the logarithm of the size.
The last two are a vector whose length is the logarithm of the elongation and whose angle is twice the roll:
it is the same for every way of writing a box, so the network has no jump to learn where roll wraps round.
"""

import torch
from torch import Tensor

from spheroid.core import sphere

_LARGEST_LOG = 7.0  # keeps fields of view between 0 and 180 degrees in float32
_ROUND = 1e-4  # A square has no roll, and the angle of a zero vector has no gradient.


def seen_from(anchors: Tensor, boxes: Tensor) -> Tensor:
    """The boxes after the turn that takes each one's anchor to lon 0, lat 0."""
    return sphere.rotate(boxes, _to_local(anchors))


def placed_at(anchors: Tensor, local: Tensor) -> Tensor:
    """Undoes `seen_from`."""
    return sphere.rotate(local, _to_local(anchors).mT)


def encode(local: Tensor, sizes: Tensor) -> Tensor:
    """The offsets `(..., 5)` of boxes that are seen from square anchors, `sizes` degrees wide."""
    x, y = (_half_extent(local[..., 2:4]) / _half_extent(sizes)[..., None]).log().unbind(-1)
    stretch, turn = (x - y) / 2, 2 * torch.deg2rad(local[..., 4])
    shape = torch.stack([(x + y) / 2, stretch * turn.cos(), stretch * turn.sin()], -1)
    return torch.cat([2 * local[..., :2] / sizes[..., None], shape], -1)


def decode(offsets: Tensor, sizes: Tensor) -> Tensor:
    """Undoes `encode`, giving each box with its longer side as fov_x."""
    size, along, across = offsets[..., 2:].unbind(-1)
    along = torch.where(along.abs() + across.abs() < _ROUND, along + 2 * _ROUND, along)
    stretch = torch.hypot(along, across)
    logs = torch.stack([size + stretch, size - stretch], -1).clamp(-_LARGEST_LOG, _LARGEST_LOG)
    fov = 2 * torch.rad2deg((logs.exp() * _half_extent(sizes)[..., None]).atan())
    roll = torch.rad2deg(torch.atan2(across, along)) / 2
    return torch.cat([offsets[..., :2] * sizes[..., None] / 2, fov, roll[..., None]], -1)


def _half_extent(fov: Tensor) -> Tensor:
    return torch.deg2rad(fov / 2).tan()


def _to_local(anchors: Tensor) -> Tensor:
    return sphere.frame(anchors).roll(1, dims=-2)
