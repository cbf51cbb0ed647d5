"""What a union of ellipsoids is optimised for: to overlap the object, or to enclose it tightly.

A step moves each ellipsoid by u -> u + S u + t in its own unit ball, with S symmetric. The surface at u then
advances by uᵀSu + u·t, which is linear in the nine parameters, with the first nine `monomials` of u as its
basis. So the gradient of any volume integral over the union is an integral of that basis over the exposed
part of each unit sphere. Gradients and Hessians are divided by the ellipsoid's volume, which leaves the
Newton step as it is.
"""

from abc import ABC, abstractmethod
from functools import lru_cache

import numpy as np
import torch
import torch.nn.functional as F
from scipy import ndimage
from scipy.spatial.transform import Rotation
from torch import Tensor

from spheroid.core.fitting.solid.body import Body
from spheroid.core.fitting.solid.ellipsoids import Ellipsoids, monomials, packed
from spheroid.core.fitting.solid.surface import fibonacci_sphere
from spheroid.core.records.arrays import Floats

_SAMPLES = 24_000
_ROTATIONS = 32
_SEAM_SHARPNESS = 8.0
"""A surface point passes from hidden to exposed over the inverse of this, in another ellipsoid's level."""
_DAMPING = 0.02
_EXCESS_COST = 0.9
"""The cost of volume outside the object over the gain of volume inside. At the best IoU it equals the IoU."""
_MAX_THIN_WEIGHT = 3.0
_THIN_WINDOW = 0.45
"""The side of the window in which a thin part fills little, over the cube root of the object's volume."""
_SOFT_MARGIN, _HARD_MARGIN = 0.04, 0.049
"""How far beyond the object's bounding box a penalty begins, and no ellipsoid reaches, over its length."""
_BOX_STIFFNESS = 20.0
_CONTACT = 0.02
"""A constraint stiffens the step when it is within this share of the ellipsoid's radius."""


class Objective(ABC):
    """Weighted samples of an object and the space round it, in its grid's frame, and a goal for unions."""

    def __init__(self, body: Body, device: torch.device, rng: np.random.Generator) -> None:
        grid = body.grid
        self.device, self.rng, self.voxel, self.length = device, rng, grid.voxel, grid.volume ** (1 / 3)
        filled = ndimage.uniform_filter(
            (grid.distance < 0).astype(np.float32),
            _THIN_WINDOW * self.length / grid.voxel + 1,
            mode="constant",
        )
        typical = np.median(filled[np.abs(grid.distance) < grid.voxel])
        importance = np.clip(0.8 * typical / (filled + 1e-3), 1, _MAX_THIN_WEIGHT)
        self._fields = self.tensor(np.stack([grid.distance.T, importance.T]))[None].contiguous()
        self._half_sides = self.tensor((np.array(grid.distance.shape) - 1) / 2 * grid.voxel)

        # Importance sampling: unions differ mostly near the object's surface.
        depth = grid.distance.ravel() / grid.voxel
        density = 1 / np.where(depth < 0, 1 + (depth / 4) ** 2, 1 + (depth / 3) ** 2 * (1 + depth / 8))
        cumulative = np.cumsum(density, dtype=float)
        chosen = np.searchsorted(
            cumulative, (np.arange(_SAMPLES) + rng.random(_SAMPLES)) / _SAMPLES * cumulative[-1]
        )
        points = self.tensor(grid.centers(chosen) + (rng.random((_SAMPLES, 3)) - 0.5) * grid.voxel)
        distance, weights = self._look_up(points)
        is_inside, volumes = distance < 0, self.tensor(1 / density[chosen])
        shares = torch.stack([volumes * is_inside, volumes * ~is_inside], dim=1)
        self._monomials = monomials(points.T)
        self._volumes = shares / shares[:, 0].sum()
        self._weights = shares * weights[:, None] / (shares[:, 0] @ weights)
        self.interior = self._monomials[:, is_inside]
        """The `monomials` `(10, N)` of the samples inside the object."""
        self.interior_weights = self._weights[is_inside, 0]

    @abstractmethod
    def derivatives(self, unions: Ellipsoids, directions: int, stage: float) -> tuple[Tensor, Tensor]:
        """Return the cost's gradient `(P, K, 9)` and a positive Hessian `(P, K, 9, 9)` for P `unions`.

        Each ellipsoid is sampled in that many `directions`. The cost sharpens as `stage` goes from 0 to 1.
        """

    @abstractmethod
    def scores(self, unions: Ellipsoids) -> Tensor:
        """Return how good each of P `unions` is, from 0 to 1."""

    @abstractmethod
    def constrained(self, unions: Ellipsoids) -> Ellipsoids:
        """Return `unions` scaled to meet the constraints that the cost only penalises."""

    def ious(self, unions: Ellipsoids) -> Tensor:
        """Return an estimate of the plain volume IoU of each of P `unions`, within the grid."""
        return self._ious(unions, self._volumes)

    def contributions(self, union: Ellipsoids) -> Tensor:
        """Return the weighted share `(K,)` of the object that each ellipsoid alone covers."""
        covers = (union.quadrics() @ self.interior < 0).float()
        return (covers * (covers.sum(0) == 1)) @ self.interior_weights

    def tensor(self, values: Floats) -> Tensor:
        return torch.as_tensor(values, dtype=torch.float32, device=self.device)

    def _ious(self, unions: Ellipsoids, weights: Tensor) -> Tensor:
        # One union at a time stays in the cache. The steep ramp is a step that needs no conversion.
        covered = [
            (each @ self._monomials).amin(0).mul_(-300).add_(0.5).clamp_(0, 1) for each in unions.quadrics()
        ]
        inside, outside = (torch.stack(covered) @ weights).T
        return inside / (1 + outside)

    def _look_up(self, points: Tensor) -> Tensor:
        """Return the signed distance and the weight `(2, ...)` at `points` `(..., 3)`."""
        places = (points / self._half_sides).reshape(1, 1, 1, -1, 3)
        values = F.grid_sample(self._fields, places, align_corners=True, padding_mode="border")
        return values.reshape(2, *points.shape[:-1])

    def _sample_surfaces(self, unions: Ellipsoids, directions: int) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """Return points `(P, K, 3, M)`, their exposure `(P, K, M)`, the basis and its outer products."""
        turn = self.rng.integers(_ROTATIONS)
        basis, products = (each[turn] for each in _bases(directions, self.device))
        points = unions.map(basis[:, 6:].T)
        exposure = unions.levels_in_others(points).amin(-3).mul_(_SEAM_SHARPNESS).add_(0.5).clamp_(0, 1)
        return points, exposure / directions, basis, products


