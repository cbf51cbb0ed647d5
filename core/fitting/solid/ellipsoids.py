"""Batches of ellipsoids as affine images of the unit ball, and quadratic forms as linear functions."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from spheroid.core.fitting.solid.surface import fibonacci_sphere

_ROWS, _COLUMNS = [0, 1, 2, 0, 0, 1], [0, 1, 2, 1, 2, 2]
_SYMMETRIC = [0, 3, 4, 3, 1, 5, 4, 5, 2]


def monomials(points: Tensor) -> Tensor:
    """Return x², y², z², 2xy, 2xz, 2yz, x, y, z and 1 as `(..., 10, N)`, for `points` `(..., 3, N)`."""
    x, y, z = points.split(1, dim=-2)
    return torch.cat([points * points, 2 * x * y, 2 * x * z, 2 * y * z, points, torch.ones_like(x)], dim=-2)


def packed(matrices: Tensor) -> Tensor:
    """Return the coefficients `(..., 6)` of the first six `monomials` in symmetric forms `(..., 3, 3)`."""
    return matrices[..., _ROWS, _COLUMNS]


def unpacked(coefficients: Tensor) -> Tensor:
    """Return the symmetric matrices `(..., 3, 3)` whose `packed` form leads `coefficients`."""
    return torch.unflatten(coefficients[..., _SYMMETRIC], -1, (3, 3))


def quadratic_forms(matrices: Tensor, centers: Tensor) -> Tensor:
    """Return the coefficients `(..., 10)` of the `monomials` of x in |matrix (x - center)|²."""
    form = matrices.mT @ matrices
    linear = (form * centers[..., None, :]).sum(-1)
    return torch.cat([packed(form), -2 * linear, (linear * centers).sum(-1, keepdim=True)], dim=-1)


class Ellipsoids(NamedTuple):
    """The sets `center + matrix @ u` for |u| <= 1. The last batch dimension, K, runs over one union."""

    center: Tensor
    """`(..., K, 3)`"""
    matrix: Tensor
    """`(..., K, 3, 3)`"""

    @classmethod
    def from_moments(cls, sums: Tensor, min_radius: float) -> Self:
        """Return the solid ellipsoids with the mean and covariance of weighted `monomials` `(..., K, 10)`."""
        means = sums / sums[..., 9:]
        center, identity = means[..., 6:9], torch.eye(3, device=sums.device)
        covariance = unpacked(means) * (1 + identity) / 2 - center[..., None] * center[..., None, :]
        variances, axes = torch.linalg.eigh(covariance)
        return cls(center, axes * (5 * variances.clamp_min(0) + min_radius**2).sqrt()[..., None, :])

    @classmethod
    def stack(cls, parts: Sequence["Ellipsoids"]) -> Self:
        return cls(torch.stack([each.center for each in parts]), torch.stack([each.matrix for each in parts]))

    @classmethod
    def cat(cls, parts: Sequence["Ellipsoids"]) -> Self:
        return cls(torch.cat([each.center for each in parts]), torch.cat([each.matrix for each in parts]))

    def take(self, index: Any) -> "Ellipsoids":
        """Return the batch indexed by `index`."""
        return Ellipsoids(self.center[index], self.matrix[index])

    @property
    def size(self) -> int:
        """The number of ellipsoids in a union."""
        return self.center.shape[-2]

    @property
    def volumes(self) -> Tensor:
        return 4 / 3 * math.pi * self.matrix.det().abs()

    def inverse(self) -> Tensor:
        """Return the matrices `(..., K, 3, 3)` that take offsets from the centres into the unit ball."""
        inverse: Tensor = torch.linalg.inv_ex(self.matrix).inverse
        return inverse

    def scaled(self, factors: Tensor) -> "Ellipsoids":
        """Return the ellipsoids scaled about their centres by `factors` `(..., K)`."""
        return Ellipsoids(self.center, self.matrix * factors[..., None, None])

    def map(self, unit_points: Tensor) -> Tensor:
        """Return the images `(..., K, 3, M)` of points `(3, M)` in the unit ball."""
        return self.matrix @ unit_points + self.center[..., None]

    def quadrics(self) -> Tensor:
        """Return `(..., K, 10)`, whose product with a point's `monomials` is |u|² - 1: negative inside."""
        forms = quadratic_forms(self.inverse(), self.center)
        forms[..., 9] -= 1
        return forms

    def levels_in_others(self, points: Tensor) -> Tensor:
        """Return |u|² - 1 in each ellipsoid, `(..., K, K, M)`, of each one's own `points` `(..., K, 3, M)`.

        The first K is the ellipsoid that is tested. A point counts as far outside its own.
        """
        flat = points.transpose(-3, -2).flatten(-2)
        levels = torch.unflatten(self.quadrics() @ monomials(flat), -1, (self.size, -1))
        levels.diagonal(dim1=-3, dim2=-2).fill_(math.inf)
        return levels

    def volume_samples(self, count: int) -> tuple[Tensor, Tensor]:
        """Return points `(..., K, 3, M)` in each ellipsoid, and the union's volume `(..., K, M)` at each.

        M is `count`. Where ellipsoids overlap they share the volume, so the sum is the union's.
        """
        radii = np.cbrt((np.arange(count) * 2**0.5 + 0.5) % 1)
        ball = torch.as_tensor(
            fibonacci_sphere(count).T * radii, dtype=self.center.dtype, device=self.center.device
        )
        points = self.map(ball)
        return points, self.volumes[..., None] / count / (1 + (self.levels_in_others(points) < 0).sum(-3))
