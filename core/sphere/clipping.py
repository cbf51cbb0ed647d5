"""The exact area that two boxes share, with no sorting, branching or tolerance.

The shared region is bounded by the part of each box's sides that lies inside the other box. Its area is the
sum of the signed triangles between those eight arcs and the first box's centre.

A side is the directions `middle + t * along`, anticlockwise round its box. On the box's tangent plane it lies
at `offset` from the centre and runs to |t| = `half_length`. All vectors are in the first box's frame, where
its own sides need no vectors at all. Tensors keep the batch last, so that each step is one vectorised pass.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from spheroid.core.sphere.boxes import half_extents, relative_axes


class _Arcs(NamedTuple):
    """The part of each side, `(4, N)`, that lies inside the other box."""

    start: Tensor
    end: Tensor
    middle_squared: Tensor
    start_length: Tensor
    end_length: Tensor


def shared_area(first: Tensor, second: Tensor) -> Tensor:
    """Return the steradians `(N,)` shared by `(N, 5)` boxes, with exact first derivatives."""
    (offset, half_length), (other_offset, other_half_length) = _side_extents(first), _side_extents(second)
    u, v, centre = relative_axes(first, second).unbind(1)
    ring, centre = _side_directions(u, v, dim=1), centre[:, None]
    outward, along = ring[:, :4], ring[:, 1:]
    inward = (other_offset * centre).sub_(outward)

    with torch.no_grad():
        # Side i of the first box is within side j of the second where level[i, j] + slope[i, j] * t >= 0.
        level, slope = _dot_with_sides(inward, offset)
        level += torch.finfo(level.dtype).tiny ** 0.5  # so that the two are never both zero
        # Both sides are cut at one point, level * along - slope * middle. Where they coincide, rounding puts
        # it anywhere on them, but one arc ends where the other starts, so the edge still counts once.
        by_middle, by_along = _dot_with_sides(along, offset)
        other_level = by_middle.mul_(slope).addcmul_(level, by_along, value=-1)
        by_middle, by_along = _dot_with_sides(centre, offset)
        other_slope = (level * by_along).addcmul_(slope, by_middle, value=-1)
        arcs = _clip(level, slope, offset, half_length, dim=1)
        other_arcs = _clip(other_level, other_slope, other_offset, other_half_length, dim=0)

        height = torch.addcmul(centre[2], other_offset, outward[2])
        heights = (torch.addcmul(height, along[2], t) for t in (other_arcs.start, other_arcs.end))
        one = height.new_ones(())
        total = _fan_area(arcs, offset, one, one) + _fan_area(other_arcs, inward[2], *heights)

    # An area changes by how far its boundary moves outwards. Differentiating the crossings instead would
    # blow up where two sides are all but the same great circle.
    if offset.requires_grad:
        total = total + (_moments(arcs)[0] * (offset - offset.detach())).sum(0)
    if inward.requires_grad:
        on_middle, on_along = _moments(other_arcs)
        moment = (on_middle * (centre + other_offset * outward) + on_along * along).detach()
        total = total + (moment * (inward - inward.detach())).sum((0, 1))
    return total


def _side_extents(boxes: Tensor) -> tuple[Tensor, Tensor]:
    """Return each side's distance from the centre and its half length, `(4, N)`, on the tangent plane.

    The order is right, top, left, bottom. Both are tangents of angles, not angles.
    """
    x, y = half_extents(boxes).unbind(-1)
    ring = torch.stack([x, y, x, y, x])
    return ring[:4], ring[1:]


def _side_directions(right: Tensor, up: Tensor, dim: int) -> Tensor:
    """Stack right, up, left, down and right again: side i faces entry i, and runs along entry i + 1."""
    return torch.stack([right, up, -right, -up, right], dim)


def _dot_with_sides(vectors: Tensor, offset: Tensor) -> tuple[Tensor, Tensor]:
    """Return dot products `(4, M, N)` of vectors `(3, M, N)` with each side's `middle` and `along`."""
    ring = _side_directions(vectors[0], vectors[1], dim=0)
    return torch.addcmul(vectors[2], offset[:, None], ring[:4]), ring[1:]


def _clip(level: Tensor, slope: Tensor, offset: Tensor, half_length: Tensor, dim: int) -> _Arcs:
    """Return the part of each side on which level + slope * t >= 0 for all four constraints along `dim`.

    `level` and `slope` are overwritten. Signs take the place of masks, which are several times slower.
    """
    signed_half_length = half_length.unsqueeze(dim).copysign(slope)
    slack = level.div_(slope.abs_())
    start = (torch.sub(signed_half_length, slack, out=slope).amax(dim).clamp_min_(0) - half_length).minimum(
        half_length
    )
    end = (slack.add_(signed_half_length).amin(dim).clamp_max_(0) + half_length).maximum(start)
    squared = (offset * offset).add_(1)
    return _Arcs(start, end, squared, *(torch.addcmul(squared, t, t).sqrt_() for t in (start, end)))


def _fan_area(arcs: _Arcs, inward_height: Tensor, start_height: Tensor, end_height: Tensor) -> Tensor:
    """Return the signed area between the arcs and the z axis, by Van Oosterom and Strackee's formula."""
    denominator = torch.addcmul(arcs.middle_squared, arcs.start, arcs.end)
    denominator.addcmul_(arcs.start_length + start_height, arcs.end_length).addcmul_(
        end_height, arcs.start_length
    )
    # Only an empty arc can lie opposite the axis, where this would be 0 / 0.
    denominator.clamp_min_(torch.finfo(denominator.dtype).tiny)
    return 2 * (arcs.end - arcs.start).mul_(inward_height).div_(denominator).atan_().sum(0)


def _moments(arcs: _Arcs) -> tuple[Tensor, Tensor]:
    """Return the unit direction integrated along each arc, over |middle|, in `middle` and `along` parts."""
    sines = arcs.end / arcs.end_length - arcs.start / arcs.start_length
    return sines / arcs.middle_squared, 1 / arcs.start_length - 1 / arcs.end_length
