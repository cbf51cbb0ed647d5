"""The exact area that two boxes share, with no sorting, branching or tolerance.

The shared region is bounded by the part of each box's sides that lies inside the other box. Its area is the
sum of the signed triangles between those eight arcs and the first box's centre.

A side is the directions `middle + t * along`, anticlockwise round its box. On the box's tangent plane it lies
at `offset` from the centre and runs to |t| = `reach`. All vectors are in the first box's frame, where its own
sides need no vectors at all. Tensors keep the batch last, so that each step is one vectorised pass.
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
    """Steradians `(N,)` shared by `(N, 5)` boxes, with exact first derivatives."""
    (offset, reach), (other_offset, other_reach) = _sizes(first), _sizes(second)
    u, v, centre = relative_axes(first, second).unbind(1)
    ring, centre = _ring(u, v, dim=1), centre[:, None]
    outward, along = ring[:, :4], ring[:, 1:]
    inward = (other_offset * centre).sub_(outward)

    with torch.no_grad():
        # Side i of the first box is within side j of the second where level[i, j] + slope[i, j] * t >= 0.
        level, slope = _seen_from_sides(inward, offset)
        level += torch.finfo(level.dtype).tiny ** 0.5  # so that the two are never both zero
        # Both sides are cut at one point, level * along - slope * middle. Where they coincide, rounding puts
        # it anywhere on them, which is harmless: one takes over where the other stops: the edge counts once.
        by_middle, by_along = _seen_from_sides(along, offset)
        other_level = by_middle.mul_(slope).addcmul_(level, by_along, value=-1)
        by_middle, by_along = _seen_from_sides(centre, offset)
        other_slope = (level * by_along).addcmul_(slope, by_middle, value=-1)
        ours = _clip(level, slope, offset, reach, dim=1)
        theirs = _clip(other_level, other_slope, other_offset, other_reach, dim=0)

        height = torch.addcmul(centre[2], other_offset, outward[2])
        heights = (torch.addcmul(height, along[2], t) for t in (theirs.start, theirs.end))
        one = height.new_ones(())
        total = _fan(ours, offset, one, one) + _fan(theirs, inward[2], *heights)

    # An area changes by how far its boundary moves outwards. Differentiating the crossings instead would
    # blow up where two sides are all but the same great circle.
    if offset.requires_grad:
        total = total + (_moments(ours)[0] * (offset - offset.detach())).sum(0)
    if inward.requires_grad:
        on_middle, on_along = _moments(theirs)
        moment = (on_middle * (centre + other_offset * outward) + on_along * along).detach()
        total = total + (moment * (inward - inward.detach())).sum((0, 1))
    return total


def _sizes(boxes: Tensor) -> tuple[Tensor, Tensor]:
    """The offset and reach `(4, N)` of the right, top, left and bottom sides."""
    x, y = half_extents(boxes).unbind(-1)
    ring = torch.stack([x, y, x, y, x])
    return ring[:4], ring[1:]


def _ring(right: Tensor, up: Tensor, dim: int) -> Tensor:
    """Once round a box and one step more: each side runs along the next one's outward direction."""
    return torch.stack([right, up, -right, -up, right], dim)


def _seen_from_sides(vectors: Tensor, offset: Tensor) -> tuple[Tensor, Tensor]:
    """Products `(4, M, N)` of vectors `(3, M, N)` with the `middle` and `along` of the first box's sides."""
    ring = _ring(vectors[0], vectors[1], dim=0)
    return torch.addcmul(vectors[2], offset[:, None], ring[:4]), ring[1:]


def _clip(level: Tensor, slope: Tensor, offset: Tensor, reach: Tensor, dim: int) -> _Arcs:
    """Overwrites `level` and `slope`. Signs take the place of masks, which are several times slower."""
    signed_reach = reach.unsqueeze(dim).copysign(slope)
    room = level.div_(slope.abs_())
    start = (torch.sub(signed_reach, room, out=slope).amax(dim).clamp_min_(0) - reach).minimum(reach)
    end = (room.add_(signed_reach).amin(dim).clamp_max_(0) + reach).maximum(start)
    squared = (offset * offset).add_(1)
    return _Arcs(start, end, squared, *(torch.addcmul(squared, t, t).sqrt_() for t in (start, end)))


def _fan(arcs: _Arcs, inward_height: Tensor, start_height: Tensor, end_height: Tensor) -> Tensor:
    """The signed area between the arcs and the z axis, by Van Oosterom and Strackee's formula."""
    below = torch.addcmul(arcs.middle_squared, arcs.start, arcs.end)
    below.addcmul_(arcs.start_length + start_height, arcs.end_length).addcmul_(end_height, arcs.start_length)
    # Only an empty arc can lie opposite the axis, where this would be 0 / 0.
    below.clamp_min_(torch.finfo(below.dtype).tiny)
    return 2 * (arcs.end - arcs.start).mul_(inward_height).div_(below).atan_().sum(0)


def _moments(arcs: _Arcs) -> tuple[Tensor, Tensor]:
    """The unit direction integrated along each arc, over |middle|, in multiples of `middle` and `along`."""
    sines = arcs.end / arcs.end_length - arcs.start / arcs.start_length
    return sines / arcs.middle_squared, 1 / arcs.start_length - 1 / arcs.end_length
