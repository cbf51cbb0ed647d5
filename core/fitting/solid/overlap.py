"""The goal of looking like the object: a high volume IoU, with no part left out and none sticking out."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from spheroid.core.fitting.solid.body import Body
from spheroid.core.fitting.solid.ellipsoids import Ellipsoids, monomials, packed, quadratic_forms
from spheroid.core.fitting.solid.objective import Objective, active_offsets, pull_derivatives

_DAMPING = 0.02
_LEAST_STIFFNESS = 3.0
"""Keeps a sample from asking for a long step, as one beyond the end of a rod would."""
_EXCESS_COST = 0.9
"""The cost of volume outside the object over the gain of volume inside. At the best IoU it equals the IoU."""
_SURFACE_SAMPLES, _SURFACE_BATCHES = 2000, 8
_GAP_COST, _GAP_FLOOR = 0.011, 1.5e-4
"""The score falls by the first times log(1 + mean gap / the second)."""
_SPIKE_COST = 0.15
"""Steps also pay this for each end of a longest axis, times its overhang over the object's length."""
_FLOATING_COST = 0.006
"""The cost of an ellipsoid that touches no other, such as a hoof without a shin."""
_TOLERANCE = 0.01
"""The gap that costs nothing, over the square root of the object's area."""
_SOFT_MARGIN, _HARD_MARGIN = 0.04, 0.049
"""How far beyond the object's bounding box a penalty begins, and no ellipsoid reaches, over its length."""
_BOX_STIFFNESS = 20.0
_CONTACT = 0.02
"""A side of the box stiffens the step when it is within this share of the ellipsoid's radius."""


