"""The least volume for a union that contains the whole object, as a collision model must."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from spheroid.core.fitting.solid.body import Body
from spheroid.core.fitting.solid.ellipsoids import Ellipsoids, monomials
from spheroid.core.fitting.solid.neighbourhoods import cell_indices
from spheroid.core.fitting.solid.objective import Objective, active_offsets, pull_derivatives
from spheroid.core.records.arrays import Floats

_SUPPORT_CELLS = 30
"""The search keeps one of the object's points in each cell of its area over this number squared."""
_FORCE, _DAMPING = 0.005, 2.0
_SOFTNESS = (0.02, 0.002)
"""The width of the penalty's onset at the first and last stage, as a share of the ellipsoid's radius."""
_VOLUME_SAMPLES = 600
_CHUNK = 1 << 15
_MAX_BISECTIONS = 20
_SAFETY = 1.002
"""A factor that covers rounding, and the chords of an exported mesh, which lie within the ellipsoid."""


class Enclosure(Objective):
    """The union's volume, with a penalty on each of the object's points that lies outside it."""

    def __init__(self, body: Body, device: torch.device, rng: np.random.Generator) -> None:
        super().__init__(body, device, rng)
        grid = body.grid
        vertices, samples = grid.to_local(body.points), grid.to_local(body.surface.points)
        inside = grid.centers(np.flatnonzero(grid.distance < -grid.voxel))
        self._points = [self.tensor(each) for each in (vertices, samples, inside)]
        self._triangles = self.tensor(vertices[body.mesh.triangles] if body.mesh else np.zeros((0, 3, 3)))

        cell = np.sqrt(body.surface.areas.sum()) / _SUPPORT_CELLS
        surface = np.vstack([vertices, samples])
        self._coarse, self._fine = (
            monomials(
                self.tensor(np.vstack([_one_per_cell(surface, side), _one_per_cell(inside, 2 * side)]).T)
            )
            for side in (cell, cell / 4)
        )

    def derivatives(self, unions: Ellipsoids, *, is_fine: bool, stage: float) -> tuple[Tensor, Tensor]:
        _, exposure, basis, _ = self._sample_surfaces(unions, is_fine=is_fine)
        support = self._fine if is_fine else self._coarse
        levels, owners = _owners(unions, unions.quadrics() @ support)
        softness = _SOFTNESS[0] * (_SOFTNESS[1] / _SOFTNESS[0]) ** stage
        is_near = levels > -12 * softness
        excess = ((1 + levels[is_near]).clamp_min(0).sqrt() - 1) / softness
        force, stiffness = _FORCE * F.softplus(excess), _FORCE * excess.sigmoid() / softness
        rows, offsets = active_offsets(unions, support, owners, is_near)
        inverse = unions.inverse().flatten(0, 1)[rows]
        gradient, hessian = pull_derivatives(
            unions, rows, (inverse * offsets[:, None]).sum(-1), force, stiffness
        )
        return gradient + exposure @ basis, hessian + _DAMPING * torch.eye(9, device=self.device)

    def scores(self, unions: Ellipsoids) -> Tensor:
        tight = _tightened(unions, unions.quadrics() @ self._coarse, -0.5)
        return self.volume / tight.volume_samples(_VOLUME_SAMPLES)[1].sum((1, 2))

    def constrained(self, unions: Ellipsoids) -> Ellipsoids:
        """Return one union, grown until it contains every point, inner voxel and triangle of the object."""
        unions = _tightened(unions, unions.quadrics() @ self._fine, -0.1)
        for points in self._points:
            unions = _grown(unions, points[:, None])
        # An ellipsoid is convex, so it contains a triangle if it contains the corners.
        triangles = self._triangles
        for _ in range(_MAX_BISECTIONS):
            is_out = torch.cat([_radii(unions, each).amin(0) > 1 for each in triangles.split(_CHUNK)])
            triangles = triangles[is_out]
            if not 0 < len(triangles) < 4 * _CHUNK:
                break
            triangles = _bisected(triangles)
        unions = _grown(unions, triangles)
        return Ellipsoids(unions.center, unions.matrix * _SAFETY)


def _one_per_cell(points: Floats, side: float) -> Floats:
    """Return the first of `points` `(N, 3)` in each cube of this `side`."""
    return points[np.unique(cell_indices(points, side), return_index=True)[1]]


def _owners(unions: Ellipsoids, levels: Tensor) -> tuple[Tensor, Tensor]:
    """Return each point's level in the ellipsoid that holds it best, and which that is, of `(..., K, N)`."""
    owners = (levels * unions.volumes[..., None] ** (1 / 3)).min(-2).indices
    return levels.gather(-2, owners[..., None, :])[..., 0, :], owners


def _tightened(unions: Ellipsoids, levels: Tensor, least: float) -> Ellipsoids:
    """Return `unions` with each ellipsoid scaled to its own points' highest `levels`, or to `least`."""
    levels, owners = _owners(unions, levels)
    highest = torch.full_like(unions.center[..., 0], least).scatter_reduce_(-1, owners, levels, "amax")
    return unions.scaled((1 + highest).sqrt())


def _radii(union: Ellipsoids, groups: Tensor) -> Tensor:
    """Return the factor `(K, N)` by which each ellipsoid must grow to hold each of `groups` `(N, G, 3)`."""
    unit = (groups.flatten(0, 1) - union.center[:, None]) @ union.inverse().mT
    return unit.square().sum(-1).sqrt().view(union.size, *groups.shape[:2]).amax(-1)


def _grown(union: Ellipsoids, groups: Tensor) -> Ellipsoids:
    """Return `union` grown so that each of the `groups` of points `(N, G, 3)` lies within one ellipsoid."""
    for chunk in groups.split(_CHUNK):
        union = _tightened(union, _radii(union, chunk) ** 2 - 1, 0)
    return union


def _bisected(triangles: Tensor) -> Tensor:
    """Return the halves `(2T, 3, 3)` of `triangles`, each cut through the middle of its longest edge."""
    longest = (triangles.roll(-1, 1) - triangles).norm(dim=-1).argmax(1, keepdim=True)
    order = (longest + torch.arange(3, device=triangles.device)) % 3
    a, b, c = triangles.take_along_dim(order[..., None], 1).unbind(1)
    return torch.cat([torch.stack([end, (a + b) / 2, c], dim=1) for end in (a, b)])
