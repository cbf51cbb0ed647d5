"""The EM of Zhao et al. (BMVC 2021): Gaussians on an affine image A y + t of points y on the unit sphere."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from spheroid.core.device import HOST
from spheroid.core.fitting.cloud import Cloud
from spheroid.core.fitting.em import SurfaceEM
from spheroid.core.fitting.moments import mean_and_covariance, monomials, squared_distance_terms, trace
from spheroid.core.fitting.poses import probes, records
from spheroid.core.fitting.rdos import outlier_scores
from spheroid.core.fitting.shapes.base import Pose, principal_axes
from spheroid.core.progress import Progress, portion
from spheroid.core.records.fits import Iteration
from spheroid.core.records.shapes import Sphere

_LARGEST_TEMPLATE = 1000
_ROUGH_TEMPLATE = 300
_TOLERANCE = 5e-4
_MOST_POINTS = 10_000
_SCORED_POINTS = 1000
_MOST_STEPS = 1000
_PAIRS_ON_CPU = 1 << 18
_PAIRS_ON_GPU = 1 << 26


class _Model(NamedTuple):
    affine: Tensor
    """`(4, 3)`: t, then the rows of A's transpose."""
    variance: Tensor
    outlier_share: Tensor

    def as_vector(self) -> Tensor:
        return torch.cat([self.affine.flatten(), self.variance.sqrt()[None], self.outlier_share[None]])

    @classmethod
    def from_vector(cls, vector: Tensor) -> "_Model":
        return cls(vector[:12].view(4, 3), vector[12].square().clamp_min(1e-6), vector[13].clamp(1e-4, 0.999))


@dataclass(frozen=True, eq=False)
class _TemplateEM:
    rows: Tensor
    """The points' monomials. They and their weights are on the cloud's device."""
    weights: Tensor
    template: Tensor
    """`(M, 4)`: a one, then y."""
    volume: float
    settings: SurfaceEM

    def step(self, model: _Model) -> tuple[_Model, float]:
        """The next model, and the mean log likelihood of this one."""
        variance, share = model.variance, model.outlier_share
        terms = squared_distance_terms(self.template @ model.affine) / (-2 * variance)
        scale = (2 * math.pi * variance) ** 1.5 * len(self.template) / (1 - share)
        uniform = scale * share / self.volume
        sums, likelihood = self._expect(terms.to(self.rows), uniform)

        # Weighted least squares of x on (1, y): the paper's A and t at once.
        normal = self.template.T @ (self.template * sums[:, :1])
        cross = self.template.T @ sums[:, 1:4]
        ridge = torch.diag(normal.diagonal() * 1e-6 + 1e-20)
        affine = self._limited(torch.linalg.solve_ex(normal + ridge, cross).result)
        inliers = normal[0, 0]
        variance = (squared_distance_terms(self.template @ affine) * sums).sum() / (3 * inliers)
        share = 1 - inliers / float(self.weights.sum())
        if self.settings.noise is not None:
            variance = torch.full_like(variance, self.settings.noise**2)
        if self.settings.share is not None:
            share = torch.full_like(share, 1 - self.settings.share)
        following = _Model(affine, variance.clamp_min(1e-6), share.clamp(1e-4, 0.999))
        return following, likelihood - float(scale.log())

    def _expect(self, terms: Tensor, uniform: Tensor) -> tuple[Tensor, float]:
        """Each Gaussian's sums of monomials, on the CPU, and the mean log of the points' total kernel."""
        sums, likelihood = torch.zeros_like(terms), terms.new_zeros(())
        size = (_PAIRS_ON_CPU if terms.device == HOST else _PAIRS_ON_GPU) // len(terms)
        for rows, weights in zip(self.rows.split(size, dim=1), self.weights.split(size), strict=True):
            kernel = (terms @ rows).clamp_min_(-40).exp_()
            total = kernel.sum(0).add_(uniform)
            sums.addmm_(kernel, (rows * (weights / total)).T)
            likelihood += total.log_() @ weights
        return sums.cpu(), float(likelihood / self.weights.sum())

    def _limited(self, affine: Tensor) -> Tensor:
        if self.settings.radius_limits == (0.0, math.inf):
            return affine
        left, radii, right = torch.linalg.svd(affine[1:])
        return torch.cat([affine[:1], left * radii.clamp(*self.settings.radius_limits) @ right])


