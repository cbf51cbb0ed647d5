"""Telling noise from an object that is only roughly the shape.

On a rough object neighbouring residuals agree, so its points are worth far fewer independent ones. Without
this, a bunny's flank would pin down a huge ellipsoid, with tiny error bars.
"""

import torch
from torch import Tensor

_CELLS = 32
_CHANCE = 1.7
"""Independent residuals give a design effect near 0.8, and hardly ever this much."""


def misfit(rows: Tensor, weight: Tensor) -> Tensor:
    """m `(H, 1)` such that n inliers count as n / (1 + m n) independent ones.

    `rows` `(H, P + 1, N)` are the Jacobian and the residual, of points in random order. The Jacobian depends
    on the foot alone, so cells in it are patches of the surface, whatever the shape.
    """
    jacobian, residual = rows[:, :-1], rows[:, -1] * weight
    place = jacobian * (jacobian.square() @ weight[:, :, None]).add_(1e-20).rsqrt_()
    count = rows.shape[2]
    earliest = weight.clamp_max(0.5) - torch.arange(count, device=rows.device) * (0.1 / count)
    anchors = earliest.topk(min(_CELLS, count)).indices
    centers = place.gather(2, anchors[:, None].expand(-1, place.shape[1], -1))
    cell = torch.baddbmm(centers.square().sum(1, keepdim=True) / -2, place.mT, centers).max(2).indices
    # A product rather than a scatter, which on a GPU adds in a different order each time.
    members = cell[:, :, None] == torch.arange(anchors.shape[1], device=rows.device)
    sums = (residual[:, None] @ members.to(rows.dtype))[:, 0]
    design_effect = sums.square().sum(1, keepdim=True) / residual.square().sum(1, keepdim=True).clamp_min(
        1e-30
    )
    return (design_effect - _CHANCE).clamp_min(0) / weight.sum(1, keepdim=True).clamp_min(1)
