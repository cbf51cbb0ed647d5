"""The EM of Zhao et al. (BMVC 2021): Gaussians on an affine image A y + t of points y on the unit sphere."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from spheroid.core.device import HOST
from spheroid.core.fitting.cloud import ScaledCloud
from spheroid.core.fitting.em import SurfaceEM
from spheroid.core.fitting.moments import mean_and_covariance, monomials, squared_distance_terms, trace
from spheroid.core.fitting.poses import to_shapes
from spheroid.core.fitting.rdos import outlier_scores
from spheroid.core.fitting.shapes.base import Pose, principal_axes
from spheroid.core.progress import Progress, sub_progress
from spheroid.core.records.fits import Iteration
from spheroid.core.records.shapes import Sphere

_MAX_TEMPLATE_SIZE = 1000
_COARSE_TEMPLATE_SIZE = 300
_TOLERANCE = 5e-4
_MAX_POINTS = 10_000
_SCORED_POINTS = 1000
_MAX_STEPS = 1000
_PAIRS_ON_CPU = 1 << 18
_PAIRS_ON_GPU = 1 << 26


class _Parameters(NamedTuple):
    """The template model's parameters: the affine map, the Gaussians' variance and the outliers' weight."""

    affine: Tensor
    """`(4, 3)`: t, then the rows of A's transpose."""
    variance: Tensor
    outlier_share: Tensor

    def as_vector(self) -> Tensor:
        """Return the parameters as one vector `(14,)`, with sigma in place of the variance."""
        return torch.cat([self.affine.flatten(), self.variance.sqrt()[None], self.outlier_share[None]])

    @classmethod
    def from_vector(cls, vector: Tensor) -> "_Parameters":
        return cls(vector[:12].view(4, 3), vector[12].square().clamp_min(1e-6), vector[13].clamp(1e-4, 0.999))


@dataclass(frozen=True, eq=False)
class _TemplateEM:
    """The template method's EM on a fixed sample. `volume` is that of the outliers' bounding box."""

    features: Tensor
    """The points' monomials. They and their weights are on the cloud's device."""
    weights: Tensor
    template: Tensor
    """`(M, 4)`: a one, then y."""
    volume: float
    settings: SurfaceEM

    def step(self, model: _Parameters) -> tuple[_Parameters, float]:
        """Return the parameters after one EM step, and the mean log likelihood of `model`."""
        variance, share = model.variance, model.outlier_share
        terms = squared_distance_terms(self.template @ model.affine) / (-2 * variance)
        scale = (2 * math.pi * variance) ** 1.5 * len(self.template) / (1 - share)
        uniform = scale * share / self.volume
        sums, likelihood = self._e_step(terms.to(self.features), uniform)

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
        if self.settings.mixing_weight is not None:
            share = torch.full_like(share, 1 - self.settings.mixing_weight)
        following = _Parameters(affine, variance.clamp_min(1e-6), share.clamp(1e-4, 0.999))
        return following, likelihood - float(scale.log())

    def _e_step(self, terms: Tensor, uniform: Tensor) -> tuple[Tensor, float]:
        """Return each Gaussian's weighted sums of monomials, on the CPU, and the mean log density.

        `terms` are the coefficients of the Gaussians' exponents. The density and `uniform` lack the
        Gaussians' normalising factor.
        """
        sums, likelihood = torch.zeros_like(terms), terms.new_zeros(())
        size = (_PAIRS_ON_CPU if terms.device == HOST else _PAIRS_ON_GPU) // len(terms)
        for features, weights in zip(self.features.split(size, dim=1), self.weights.split(size), strict=True):
            kernel = (terms @ features).clamp_min_(-40).exp_()
            total = kernel.sum(0).add_(uniform)
            sums.addmm_(kernel, (features * (weights / total)).T)
            likelihood += total.log_() @ weights
        return sums.cpu(), float(likelihood / self.weights.sum())

    def _limited(self, affine: Tensor) -> Tensor:
        """Return `affine` with its singular values, the semi-axes, within the user's limits."""
        if self.settings.radius_limits == (0.0, math.inf):
            return affine
        left, radii, right = torch.linalg.svd(affine[1:])
        return torch.cat([affine[:1], left * radii.clamp(*self.settings.radius_limits) @ right])


