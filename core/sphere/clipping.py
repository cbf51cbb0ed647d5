"""The exact area that two boxes share, with no sorting, branching or tolerance.

The shared region is bounded by the part of each box's sides that lies inside the other box. Its area is the
sum of the signed triangles between those eight arcs and any one point.

Tensors here keep the batch last, so that each step is one vectorised pass.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from spheroid.core.sphere.boxes import axes, half_angles


class _Sides(NamedTuple):
    """A side is the directions `middle + t * along` with |t| <= `reach`, anticlockwise round its box.

    The three vectors are orthonormal and `(3, 4, N)`; `reach` is `(4, N)`.
    """

    middle: Tensor
    along: Tensor
    inward: Tensor
    reach: Tensor


def shared_area(first: Tensor, second: Tensor) -> Tensor:
    """Steradians `(N,)` shared by `(N, 5)` boxes, with exact first derivatives."""
    pair = _sides(first), _sides(second)
    with torch.no_grad():
        spans = _spans(*pair)
        apex = pair[0].middle.sum(1, keepdim=True)
        apex = apex / _dot(apex, apex).sqrt()
        total = _fan(apex, pair[0], *spans[0]) + _fan(apex, pair[1], *spans[1])
    for sides, span in zip(pair, spans, strict=True):
        if sides.inward.requires_grad:
            # An area changes by how far its boundary moves outwards. Differentiating the crossings instead
            # would blow up where two sides are all but the same great circle.
            total = total + _dot(_moment(sides, *span), sides.inward - sides.inward.detach()).sum(0)
    return total


def _sides(boxes: Tensor) -> _Sides:
    u, v, centre = axes(boxes)
    outward, centre = torch.stack([u, v, -u, -v], dim=1), centre[:, None]
    angle = half_angles(boxes).T.repeat(2, 1)
    cos, sin = angle.cos(), angle.sin()
    return _Sides(
        middle=torch.addcmul(cos * centre, sin, outward),
        along=outward.roll(-1, dims=1),
        inward=torch.addcmul(sin * centre, cos, outward, value=-1),
        reach=(sin / cos).roll(-1, dims=0) * cos,
    )


def _spans(first: _Sides, second: _Sides) -> tuple[tuple[Tensor, Tensor], tuple[Tensor, Tensor]]:
    """For each box, the range of t over which each of its sides lies inside the other box."""
    middle, along = first.middle[:, :, None], first.along[:, :, None]
    # Side i of the first box is within side j of the second where level[i, j] + slope[i, j] * t >= 0.
    level, slope = _dot(middle, second.inward[:, None]), _dot(along, second.inward[:, None])
    level.masked_fill_((level == 0) & (slope == 0), 1)
    # Both sides are cut at this one point. Where they coincide, rounding puts it anywhere along them, and
    # that is harmless: one side takes over exactly where the other stops, so the edge counts once.
    crossing = (level * along).addcmul_(slope, middle, value=-1)
    other_level, other_slope = -_dot(crossing, second.along[:, None]), _dot(crossing, second.middle[:, None])
    return _span(level, slope, first.reach, dim=1), _span(other_level, other_slope, second.reach, dim=0)


def _span(level: Tensor, slope: Tensor, reach: Tensor, dim: int) -> tuple[Tensor, Tensor]:
    room, leaving = level / slope.abs(), slope < 0
    start = (-room.masked_fill(leaving, torch.inf).amin(dim)).clamp(-reach, reach)
    return start, room.masked_fill_(~leaving, torch.inf).amin(dim).clamp(start, reach)


def _fan(apex: Tensor, sides: _Sides, start: Tensor, end: Tensor) -> Tensor:
    """The signed area between `apex` and the arcs, by Van Oosterom and Strackee's formula."""
    x, y, z = _dot(apex, sides.middle), _dot(apex, sides.along), _dot(apex, sides.inward)
    to_start, to_end = (1 + start * start).sqrt(), (1 + end * end).sqrt()
    below = to_start * to_end + 1 + start * end + (x + y * start) * to_end + (x + y * end) * to_start
    # Only an empty arc can lie opposite the apex, where this would be 0 / 0.
    return 2 * (z * (end - start) / below.clamp_min(torch.finfo(below.dtype).tiny)).atan().sum(0)


@torch.no_grad()
def _moment(sides: _Sides, start: Tensor, end: Tensor) -> Tensor:
    """The integral of the unit direction along each arc."""
    cos_start, cos_end = (1 + start * start).rsqrt(), (1 + end * end).rsqrt()
    return sides.middle * (end * cos_end - start * cos_start) + sides.along * (cos_start - cos_end)


def _dot(a: Tensor, b: Tensor) -> Tensor:
    return (a[0] * b[0]).addcmul_(a[1], b[1]).addcmul_(a[2], b[2])
