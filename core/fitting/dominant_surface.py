"""Fitting the one surface on which most of a set of weighted points lies. Calibration is built on this.

Unlike `fit`, it models outliers as uniform, with no clumps, and prefers a surface near most of the points to
a sharper one through a part of them. That suits a sensor's log: its samples are dense wherever the sensor
paused, and its errors drift, so that a part is often less noisy than the whole. Arguments and results are
NumPy arrays in the input's units.
"""

import math
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import torch

from spheroid.core.fitting.background import Background
from spheroid.core.fitting.cloud import ScaledCloud, draw_by_weight, prepare_cloud
from spheroid.core.fitting.em import SurfaceEM
from spheroid.core.fitting.mixture import Mixture
from spheroid.core.fitting.poses import to_input_units
from spheroid.core.fitting.refine import RefinedFit, full_e_step, refine
from spheroid.core.fitting.search import search
from spheroid.core.fitting.shapes import PRIMITIVES
from spheroid.core.fitting.shapes.base import Moments
from spheroid.core.fitting.shapes.ellipsoid import EllipsoidModel
from spheroid.core.fitting.uncertainty import perturbations
from spheroid.core.progress import Progress
from spheroid.core.records.arrays import Floats, Integers

SurfaceKind = Literal["ellipsoid", "aligned ellipsoid", "sphere", "plane", "ellipse"]
"""An aligned ellipsoid's axes are x, y and z. An ellipse is fitted to points `(N, 2)`."""
ArrayPose = tuple[Floats, Floats, Floats]
"""A surface's origin `(D,)`, its axes `(D, D)` as rows, and its radii. A plane's normal is its last axis."""

_PRIMITIVES = PRIMITIVES | {
    "aligned ellipsoid": EllipsoidModel(aligned=True),
    "ellipse": EllipsoidModel(dimensions=2),
}
_SEARCH_SIZE = 2000
_REFIT_SIZE = 12_000
_LOG_BACKGROUND_DILUTION = math.log(4)
"""The outliers' density is a quarter of that of filling the hull, which a noisy log's inliers do too."""
_THICK_START, _THIN_START = (0.2, 0.9), (0.04, 0.5)
"""Sigma over the points' RMS radius, and the mixing weight, of two starts that span all the points."""
_RETRY_RESIDUAL = 0.03
"""Over the cloud's radius. A fit with a larger typical residual may include outliers, so more starts run."""
_THICK_START_ADVANTAGE = 0.85
"""Another start wins only with a typical residual below this share of the thick start's."""


@dataclass(frozen=True)
class FitContext:
    """The device, random generator and progress callback that a series of fits shares."""

    device: str
    rng: np.random.Generator
    progress: Progress


@dataclass(frozen=True, eq=False)
class SurfaceFit:
    """A converged fit to a weighted subsample of the input points."""

    rows: Integers
    """`(M,)`, ascending: the subsample's indices in the input."""
    _refined: RefinedFit
    _cloud: ScaledCloud
    _background: Background
    _context: FitContext

    @property
    def points(self) -> Floats:
        """The subsample `(M, D)`."""
        return self._cloud.points

    @property
    def weights(self) -> Floats:
        """The subsample's weights `(M,)`."""
        assert self._cloud.weights is not None
        return self._cloud.weights

    @property
    def responsibilities(self) -> Floats:
        """The subsample's inlier probabilities `(M,)`."""
        return self._refined.responsibilities

    @property
    def inliers(self) -> Floats:
        """The points of the subsample that are more probably inliers than not."""
        return self.points[self.responsibilities >= 0.5]

    @property
    def parameters(self) -> int:
        """The number of the surface's free parameters."""
        return self._refined.em.primitive.parameters

    @property
    def pose(self) -> ArrayPose:
        """The fitted origin, axes and radii."""
        return self._poses(self._refined.mixture)[0]

    @property
    def sigma(self) -> float:
        """The standard deviation of the inliers' distance from the surface."""
        return float(self._refined.mixture.sigma) * self._cloud.scale

    def perturbed_poses(self) -> tuple[list[ArrayPose], Floats]:
        """Return the pose moved a little along each principal direction of its covariance, and scales `(P,)`.

        The change in any function of the pose, times the scale, is its error of one sigma in that direction.
        """
        perturbed = perturbations(self._refined)
        return self._poses(perturbed.mixture), perturbed.scales

    def refitted(self, points: Floats, weights: Floats) -> "SurfaceFit":
        """Return the fit that EM reaches from this one on `points` `(N, D)` with new `weights` `(N,)`."""
        rows, weights = draw_by_weight(weights, _REFIT_SIZE, self._context.rng)
        cloud = replace(self._cloud, points=points[rows], weights=weights / weights.mean())
        return _converge(
            self._refined.em, self._refined.mixture, cloud, rows, self._background, self._context
        )

    def inlier_probability(self, points: Floats) -> Floats:
        """Return the probability `(N,)` that each of `points` `(N, D)` lies on the surface."""
        cloud = replace(self._cloud, points=points, weights=None)
        em, mixture = self._refined.em, self._refined.mixture
        return full_e_step(em, mixture, cloud, self._background, self._context.progress).responsibilities

    def _poses(self, mixture: Mixture) -> list[ArrayPose]:
        return list(zip(*to_input_units(self._refined.em.primitive, mixture.pose, self._cloud), strict=True))


