"""The shape of a box: a rectangle on a tangent plane, seen from the sphere's centre."""

from functools import reduce

import torch
import torch.nn.functional as F
from torch import Tensor

from spheroid.core.sphere.coordinates import lon_lat

_CORNERS = ((-1.0, -1.0), (1.0, -1.0), (1.0, 1.0), (-1.0, 1.0))
_CENTRING_STEPS = 12


def frame(boxes: Tensor) -> Tensor:
    """Rotations `(..., 3, 3)` whose rows are the box's right u, its up v and its centre c."""
    return torch.stack([axis.movedim(0, -1) for axis in axes(boxes)], dim=-2)


def axes(boxes: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The rows of `frame`, each `(3, ...)`: with the batch last, element-wise work is vectorised."""
    check_boxes(boxes)
    lon, lat, roll = (torch.deg2rad(boxes[..., column]) for column in (0, 1, 4))
    cos_lon, sin_lon, cos_lat, sin_lat = lon.cos(), lon.sin(), lat.cos(), lat.sin()
    centre = torch.stack([cos_lat * cos_lon, cos_lat * sin_lon, sin_lat])
    east = torch.stack([-sin_lon, cos_lon, torch.zeros_like(lon)])
    north = torch.stack([-sin_lat * cos_lon, -sin_lat * sin_lon, cos_lat])
    cos_roll, sin_roll = roll.cos(), roll.sin()
    return east * cos_roll + north * sin_roll, north * cos_roll - east * sin_roll, centre


def half_angles(boxes: Tensor) -> Tensor:
    """Half of each field of view `(..., 2)`, in radians."""
    check_boxes(boxes)
    return torch.deg2rad(boxes[..., 2:4]) / 2


def half_extents(boxes: Tensor) -> Tensor:
    """Half the rectangle's width and height `(..., 2)` on the plane that touches the unit sphere."""
    return half_angles(boxes).tan()


def area(boxes: Tensor) -> Tensor:
    """Solid angles `(...)` in steradians."""
    x, y = half_angles(boxes).unbind(-1)
    # 4 asin(sin x sin y), in a form that keeps its digits as the box nears a hemisphere.
    return 4 * torch.atan2(x.sin() * y.sin(), torch.hypot(x.cos(), x.sin() * y.cos()))


def from_plane(boxes: Tensor, points: Tensor) -> Tensor:
    """Places `(..., N, 2)` points on each box's tangent plane, giving `(..., N, 3)`, not of unit length.

    A point runs from (-1, -1) at the box's bottom left corner to (1, 1) at its top right.
    """
    rows = frame(boxes)
    return rows[..., 2:, :] + (points * half_extents(boxes)[..., None, :]) @ rows[..., :2, :]


def corners(boxes: Tensor) -> Tensor:
    """Corners `(..., 4, 3)` on the tangent plane: bottom left, bottom right, top right, top left."""
    return from_plane(boxes, torch.tensor(_CORNERS, device=boxes.device, dtype=float_type(boxes)))


def outline(boxes: Tensor, samples_per_edge: int = 16) -> Tensor:
    """Unit vectors `(..., 4 * samples_per_edge, 3)` round the box, evenly spaced along each edge.

    Each edge starts at its corner, in the order of `corners`. The first point is not repeated at the end.
    """
    start = F.normalize(corners(boxes), dim=-1)[..., None, :]
    end = start.roll(-1, dims=-3)
    share = torch.arange(samples_per_edge, device=start.device, dtype=start.dtype)[:, None] / samples_per_edge
    turns = torch.atan2((end - start).norm(dim=-1), (end + start).norm(dim=-1))[..., None] * 2 / torch.pi
    # Spherical interpolation, with sinc so that an edge of no length is no special case.
    points = start * (1 - share) * torch.sinc((1 - share) * turns) + end * share * torch.sinc(share * turns)
    return F.normalize(points, dim=-1).flatten(-3, -2)


def contains(boxes: Tensor, directions: Tensor) -> Tensor:
    """Whether each direction `(..., 3)`, of any length, passes through its box. The two broadcast."""
    local = (frame(boxes) * directions[..., None, :]).sum(-1)
    return (local[..., :2].abs() <= half_extents(boxes) * local[..., 2:]).all(-1)


def enclosing_box(directions: Tensor) -> Tensor:
    """The box `(..., 5)` with no roll that touches the directions `(..., N, 3)` on all four sides.

    The directions must lie within 90 degrees of their mean. Close to a pole, where north turns quickly,
    the box still holds them all but may touch fewer sides.
    """
    centre = F.normalize(directions, dim=-1).mean(-2)
    tried = []
    for _ in range(_CENTRING_STEPS):
        lon, lat = lon_lat(centre)
        zero = torch.zeros_like(lon)
        rows = frame(torch.stack([lon, lat, zero, zero, zero], dim=-1))
        local = directions @ rows.mT
        low, high = torch.atan2(local[..., :2], local[..., 2:]).aminmax(dim=-2)
        fov_x, fov_y = torch.rad2deg(2 * torch.maximum(-low, high)).unbind(-1)
        tried.append(torch.stack([lon, lat, fov_x, fov_y, zero], dim=-1))
        centre = rows[..., 2, :] + (((low + high) / 2).tan()[..., None] * rows[..., :2, :]).sum(-2)
    boxes = torch.stack(tried)
    smallest = boxes[..., 2:4].prod(-1, keepdim=True).argmin(0, keepdim=True)
    return boxes.take_along_dim(smallest, dim=0)[0]


def check_boxes(boxes: Tensor) -> None:
    if boxes.shape[-1:] != (5,):
        raise ValueError(
            f"Boxes need the shape (..., 5), for lon, lat, fov_x, fov_y and roll, not {tuple(boxes.shape)}."
        )


def float_type(*tensors: Tensor) -> torch.dtype:
    """The type in which to answer: that of the tensors, or torch's default if they hold whole numbers."""
    dtype = reduce(torch.promote_types, (tensor.dtype for tensor in tensors))
    return dtype if dtype.is_floating_point else torch.get_default_dtype()
