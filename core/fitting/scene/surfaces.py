"""Batches of surfaces of mixed kinds: their distances, their noise, and robust fits to samples of points."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from spheroid.core.fitting.shapes.base import Moments, OrientedPoints, Pose, Primitive
from spheroid.core.records.arrays import Floats, Integers

_KERNEL_WIDTH = 2.0
"""In sigmas, of the Gaussian kernel that weights residuals in a robust fit."""
_DEGREES_OF_FREEDOM = 4
"""Of the Student's t distribution that a rough cloud's residuals follow."""
_RADIUS_RANGE = 0.01, 200.0
"""Over the spread of the points that are fitted."""
_MIN_RADIUS_SIGMAS = 4
"""A smaller radius than this many sigmas describes a solid, not a surface."""
_PARAMETER_PRICES = 0.02, 0.08
"""Nats for each point and each parameter beyond a plane's, in a smooth and in a rough cloud."""
_UNWANTED_HANDICAP = 0.3
"""Nats for each point on a curved kind that the user did not ask for."""


class Surfaces(NamedTuple):
    """H surfaces, in scaled units. The fields are `(H, 1)` unless stated."""

    kind: Tensor
    """`(H,)`: an index into `SurfaceModel.primitives`, or -1 for a fit that is no surface."""
    origin: Tensor
    axes: Tensor
    size: Tensor
    """With `origin` and `axes`, a `Pose`. It is padded to `(H, 3)`."""
    sigma: Tensor
    min_sigma: Tensor
    center: Tensor
    """`(H, 3)`: the centroid of the points that it was fitted to."""
    spread: Tensor
    """Their RMS distance from `center`."""

    @property
    def total(self) -> int:
        return len(self.kind)

    def select(self, rows: Tensor | np.ndarray | slice) -> "Surfaces":
        """Return the surfaces at `rows`, which are indices or a mask."""
        if isinstance(rows, np.ndarray):
            rows = torch.from_numpy(rows).to(self.kind.device)
        return Surfaces(*(field[rows] for field in self))

    def to(self, device: torch.device) -> "Surfaces":
        return Surfaces(*(field.to(device) for field in self))

    def pose(self, primitive: Primitive) -> Pose:
        """Return the poses of surfaces that are all of one kind."""
        return Pose(self.origin, self.axes, self.size[:, : primitive.sizes])

    def local_pose(self, primitive: Primitive) -> Pose:
        """Return the poses, all of one kind, in units of their own spread and relative to their centre."""
        size = self.size[:, : primitive.sizes].clone()
        size[:, : primitive.radii] /= self.spread
        return Pose((self.origin - self.center) / self.spread, self.axes, size)

    def at_local_pose(self, primitive: Primitive, pose: Pose, sigma: Tensor) -> "Surfaces":
        """Return the surfaces with a pose and a sigma that are given in the units of `local_pose`."""
        size = F.pad(pose.size, (0, 3 - primitive.sizes))
        size[:, : primitive.radii] *= self.spread
        origin = pose.origin * self.spread + self.center
        return self._replace(origin=origin, axes=pose.axes, size=size, sigma=sigma * self.spread)

    def assign(self, rows: Tensor, other: "Surfaces") -> None:
        """Overwrite the surfaces at `rows`."""
        for field, values in zip(self, other, strict=True):
            field[rows] = values

    @staticmethod
    def join(batches: Sequence["Surfaces"]) -> "Surfaces":
        return Surfaces(*map(torch.cat, zip(*batches, strict=True)))

    @staticmethod
    def none(device: torch.device) -> "Surfaces":
        shapes = (3,), (3, 3), (3,), (1,), (1,), (3,), (1,)
        fields = (torch.zeros(0, *shape, dtype=torch.float64, device=device) for shape in shapes)
        return Surfaces(torch.zeros(0, dtype=torch.long, device=device), *fields)