def fit_dominant_surface(
    kind: SurfaceKind, points: Floats, weights: Floats, context: FitContext
) -> SurfaceFit:
    """Fit the surface of this kind that is nearest to most of the `weights` `(N,)` of `points` `(N, D)`.

    EM runs from several starts, of which the multi-start search supplies only some, and the smallest typical
    residual wins. Raises InputError for points that are too few, identical or collinear.
    """
    em = SurfaceEM(_PRIMITIVES[kind])
    rows, weights = draw_by_weight(weights, _SEARCH_SIZE, context.rng)
    cloud = prepare_cloud(points[rows], weights, em.primitive.parameters, context.device, points.shape[1])
    searched, background = _searched_start(em, cloud, context)

    def residual_and_fit(start: Mixture) -> tuple[float, SurfaceFit]:
        surface = _converge(em, start, cloud, rows, background, context)
        # Outliers count too, and the quantile is just above the median, so that a majority must be near.
        residuals = np.nan_to_num(abs(surface._refined.distance), nan=np.inf)
        return float(np.quantile(residuals, 0.55, weights=weights, method="inverted_cdf")), surface

    residual, thick = residual_and_fit(_spanning_start(em, searched, cloud, *_THICK_START))
    results = [(_THICK_START_ADVANTAGE * residual, thick), residual_and_fit(searched)]
    if min(result[0] for result in results) > _RETRY_RESIDUAL * cloud.scale:
        results.append(residual_and_fit(_spanning_start(em, searched, cloud, *_THIN_START)))
        results.append(residual_and_fit(_searched_start(em, cloud, context)[0]))
    return min(results, key=lambda result: result[0])[1]


def _searched_start(em: SurfaceEM, cloud: ScaledCloud, context: FitContext) -> tuple[Mixture, Background]:
    """Return a quick search's best mixture, opened to the whole surface, and a uniform background."""
    result = search([em], cloud, "quick", context.rng, context.progress)
    uniform, best = result.sample.background.coefficients[:1].clone(), result.best.mixture
    uniform[0, 0] -= _LOG_BACKGROUND_DILUTION
    start = best._replace(
        tail_weight=torch.full_like(best.tail_weight, 0.9), background_weights=1 - best.mixing_weight
    )
    return start, Background(uniform, torch.ones_like(uniform[:, 0]))


def _converge(
    em: SurfaceEM,
    start: Mixture,
    cloud: ScaledCloud,
    rows: Integers,
    background: Background,
    context: FitContext,
) -> SurfaceFit:
    """Run EM from `start` on `cloud`, which holds these `rows` of the input."""
    refined = refine(em, start, cloud, background, context.rng, context.progress)
    return SurfaceFit(rows, refined, cloud, background, context)


def _spanning_start(
    em: SurfaceEM, like: Mixture, cloud: ScaledCloud, thickness: float, share: float
) -> Mixture:
    """Return `like` moved onto the whole cloud's mean and covariance, with the mixing weight `share`.

    Its sigma is `thickness` times the cloud's RMS radius.
    """
    points = (cloud.points - cloud.origin) / cloud.scale
    centroid = np.average(points, axis=0, weights=cloud.weights)
    covariance = np.cov(points.T, aweights=cloud.weights, bias=True)
    moments = Moments(like.origin.new_tensor(centroid)[None], like.origin.new_tensor(covariance)[None])
    sigma = torch.full_like(like.sigma, thickness * math.sqrt(np.trace(covariance)) + 1e-6)
    weight = torch.full_like(sigma, share)
    start = like.at(em.clamp_radii(em.primitive.start(moments, like.axes), sigma))._replace(
        **moments._asdict()
    )
    return start._replace(
        sigma=sigma, mixing_weight=weight, background_weights=1 - weight, misfit=torch.zeros_like(weight)
    )
