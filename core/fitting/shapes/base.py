"""The interface between the EM and a kind of shape. Everything is batched over H candidates and N points."""

from typing import NamedTuple, Protocol

import numpy as np
import torch
from torch import Tensor

from spheroid.core.records.arrays import Floats
from spheroid.core.records.shapes import Shape


class Pose(NamedTuple):
    """The positions, orientations and sizes of H shapes."""

    origin: Tensor
    """`(H, D)`"""
    axes: Tensor
    """`(H, D, D)`, orthonormal rows: the shape's own frame."""
    size: Tensor
    """`(H, S)`: the radii first, then whatever else the shape needs."""

    def local(self, point: Tensor) -> Tensor:
        """Return the coordinates of `point` `(H, D)` in the shape's frame."""
        return (self.axes * (point - self.origin).unsqueeze(1)).sum(2)

    def position_at(self, local: Tensor) -> Tensor:
        """Return the point `(H, D)` that has the coordinates `local` in the shape's frame."""
        return self.origin + local.unsqueeze(1).bmm(self.axes).squeeze(1)


class Moments(NamedTuple):
    """The inliers' centroid `(H, D)` and covariance `(H, D, D)`."""

    centroid: Tensor
    covariance: Tensor


class Measurement(NamedTuple):
    """What the E step needs to know of each point's relation to a surface."""

    distance: Tensor
    """`(H, N)`, positive outside."""
    jacobian: list[Tensor]
    """Blocks `(H, *, N)` of the distance's derivatives by a step, P rows in all."""
    window: Tensor
    """`(H, N)`: the window's density per unit area at the closest surface point; see `coverage`."""
    tail: Tensor
    """The tail's density there; anything that broadcasts to `(H, N)`."""
    curvature: Tensor
    """The mean curvature there; anything that broadcasts to `(H, N)`."""


class Primitive(Protocol):
    """A kind of shape that the EM can fit."""

    name: str
    parameters: int
    """P, the length of a step."""
    radii: int
    """How many of the sizes are radii. A step's first entries change their logarithms."""

    def start(self, moments: Moments, random_axes: Tensor) -> Pose:
        """Return initial poses for points with these `moments`, varied by `random_axes` `(H, D, D)`."""
        ...

    def algebraic(self, points: Floats) -> Pose | None:
        """Return a closed-form fit to points `(N, D)`, or None. It is exact for exact points."""
        return None

    def measure(self, pose: Pose, local: Tensor, moments: Moments, precision: int) -> Measurement:
        """Return the `Measurement` of points `(H, D, N)` in the shape's frame.

        `precision` is 0 for approximate distances, 1 for close ones and 2 for exact ones.
        """
        ...

    def move(self, pose: Pose, step: Tensor, moments: Moments) -> Pose:
        """Return the poses after `step` `(H, P)`, which is shortened to keep the shape valid."""
        ...

    def extent(self, size: Floats, inliers: Floats) -> Floats:
        """Return the part of an unbounded shape that `inliers` `(N, D)`, in its frame, cover.

        Only `record` reads the result.
        """
        return np.empty(0)

    def record(self, origin: Floats, axes: Floats, size: Floats, extent: Floats) -> Shape:
        """Return one pose, with its lengths in the input's units, as a record."""
        ...

    def pose(self, shape: Shape) -> tuple[Floats, Floats, Floats]:
        """Return the origin, axes and size of a record."""
        ...


def clip_norm(step: Tensor, max_norm: float) -> Tensor:
    """Return `step` `(H, P)` with each row shortened to at most `max_norm`."""
    return step.renorm(2, 0, max_norm)


def tilted(axes: Tensor, tilt: Tensor) -> Tensor:
    """Return `axes` `(H, 3, 3)` with the last axis leaning by `tilt` `(H, 2)` towards the others."""
    x, y, z = axes.unbind(1)
    z = z + tilt[:, :1] * x + tilt[:, 1:] * y
    z = z / z.norm(dim=1, keepdim=True)
    x = torch.linalg.cross(y, z)
    x = x / x.norm(dim=1, keepdim=True)
    return torch.stack([x, torch.linalg.cross(z, x), z], 1)


def principal_axes(covariance: Tensor) -> tuple[Tensor, Tensor]:
    """Return the ascending eigenvalues of covariances `(H, D, D)`, and their eigenvectors as rows."""
    values, vectors = torch.linalg.eigh(covariance.nan_to_num(0, 0, 0))
    return values, vectors.mT


def covered_interval(values: Floats) -> Floats:
    """Return the range `(2,)` of `values`, less those at each end that are far sparser than the rest."""
    ordered = np.sort(values)
    count = len(ordered)
    spacing = (ordered[count * 9 // 10] - ordered[count // 10]) / (0.8 * count)
    surplus = np.arange(count) * 8 * spacing - ordered
    low, high = surplus[: count // 2 + 1].argmin(), count // 2 + surplus[count // 2 :].argmax()
    return ordered[[low, high]]
