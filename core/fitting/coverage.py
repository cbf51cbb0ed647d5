"""Which part of a surface has points on it: soft windows, matched to the inliers' centroid and covariance.

Each returns a density relative to an even spread. Their floors let a window grow when there are points
outside it, and keep uneven real scans whole.
"""

import math

import torch
from torch import Tensor

_FLOOR = 0.02


def cap(directions: Tensor, mean: Tensor) -> Tensor:
    """Over unit vectors `(H, D, N)`: the cap of a sphere, or arc of a circle, whose mean is `mean` `(H, D)`."""
    length = mean.norm(dim=1, keepdim=True).clamp_(1e-6, 0.9995)
    if mean.shape[1] == 3:
        share = (1 - length) * 1.15
        height = 2 * share
    else:
        # The half angle h solves sin h / h = length; this inverts it to within 3%.
        share = (1 - length).sqrt() * (0.86 + 0.24 * (1 - length))
        height = 1 - (math.pi * share.clamp_max(1)).cos() + (share - 1).clamp_min(0) * 3
    sharpness = 16 / height
    cosines = ((mean * (sharpness / length))[:, None] @ directions)[:, 0]
    return cosines.add_(16 - sharpness).clamp_min_(-30).sigmoid_().add_(_FLOOR).div_(share.clamp_max(1) + _FLOOR)


def patch(squared: Tensor, dimensions: int) -> Tensor:
    """Over a line or a plane: a segment or a disc with unit variance, at `squared` distances from its middle."""
    edge = math.sqrt(dimensions + 2) * 1.08
    measure = 2 * edge if dimensions == 1 else math.pi * edge**2
    inside = squared.sqrt().sub_(edge).mul_(-16 / edge).clamp_min_(-30).sigmoid_()
    tail = torch.reciprocal(squared.mul(1 / (2 * edge) ** 2).add_(1)).square_()
    return inside.add_(tail, alpha=_FLOOR).div_(measure * (1 + 3 * _FLOOR))
