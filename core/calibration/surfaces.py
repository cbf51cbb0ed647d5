"""The robust EM, set up for sensor logs.

A log is a path, not a scan. Its samples come in clumps that are no clutter, and its errors wander, so that a
part of it is often tidier than the whole. The search's answer is therefore only one of the starts here, and
outliers are modelled as evenly spread.
"""

import math
from dataclasses import dataclass, replace

import numpy as np
import torch

from spheroid.core.calibration.thinning import View, weighted_quantile
from spheroid.core.fitting.background import Background
from spheroid.core.fitting.cloud import Cloud, draw_by_weight, prepare
from spheroid.core.fitting.em import SurfaceEM
from spheroid.core.fitting.mixture import Mixture
from spheroid.core.fitting.poses import unscaled
from spheroid.core.fitting.refine import Refined, evaluate, refine
from spheroid.core.fitting.search import search
from spheroid.core.fitting.shapes.base import Primitive, Spread
from spheroid.core.progress import Progress
from spheroid.core.records.arrays import Floats, Integers

_SEARCH_SIZE = 2000
_FIT_SIZE = 12_000
_THINNER = math.log(4)
"""Outliers are taken to be this much sparser than if they filled the hull, as a rough log does too."""
_THICK, _THIN = (0.2, 0.9), (0.04, 0.5)
"""Starts on the whole log: sigma over its radius, and the share of inliers."""
_SUSPECT = 0.03
"""Of the radius. A rougher fit may be a blend of the surface and its outliers, so more starts are tried."""
_TIDIER = 0.85
"""The share of the median residual that another answer must get below, to beat the thick start's."""


@dataclass(frozen=True)
class Job:
    """What the steps of one calibration share."""

    device: str
    rng: np.random.Generator
    progress: Progress


@dataclass(frozen=True, eq=False)
class Surface:
    """A converged fit to a weighted draw from a log."""

    refined: Refined
    cloud: Cloud
    rows: Integers
    """Which of the log's samples are in the cloud, ascending."""
    background: Background
    job: Job

    @property
    def pose(self) -> tuple[Floats, Floats, Floats]:
        """The origin, axes and size, in the log's units."""
        origin, axes, size = unscaled(self.refined.em.primitive, self.refined.mixture.pose, self.cloud)
        return origin[0], axes[0], size[0]

    @property
    def sigma(self) -> float:
        return float(self.refined.mixture.sigma) * self.cloud.scale

    @property
    def inliers(self) -> Floats:
        return self.cloud.points[self.refined.probability >= 0.5]

    def refitted(self, samples: Floats, weights: Floats) -> "Surface":
        rows, weights = draw_by_weight(weights, _FIT_SIZE, self.job.rng)
        cloud = replace(self.cloud, points=samples[rows], weights=weights / weights.mean())
        return _settle(self.refined.em, self.refined.mixture, cloud, rows, self.background, self.job)

    def probability(self, samples: Floats) -> Floats:
        """That each sample is an inlier."""
        cloud = replace(self.cloud, points=samples, weights=None)
        em, mixture = self.refined.em, self.refined.mixture
        return evaluate(em, mixture, cloud, self.background, self.job.progress).probability


def find_surface(primitive: Primitive, samples: Floats, view: View, job: Job) -> Surface:
    """The surface that most of the weight lies near. Raises InputError for samples that are all in a line."""
    rows, weights = draw_by_weight(view.weights * view.near, _SEARCH_SIZE, job.rng)
    cloud = prepare(samples[rows], weights, primitive.parameters, job.device, samples.shape[1])
    em = SurfaceEM(primitive)
    found, background = _search(em, cloud, job)

    def settled(start: Mixture) -> tuple[float, Surface]:
        surface = _settle(em, start, cloud, rows, background, job)
        return _roughness(surface, weights), surface

    roughness, whole = settled(_around(em, found, cloud, *_THICK))
    ends = [(_TIDIER * roughness, whole), settled(found)]
    if min(end[0] for end in ends) > _SUSPECT * cloud.scale:
        ends += [settled(_around(em, found, cloud, *_THIN)), settled(_search(em, cloud, job)[0])]
    return min(ends, key=lambda end: end[0])[1]


def _search(em: SurfaceEM, cloud: Cloud, job: Job) -> tuple[Mixture, Background]:
    """The search's answer, free to spread in all directions, and a background with no clumps."""
    finding = search([em], cloud, "quick", job.rng, job.progress)
    even, found = finding.survey.background.terms[:1].clone(), finding.best.mixture
    even[0, 0] -= _THINNER
    found = found._replace(stray=torch.full_like(found.stray, 0.9), clutter=1 - found.share)
    return found, Background(even, torch.ones_like(even[:, 0]))


def _settle(
    em: SurfaceEM, start: Mixture, cloud: Cloud, rows: Integers, background: Background, job: Job
) -> Surface:
    return Surface(refine(em, start, cloud, background, job.rng, job.progress), cloud, rows, background, job)


def _around(em: SurfaceEM, like: Mixture, cloud: Cloud, thickness: float, inliers: float) -> Mixture:
    """A start on the moments of the whole cloud."""
    points = (cloud.points - cloud.origin) / cloud.scale
    centroid = np.average(points, axis=0, weights=cloud.weights)
    covariance = np.cov(points.T, aweights=cloud.weights, bias=True)
    spread = Spread(like.origin.new_tensor(centroid)[None], like.origin.new_tensor(covariance)[None])
    sigma = torch.full_like(like.sigma, thickness * math.sqrt(np.trace(covariance)) + 1e-6)
    share = torch.full_like(sigma, inliers)
    start = like.at(em.limited(em.primitive.start(spread, like.axes), sigma))._replace(**spread._asdict())
    return start._replace(sigma=sigma, share=share, clutter=1 - share, misfit=torch.zeros_like(share))


def _roughness(surface: Surface, weights: Floats) -> float:
    """The residual that most of the log stays within, whether the fit calls it inliers or not."""
    return weighted_quantile(np.nan_to_num(abs(surface.refined.distance), nan=np.inf), weights, 0.55)
