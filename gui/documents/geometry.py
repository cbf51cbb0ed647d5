"""`core.sphere` for boxes as records, in NumPy. Torch is imported on the first call, not with the window."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from spheroid.core import sphere
from spheroid.core.records.arrays import Floats
from spheroid.core.records.boxes import Box

if TYPE_CHECKING:
    from torch import Tensor


def direction(lon: Floats | float, lat: Floats | float) -> Floats:
    return sphere.directions(_tensor(lon), _tensor(lat)).numpy()


def lon_lat(directions: Floats) -> Floats:
    """Degrees `(..., 2)` of directions `(..., 3)` of any length."""
    unit = directions / np.linalg.norm(directions, axis=-1, keepdims=True)
    return np.stack([angle.numpy() for angle in sphere.lon_lat(_tensor(unit))], axis=-1)


def centres(boxes: Sequence[Box]) -> Floats:
    return sphere.frame(_angles(boxes))[:, 2].numpy()


def corners(boxes: Sequence[Box]) -> Floats:
    return sphere.corners(_angles(boxes)).numpy()


def outlines(boxes: Sequence[Box], samples_per_edge: int) -> Floats:
    """Closed loops on the sphere."""
    return closed(sphere.outline(_angles(boxes), samples_per_edge).numpy())


def closed(lines: Floats) -> Floats:
    return np.concatenate([lines, lines[:, :1]], axis=1)


def gaussian_points(boxes: Sequence[Box], offsets: Floats) -> Floats:
    """Points `(N, M, 3)` on each tangent plane, at `offsets` `(M, 2)` in sigmas along the box's sides."""
    angles = _angles(boxes)
    mean, covariance = (part.numpy() for part in sphere.gaussian(angles))
    sides = sphere.frame(angles)[:, :2].numpy()
    sigmas = np.sqrt(np.einsum("nsi,nij,nsj->ns", sides, covariance, sides).clip(0))
    points: Floats = mean[:, None] + offsets @ (sigmas[..., None] * sides)
    return points


def circle(count: int) -> Floats:
    """`(count, 2)` points round the unit circle, of which the last is the first."""
    turn = np.linspace(0, 2 * np.pi, count)
    return np.stack([np.cos(turn), np.sin(turn)], axis=-1)


def ellipses(boxes: Sequence[Box], samples: int) -> Floats:
    """Closed loops at one sigma, on the tangent planes."""
    return gaussian_points(boxes, circle(samples + 1))


def flat_loops(loops: Floats) -> Floats:
    """Loops of directions `(N, M, 3)` in degrees. They run on past the seam, rather than jump across."""
    places = lon_lat(loops)
    places[..., 0] = np.unwrap(places[..., 0], period=360)
    return places


def box_at(boxes: Sequence[Box], lon: float, lat: float) -> int | None:
    """The smallest box that holds the point, so that one inside another can be picked."""
    inside = sphere.contains(_angles(boxes), _tensor(direction(lon, lat))).flatten().tolist()
    holding = [index for index, holds in enumerate(inside) if holds]
    return min(holding, key=lambda index: boxes[index].fov_x * boxes[index].fov_y, default=None)


def without_repeats(boxes: Sequence[Box], others: Sequence[Box]) -> list[Box]:
    """The boxes that do not mark the same object as one of `others`."""
    overlaps = sphere.pairwise_iou(_angles(boxes), _angles(others))
    return [box for box, repeats in zip(boxes, (overlaps > 0.5).any(dim=1), strict=True) if not repeats]


def _angles(boxes: Sequence[Box]) -> "Tensor":
    return _tensor([box.angles for box in boxes]).reshape(-1, 5)


def _tensor(values: object) -> "Tensor":
    import torch

    return torch.tensor(values, dtype=torch.float64, device="cpu")
