"""Telling noise from an object that is only roughly the shape.

On a rough object neighbouring residuals agree, so its points are worth far fewer independent ones. Without
this, a bunny's flank would pin down a huge ellipsoid, with tiny error bars.
"""

import torch
from torch import Tensor

from spheroid.core.fitting.mixture import Expectation

_CELLS = 32
_CHANCE = 1.7
"""Independent residuals give a design effect near 0.8, and hardly ever this much."""


def misfit(found: Expectation) -> Tensor:
    """m `(H, 1)` such that n inliers count as n / (1 + m n) independent ones.

    The points must come in random order. The Jacobian depends on the foot alone, so cells in it are patches
    of the surface, whatever the shape.
    """
    rows, weight = found.rows, found.weight
    hessian, gradient = found.sums.normal[:, :-1, :-1], found.sums.normal[:, :-1, -1:]
    scale = hessian.diagonal(dim1=1, dim2=2) + 1e-20
    # What one more step would remove is no fault of the shape.
    step = torch.linalg.solve_ex(hessian + torch.diag_embed(1e-5 * scale), gradient).result.nan_to_num()
    residual = (rows[:, -1] - (step.mT @ rows[:, :-1])[:, 0]) * weight
    place = rows[:, :-1].float() * scale.rsqrt().float()[:, :, None]
    count = rows.shape[2]
    earliest = weight.clamp_max(0.5) - torch.arange(count, device=rows.device) * (0.1 / count)
    anchors = earliest.topk(min(_CELLS, count)).indices
    centers = place.gather(2, anchors[:, None].expand(-1, place.shape[1], -1))
    closeness = torch.baddbmm(centers.square().sum(1)[:, :, None] / -2, centers.mT, place)
    members = closeness.sub_(closeness.amax(1, keepdim=True)).sign_().add_(1)
    members.div_(members.sum(1, keepdim=True))
    sums = (members.to(rows.dtype) @ residual[:, :, None])[:, :, 0]
    design_effect: Tensor = sums.square().sum(1, keepdim=True) / residual.square().sum(
        1, keepdim=True
    ).clamp_min(1e-30)
    return (design_effect - _CHANCE).clamp_min(0) / weight.sum(1, keepdim=True).clamp_min(1)
