"""What the goals of a union of ellipsoids share: samples of the object, and the form of their derivatives.

A step moves each ellipsoid by u -> u + S u + t in its own unit ball, with S symmetric. The surface at u then
advances by uᵀSu + u·t, which is linear in the nine parameters, with the first nine `monomials` of u as its
basis. So the gradient of any volume integral over the union is an integral of that basis over the exposed
part of each unit sphere. Gradients and Hessians are divided by three times the ellipsoid's volume, which
leaves the Newton step as it is.
"""

from abc import ABC, abstractmethod
from functools import lru_cache

import numpy as np
import torch
import torch.nn.functional as F
from scipy.spatial.transform import Rotation
from torch import Tensor

from spheroid.core.fitting.solid.body import Body
from spheroid.core.fitting.solid.ellipsoids import Ellipsoids, monomials
from spheroid.core.fitting.solid.surface import fibonacci_sphere, stratified
from spheroid.core.records.arrays import Floats

_SAMPLES = 24_000
_DIRECTIONS, _FINE_DIRECTIONS = 72, 400
_ROTATIONS = 32
_SEAM_SHARPNESS = 8.0
"""A surface point passes from hidden to exposed over the inverse of this, in another ellipsoid's level."""


class Objective(ABC):
    """Samples of an object and the space round it, in its grid's frame, and a goal for unions."""

    def __init__(self, body: Body, device: torch.device, rng: np.random.Generator) -> None:
        grid = body.grid
        self.device, self.rng, self.voxel, self.volume = device, rng, grid.voxel, grid.volume

        # Importance sampling: unions differ mostly near the object's surface.
        depth = grid.distance.ravel() / grid.voxel
        density = 1 / np.where(depth < 0, 1 + (depth / 4) ** 2, 1 + (depth / 3) ** 2 * (1 + depth / 8))
        chosen = stratified(density, _SAMPLES, rng)
        points = grid.centers(chosen) + (rng.random((_SAMPLES, 3)) - 0.5) * grid.voxel
        self._distances = self.tensor(grid.at(points))
        is_inside, volumes = self._distances < 0, self.tensor(1 / density[chosen])
        self._samples = monomials(self.tensor(points.T))
        self._volumes = (
            torch.stack([volumes * is_inside, volumes * ~is_inside], dim=1) / volumes[is_inside].sum()
        )
        self.interior = self._samples[:, is_inside]
        """The `monomials` `(10, N)` of the samples inside the object. They are densest in its thin parts."""
        self.interior_volumes = self._volumes[is_inside, 0]

    @abstractmethod
    def derivatives(self, unions: Ellipsoids, *, is_fine: bool, stage: float) -> tuple[Tensor, Tensor]:
        """Return the cost's gradient `(P, K, 9)` and a positive Hessian `(P, K, 9, 9)` for P `unions`.

        They are estimated from few samples, unless `is_fine`. The cost sharpens as `stage` goes from 0 to 1.
        """

    @abstractmethod
    def scores(self, unions: Ellipsoids) -> Tensor:
        """Return how good each of P `unions` is, on the scale of an IoU."""

    @abstractmethod
    def constrained(self, unions: Ellipsoids) -> Ellipsoids:
        """Return `unions` scaled to meet the constraints that the cost only penalises."""

    def ious(self, unions: Ellipsoids) -> Tensor:
        """Return an estimate of the volume IoU of each of P `unions`, within the grid."""
        return self._ious(unions, self._volumes)

    def tensor(self, values: Floats) -> Tensor:
        return torch.as_tensor(values, dtype=torch.float32, device=self.device)

    def _ious(self, unions: Ellipsoids, weights: Tensor) -> Tensor:
        """Return the IoUs in which each sample has `weights` `(N, 2)`, inside and outside the object."""
        # One union at a time stays in the cache. The steep ramp is a step that needs no conversion.
        covered = [
            (each @ self._samples).amin(0).mul_(-300).add_(0.5).clamp_(0, 1) @ weights
            for each in unions.quadrics()
        ]
        inside, outside = torch.stack(covered).unbind(1)
        return inside / (1 + outside)

    def _sample_surfaces(self, unions: Ellipsoids, *, is_fine: bool) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """Return points `(P, K, 3, M)`, their exposure `(P, K, M)`, the basis and its outer products."""
        directions, turn = _FINE_DIRECTIONS if is_fine else _DIRECTIONS, self.rng.integers(_ROTATIONS)
        basis, products = (each[turn] for each in _bases(directions, self.device))
        points = unions.map(basis[:, 6:].T)
        exposure = unions.levels_in_others(points).amin(-3).mul_(_SEAM_SHARPNESS).add_(0.5).clamp_(0, 1)
        return points, exposure / directions, basis, products


def active_offsets(
    unions: Ellipsoids, points: Tensor, owners: Tensor, is_active: Tensor
) -> tuple[Tensor, Tensor]:
    """Return each active point's owner `(A,)`, counted over all unions, and its offset `(A, 3)` from it.

    `points` are `monomials` `(10, N)`; `owners` and `is_active` are `(P, N)`.
    """
    candidate, point = is_active.nonzero().T
    rows = candidate * unions.size + owners[is_active]
    return rows, points[6:9].T[point] - unions.center.flatten(0, 1)[rows]


def pull_derivatives(
    unions: Ellipsoids, rows: Tensor, directions: Tensor, force: Tensor, stiffness: Tensor
) -> tuple[Tensor, Tensor]:
    """Return the gradient and Hessian of costs that pull the ellipsoids `rows` `(A,)` outwards.

    Each acts in one of the `directions` `(A, 3)` of its unit ball, with a `force` and a `stiffness` `(A,)`.
    """
    basis = monomials(F.normalize(directions, dim=1).T)[:9].T.contiguous()
    factors = torch.cat([basis * stiffness[:, None], -force[:, None]], dim=1)
    sums = factors.new_zeros((unions.center.shape[:2].numel(), 90))
    sums = sums.index_add_(0, rows, (basis[:, :, None] * factors[:, None]).flatten(1)).view(
        -1, unions.size, 9, 10
    )
    return sums[..., 9], sums[..., :9]


@lru_cache(maxsize=4)
def _bases(directions: int, device: torch.device) -> tuple[Tensor, Tensor]:
    """Return the basis `(R, M, 9)` on R turned lattices of M `directions`, and its products `(R, M, 81)`."""
    turns = Rotation.random(_ROTATIONS, random_state=np.random.default_rng(0)).as_matrix()
    lattices = torch.as_tensor(turns @ fibonacci_sphere(directions).T, dtype=torch.float32, device=device)
    basis = monomials(lattices)[:, :9].mT.contiguous()
    return basis, (basis[..., None] * basis[..., None, :]).flatten(-2)
