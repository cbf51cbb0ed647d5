"""`core.sphere` for boxes as records, in NumPy. Torch is imported on the first call, not with the window."""

from collections.abc import Sequence
from functools import lru_cache
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from spheroid.core import sphere
from spheroid.core.records.arrays import Floats
from spheroid.core.records.boxes import Box

if TYPE_CHECKING:
    from torch import Tensor


_CORNERS = np.array([(-1.0, -1.0), (1.0, -1.0), (1.0, 1.0), (-1.0, 1.0)])


def unit(vectors: Floats) -> Floats:
    scaled: Floats = vectors / np.linalg.norm(vectors, axis=-1, keepdims=True).clip(1e-300)
    return scaled


def direction(lon: Floats | float, lat: Floats | float) -> Floats:
    return sphere.directions(tensor(lon), tensor(lat)).numpy()


def lon_lat(directions: Floats) -> Floats:
    """Degrees `(..., 2)` of directions `(..., 3)` of any length."""
    return np.stack([angle.numpy() for angle in sphere.lon_lat(tensor(directions))], axis=-1)


def frames(boxes: Sequence[Box]) -> Floats:
    """`(N, 3, 3)`: each box's right, up and centre, as rows."""
    return _shapes(tuple(boxes))[0]


def from_frames(rows: Floats, fov: Floats) -> Floats:
    """The five numbers `(N, 5)` of the boxes with these frames and fields of view."""
    return sphere.from_frame(tensor(rows), tensor(fov)).numpy()


def centres(boxes: Sequence[Box]) -> Floats:
    return frames(boxes)[:, 2]


def gaussian_points(boxes: Sequence[Box], offsets: Floats) -> Floats:
    """Points `(N, M, 3)` on each tangent plane. `offsets` `(M, 2)` are 1 at the sides, which is one sigma."""
    rows, halves = _shapes(tuple(boxes))
    points: Floats = rows[:, 2:] + (offsets * halves[:, None]) @ rows[:, :2]
    return points


def corners(boxes: Sequence[Box]) -> Floats:
    return gaussian_points(boxes, _CORNERS)


def outlines(boxes: Sequence[Box], samples_per_edge: int) -> Floats:
    """Closed loops on the sphere."""
    return _outlines(tuple(boxes), samples_per_edge)


def closed(lines: Floats) -> Floats:
    return np.concatenate([lines, lines[:, :1]], axis=1)


def divided(lines: Floats, pieces: int) -> Floats:
    """Polylines `(N, M, 3)` with each segment cut into so many."""
    shares = np.arange(pieces)[:, None] / pieces
    points = lines[:, :-1, None] + shares * np.diff(lines, axis=1)[:, :, None]
    return np.concatenate([points.reshape(len(lines), (lines.shape[1] - 1) * pieces, 3), lines[:, -1:]], 1)


def circle(count: int) -> Floats:
    """`(count, 2)` points round the unit circle, of which the last is the first."""
    turn = np.linspace(0, 2 * np.pi, count)
    return np.stack([np.cos(turn), np.sin(turn)], axis=-1)


def ellipses(boxes: Sequence[Box], samples: int, sigmas: float = 1.0) -> Floats:
    """Closed loops on the tangent planes."""
    return gaussian_points(boxes, sigmas * circle(samples + 1))


def holds(boxes: Sequence[Box], directions: Floats) -> Floats:
    """Whether the boxes hold the directions: one of them for all boxes, or any number for one box."""
    return sphere.contains(angles(boxes), tensor(directions)).numpy()


def box_at(boxes: Sequence[Box], toward: Floats) -> int | None:
    """The smallest box that holds the direction, so that one inside another can be picked."""
    holding: list[int] = np.flatnonzero(holds(boxes, toward)).tolist()
    return min(holding, key=lambda index: boxes[index].fov_x * boxes[index].fov_y, default=None)


def overlaps(first: Sequence[Box], second: Sequence[Box]) -> Floats:
    """IoU `(N, M)`."""
    return sphere.pairwise_iou(angles(first), angles(second)).numpy()


def tangent_view(image: NDArray[np.uint8], box: Box, width: int, height: int) -> NDArray[np.uint8]:
    """What is seen through the box, undistorted."""
    import torch

    view = sphere.tangent_views(torch.from_numpy(image), angles([box])[0].float(), height, width)
    return view.round().byte().numpy()


def angles(boxes: Sequence[Box]) -> "Tensor":
    return tensor([box.angles for box in boxes]).reshape(-1, 5)


def tensor(values: object) -> "Tensor":
    import torch

    return torch.as_tensor(np.array(values, dtype=float), device="cpu")


# One frame asks about the same boxes many times, and each call to torch costs as much as a thousand boxes.
@lru_cache(maxsize=16)
def _shapes(boxes: tuple[Box, ...]) -> tuple[Floats, Floats]:
    numbers = angles(boxes)
    return _frozen(sphere.frame(numbers).numpy()), _frozen(sphere.half_extents(numbers).numpy())


@lru_cache(maxsize=8)
def _outlines(boxes: tuple[Box, ...], samples_per_edge: int) -> Floats:
    return _frozen(closed(sphere.outline(angles(boxes), samples_per_edge).numpy()))


def _frozen(values: Floats) -> Floats:
    values.flags.writeable = False
    return values
