"""How a box's Gaussian gets to its place, as in figure 1 of the GLDL supplement."""

from typing import NamedTuple

import torch
from torch import Tensor

from spheroid.core.sphere.boxes import frame


class Placement(NamedTuple):
    """The covariance of `boxes` is T R L Rᵀ Tᵀ, where L is the diagonal one at the north pole."""

    boxes: Tensor
    turn: Tensor
    """R, about the z axis."""
    move: Tensor
    """T. In the end its columns are east, north and the centre."""


def placement(boxes: Tensor, turned: float, moved: float) -> Placement:
    """`(..., 5)` boxes on their way from the north pole, with those shares of R and of T done."""
    lon, lat, fov_x, fov_y, roll = boxes.unbind(-1)
    # At the pole, east is the x axis only at longitude -90. T undoes the difference on its way down.
    twist = (1 - moved) * ((90 - lon) % 360 - 180)
    lat = 90 + moved * (lat - 90)

    def box(*numbers: Tensor) -> Tensor:
        return torch.stack([*numbers[:2], fov_x, fov_y, numbers[2]], dim=-1)

    right_angle = torch.full_like(lon, 90)
    return Placement(
        box(lon, lat, twist + turned * roll),
        frame(box(-right_angle, right_angle, turned * roll)).mT,
        frame(box(lon, lat, twist)).mT,
    )
