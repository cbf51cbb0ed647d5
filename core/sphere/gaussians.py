"""Boxes as Gaussians, after Xu et al., "Gaussian Label Distribution Learning for Spherical Image Object
Detection" (GLDL), CVPR 2023."""

import torch
from torch import Tensor

from spheroid.core.sphere.boxes import clamp_fov, float_type, fov_penalty, frame, half_extents


def gaussian(boxes: Tensor) -> tuple[Tensor, Tensor]:
    """Return the mean `(..., 3)` and the rank-2 covariance `(..., 3, 3)`, which lies in the tangent plane.

    The ellipse at one standard deviation is the one inscribed in the box's rectangle.
    """
    rows = frame(boxes)
    spread = half_extents(boxes)[..., None] * rows[..., :2, :]
    return rows[..., 2, :], spread.mT @ spread


def kl_divergence(predicted: Tensor, target: Tensor, *, radial_variance: float | None = None) -> Tensor:
    """Return KL(predicted || target) between the Gaussians of boxes, which broadcast.

    By default the predicted Gaussian is transported along a great circle into the target's plane, and the
    arc between the centres is their offset, so the value grows with distance all the way to 180 degrees.
    With `radial_variance`, that much is added along each centre, and the divergence is taken in 3-D.
    A field of view outside (0, 180) is clamped, and a predicted one adds its excess in radians.
    """
    divergence = _clamped_divergence(predicted, target, radial_variance)
    return (divergence + fov_penalty(predicted)).to(float_type(predicted, target))


def gldl_loss(
    predicted: Tensor, target: Tensor, *, tau: float = 2.0, radial_variance: float | None = None
) -> Tensor:
    """Return 1 - 1 / (tau + sqrt(KL)) for each pair. With the paper's tau of 2, a perfect match scores 0.5.

    A field of view outside (0, 180) is clamped, and a predicted one adds its excess in radians to the loss.
    """
    divergence = _clamped_divergence(predicted, target, radial_variance)
    # The floor keeps the root's slope finite at a perfect match.
    distance = divergence.clamp_min(torch.finfo(divergence.dtype).eps ** 2).sqrt()
    # The penalty is outside the fraction, which saturates and would flatten its gradient.
    return (1 - 1 / (tau + distance) + fov_penalty(predicted)).to(float_type(predicted, target))


def _clamped_divergence(predicted: Tensor, target: Tensor, radial_variance: float | None) -> Tensor:
    """Return the KL divergence in float32 or wider, after clamping the fields of view to the valid range."""
    dtype = torch.promote_types(float_type(predicted, target), torch.float32)
    predicted, target = (clamp_fov(boxes.to(dtype)) for boxes in (predicted, target))
    # The predicted u, v and c, as rows in the target's frame. Not a matmul, which autocast would round.
    rows = (frame(predicted)[..., :, None, :] * frame(target)[..., None, :, :]).sum(-1)
    extents, target_extents = half_extents(predicted), half_extents(target)
    if radial_variance is None:
        return _planar_divergence(rows, extents, target_extents)
    if not radial_variance > 0:
        raise ValueError(f"The radial variance must be positive, not {radial_variance}.")
    return _spatial_divergence(rows, extents, target_extents, radial_variance)


def _planar_divergence(rows: Tensor, extents: Tensor, target_extents: Tensor) -> Tensor:
    """Return the 2-D KL divergence after parallel transport into the target's tangent plane.

    `rows` `(..., 3, 3)` is the predicted frame in the target's. The extents `(..., 2)` are `half_extents`.
    """
    sideways, forward = rows[..., 2, :2], rows[..., 2, 2:]
    # At the same centre and at the antipode every great circle serves: take the one along u.
    aligned = sideways.square().sum(-1, keepdim=True) < torch.finfo(rows.dtype).eps ** 2
    heading = torch.where(aligned, torch.eye(2, device=rows.device, dtype=rows.dtype)[0], sideways)
    length = heading.norm(dim=-1, keepdim=True)
    heading = heading / length
    arc = torch.atan2(torch.where(aligned, 0, length), forward)

    # On tangent vectors, parallel transport is the reflection along the direction midway between the centres.
    midway = torch.cat([(arc / 2).sin() * heading, (arc / 2).cos()], dim=-1)[..., None, :]
    transported = rows[..., :2, :] - 2 * (rows[..., :2, :] * midway).sum(-1, keepdim=True) * midway
    whitened = extents[..., :, None] * transported[..., :2] / target_extents[..., None, :]

    # trace - 2 - log det, as terms that are each zero at a match, so that nothing cancels there.
    a, b, c, d = whitened.flatten(-2).unbind(-1)
    growth = (extents / target_extents).log().sum(-1)
    offset = torch.square(arc * heading / target_extents).sum(-1)
    return (offset + torch.square(a - d) + torch.square(b + c)) / 2 + (growth.expm1() - growth).clamp_min(0)


def _spatial_divergence(
    rows: Tensor, extents: Tensor, target_extents: Tensor, radial_variance: float
) -> Tensor:
    """Return the 3-D KL divergence, with `radial_variance` added along each box's centre."""
    extents, target_extents = (
        torch.nn.functional.pad(x, (0, 1), value=radial_variance**0.5) for x in (extents, target_extents)
    )
    trace = (extents[..., :, None] * rows / target_extents[..., None, :]).square().sum((-2, -1))
    offset = (rows[..., 2, :] - torch.eye(3, device=rows.device, dtype=rows.dtype)[2]) / target_extents
    return ((trace + offset.square().sum(-1) - 3) / 2 - (extents / target_extents).log().sum(-1)).clamp_min(0)
