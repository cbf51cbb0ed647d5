"""The rotations that take a box's Gaussian from the north pole to its centre: see the GLDL supplement."""

from typing import NamedTuple

import torch
from torch import Tensor

from spheroid.core.sphere.boxes import frame


class Placement(NamedTuple):
    """Boxes, and the factors of their covariance T R L Rᵀ Tᵀ, where L is the diagonal one at the pole."""

    boxes: Tensor
    roll: Tensor
    """R: the rotation about the z axis."""
    transport: Tensor
    """T: the rotation away from the pole. Once complete, its columns are east, north and the centre."""


def placement(boxes: Tensor, roll_fraction: float, transport_fraction: float) -> Placement:
    """Return `(..., 5)` boxes after these fractions of R and of T, each from 0 to 1."""
    lon, lat, fov_x, fov_y, roll = boxes.unbind(-1)
    # At the pole, east is the x axis only at longitude -90. T undoes the difference on its way down.
    twist = (1 - transport_fraction) * ((90 - lon) % 360 - 180)
    lat = 90 + transport_fraction * (lat - 90)

    def box(*numbers: Tensor) -> Tensor:
        return torch.stack([*numbers[:2], fov_x, fov_y, numbers[2]], dim=-1)

    right_angle = torch.full_like(lon, 90)
    return Placement(
        box(lon, lat, twist + roll_fraction * roll),
        frame(box(-right_angle, right_angle, roll_fraction * roll)).mT,
        frame(box(lon, lat, twist)).mT,
    )
