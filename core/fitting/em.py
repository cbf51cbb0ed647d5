"""The surface EM: a Gaussian shell about a shape, mixed with the background, for many candidates at once."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import NamedTuple

import torch
from torch import Tensor

from spheroid.core.fitting.background import Background
from spheroid.core.fitting.cloud import Batch
from spheroid.core.fitting.moments import dimensions, mean_and_covariance, monomials, trace
from spheroid.core.fitting.shapes.base import Measurement, Pose, Primitive, Spread

from spheroid.core.fitting.coverage import T
T.update(prior=3.0, relax=2.5, damp=1.0, shift=0.5, toll=6.0, x=4.0, y=1e-5, z=1.0, stray=0.02)


class Sample(NamedTuple):
    """Points made ready for the E step."""

    monomials: Tensor
    weights: Tensor
    background: Tensor
    """`(K, N)`: the density of each part of the background."""
    toll: Tensor
    """`(K, 1)`: the share of the points that each part must explain before it gets any weight."""

    @classmethod
    def of(cls, batch: Batch, background: Background) -> "Sample":
        """Other shapes' density, where the batch has any, becomes the background's last part."""
        rows = monomials(batch.points)
        parts = background.densities(rows)
        if batch.others is not None:
            parts = torch.cat([parts, batch.others[None]])
        toll = parts.new_zeros(len(parts), 1)
        toll[1 : len(background.shares)] = T["toll"] / 1000
        return cls(rows, batch.weights, parts, toll)

    @property
    def points(self) -> Tensor:
        return self.monomials[1 : 1 + dimensions(len(self.monomials))]

    def head(self, count: int) -> "Sample":
        return Sample(*(field[..., :count].contiguous() for field in self))


class Mixture(NamedTuple):
    """H candidate explanations of the cloud."""

    origin: Tensor
    axes: Tensor
    size: Tensor
    centroid: Tensor
    covariance: Tensor
    sigma: Tensor
    """`(H, 1)`"""
    share: Tensor
    """`(H, 1)`: the shape's weight."""
    stray: Tensor
    """`(H, 1)`: the share of the inliers that are not held to the covered part."""
    clutter: Tensor
    """`(H, K)`: the weights of the background's parts. With `share`, they sum to 1."""

    @property
    def pose(self) -> Pose:
        return Pose(self.origin, self.axes, self.size)

    @property
    def spread(self) -> Spread:
        return Spread(self.centroid, self.covariance)

    def select(self, rows: Tensor | slice) -> "Mixture":
        return Mixture(*(field[rows] for field in self))

    def to(self, dtype: torch.dtype) -> "Mixture":
        return Mixture(*(field.to(dtype) for field in self))

    @staticmethod
    def join(mixtures: Sequence["Mixture"]) -> "Mixture":
        return Mixture(*map(torch.cat, zip(*mixtures, strict=True)))


class Sums(NamedTuple):
    """What the M step needs. Sums over chunks of points add up."""

    normal: Tensor
    """`(H, P + 1, P + 1)`: the inliers' products of the Jacobian and, last, the residual."""
    information: Tensor
    sure: Tensor
    moments: Tensor
    """`(H, 1 + D + D^2)`: the inliers' sums of monomials."""
    strays: Tensor
    clutter: Tensor
    doubt: Tensor
    """`(H,)`: the information lost, in points, by not knowing which are inliers."""
    log_likelihood: Tensor
    total: Tensor

    @property
    def inliers(self) -> Tensor:
        return self.moments[:, 0]

    @property
    def certainty(self) -> Tensor:
        """The share of the information that is left, after Louis (1982)."""
        return 1 - self.doubt / self.inliers.clamp_min(1e-12)

    def plus(self, other: "Sums") -> "Sums":
        return Sums(*map(torch.add, self, other))


class Expectation(NamedTuple):
    sums: Sums
    probability: Tensor
    distance: Tensor
    shell: Tensor
    """`(H, N)`: the shape's part of the density."""


class Step(NamedTuple):
    """One iteration, kept for playback."""

    mixture: Mixture
    sums: Sums
    row: int = 0


