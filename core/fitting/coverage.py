"""Densities along a surface, which model the part of it that has points.

A window is a soft-edged uniform density with the inliers' centroid and covariance. Real points fall outside
any window, so each shape also has a tail density that is positive everywhere. The EM learns the tail's
weight.
"""

import math

import torch
from torch import Tensor

_SHARPNESS = 16.0
_MARGIN = 1.1
"""How much a window is enlarged. Otherwise each step would drop the points on its rim, and shrink it."""


def cap_density(directions: Tensor, mean: Tensor) -> Tensor:
    """Return the density `(H, N)` of a spherical cap, or a circular arc, at unit vectors `(H, D, N)`.

    `mean` `(H, D)` is the mean of the unit vectors in the cap, and so sets both its direction and its size.
    The density is relative to the uniform one over all directions.
    """
    length: Tensor = torch.linalg.vector_norm(mean, dim=1, keepdim=True).clamp_(1e-6, 0.99997)
    shortfall = length.neg().add_(1)
    if mean.shape[1] == 3:
        covered_share = shortfall.mul_(_MARGIN)
        slope = covered_share.reciprocal().mul_(_SHARPNESS / 2)
    else:
        # The half angle h solves sin h / h = length; this inverts it to within 3%, with the same margin.
        covered_share = shortfall.sqrt() * (0.86 + 0.24 * shortfall)
        slope = _SHARPNESS / (
            1 - (math.pi * covered_share.clamp_max(1)).cos() + (covered_share - 1).clamp_min(0) * 3
        )
    cosines = (mean * (slope / length)).unsqueeze(1).bmm(directions).squeeze(1)
    return cosines.sub_(slope.sub_(_SHARPNESS)).clamp_min_(-20).sigmoid_().div_(covered_share.clamp_max_(1))


def patch_densities(squared: Tensor, dimensions: int) -> tuple[Tensor, Tensor]:
    """Return the window and tail densities of a segment (1 dimension) or disc (2) of unit variance.

    `squared` holds squared distances from its centre.
    """
    edge = math.sqrt(dimensions + 2) * _MARGIN
    inside = squared.sqrt().sub_(edge).mul_(-_SHARPNESS / edge).clamp_min_(-20).sigmoid_()
    tail = (squared / (2 * edge) ** 2).add_(1).clamp_max_(1e4).reciprocal_().square_()
    if dimensions == 1:
        return inside.div_(2 * edge), tail.div_(math.pi * edge)
    return inside.div_(math.pi * edge**2), tail.div_(4 * math.pi * edge**2)
