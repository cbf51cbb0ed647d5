"""Boxes as Gaussians, after Xu et al., "Gaussian Label Distribution Learning for Spherical Image Object
Detection" (GLDL), CVPR 2023."""

import torch
from torch import Tensor

from spheroid.core.sphere.boxes import float_type, frame, half_extents


def gaussian(boxes: Tensor) -> tuple[Tensor, Tensor]:
    """The mean `(..., 3)` and the rank-2 covariance `(..., 3, 3)`, which lies in the tangent plane.

    The ellipse at one standard deviation is the one inscribed in the box's rectangle.
    """
    rows = frame(boxes)
    spread = half_extents(boxes)[..., None] * rows[..., :2, :]
    return rows[..., 2, :], spread.mT @ spread


def kl_divergence(predicted: Tensor, target: Tensor, *, radial_variance: float | None = None) -> Tensor:
    """KL(predicted || target) between the Gaussians of boxes, which broadcast.

    By default the predicted Gaussian is carried along a great circle into the target's plane, and the arc
    between the centres is their offset, so the value grows with distance all the way to 180 degrees.
    With `radial_variance`, that much is added along each centre, and the divergence is taken in 3-D.
    """
    dtype = float_type(predicted, target)
    predicted, target = (boxes.to(torch.promote_types(dtype, torch.float32)) for boxes in (predicted, target))
    # The predicted u, v and c, as rows in the target's frame. Not a matmul, which autocast would round.
    rows = (frame(predicted)[..., :, None, :] * frame(target)[..., None, :, :]).sum(-1)
    ours, theirs = half_extents(predicted), half_extents(target)
    if radial_variance is None:
        return _planar_divergence(rows, ours, theirs).to(dtype)
    if not radial_variance > 0:
        raise ValueError(f"The radial variance must be positive, not {radial_variance}.")
    return _spatial_divergence(rows, ours, theirs, radial_variance).to(dtype)


def gldl_loss(
    predicted: Tensor, target: Tensor, *, tau: float = 2.0, radial_variance: float | None = None
) -> Tensor:
    """1 - 1 / (tau + sqrt(KL)) for each pair. With the paper's tau of 2, a perfect match scores 0.5."""
    dtype = float_type(predicted, target)
    working = torch.promote_types(dtype, torch.float32)
    divergence = kl_divergence(predicted.to(working), target.to(working), radial_variance=radial_variance)
    # The floor keeps the root's slope finite at a perfect match.
    distance = divergence.clamp_min(torch.finfo(working).eps ** 2).sqrt()
    return (1 - 1 / (tau + distance)).to(dtype)


def _planar_divergence(rows: Tensor, ours: Tensor, theirs: Tensor) -> Tensor:
    sideways, forward = rows[..., 2, :2], rows[..., 2, 2:]
    # At the same centre and at the antipode every great circle serves: take the one along u.
    aligned = sideways.square().sum(-1, keepdim=True) < torch.finfo(rows.dtype).eps ** 2
    heading = torch.where(aligned, torch.eye(2, device=rows.device, dtype=rows.dtype)[0], sideways)
    length = heading.norm(dim=-1, keepdim=True)
    heading = heading / length
    arc = torch.atan2(torch.where(aligned, 0, length), forward)

    # On tangent vectors, parallel transport is the reflection along the direction midway between the centres.
    midway = torch.cat([(arc / 2).sin() * heading, (arc / 2).cos()], dim=-1)[..., None, :]
    carried = rows[..., :2, :] - 2 * (rows[..., :2, :] * midway).sum(-1, keepdim=True) * midway
    whitened = ours[..., :, None] * carried[..., :2] / theirs[..., None, :]

    # trace - 2 - log det, as terms that are each zero at a match, so that nothing cancels there.
    a, b, c, d = whitened.flatten(-2).unbind(-1)
    growth = (ours / theirs).log().sum(-1)
    offset = torch.square(arc * heading / theirs).sum(-1)
    return (offset + torch.square(a - d) + torch.square(b + c)) / 2 + (growth.expm1() - growth).clamp_min(0)


def _spatial_divergence(rows: Tensor, ours: Tensor, theirs: Tensor, radial_variance: float) -> Tensor:
    ours, theirs = (torch.nn.functional.pad(x, (0, 1), value=radial_variance**0.5) for x in (ours, theirs))
    trace = (ours[..., :, None] * rows / theirs[..., None, :]).square().sum((-2, -1))
    offset = (rows[..., 2, :] - torch.eye(3, device=rows.device, dtype=rows.dtype)[2]) / theirs
    return ((trace + offset.square().sum(-1) - 3) / 2 - (ours / theirs).log().sum(-1)).clamp_min(0)