@dataclass(frozen=True)
class SurfaceModel:
    """The kinds of surface, the user's constraints on them, and the distribution of residuals."""

    primitives: Sequence[Primitive]
    wanted: Sequence[bool]
    """Whether each kind is reported. The others only take their points away from those that are."""
    noise: float | None
    radius_limits: tuple[float, float]
    min_sigma: float = 0.0
    is_rough: bool = False
    """Whether objects depart from their ideal shapes by more than the noise, as real ones do."""

    @property
    def band(self) -> float:
        """The distance, in sigmas, beyond which a point cannot belong to a surface."""
        return 6.0 if self.is_rough else 3.5

    def parameters(self, kind: Integers) -> Integers:
        counts: Integers = np.array([each.parameters for each in self.primitives])[kind]
        return counts

    def handicap(self, kind: Integers) -> Floats:
        """Return the nats that each point pays to lie on a surface of each `kind`.

        On a real object every parameter gains a little at every point, so parameters have a price per point.
        """
        others = [
            each.radii and not wanted for each, wanted in zip(self.primitives, self.wanted, strict=True)
        ]
        price = _PARAMETER_PRICES[self.is_rough] * (self.parameters(kind) - 3)
        nats: Floats = price + _UNWANTED_HANDICAP * np.array(others)[kind]
        return nats

    def log_density(self, standardized: Floats, sigma: Floats) -> Floats:
        """Return the log density of residuals, given in units of `sigma`."""
        squares, freedom = standardized**2, _DEGREES_OF_FREEDOM
        penalty = (freedom + 1) * np.log1p(squares / freedom) if self.is_rough else squares
        density: Floats = -np.log(math.sqrt(2 * math.pi) * sigma) - penalty / 2
        return density

    def residual_weights(self, standardized: Floats) -> Floats:
        """Return the weights under which least squares maximises `log_density`, up to a factor."""
        return 1 / (1 + self.is_rough * standardized**2 / _DEGREES_OF_FREEDOM)

    def by_kind(self, kind: Tensor) -> Iterator[tuple[Primitive, Tensor]]:
        """Yield each primitive that occurs in `kind`, with its rows."""
        for index in kind.unique().tolist():
            yield self.primitives[index], (kind == index).nonzero()[:, 0]

    def distances(self, surfaces: Surfaces, owner: Tensor, points: Tensor) -> Tensor:
        """Return the signed distances `(P, K)` of points `(P, 3, K)` from the surfaces `owner` `(P,)`."""
        distance = points.new_empty(len(points), points.shape[2])
        for primitive, rows in self.by_kind(surfaces.kind[owner]):
            own = owner[rows]
            local = surfaces.axes[own] @ points[rows].sub_(surfaces.origin[own, :, None])
            distance[rows] = primitive.distance(surfaces.size[own, : primitive.sizes], local)
        return distance

    def distances_and_normals(
        self, surfaces: Surfaces, owner: Tensor, points: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Return `distances`, and their gradients `(P, 3, K)` by finite differences."""
        steps = 1e-7 * torch.eye(3, 4, dtype=points.dtype, device=points.device)
        distance = self.distances(surfaces, owner, (points[:, :, None] + steps[:, :, None]).flatten(2))
        distance = distance.view(len(points), 4, points.shape[2])
        return distance[:, 3], (distance[:, :3] - distance[:, 3:]) / 1e-7

    def propose(
        self, points: Tensor, rounding: Tensor, is_narrow: Tensor, steps: int = 5
    ) -> tuple[Surfaces, Tensor]:
        """Fit every kind to each sample `(H, 3, K)`. Return the best fits, and their scores `(H,)` in nats.

        A fit that `is_narrow` starts on the layer of the sample's first point, and the others on all of it.
        """
        count, _, size = points.shape
        empty, unit = self._around(points, rounding)
        sample, batches, scores = _with_normals(unit), [], []
        for index, primitive in enumerate(self.primitives):
            pose = self._within_limits(primitive, primitive.estimate(sample), empty.spread)
            distance = primitive.distance(pose.size, pose.axes.bmm(unit - pose.origin[:, :, None]))
            offset = distance[:, :1].where(is_narrow[:, None], distance.mean(1, keepdim=True))
            deviations = (distance - offset).abs_().sort(1).values
            sigma = deviations[:, size * 3 // 10].where(is_narrow, deviations[:, size * 7 // 10])[:, None]
            start = empty._replace(kind=empty.kind + index).at_local_pose(primitive, pose, sigma)
            fitted, standardized = self._fit(primitive, start, unit, steps, offset)
            signal = (fitted.spread / fitted.sigma).log_().clamp_min_(1)
            gain = (signal - standardized.square_() / 2).clamp_min_(0)
            share = (gain > 0).to(gain).mean(1)
            score = gain.sum(1) + size / 2 * share.xlogy(share) - primitive.parameters * (signal[:, 0] + 1)
            score -= float(self.handicap(np.array(index))) * size * share
            batches.append(fitted)
            scores.append(score.nan_to_num_(-math.inf).masked_fill_(fitted.kind < 0, -math.inf))
        score, best = torch.stack(scores).max(0)
        return Surfaces.join(batches).select(best * count + torch.arange(count, device=best.device)), score

    def refit(self, surfaces: Surfaces, points: Tensor, rounding: Tensor, steps: int = 3) -> Surfaces:
        """Return each surface fitted robustly to its sample `(H, 3, K)`, starting from a wider sigma."""
        empty, unit = self._around(points, rounding)
        start = surfaces._replace(
            sigma=1.4 * surfaces.sigma, min_sigma=empty.min_sigma, center=empty.center, spread=empty.spread
        )
        result = Surfaces(*(field.clone() for field in start))
        for primitive, rows in self.by_kind(surfaces.kind):
            result.assign(rows, self._fit(primitive, start.select(rows), unit[rows], steps)[0])
        return result

    def step(
        self, primitive: Primitive, pose: Pose, gram: Tensor, sigma: Tensor, spread: Tensor
    ) -> tuple[Pose, Tensor]:
        """Return local poses after one damped Gauss-Newton step, and the fall `(H, 1)` in squared residuals.

        `gram` `(H, P + 1, P + 1)` is the weighted Gram matrix of what `Primitive.linearize` returns.
        """
        hessian, gradient = gram[:, :-1, :-1].clone(), gram[:, :-1, -1]
        diagonal = hessian.diagonal(dim1=1, dim2=2)
        diagonal.mul_(1 + 1e-7).add_(sigma.square())
        low, high = self._limits(primitive)
        if high < math.inf or low > 0:  # A radius at its limit stays there while the points push against it.
            radii = pose.size[:, : primitive.radii] * spread
            wish = torch.linalg.solve_ex(hessian, -gradient).result[:, : primitive.radii]
            is_held = (radii >= high * 0.999999).where(wish > 0, radii <= low * 1.000001)
            diagonal[:, : primitive.radii] += 1e12 * is_held
        step = torch.linalg.solve_ex(hessian, -gradient).result.nan_to_num_(0, 0, 0)
        zeros = torch.zeros_like(pose.origin)
        moved = primitive.move(pose, step, Moments(zeros, torch.diag_embed(zeros)))
        is_short = step.norm(dim=1, keepdim=True) < 0.5
        return self._within_limits(primitive, moved, spread), (step * gradient).sum(
            1, keepdim=True
        ) * -1 * is_short

    def bounded_sigma(self, sigma: Tensor, surfaces: Surfaces) -> Tensor:
        """Return a local `sigma`, raised to the surfaces' least, or replaced by the user's."""
        if self.noise is not None:
            return self.noise / surfaces.spread
        return sigma.maximum(surfaces.min_sigma / surfaces.spread)

    def _around(self, points: Tensor, rounding: Tensor) -> tuple[Surfaces, Tensor]:
        """Return surfaces with only a centre, spread and least sigma, and the samples in local units."""
        center = points.mean(2)
        offsets = points - center[:, :, None]
        spread = offsets.square().sum(1).mean(1, keepdim=True).sqrt_().clamp_min_(1e-12)
        kind = torch.zeros(len(points), dtype=torch.long, device=points.device)
        empty = Surfaces(
            kind, center, center, center, spread, rounding.clamp_min(self.min_sigma), center, spread
        )
        return empty, offsets.div_(spread[:, :, None])

    def _fit(
        self, primitive: Primitive, start: Surfaces, points: Tensor, steps: int, offset: Tensor | None = None
    ) -> tuple[Surfaces, Tensor]:
        """Return surfaces fitted to local `points` by reweighted least squares, and residuals in sigmas.

        The first weights are centred on the distance `offset`.
        """
        pose, sigma = start.local_pose(primitive), self.bounded_sigma(start.sigma / start.spread, start)
        centroid = torch.zeros_like(pose.origin)
        for index in range(steps + 1):
            local = pose.axes.bmm(points - pose.origin[:, :, None])
            if index < steps:
                rows = torch.cat(primitive.linearize(pose, local, centroid), 1)
            else:
                rows = primitive.distance(pose.size, local)[:, None]
            residuals = rows[:, -1] if index or offset is None else rows[:, -1] - offset
            weights = (residuals / sigma).square_().mul_(-0.5 / _KERNEL_WIDTH**2).clamp_min_(-30).exp_()
            gram = (rows * weights[:, None]).bmm(rows.mT)
            squares = gram[:, -1, -1:]
            if index < steps:
                pose, fall = self.step(primitive, pose, gram, sigma, start.spread)
                squares = squares - 0.9 * fall
            freedom = (weights.sum(1, keepdim=True) - primitive.parameters).clamp_min_(0.5)
            # The kernel narrows Gaussian residuals by this factor.
            variance = squares.clamp_min(0) / freedom * (1 + _KERNEL_WIDTH**-2)
            sigma = self.bounded_sigma(variance.sqrt_(), start)
        kind = start.kind.where(self._is_surface(primitive, pose, sigma[:, 0], points), -1)
        return start._replace(kind=kind).at_local_pose(primitive, pose, sigma), residuals / sigma

    def _limits(self, primitive: Primitive) -> tuple[float, float]:
        """Return the limits on a kind's radii. The user's apply to the wanted kinds alone."""
        return self.radius_limits if self.wanted[self.primitives.index(primitive)] else (0.0, math.inf)

    def _within_limits(self, primitive: Primitive, pose: Pose, spread: Tensor) -> Pose:
        low, high = self._limits(primitive)
        pose.size[:, : primitive.radii].clamp_(*_RADIUS_RANGE).clamp_(low / spread, high / spread)
        return pose

    def _is_surface(self, primitive: Primitive, pose: Pose, sigma: Tensor, points: Tensor) -> Tensor:
        """Return which local fits are hollow and, in a rough cloud, curved by more than a warped plane is."""
        is_surface = sigma.isfinite() & pose.origin.isfinite().all(1)
        if not primitive.radii:
            return is_surface
        radii = pose.size[:, : primitive.radii]
        is_surface &= radii.amin(1) > _MIN_RADIUS_SIGMAS * sigma
        if self.is_rough:
            variances = torch.linalg.eigvalsh(points.bmm(points.mT) / points.shape[2])
            thickness, width, _ = variances.clamp_min_(0).sqrt_().unbind(1)
            is_surface &= (thickness > 0.12 * width) | (thickness > 5 * sigma)
            if primitive.radii > 1:  # A spike or a pancake, whose far parts no point determines.
                is_surface &= (radii.amax(1) < 3) & (radii.amin(1) > 0.1)
        return is_surface


def _with_normals(points: Tensor) -> OrientedPoints:
    """Return samples `(H, 3, K)` with a normal at each point, from its neighbours within the sample.

    Points whose neighbours are not flat, as at an edge, get little weight.
    """
    count, _, size = points.shape
    squares = points.square().sum(1)
    gaps = torch.baddbmm(squares[:, None] + squares[:, :, None], points.mT, points, alpha=-2).clamp_min_(0)
    kernel = gaps.div_(gaps.topk(5, largest=False).values[:, :, -1:].add_(1e-9)).add_(2).pow_(-2).square_()
    terms = torch.cat([points, (points[:, :, None] * points[:, None]).flatten(1, 2)], 1)
    means = kernel.bmm(terms.mT).div_(kernel.sum(2, keepdim=True)).flatten(0, 1)
    covariance = means[:, 3:].view(-1, 3, 3) - means[:, :3, None] * means[:, None, :3]
    # The adjugate's largest eigenvector is the covariance's smallest, and power iteration finds it quickly.
    adjugate = torch.linalg.cross(covariance.roll(-1, 1), covariance.roll(1, 1))
    normals = F.one_hot(adjugate.diagonal(dim1=1, dim2=2).argmax(1), 3).to(points)
    for _ in range(4):
        normals = F.normalize((adjugate * normals[:, None]).sum(2), eps=1e-30)
    across = ((covariance * normals[:, None]).sum(2) * normals).sum(1)
    variation = (across / covariance.diagonal(dim1=1, dim2=2).sum(1)).nan_to_num_(1).clamp_min_(0)
    weights = variation.add_(0.03).pow_(-2).view(count, 1, size)
    return OrientedPoints(points, normals.view(count, size, 3).mT, weights / weights.sum(2, keepdim=True))
