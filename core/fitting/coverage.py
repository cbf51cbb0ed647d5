"""Which part of a surface has points on it: soft windows, matched to the inliers' centroid and covariance.

Real points stray outside any window, so each shape also gives a density that reaches everywhere, and the EM
learns how much of it there is.
"""

import math

import torch
from torch import Tensor

_SHARPNESS = 16.0
_MARGIN = 1.1
"""A window with no margin would lose its rim, match itself to what is left, and so shrink without end."""


def cap(directions: Tensor, mean: Tensor) -> Tensor:
    """The cap of a sphere, or arc of a circle, whose mean is `mean` `(H, D)`, at unit vectors `(H, D, N)`.

    The density is relative to an even spread over all directions.
    """
    length: Tensor = torch.linalg.vector_norm(mean, dim=1, keepdim=True).clamp_(1e-6, 0.99997)
    rest = length.neg().add_(1)
    if mean.shape[1] == 3:
        share = rest.mul_(_MARGIN)
        slope = share.reciprocal().mul_(_SHARPNESS / 2)
    else:
        # The half angle h solves sin h / h = length; this inverts it to within 3%, with the same margin.
        share = rest.sqrt() * (0.86 + 0.24 * rest)
        slope = _SHARPNESS / (1 - (math.pi * share.clamp_max(1)).cos() + (share - 1).clamp_min(0) * 3)
    cosines = (mean * (slope / length)).unsqueeze(1).bmm(directions).squeeze(1)
    return cosines.sub_(slope.sub_(_SHARPNESS)).clamp_min_(-20).sigmoid_().div_(share.clamp_max_(1))


def patch(squared: Tensor, dimensions: int) -> tuple[Tensor, Tensor]:
    """A segment or disc of unit variance, and a heavy tail, at `squared` distances from the middle."""
    edge = math.sqrt(dimensions + 2) * _MARGIN
    inside = squared.sqrt().sub_(edge).mul_(-_SHARPNESS / edge).clamp_min_(-20).sigmoid_()
    tail = (squared / (2 * edge) ** 2).add_(1).clamp_max_(1e4).reciprocal_().square_()
    if dimensions == 1:
        return inside.div_(2 * edge), tail.div_(math.pi * edge)
    return inside.div_(math.pi * edge**2), tail.div_(4 * math.pi * edge**2)
