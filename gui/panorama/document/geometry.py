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
    """Return vectors `(..., 3)` scaled to length 1."""
    scaled: Floats = vectors / np.linalg.norm(vectors, axis=-1, keepdims=True).clip(1e-300)
    return scaled


def direction(lon: Floats | float, lat: Floats | float) -> Floats:
    """Return the unit vectors `(..., 3)` at longitudes and latitudes in degrees."""
    return sphere.directions(tensor(lon), tensor(lat)).numpy()


def lon_lat(directions: Floats) -> Floats:
    """Return the longitudes and latitudes `(..., 2)`, in degrees, of vectors `(..., 3)` of any length."""
    return np.stack([angle.numpy() for angle in sphere.lon_lat(tensor(directions))], axis=-1)


def frames(boxes: Sequence[Box]) -> Floats:
    """Return each box's right, up and centre vectors, as the rows of `(N, 3, 3)`."""
    return _frames_and_half_extents(tuple(boxes))[0]


def from_frames(rows: Floats, fov: Floats) -> Floats:
    """Return the five angles `(N, 5)` of the boxes with frames `(N, 3, 3)` and fields of view `(N, 2)`."""
    return sphere.from_frame(tensor(rows), tensor(fov)).numpy()


def centres(boxes: Sequence[Box]) -> Floats:
    """Return the boxes' centres as unit vectors `(N, 3)`."""
    return frames(boxes)[:, 2]


def gaussian_points(boxes: Sequence[Box], offsets: Floats) -> Floats:
    """Return points `(N, M, 3)` on each box's tangent plane. `offsets` `(M, 2)` are 1 at the sides."""
    rows, halves = _frames_and_half_extents(tuple(boxes))
    points: Floats = rows[:, 2:] + (offsets * halves[:, None]) @ rows[:, :2]
    return points


def corners(boxes: Sequence[Box]) -> Floats:
    """Return the corners `(N, 4, 3)` on each box's tangent plane."""
    return gaussian_points(boxes, _CORNERS)


def outlines(boxes: Sequence[Box], samples_per_edge: int) -> Floats:
    """Return each box's outline on the sphere as a closed loop `(N, M, 3)`."""
    return _outlines(tuple(boxes), samples_per_edge)


def closed(lines: Floats) -> Floats:
    """Return polylines `(N, M, 3)` with their first points repeated at the end."""
    return np.concatenate([lines, lines[:, :1]], axis=1)


def subdivided(lines: Floats, pieces: int) -> Floats:
    """Return polylines `(N, M, 3)` with each segment cut into `pieces` equal ones."""
    fractions = np.arange(pieces)[:, None] / pieces
    points = lines[:, :-1, None] + fractions * np.diff(lines, axis=1)[:, :, None]
    return np.concatenate([points.reshape(len(lines), (lines.shape[1] - 1) * pieces, 3), lines[:, -1:]], 1)


def circle(count: int) -> Floats:
    """Return `(count, 2)` points round the unit circle, of which the last repeats the first."""
    phases = np.linspace(0, 2 * np.pi, count)
    return np.stack([np.cos(phases), np.sin(phases)], axis=-1)


def ellipses(boxes: Sequence[Box], samples: int, sigmas: float = 1.0) -> Floats:
    """Return each box's Gaussian's contour at `sigmas`, as a closed loop on its tangent plane."""
    return gaussian_points(boxes, sigmas * circle(samples + 1))


def contains(boxes: Sequence[Box], directions: Floats) -> Floats:
    """Return whether boxes contain directions: all boxes against one, or one box against any number."""
    return sphere.contains(angles(boxes), tensor(directions)).numpy()


def box_at(boxes: Sequence[Box], point: Floats) -> int | None:
    """Return the index of the smallest box that contains `point`, so that a nested box can be picked."""
    holding: list[int] = np.flatnonzero(contains(boxes, point)).tolist()
    return min(holding, key=lambda index: boxes[index].fov_x * boxes[index].fov_y, default=None)


def pairwise_iou(first: Sequence[Box], second: Sequence[Box]) -> Floats:
    """Return the IoU `(N, M)` of every pair of boxes."""
    return sphere.pairwise_iou(angles(first), angles(second)).numpy()


def tangent_view(image: NDArray[np.uint8], box: Box, width: int, height: int) -> NDArray[np.uint8]:
    """Return the undistorted perspective view `(height, width, 3)` of the panorama through `box`."""
    import torch

    view = sphere.tangent_views(torch.from_numpy(image), angles([box])[0].float(), height, width)
    return view.round().byte().numpy()


def angles(boxes: Sequence[Box]) -> "Tensor":
    """Return the boxes as a tensor `(N, 5)` in degrees."""
    return tensor([box.angles for box in boxes]).reshape(-1, 5)


def tensor(values: object) -> "Tensor":
    """Return a float64 copy of `values` on the CPU."""
    import torch

    return torch.as_tensor(np.array(values, dtype=float), device="cpu")


# Cached, since one frame asks about the same boxes many times and each torch call has a large fixed cost.
@lru_cache(maxsize=16)
def _frames_and_half_extents(boxes: tuple[Box, ...]) -> tuple[Floats, Floats]:
    numbers = angles(boxes)
    return _read_only(sphere.frame(numbers).numpy()), _read_only(sphere.half_extents(numbers).numpy())


@lru_cache(maxsize=8)
def _outlines(boxes: tuple[Box, ...], samples_per_edge: int) -> Floats:
    return _read_only(closed(sphere.outline(angles(boxes), samples_per_edge).numpy()))


def _read_only(values: Floats) -> Floats:
    values.flags.writeable = False
    return values
