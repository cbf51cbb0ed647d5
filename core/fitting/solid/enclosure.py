"""The least volume for a union that contains the whole object, as a collision model must."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from spheroid.core.fitting.solid.body import Body
from spheroid.core.fitting.solid.ellipsoids import Ellipsoids, monomials
from spheroid.core.fitting.solid.objectives import Objective

_SUPPORT_CELLS = 30
"""The search keeps one of the object's points in each cell of its area over this number squared."""
_FORCE, _DAMPING = 0.02, 0.5
_SOFTNESS = (0.03, 0.003)
"""The width of the penalty's onset at the first and last stage, as a share of the ellipsoid's radius."""
_VOLUME_SAMPLES = 600
_CHUNK = 1 << 15
_MAX_BISECTIONS = 20
_SAFETY = 1.0005
"""A factor that covers the rounding of float32."""


class Enclosure(Objective):
    """The union's volume, with a penalty on each of the object's points that lies outside it."""

    def __init__(self, body: Body, device: torch.device, rng: np.random.Generator) -> None:
        super().__init__(body, device, rng)
        grid = body.grid
        self._volume = grid.volume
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

    def derivatives(self, unions: Ellipsoids, directions: int, stage: float) -> tuple[Tensor, Tensor]:
        _, exposure, basis, _ = self._sample_surfaces(unions, directions)
        support = self._fine if len(unions.center) == 1 else self._coarse
        levels, owners = _owners(unions, unions.quadrics() @ support)
        softness = _SOFTNESS[0] * (_SOFTNESS[1] / _SOFTNESS[0]) ** stage
        candidate, point = (levels > -12 * softness).nonzero().T
        rows = candidate * unions.size + owners[candidate, point]
        inverse = torch.linalg.inv_ex(unions.matrix).inverse.flatten(0, 1)[rows]
        unit = (inverse * (support[6:9].T[point] - unions.center.flatten(0, 1)[rows])[:, None]).sum(-1)
        radius = unit.norm(dim=1, keepdim=True)
        contact, excess = monomials((unit / radius).T)[:9].T, (radius - 1) / softness
        # Each row is a contact's basis times its stiffness and, in the last column, its force.
        factors = torch.cat([contact * excess.sigmoid() / softness, F.softplus(excess)], dim=1) * _FORCE
        sums = factors.new_zeros((unions.center.shape[:2].numel(), 9, 10))
        sums = sums.index_add_(0, rows, contact[:, :, None] * factors[:, None]).unflatten(
            0, (-1, unions.size)
        )
        hessian = sums[..., :9] + _DAMPING * torch.eye(9, device=self.device)
        return exposure @ basis - sums[..., 9], hessian

    def scores(self, unions: Ellipsoids) -> Tensor:
        levels, owners = _owners(unions, unions.quadrics() @ self._coarse)
        highest = torch.zeros_like(unions.center[..., 0]).scatter_reduce_(1, owners, levels, "amax")
        return self._volume / unions.scaled((1 + highest).sqrt()).volume_samples(_VOLUME_SAMPLES)[1].sum(
            (1, 2)
        )

    def constrained(self, unions: Ellipsoids) -> Ellipsoids:
        """Return one union, grown until it contains every point, inner voxel and triangle of the object."""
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


def _one_per_cell(points: np.ndarray, side: float) -> np.ndarray:
    """Return the first of `points` `(N, 3)` in each cube of this `side`."""
    cells = np.floor(points / side).astype(np.int64)
    return points[np.unique(cells @ [1, 2**20, 2**40], return_index=True)[1]]


def _owners(unions: Ellipsoids, levels: Tensor) -> tuple[Tensor, Tensor]:
    """Return each point's level in the ellipsoid that holds it best, and which that is, of `(..., K, N)`."""
    owners = (levels * unions.volumes[..., None] ** (1 / 3)).min(-2).indices
    return levels.gather(-2, owners[..., None, :])[..., 0, :], owners


def _radii(union: Ellipsoids, groups: Tensor) -> Tensor:
    """Return the factor `(K, N)` by which each ellipsoid must grow to hold each of `groups` `(N, G, 3)`."""
    unit = (groups.flatten(0, 1) - union.center[:, None]) @ torch.linalg.inv_ex(union.matrix).inverse.mT
    return unit.norm(dim=-1).view(union.size, *groups.shape[:2]).amax(-1)


def _grown(union: Ellipsoids, groups: Tensor) -> Ellipsoids:
    """Return `union` grown so that each of the `groups` of points `(N, G, 3)` lies within one ellipsoid."""
    for chunk in groups.split(_CHUNK):
        levels, owners = _owners(union, _radii(union, chunk) ** 2 - 1)
        highest = torch.zeros_like(union.center[:, 0]).scatter_reduce_(0, owners, levels, "amax")
        union = union.scaled((1 + highest).sqrt())
    return union


def _bisected(triangles: Tensor) -> Tensor:
    """Return the halves `(2T, 3, 3)` of `triangles`, each cut through the middle of its longest edge."""
    longest = (triangles.roll(-1, 1) - triangles).norm(dim=-1).argmax(1, keepdim=True)
    order = (longest + torch.arange(3, device=triangles.device)) % 3
    a, b, c = triangles.take_along_dim(order[..., None], 1).unbind(1)
    return torch.cat([torch.stack([end, (a + b) / 2, c], dim=1) for end in (a, b)])