class Overlap(Objective):
    """The volume IoU, in which thin parts weigh more, for unions within the object's bounding box."""

    def __init__(self, body: Body, device: torch.device, rng: np.random.Generator) -> None:
        super().__init__(body, device, rng)
        grid, (low, high) = body.grid, body.bounds
        self._normals = self.tensor(np.vstack([grid.axes.T, -grid.axes.T]))
        self._offsets = self.tensor(np.r_[high - grid.origin, grid.origin - low])
        self._box_length = float((high - low).max())

    def derivatives(self, unions: Ellipsoids, directions: int, stage: float) -> tuple[Tensor, Tensor]:
        # Iteratively reweighted least squares on the signed distance, whose smoothed sign is the force.
        points, exposure, basis, products = self._sample_surfaces(unions, directions)
        distance, weight = self._look_up(points.mT)
        inverse = torch.linalg.inv_ex(unions.matrix).inverse
        radius = (packed(inverse @ inverse.mT) @ basis[:, :6].T).rsqrt_()
        softness = 1.5 * self.voxel * 0.2**stage
        slope = (distance * distance + softness**2).rsqrt_()
        force = distance * slope * ((1 + _EXCESS_COST) / 2) - (1 - _EXCESS_COST) / 2
        stiffness = slope * radius * weight
        gradient = (exposure * weight * force) @ basis
        hessian = ((exposure * stiffness) @ products).unflatten(-1, (9, 9))
        hessian.diagonal(dim1=-2, dim2=-1).add_(_DAMPING / 9 * stiffness.mean(-1, keepdim=True))

        supports, room = self._supports(unions, _SOFT_MARGIN)
        reach = supports.norm(dim=-1)
        excess, contact = 1 - room / reach, monomials((supports / reach[..., None]).mT)[..., :9, :]
        gradient += _BOX_STIFFNESS * (contact * excess.clamp(0, 1)[..., None, :]).sum(-1)
        hessian += _BOX_STIFFNESS * (contact * (excess > -_CONTACT)[..., None, :]) @ contact.mT
        return gradient, hessian

    def scores(self, unions: Ellipsoids) -> Tensor:
        return self._ious(self.constrained(unions), self._weights)

    def constrained(self, unions: Ellipsoids) -> Ellipsoids:
        supports, room = self._supports(unions, _HARD_MARGIN)
        return unions.scaled((room / supports.norm(dim=-1)).amin(-1).clamp(0.01, 1))

    def _supports(self, unions: Ellipsoids, margin: float) -> tuple[Tensor, Tensor]:
        """Return the box's normals `(P, K, 6, 3)` in each unit ball, and each centre's room `(P, K, 6)`."""
        room = self._offsets + margin * self._box_length - unions.center @ self._normals.T
        return self._normals @ unions.matrix, room


@lru_cache(maxsize=4)
def _bases(directions: int, device: torch.device) -> tuple[Tensor, Tensor]:
    """Return the basis `(R, M, 9)` on R turned lattices of M `directions`, and its products `(R, M, 81)`."""
    turns = Rotation.random(_ROTATIONS, random_state=np.random.default_rng(0)).as_matrix()
    lattices = torch.as_tensor(turns @ fibonacci_sphere(directions).T, dtype=torch.float32, device=device)
    basis = monomials(lattices)[:, :9].mT.contiguous()
    return basis, (basis[..., None] * basis[..., None, :]).flatten(-2)