def fit_template(
    settings: SurfaceEM,
    cloud: ScaledCloud,
    size: int | None,
    accelerate: bool,
    rng: np.random.Generator,
    progress: Progress,
) -> tuple[Iteration, ...]:
    """Fit an ellipsoid with a template of `size` points, and return every iteration. The last is the result.

    `settings` carries the user's constraints. `accelerate` turns on `epsilon_extrapolation`.
    """
    points, weights, _ = cloud.draw(_MAX_POINTS, rng, torch.float32)
    features = monomials(points)
    mean, covariance = mean_and_covariance((features @ weights)[None])
    radius = trace(covariance)[0].sqrt()
    # RDOS and the start are defined for points of zero mean and unit RMS radius.
    scores = outlier_scores((points.T[:_SCORED_POINTS] - mean) / radius)
    share = (scores > 2).float().mean().clamp(1e-4, 0.999)
    size = size or min(max(round(float(1 - share) * len(weights)), 20), _MAX_TEMPLATE_SIZE)
    volume = float((points.amax(1) - points.amin(1)).clamp_min(radius / 100).prod())
    em = _TemplateEM(
        features.to(cloud.device), weights.to(cloud.device), _unit_template(size, features), volume, settings
    )
    model = _Parameters(torch.cat([mean, torch.diag(radius.expand(3))]), 2 * radius.square() / 3, share)

    # While the Gaussians are wide, a small template is as good as a large one. A small fixed sigma would trap
    # the start in a local optimum, so the user's values apply only after this coarse stage.
    coarse = replace(
        em,
        template=_unit_template(min(size, _COARSE_TEMPLATE_SIZE), features),
        settings=replace(settings, noise=None, mixing_weight=None),
    )
    history: list[tuple[_Parameters, float]] = []
    model = _converge(coarse, model, accelerate, history, sub_progress(progress, 0, 0.5))
    _converge(em, model, accelerate, history, sub_progress(progress, 0.5, 1))
    affines = torch.stack([each.affine for each, _ in history])
    squares, axes = principal_axes((affines[:, 1:].mT @ affines[:, 1:]).double())
    poses = Pose(affines[:, 0].double(), axes, squares.clamp_min(1e-12).sqrt())
    templates = (em.template @ affines).numpy().astype(np.float64) * cloud.scale + cloud.origin
    shapes = to_shapes(settings.primitive, poses, cloud, np.empty(0))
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


def _unit_template(size: int, like: Tensor) -> Tensor:
    """Return rows `(size, 4)` of a one and a point of the unit sphere, with the dtype of `like`."""
    return like.new_tensor(np.insert(Sphere(np.zeros(3), 1.0).lattice(size), 0, 1, axis=1))


def _converge(
    em: _TemplateEM,
    model: _Parameters,
    accelerate: bool,
    history: list[tuple[_Parameters, float]],
    progress: Progress,
) -> _Parameters:
    """Run EM to convergence, append each iterate and its log likelihood to `history`, and return the last."""
    recent: list[Tensor] = []
    fallback = None
    for index in range(_MAX_STEPS):
        progress(index / _MAX_STEPS, "Moving the template")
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
            model, fallback, recent = _Parameters.from_vector(epsilon_extrapolation(*recent)), following, []
    return history[-1][0]


def epsilon_extrapolation(first: Tensor, second: Tensor, third: Tensor) -> Tensor:
    """Return the limit of a geometric sequence from three terms, by Wynn's vector epsilon algorithm."""

    def inverse(vector: Tensor) -> Tensor:
        return vector / (vector @ vector)

    return second + inverse(inverse(first - second) + inverse(third - second))