@dataclass(frozen=True)
class SurfaceEM:
    """The two steps for one kind of shape. Lengths are in the scaled cloud's units; None is learned."""

    primitive: Primitive
    noise: float | None = None
    share: float | None = None
    radius_limits: tuple[float, float] = (0.0, math.inf)

    def measure(self, mixture: Mixture, points: Tensor, precision: int) -> Measurement:
        local = (mixture.axes @ points).sub_(mixture.axes @ mixture.origin[:, :, None])
        return self.primitive.measure(mixture.pose, local, mixture.spread, precision)

    def expect(self, mixture: Mixture, sample: Sample, precision: int) -> Expectation:
        sigma = mixture.sigma
        distance, jacobian, window, elsewhere, curvature = self.measure(mixture, sample.points, precision)
        # Noise crowds points on a curved surface's inner side, yet puts more of them on its outer one.
        bias = (curvature * sigma).clamp_max_(T["shift"])
        deviation = distance / sigma
        squared = (deviation + bias).square_().clamp_max_(72)
        straying = elsewhere * mixture.stray
        density = window.mul_(1 - mixture.stray).add_(straying)
        shell = (squared * -0.5).exp_().mul_(density.minimum(1 / (25 * sigma.square())))
        shell.mul_(mixture.share / (sigma * math.sqrt(2 * math.pi)))
        total = torch.addmm(shell, mixture.clutter, sample.background)
        probability = (shell / total).sub_(1e-9).clamp_min_(0)
        weight = probability * sample.weights
        rows = torch.cat([*jacobian, deviation.sub_(bias).mul_(sigma)[:, None]], 1)
        count = sample.weights.sum()
        sums = Sums(
            normal=(rows * weight[:, None]) @ rows.mT,
            information=(rows * (weight * probability)[:, None]) @ rows.mT if precision == 2 else weight.new_zeros(()),
            sure=(weight * probability).sum(1),
            moments=weight @ sample.monomials.T,
            strays=(weight * straying).div_(density).sum(1, keepdim=True),
            clutter=(sample.weights / total) @ sample.background.T * mixture.clutter - sample.toll.T * count,
            doubt=weight.addcmul(weight, probability, value=-1).mul_(squared).sum(1),
            log_likelihood=total.log_() @ sample.weights,
            total=count,
        )
        return Expectation(sums, probability, distance, shell)

    def gather(self, mixture: Mixture, samples: Iterable[Sample], precision: int) -> Sums:
        return reduce(Sums.plus, (self.expect(mixture, sample, precision).sums for sample in samples))

    def maximise(self, mixture: Mixture, sums: Sums, least_sigma: float) -> tuple[Mixture, Tensor]:
        """The next mixture, and the squared length `(H,)` of the step to it in standard errors."""
        primitive, variance = self.primitive, mixture.sigma.square()
        hessian, gradient = sums.normal[:, :-1, :-1], sums.normal[:, :-1, -1].clone()
        # A weak taste for small shapes decides where a partial scan leaves the size open.
        gradient[:, : primitive.radii] += T["prior"] * variance
        damping = hessian.diagonal(dim1=1, dim2=2) * (100 * torch.finfo(hessian.dtype).eps) + T["damp"] * variance
        # Plain EM steps fall short by just the share of information that is missing.
        stride = sums.certainty.clamp_min(1 / T["relax"]).reciprocal()[:, None]
        step = self._step(hessian, damping, gradient * stride, mixture.size)
        change = (step[:, None] @ hessian @ step[:, :, None])[:, 0]

        spread = Spread(*mean_and_covariance(sums.moments))
        inliers = sums.moments[:, :1]
        if self.noise is None:
            freedom = (inliers - primitive.parameters).clamp_min(1)
            sigma = (sums.normal[:, -1, -1:] / freedom).sqrt()
            sigma = (sigma * (sigma / mixture.sigma).clamp(0.5, 1.5).pow(stride - 1)).clamp_min(least_sigma)
        else:
            sigma = torch.full_like(mixture.sigma, self.noise)
        pose = self.limited(primitive.move(mixture.pose, step, spread), sigma)
        share = (inliers / sums.total).clamp(1e-6, 1) if self.share is None else torch.full_like(sigma, self.share)
        clutter = sums.clutter.clamp_min(1e-3)
        clutter = clutter * ((1 - share).clamp_min(1e-6) / clutter.sum(1, keepdim=True))
        change = change / variance + 2 * inliers * (sigma / mixture.sigma).log().square()
        stray = ((sums.strays - T["x"]) / inliers.clamp_min(1)).clamp(T["y"], 0.9)
        change += (share - mixture.share).square() * sums.total / (share * (1 - share) + 1e-3) * T["z"]
        return Mixture(*pose, *spread, sigma, share, stray, clutter), change[:, 0]

    def limited(self, pose: Pose, sigma: Tensor) -> Pose:
        """Within the user's limits, and hollow: a shell thicker than its radius is no surface."""
        low, high = self.radius_limits
        size = pose.size.clone()
        size[:, : self.primitive.radii].clamp_min_(sigma).clamp_(low, min(high, max(low, 1e4)))
        return pose._replace(size=size)

    def complexity(self, mixture: Mixture, sums: Sums) -> Tensor:
        """Occam's factor in nats: how finely the parameters had to be tuned. It stops flukes from winning."""
        fineness = sums.inliers * trace(mixture.covariance) / mixture.sigma[:, 0].square()
        return (fineness / 20).clamp_min(8).log() * (self.primitive.parameters / 2)

    def _step(self, hessian: Tensor, damping: Tensor, gradient: Tensor, size: Tensor) -> Tensor:
        step = _solve(hessian, damping, gradient)
        if self.radius_limits == (0.0, math.inf):
            return step
        # Pin each radius that would cross a limit to that limit, and let the rest adapt to it.
        radii = size[:, : self.primitive.radii]
        wanted = radii * (1 + step[:, : self.primitive.radii])
        allowed = wanted.clamp(*self.radius_limits)
        stiffness = (allowed != wanted) * (1e6 * (trace(hessian) + damping[:, 0])[:, None])
        padding = (0, step.shape[1] - radii.shape[1])
        pull = torch.nn.functional.pad(stiffness * (1 - allowed / radii), padding)
        return _solve(hessian, damping + torch.nn.functional.pad(stiffness, padding), gradient + pull)


def _solve(hessian: Tensor, damping: Tensor, gradient: Tensor) -> Tensor:
    step: Tensor = torch.linalg.solve_ex(hessian + torch.diag_embed(damping), -gradient).result
    return step.nan_to_num_(0, 0, 0)
