"""The tightest box round a set of directions.

At any one orientation, the box is centred by moving it until it touches the directions on opposite sides.
That settles most upright boxes. Otherwise one angle is left to search, in steps that halve.
"""

import torch
import torch.nn.functional as F
from torch import Tensor

from spheroid.core.device import widest_float
from spheroid.core.sphere.boxes import area, canonical, float_type, frame, from_frame
from spheroid.core.sphere.coordinates import lon_lat

_MIDDLE_STEPS = 50
_CENTRING_STEPS = 12
_SETTLED = 1e-5  # of the box's size: the last step of a centring that has converged
_NEAR_POLE = 80.0  # degrees of latitude, beyond which a small move turns an upright box a long way
_SECTORS = 8
_ROUNDS = 14
_STEPS_A_ROUND = 3


def enclosing_box(directions: Tensor, *, roll: bool = False) -> Tensor:
    """The box `(..., 5)` of least area that holds the directions `(..., N, 3)`, which may have any length.

    It is upright, or with `roll` turned by up to 45 degrees. The search is local, but the box always holds
    every direction. If they fit in no hemisphere, a field of view comes out at 180 or more.
    """
    if directions.ndim < 2 or directions.shape[-1] != 3 or not directions.shape[-2]:
        raise ValueError(f"Directions need the shape (..., N, 3) with N > 0, not {tuple(directions.shape)}.")
    points = F.normalize(directions.to(widest_float(directions.device)), dim=-1)
    points = points.reshape(-1, 1, *points.shape[-2:]).mT
    rows, tried = _upright(_middle(points)), []
    for _ in range(_CENTRING_STEPS):
        tried.append(_box_in(rows, points))
        earlier, rows = rows, _upright(_centred(rows, points)[..., 2, :])
    boxes = _smallest(torch.cat(tried, dim=1))

    size = boxes[:, 2:4].amax(-1)
    moving = torch.rad2deg((rows - earlier)[:, 0, 2].norm(dim=-1)) > _SETTLED * size
    doubtful = moving | (boxes[:, 1].abs() + size / 2 > _NEAR_POLE) | roll
    if doubtful.any():
        start = boxes[doubtful, None]
        boxes[doubtful] = _smallest(torch.cat([start, _search(frame(start), points[doubtful], roll)], dim=1))
    boxes = canonical(boxes) if roll else F.pad(boxes[:, :4], (0, 1))
    return boxes.reshape(*directions.shape[:-2], 5).to(float_type(directions))


def _middle(points: Tensor) -> Tensor:
    """Roughly the centre of the smallest cap round the points, however unevenly they are spread.

    That is the nearest point of their hull to the origin, which Gilbert's algorithm walks towards.
    """
    nearest = points.mean(-1, keepdim=True)
    for _ in range(_MIDDLE_STEPS):
        step = points.take_along_dim((nearest.mT @ points).argmin(-1, keepdim=True), dim=-1) - nearest
        nearest = nearest + (-(nearest.mT @ step) / (step.mT @ step)).nan_to_num().clamp(0, 1) * step
    return nearest[..., 0]


def _search(rows: Tensor, points: Tensor, roll: bool) -> Tensor:
    """The best box `(B, K, 5)` that each sector of a quarter turn leads to, from frames `(B, 1, 3, 3)`."""
    turn = torch.pi / 2 / _SECTORS
    rows = _spun(rows[:, 0], turn * torch.arange(_SECTORS, device=rows.device, dtype=rows.dtype))
    for _ in range(_CENTRING_STEPS):
        rows = _centred(rows, points)
    points = points[:, None]
    for _ in range(_ROUNDS):
        turn /= 2
        rows = _spun(rows, rows.new_tensor([0, -turn, turn]))
        for _ in range(_STEPS_A_ROUND):
            rows = _centred(rows, points)
        boxes = _box_in(rows if roll else _upright(rows[..., 2, :]), points)
        rows = rows.take_along_dim(_best(boxes)[..., None], dim=-3)[..., 0, :, :]
    return _smallest(boxes)


def _upright(centres: Tensor) -> Tensor:
    return frame(F.pad(torch.stack(lon_lat(centres), dim=-1), (0, 3)))


def _spun(rows: Tensor, angles: Tensor) -> Tensor:
    """Frames `(..., K, 3, 3)`: each frame turned about its centre by each of K angles."""
    u, v, centre = rows[..., None, :, :].unbind(-2)
    return _frame_at(centre, angles.cos()[:, None] * u + angles.sin()[:, None] * v)


def _centred(rows: Tensor, points: Tensor) -> Tensor:
    low, high = _extents(rows, points)
    centre = rows[..., 2, :] + ((low + high)[..., None] / 2 * rows[..., :2, :]).sum(-2)
    return _frame_at(F.normalize(centre, dim=-1), rows[..., 0, :])


def _frame_at(centre: Tensor, right: Tensor) -> Tensor:
    up = F.normalize(torch.linalg.cross(centre, right), dim=-1)
    return torch.stack([torch.linalg.cross(up, centre), up, centre.expand_as(up)], dim=-2)


def _extents(rows: Tensor, points: Tensor) -> tuple[Tensor, Tensor]:
    """The least and greatest angle `(..., K, 2)` from each frame's centre, across and up."""
    # One product for all the frames of a box: a broadcast one would copy the points for each.
    local = (rows.flatten(1, -2) @ points.flatten(1, -2)).view(*rows.shape[:-1], points.shape[-1])
    sideways, depth = local[..., :2, :], local[..., 2:, :]
    if (depth > 0).all():  # Then the angle grows with the ratio, and only the extremes need it.
        ratios = sideways / depth
        return ratios.amin(-1).atan(), ratios.amax(-1).atan()
    angles = torch.atan2(sideways, depth)
    return angles.amin(-1), angles.amax(-1)


def _box_in(rows: Tensor, points: Tensor) -> Tensor:
    low, high = _extents(rows, points)
    return from_frame(rows, torch.rad2deg(2 * torch.maximum(-low, high)))


def _smallest(boxes: Tensor) -> Tensor:
    return boxes.take_along_dim(_best(boxes), dim=-2)[..., 0, :]


def _best(boxes: Tensor) -> Tensor:
    """The index `(..., 1, 1)` of the best of `(..., K, 5)` boxes. One that reaches 180 degrees comes last."""
    widest = boxes[..., 2:4].amax(-1)
    return torch.where(widest < 180, area(boxes), widest).argmin(-1, keepdim=True)[..., None]