class Overlap(Objective):
    """The volume IoU, less a cost for the gaps between the object's surface and the union.

    Legs and ears have little volume but leave long gaps. That cost is logarithmic, so a few ellipsoids go to
    the bulk, and further ones to the parts. Volume far outside the object counts more, and so do tips.
    """

    def __init__(self, body: Body, device: torch.device, rng: np.random.Generator) -> None:
        super().__init__(body, device, rng)
        grid, surface, (low, high) = body.grid, body.surface, body.bounds
        self._grid = self.tensor(grid.distance.T)[None, None].contiguous()
        self._half_sides = self.tensor(grid.half_sides)
        self._size = float(np.sqrt(surface.areas.sum()))
        self._weights = self._volumes * self._overhang_weights(self._distances)[:, None]
        samples = grid.to_local(surface.points[:: len(surface.points) // _SURFACE_SAMPLES])
        self._surface = monomials(self.tensor(samples[grid.at(samples) < 2 * grid.voxel + surface.spacing].T))
        self._normals = self.tensor(np.vstack([grid.axes.T, -grid.axes.T]))
        self._offsets = self.tensor(np.r_[high - grid.origin, grid.origin - low])
        self._box_length = float((high - low).max())

    def derivatives(self, unions: Ellipsoids, *, is_fine: bool, stage: float) -> tuple[Tensor, Tensor]:
        inverse = unions.inverse()
        gradients, hessians = zip(
            self._volume_derivatives(unions, inverse, is_fine=is_fine, stage=stage),
            self._gap_derivatives(unions, inverse, 2 if is_fine else _SURFACE_BATCHES),
            self._spike_derivatives(unions),
            self._box_derivatives(unions),
            strict=True,
        )
        return torch.stack(gradients).sum(0), torch.stack(hessians).sum(0)

    def scores(self, unions: Ellipsoids) -> Tensor:
        unions = self.constrained(unions)
        gaps = self._gaps(unions, unions.inverse(), self._surface)[0]
        gap_costs = _GAP_COST * (_huber(gaps).mean(1) / _GAP_FLOOR).log1p()
        enters = unions.levels_in_others(self._sample_surfaces(unions, is_fine=False)[0]).amin(-1) < 0
        floating = (~(enters | enters.mT).any(-1)).sum(-1) * (unions.size > 1)
        return self._ious(unions, self._weights) - gap_costs - _FLOATING_COST * floating

    def constrained(self, unions: Ellipsoids) -> Ellipsoids:
        supports, room = self._supports(unions, _HARD_MARGIN)
        return unions.scaled((room / supports.norm(dim=-1)).amin(-1).clamp(0.01, 1))

    def _volume_derivatives(
        self, unions: Ellipsoids, inverse: Tensor, *, is_fine: bool, stage: float
    ) -> tuple[Tensor, Tensor]:
        """Iteratively reweighted least squares on the signed distance, whose smoothed sign is the force."""
        points, exposure, basis, products = self._sample_surfaces(unions, is_fine=is_fine)
        distance = self._distances_at(points.mT)
        weight = self._overhang_weights(distance)
        radius = (packed(inverse @ inverse.mT) @ basis[:, :6].T).rsqrt_()
        slope = (distance * distance + (1.5 * self.voxel * 0.2**stage) ** 2).rsqrt_()
        force = distance * slope * ((1 + _EXCESS_COST) / 2) - (1 - _EXCESS_COST) / 2
        stiffness = (slope * radius + _LEAST_STIFFNESS * weight) * weight
        hessian = ((exposure * stiffness) @ products).unflatten(-1, (9, 9))
        hessian.diagonal(dim1=-2, dim2=-1).add_(_DAMPING / 9 * stiffness.mean(-1, keepdim=True))
        return (exposure * weight * force) @ basis, hessian

    def _gap_derivatives(self, unions: Ellipsoids, inverse: Tensor, batches: int) -> tuple[Tensor, Tensor]:
        """The pull of one of this many `batches` of the object's surface, each on its nearest ellipsoid."""
        samples = self._surface[:, self.rng.integers(batches) :: batches].contiguous()
        gaps, owners = self._gaps(unions, inverse, samples)
        weight = _GAP_COST / (_GAP_FLOOR + _huber(gaps).mean(1, keepdim=True)) / samples.shape[1]
        rows, offsets = active_offsets(unions, samples, owners, gaps > 0)
        form, matrix = (each.flatten(0, 1)[rows] for each in (inverse.mT @ inverse, unions.matrix))
        normals = F.normalize(torch.stack([offsets, (form * offsets[:, None]).sum(-1)]), dim=-1)
        supports = (matrix * normals[..., None]).sum(-2)
        first, second = (normals * offsets).sum(-1) - supports.norm(dim=-1)
        support = torch.where((first > second)[:, None], supports[0], supports[1])
        gaps, radii = gaps[gaps > 0], support.norm(dim=-1) / self._size
        slope = (
            (weight * self.volume / 3 / unions.volumes).flatten()[rows]
            * radii
            / (_huber(gaps) + 2 * _TOLERANCE)
        )
        return pull_derivatives(unions, rows, support, slope * gaps, slope * radii)

    def _spike_derivatives(self, unions: Ellipsoids) -> tuple[Tensor, Tensor]:
        """The push on tips that stick out, which have too little volume to be held back by that."""
        longest = torch.linalg.eigh(unions.matrix.mT @ unions.matrix).eigenvectors[..., 2:]
        directions = torch.cat([longest, -longest], dim=-1)
        spikes = (self._distances_at(unions.map(directions).mT) / self._box_length - _TOLERANCE).clamp_min_(0)
        radii = (unions.matrix @ directions).norm(dim=-2) / self._box_length
        slope = (
            _SPIKE_COST
            * self.volume
            / 3
            / unions.volumes[..., None]
            * radii
            / (_huber(spikes) + 2 * _TOLERANCE)
        )
        basis = monomials(directions)[..., :9, :] * (spikes > 0)[..., None, :]
        return (basis * (slope * spikes)[..., None, :]).sum(-1), (
            basis * (slope * radii)[..., None, :]
        ) @ basis.mT

    def _box_derivatives(self, unions: Ellipsoids) -> tuple[Tensor, Tensor]:
        """The push of a quadratic penalty on reaching beyond the bounding box and its margin."""
        supports, room = self._supports(unions, _SOFT_MARGIN)
        reach = supports.norm(dim=-1)
        excess, contact = 1 - room / reach, monomials((supports / reach[..., None]).mT)[..., :9, :]
        gradient = (contact * excess.clamp(0, 1)[..., None, :]).sum(-1)
        hessian = (contact * (excess > -_CONTACT)[..., None, :]) @ contact.mT
        return _BOX_STIFFNESS * gradient, _BOX_STIFFNESS * hessian

    def _gaps(self, unions: Ellipsoids, inverse: Tensor, samples: Tensor) -> tuple[Tensor, Tensor]:
        """Return each sample's scaled distance `(P, N)` from the union beyond the tolerance, and its owner.

        The distance is that from the farther of two tangent planes: the one normal to the ellipsoid's
        gradient at the sample, and the one normal to the sample's offset from the centre.
        """
        identity = torch.eye(3, device=self.device).expand_as(inverse)
        maps = torch.stack([inverse, inverse.mT @ inverse, identity, unions.matrix.mT])
        radius, slope, length, support = (
            (quadratic_forms(maps, unions.center) @ samples).clamp_min_(1e-9).sqrt_()
        )
        gaps, owners = torch.maximum(radius * (radius - 1) / slope, length - support / length).min(1)
        return (gaps / self._size - _TOLERANCE).clamp_min_(0), owners

    def _distances_at(self, points: Tensor) -> Tensor:
        """Return the signed distances `(...)` of `points` `(..., 3)` from the object."""
        places = (points / self._half_sides).reshape(1, 1, 1, -1, 3)
        return F.grid_sample(self._grid, places, align_corners=True, padding_mode="border").view(
            points.shape[:-1]
        )

    def _overhang_weights(self, distances: Tensor) -> Tensor:
        """Return how much volume counts at these signed `distances` from the object."""
        return (distances / (1.5 * _TOLERANCE * self._size)).clamp_(0, 3).square_().add_(1)

    def _supports(self, unions: Ellipsoids, margin: float) -> tuple[Tensor, Tensor]:
        """Return the box's normals `(P, K, 6, 3)` in each unit ball, and each centre's room `(P, K, 6)`."""
        room = self._offsets + margin * self._box_length - unions.center @ self._normals.T
        return self._normals @ unions.matrix, room


def _huber(gaps: Tensor) -> Tensor:
    """Return the pseudo-Huber loss of `gaps`: quadratic up to about twice the tolerance, and then linear."""
    return (gaps**2 + (2 * _TOLERANCE) ** 2).sqrt_() - 2 * _TOLERANCE
