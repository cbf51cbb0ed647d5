"""The surface EM: a Gaussian shell about a shape, mixed with the background, for many candidates at once."""

import math
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from spheroid.core.fitting.mixture import Expectation, Mixture, Sample, Sums
from spheroid.core.fitting.moments import mean_and_covariance, trace
from spheroid.core.fitting.shapes.base import Measurement, Pose, Primitive, Spread

LEAST_SIGMA = 2e-4
"""In the search, which works in float32."""
_STRAY_TOLL = 4.0
"""Points. A few outliers on a shape's unseen side could drag it far, so they do not count."""
_UNLIMITED = (0.0, math.inf)


@dataclass(frozen=True)
class SurfaceEM:
    """The two steps for one kind of shape. Lengths are in the scaled cloud's units; None is learned."""

    primitive: Primitive
    noise: float | None = None
    share: float | None = None
    radius_limits: tuple[float, float] = _UNLIMITED

    @property
    def is_limited(self) -> bool:
        return self.radius_limits != _UNLIMITED

    def measure(self, mixture: Mixture, points: Tensor, precision: int) -> Measurement:
        local = (mixture.axes @ points).sub_(mixture.axes.bmm(mixture.origin.unsqueeze(2)))
        return self.primitive.measure(mixture.pose, local, mixture.spread, precision)

    def expect(self, mixture: Mixture, sample: Sample, precision: int) -> Expectation:
        sigma, stray = mixture.sigma, mixture.stray
        sharpness = sigma.reciprocal()
        distance, jacobian, window, elsewhere, curvature = self.measure(mixture, sample.points, precision)
        # Noise crowds points on a curved surface's inner side, yet puts more of them on its outer one.
        bias = (curvature * sigma).clamp_max_(0.5)
        squared = bias.addcmul(distance, sharpness).square_().clamp_max_(72)
        density = window.lerp_(elsewhere.expand_as(window), stray).clamp_min_(1e-12)
        # Exact zeros keep far points out however sharp the shell is, and products clear of slow denormals.
        shell = F.threshold(squared.mul(-0.5).exp_(), 1e-15, 0, inplace=True)
        # No patch is smaller than the noise that blurs it.
        shell.mul_(density.minimum(sharpness.mul(0.2).pow_(len(sample.points) - 1)))
        shell.mul_((mixture.share * sharpness).mul_((2 * math.pi) ** -0.5))
        total = shell.addmm(mixture.clutter, sample.background)
        probability = F.threshold(shell / total, 1e-9, 0, inplace=True)
        weight = probability * sample.weights
        rows = torch.cat([*jacobian, distance.addcmul(bias, sigma, value=-1).unsqueeze(1)], 1)
        curving = weight.addcmul(weight.addcmul(weight, probability, value=-1), squared, value=-1)
        sums = Sums(
            normal=(rows * weight.unsqueeze(1)).bmm(rows.mT),
            moments=F.linear(weight, sample.monomials),
            strays=(weight * elsewhere).div_(density).sum(1, keepdim=True).mul_(stray),
            clutter=F.linear(sample.weights / total, sample.background)
            .mul_(mixture.clutter)
            .sub_(sample.toll),
            informative=curving.sum(1, keepdim=True),
            log_likelihood=total.log_().mv(sample.weights),
            total=sample.total,
        )
        return Expectation(sums, probability, distance, shell, rows, weight, curving)

    def maximise(
        self, mixture: Mixture, sums: Sums, least_sigma: float = LEAST_SIGMA
    ) -> tuple[Mixture, Tensor]:
        """The next mixture, and the squared length `(H, 1)` of the step to it in standard errors."""
        primitive, variance, inliers = self.primitive, mixture.sigma.square(), sums.inliers
        hessian, gradient = sums.normal[:, :-1, :-1], sums.normal[:, :-1, -1].neg()
        pull = _pull(mixture, inliers, _overhang(mixture, primitive.radii))
        gradient[:, : primitive.radii].addcmul_(pull, variance, value=-1)
        damping = variance.add(hessian.diagonal(dim1=1, dim2=2), alpha=100 * torch.finfo(hessian.dtype).eps)
        # Plain EM steps fall short by the share of information that is missing. Twice as long diverges.
        stride = (inliers / sums.informative.clamp_min(1e-12)).clamp_(1, 1.8)
        step = self._step(hessian, damping, gradient.mul_(stride), mixture.size)

        if self.noise is None:
            freedom = (inliers - primitive.parameters).clamp_min_(1)
            growth = (sums.normal[:, -1, -1:] / freedom.mul_(variance)).sqrt_()
            growth.mul_(growth.clamp(0.5, 1.5).pow_(stride - 1))
            sigma = growth.mul_(mixture.sigma).clamp_min_(least_sigma)
        else:
            sigma = torch.full_like(variance, self.noise)
        spread = Spread(*mean_and_covariance(sums.moments))
        pose = self.limited(primitive.move(mixture.pose, step, spread), sigma)
        share = (
            (inliers / sums.total).clamp_(1e-6, 1 - 1e-6)
            if self.share is None
            else torch.full_like(sigma, self.share)
        )
        # A handful of points says little about where the next one may lie.
        count = inliers.clamp_min(1)
        stray = (sums.strays - _STRAY_TOLL).div_(count).clamp_min_(count.pow(-3).mul_(500)).clamp_(1e-5, 0.9)
        clutter = sums.clutter.clamp_min(1e-3)
        clutter.div_(clutter.sum(1, keepdim=True)).mul_(share.neg().add_(1).clamp_min_(1e-6))

        drift = (sigma / mixture.sigma).log_().square_().add_((share / mixture.share).log_().square_())
        change = step.unsqueeze(1).bmm(hessian).bmm(step.unsqueeze(2)).squeeze(2).div_(variance)
        return Mixture(*pose, *spread, sigma, share, stray, mixture.misfit, clutter), change.addcmul_(
            drift, inliers, value=2
        )

    def least_squares(self, mixture: Mixture, points: Tensor, weights: Tensor) -> Mixture:
        """One Gauss-Newton step with fixed `weights` `(H, N)` in place of inlier probabilities."""
        measured = self.measure(mixture, points, precision=1)
        jacobian, distance = torch.cat(measured.jacobian, 1), measured.distance
        weighted = jacobian * weights[:, None]
        hessian, gradient = weighted @ jacobian.mT, -(weighted * distance[:, None]).sum(2)
        step = self._step(hessian, 1e-6 * hessian.diagonal(dim1=1, dim2=2), gradient, mixture.size)
        variance = (distance.square() * weights).sum(1) / weights.sum(1).clamp_min(1e-9)
        sigma = variance.sqrt().clamp_min(LEAST_SIGMA)[:, None]
        pose = self.limited(self.primitive.move(mixture.pose, step, mixture.spread), sigma)
        return mixture.at(pose)._replace(sigma=sigma)

    def limited(self, pose: Pose, sigma: Tensor) -> Pose:
        """Within the user's limits, and hollow: a shell thicker than its radius is no surface."""
        low, high = self.radius_limits
        size = pose.size.clone()
        size[:, : self.primitive.radii].clamp_min_(sigma).clamp_(low, min(high, max(low, 1e4)))
        return Pose(pose.origin, pose.axes, size)

    def complexity(self, mixture: Mixture, sums: Sums) -> Tensor:
        """`(H,)` in nats: Occam's factor, which stops flukes from winning, and the taste for small shapes."""
        fineness = sums.inliers * trace(mixture.covariance)[:, None] / mixture.sigma.square()
        occam = (fineness / 20).clamp_min(8).log() * self.primitive.parameters
        overhang = _overhang(mixture, self.primitive.radii).clamp_min(1)
        excess = overhang.log() * _pull(mixture, sums.inliers, overhang)
        return (occam[:, 0] + excess.sum(1)) / 2

    def _step(self, hessian: Tensor, damping: Tensor, gradient: Tensor, size: Tensor) -> Tensor:
        step = _solve(hessian, damping, gradient)
        if not self.is_limited:
            return step
        # Pin each radius that would cross a limit to that limit, and let the rest adapt to it.
        radii = size[:, : self.primitive.radii]
        wanted = radii * (1 + step[:, : self.primitive.radii])
        allowed = wanted.clamp(*self.radius_limits)
        stiffness = (allowed != wanted) * (1e6 * (trace(hessian) + damping[:, 0])[:, None])
        padding = (0, step.shape[1] - radii.shape[1])
        pull = F.pad(stiffness * (allowed / radii - 1), padding)
        return _solve(hessian, damping + F.pad(stiffness, padding), gradient + pull)


def _overhang(mixture: Mixture, radii: int) -> Tensor:
    """`(H, radii)`: each squared radius over the inliers' mean squared distance from their centroid."""
    return mixture.size[:, :radii].square().div_(trace(mixture.covariance).clamp_min(1e-12).unsqueeze(1))


def _pull(mixture: Mixture, inliers: Tensor, overhang: Tensor) -> Tensor:
    """Nats per unit of log radius: a weak taste for small shapes, which decides where the points do not.

    The rougher the object, the less its points count against it, above all for a radius that outgrows them.
    """
    return overhang.clamp_max(10).mul_(mixture.misfit.clamp_max(0.02).mul_(inliers).mul_(2)).add_(2)


def _solve(hessian: Tensor, damping: Tensor, gradient: Tensor) -> Tensor:
    step: Tensor = torch.linalg.solve_ex(torch.diag_embed(damping).add_(hessian), gradient).result
    return step.nan_to_num_(0, 0, 0)
