"""All that the EM knows of a shape. Everything is batched over H candidates and N points."""

from typing import NamedTuple, Protocol

import numpy as np
import torch
from torch import Tensor

from spheroid.core.records.arrays import Floats
from spheroid.core.records.shapes import Shape


class Pose(NamedTuple):
    origin: Tensor
    """`(H, D)`"""
    axes: Tensor
    """`(H, D, D)`, orthonormal rows: the shape's own frame."""
    size: Tensor
    """`(H, S)`: the radii first, then whatever else the shape needs."""

    def local(self, position: Tensor) -> Tensor:
        return (self.axes * (position - self.origin).unsqueeze(1)).sum(2)

    def offset(self, local: Tensor) -> Tensor:
        """The position `(H, D)` with these coordinates in the shape's frame."""
        return self.origin + local.unsqueeze(1).bmm(self.axes).squeeze(1)


class Spread(NamedTuple):
    """Where the inliers are: their centroid `(H, D)` and covariance `(H, D, D)`."""

    centroid: Tensor
    covariance: Tensor


class Measurement(NamedTuple):
    distance: Tensor
    """`(H, N)`, positive outside."""
    jacobian: list[Tensor]
    """Blocks `(H, *, N)` of the distance's derivatives by a step, P rows in all."""
    window: Tensor
    """`(H, N)`: at each point's foot, the density per unit area of inliers that keep to the covered part."""
    elsewhere: Tensor
    """The same for inliers that stray; anything that broadcasts to `(H, N)`."""
    curvature: Tensor
    """The mean curvature at each foot; anything that broadcasts to `(H, N)`."""


class Primitive(Protocol):
    name: str
    parameters: int
    """P, the length of a step."""
    radii: int
    """How many of the sizes are radii. A step's first entries change their logarithms."""

    def start(self, spread: Spread, hint: Tensor) -> Pose:
        """Rough poses for groups of points. `hint` `(H, D, D)` holds random frames, to vary them by."""
        ...

    def algebraic(self, points: Floats) -> Pose | None:
        """A fit in closed form to points `(N, D)`, where there is one. It is exact for exact points."""
        return None

    def measure(self, pose: Pose, local: Tensor, spread: Spread, precision: int) -> Measurement:
        """For points `(H, D, N)` in the shape's frame. `precision` runs from 0, rough, to 2, exact."""
        ...

    def move(self, pose: Pose, step: Tensor, spread: Spread) -> Pose:
        """The poses after `step` `(H, P)`, shortened if it would leave the family."""
        ...

    def extent(self, size: Floats, inliers: Floats) -> Floats:
        """How far `inliers` `(N, D)`, in its frame, cover an open shape, in any form that `record` reads."""
        return np.empty(0)

    def record(self, origin: Floats, axes: Floats, size: Floats, extent: Floats) -> Shape:
        """One pose, with its lengths in the user's units, as a record."""
        ...

    def pose(self, shape: Shape) -> tuple[Floats, Floats, Floats]:
        """The origin, axes and size of a record."""
        ...


def shortened(step: Tensor, longest: float) -> Tensor:
    return step.renorm(2, 0, longest)


def tilted(axes: Tensor, tilt: Tensor) -> Tensor:
    """Frames whose last axis leans by `tilt` `(H, 2)` towards the first two."""
    x, y, z = axes.unbind(1)
    z = z + tilt[:, :1] * x + tilt[:, 1:] * y
    z = z / z.norm(dim=1, keepdim=True)
    x = torch.linalg.cross(y, z)
    x = x / x.norm(dim=1, keepdim=True)
    return torch.stack([x, torch.linalg.cross(z, x), z], 1)


def principal_axes(covariance: Tensor) -> tuple[Tensor, Tensor]:
    """Ascending eigenvalues, and eigenvectors as rows."""
    values, vectors = torch.linalg.eigh(covariance.nan_to_num(0, 0, 0))
    return values, vectors.mT


def pointing_up(direction: Floats) -> Floats:
    """Of a direction and its opposite, the one whose largest component is positive."""
    return direction if direction[np.abs(direction).argmax()] > 0 else -direction


def covered_interval(values: Floats) -> Floats:
    """The range of `values`, less the stragglers at each end that are far sparser than the rest."""
    ordered = np.sort(values)
    count = len(ordered)
    spacing = (ordered[count * 9 // 10] - ordered[count // 10]) / (0.8 * count)
    surplus = np.arange(count) * 8 * spacing - ordered
    low, high = surplus[: count // 2 + 1].argmin(), count // 2 + surplus[count // 2 :].argmax()
    return ordered[[low, high]]