def fit_template(
    settings: SurfaceEM,
    cloud: Cloud,
    size: int | None,
    accelerate: bool,
    rng: np.random.Generator,
    progress: Progress,
) -> tuple[Iteration, ...]:
    """The steps of the fit; the last is its result."""
    points, weights, _ = cloud.draw(_MOST_POINTS, rng, torch.float32)
    rows = monomials(points)
    mean, covariance = mean_and_covariance((rows @ weights)[None])
    radius = trace(covariance)[0].sqrt()
    # RDOS and the start are defined for points of zero mean and unit RMS radius.
    scores = outlier_scores((points.T[:_SCORED_POINTS] - mean) / radius)
    share = (scores > 2).float().mean().clamp(1e-4, 0.999)
    size = size or min(max(round(float(1 - share) * len(weights)), 20), _LARGEST_TEMPLATE)
    volume = float((points.amax(1) - points.amin(1)).clamp_min(radius / 100).prod())
    em = _TemplateEM(rows.to(cloud.device), weights.to(cloud.device), _sphere(size, rows), volume, settings)
    model = _Model(torch.cat([mean, torch.diag(radius.expand(3))]), 2 * radius.square() / 3, share)

    # While the Gaussians are wide, a few of them are as good as many. A small fixed noise would blind the
    # rough start, so the user's values bind only once it has settled.
    rough = replace(
        em,
        template=_sphere(min(size, _ROUGH_TEMPLATE), rows),
        settings=replace(settings, noise=None, share=None),
    )
    history: list[tuple[_Model, float]] = []
    model = _converge(rough, model, accelerate, history, portion(progress, 0, 0.5))
    _converge(em, model, accelerate, history, portion(progress, 0.5, 1))
    affines = torch.stack([each.affine for each, _ in history])
    squares, axes = principal_axes((affines[:, 1:].mT @ affines[:, 1:]).double())
    poses = Pose(affines[:, 0].double(), axes, squares.clamp_min(1e-12).sqrt())
    templates = (em.template @ affines).numpy().astype(np.float64) * cloud.scale + cloud.origin
    shapes = records(settings.primitive, poses, cloud, np.empty(0))
    return tuple(
        Iteration(
            shape,
            math.sqrt(each.variance) * cloud.scale,
            1 - float(each.outlier_share),
            likelihood - 3 * math.log(cloud.scale),
            len(weights),
            template,
        )
        for shape, (each, likelihood), template in zip(shapes, history, templates, strict=True)
    )


def _sphere(size: int, like: Tensor) -> Tensor:
    return like.new_tensor(np.insert(probes(Sphere(np.zeros(3), 1.0), size), 0, 1, axis=1))


def _converge(
    em: _TemplateEM, model: _Model, accelerate: bool, history: list[tuple[_Model, float]], progress: Progress
) -> _Model:
    recent: list[Tensor] = []
    fallback = None
    for index in range(_MOST_STEPS):
        progress(index / _MOST_STEPS, "Moving the template")
        following, likelihood = em.step(model)
        if fallback is not None and not likelihood >= history[-1][1]:
            model, fallback = fallback, None
            continue
        history.append((model, likelihood))
        recent.append(following.as_vector())
        if (recent[-1] - model.as_vector()).norm() < _TOLERANCE:
            break
        model, fallback = following, None
        if accelerate and len(recent) == 3:
            # Go on from the extrapolated model, unless it turns out less likely than the last.
            model, fallback, recent = _Model.from_vector(epsilon_extrapolation(*recent)), following, []
    return history[-1][0]


def epsilon_extrapolation(first: Tensor, second: Tensor, third: Tensor) -> Tensor:
    """Wynn's vector epsilon algorithm: the limit of a geometric sequence that begins with these three."""

    def inverse(vector: Tensor) -> Tensor:
        return vector / (vector @ vector)

    return second + inverse(inverse(first - second) + inverse(third - second))
