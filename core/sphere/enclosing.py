"""The tightest box round a set of directions.

At any one orientation, the box is centred by moving it until it touches the directions on opposite sides.
That is enough for most upright boxes. Otherwise one angle is left to search, in steps that halve.
"""

import torch
import torch.nn.functional as F
from torch import Tensor

from spheroid.core.device import widest_float
from spheroid.core.sphere.boxes import area, canonical, float_type, frame, from_frame
from spheroid.core.sphere.coordinates import lon_lat

_GILBERT_STEPS = 50
_CENTRING_STEPS = 12
_TOLERANCE = 1e-5  # of the box's size: the last step of a centring that has converged
_NEAR_POLE = 80.0  # degrees of latitude, beyond which a small move turns an upright box a long way
_SECTORS = 8
_ROUNDS = 14
_STEPS_PER_ROUND = 3


def enclosing_box(directions: Tensor, *, roll: bool = False) -> Tensor:
    """Return the box `(..., 5)` of least area that holds directions `(..., N, 3)` of any length.

    It is upright, or with `roll` turned by up to 45 degrees. The search is local, but the box always holds
    every direction. If they fit in no hemisphere, a field of view comes out at 180 or more.
    """
    if directions.ndim < 2 or directions.shape[-1] != 3 or not directions.shape[-2]:
        raise ValueError(f"Directions need the shape (..., N, 3) with N > 0, not {tuple(directions.shape)}.")
    points = F.normalize(directions.to(widest_float(directions.device)), dim=-1)
    points = points.reshape(-1, 1, *points.shape[-2:]).mT
    rows, tried = _upright_frames(_cap_centre(points)), []
    for _ in range(_CENTRING_STEPS):
        tried.append(_boxes_in_frames(rows, points))
        earlier, rows = rows, _upright_frames(_recentred_frames(rows, points)[..., 2, :])
    boxes = _smallest(torch.cat(tried, dim=1))

    size = boxes[:, 2:4].amax(-1)
    moving = torch.rad2deg((rows - earlier)[:, 0, 2].norm(dim=-1)) > _TOLERANCE * size
    needs_search = moving | (boxes[:, 1].abs() + size / 2 > _NEAR_POLE) | roll
    if needs_search.any():
        start = boxes[needs_search, None]
        boxes[needs_search] = _smallest(
            torch.cat([start, _search_orientation(frame(start), points[needs_search], roll)], dim=1)
        )
    boxes = canonical(boxes) if roll else F.pad(boxes[:, :4], (0, 1))
    return boxes.reshape(*directions.shape[:-2], 5).to(float_type(directions))


def _cap_centre(points: Tensor) -> Tensor:
    """Return roughly the centre of the smallest cap round the points, however unevenly they are spread.

    That is the nearest point of their hull to the origin, which Gilbert's algorithm walks towards.
    """
    nearest = points.mean(-1, keepdim=True)
    for _ in range(_GILBERT_STEPS):
        step = points.take_along_dim((nearest.mT @ points).argmin(-1, keepdim=True), dim=-1) - nearest
        nearest = nearest + (-(nearest.mT @ step) / (step.mT @ step)).nan_to_num().clamp(0, 1) * step
    return nearest[..., 0]


def _search_orientation(rows: Tensor, points: Tensor, roll: bool) -> Tensor:
    """Return the smallest box `(B, K, 5)` found in each of K sectors of roll, from frames `(B, 1, 3, 3)`."""
    turn = torch.pi / 2 / _SECTORS
    rows = _rolled_frames(rows[:, 0], turn * torch.arange(_SECTORS, device=rows.device, dtype=rows.dtype))
    for _ in range(_CENTRING_STEPS):
        rows = _recentred_frames(rows, points)
    points = points[:, None]
    for _ in range(_ROUNDS):
        turn /= 2
        rows = _rolled_frames(rows, rows.new_tensor([0, -turn, turn]))
        for _ in range(_STEPS_PER_ROUND):
            rows = _recentred_frames(rows, points)
        boxes = _boxes_in_frames(rows if roll else _upright_frames(rows[..., 2, :]), points)
        rows = rows.take_along_dim(_smallest_index(boxes)[..., None], dim=-3)[..., 0, :, :]
    return _smallest(boxes)


def _upright_frames(centres: Tensor) -> Tensor:
    """Return the frames `(..., 3, 3)` with no roll at the directions `(..., 3)`."""
    return frame(F.pad(torch.stack(lon_lat(centres), dim=-1), (0, 3)))


def _rolled_frames(rows: Tensor, angles: Tensor) -> Tensor:
    """Return frames `(..., K, 3, 3)`: each frame rotated about its centre by each of K angles in radians."""
    u, v, centre = rows[..., None, :, :].unbind(-2)
    return _frame_at(centre, angles.cos()[:, None] * u + angles.sin()[:, None] * v)


def _recentred_frames(rows: Tensor, points: Tensor) -> Tensor:
    """Return the frames moved one step towards the middle of the points' extents."""
    low, high = _extents(rows, points)
    centre = rows[..., 2, :] + ((low + high)[..., None] / 2 * rows[..., :2, :]).sum(-2)
    return _frame_at(F.normalize(centre, dim=-1), rows[..., 0, :])


def _frame_at(centre: Tensor, right: Tensor) -> Tensor:
    """Return the orthonormal frame at `centre` whose first axis is nearest to `right`."""
    up = F.normalize(torch.linalg.cross(centre, right), dim=-1)
    return torch.stack([torch.linalg.cross(up, centre), up, centre.expand_as(up)], dim=-2)


def _extents(rows: Tensor, points: Tensor) -> tuple[Tensor, Tensor]:
    """Return the points' least and greatest angle `(..., K, 2)` from each frame's centre, across and up."""
    # One product for all the frames of a box: a broadcast one would copy the points for each.
    local = (rows.flatten(1, -2) @ points.flatten(1, -2)).view(*rows.shape[:-1], points.shape[-1])
    sideways, depth = local[..., :2, :], local[..., 2:, :]
    if (depth > 0).all():  # Then the angle grows with the ratio, and only the extremes need it.
        ratios = sideways / depth
        return ratios.amin(-1).atan(), ratios.amax(-1).atan()
    angles = torch.atan2(sideways, depth)
    return angles.amin(-1), angles.amax(-1)


def _boxes_in_frames(rows: Tensor, points: Tensor) -> Tensor:
    """Return the smallest box in each frame that holds all the points."""
    low, high = _extents(rows, points)
    return from_frame(rows, torch.rad2deg(2 * torch.maximum(-low, high)))


def _smallest(boxes: Tensor) -> Tensor:
    """Return the box `(..., 5)` of least area among `(..., K, 5)`."""
    return boxes.take_along_dim(_smallest_index(boxes), dim=-2)[..., 0, :]


def _smallest_index(boxes: Tensor) -> Tensor:
    """Return the index `(..., 1, 1)` of the smallest of `(..., K, 5)` boxes. Invalid ones rank last."""
    widest = boxes[..., 2:4].amax(-1)
    return torch.where(widest < 180, area(boxes), widest).argmin(-1, keepdim=True)[..., None]
