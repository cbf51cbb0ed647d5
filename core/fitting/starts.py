"""Where the EM starts: thick shells on the moments of many neighbourhoods, or an earlier answer."""

import numpy as np
import torch
from torch import Tensor

from spheroid.core.fitting.cloud import Cloud
from spheroid.core.fitting.em import LEAST_SIGMA, SurfaceEM
from spheroid.core.fitting.mixture import Mixture
from spheroid.core.fitting.moments import mean_and_covariance, monomials, squared_distance_terms, trace
from spheroid.core.fitting.poses import probes, scaled
from spheroid.core.fitting.shapes.base import Pose, Spread, principal_axes
from spheroid.core.fitting.survey import Survey
from spheroid.core.records.fits import Fit, Iteration

_OPEN_WINDOW = 0.02
"""The share of strays that lets a shape's covered part grow."""
_THICKNESS = 0.15
_SMALLEST_BALL = 0.04
_RULER_POINTS = 128
_OVERLOOKED = 8


def random_starts(em: SurfaceEM, survey: Survey, count: int, rng: np.random.Generator) -> Mixture:
    """`count` starts. The first three span the whole cloud; the others, balls of every size."""
    rows, device = survey.sample.monomials, survey.reach.device
    affinity = survey.affinity[torch.arange(count, device=device) % 5 % 3]
    cumulative = affinity.cumsum(1)
    seeds = torch.searchsorted(cumulative, rows.new_tensor(rng.random((count, 1))) * cumulative[:, -1:])
    squared = squared_distance_terms(survey.sample.points.T[seeds[:, 0].clamp_max(len(survey) - 1)]) @ rows

    held = _SMALLEST_BALL ** rng.random((count, 1))
    held[:3] = 0.99
    ruler = squared[:, :_RULER_POINTS].sort(1).values
    reach = ruler.gather(1, (rows.new_tensor(held) * (ruler.shape[1] - 1)).round().long()).clamp_min(1e-6)

    return _in_balls(em, survey, squared, reach, affinity, rng)


def starts_on(em: SurfaceEM, survey: Survey, other: Mixture, count: int, rng: np.random.Generator) -> Mixture:
    """Fresh starts on the inliers of an answer of any kind."""
    copies = other.repeat(count)
    return _about(em, survey, copies.spread, copies.share, rng)


def starts_around(
    em: SurfaceEM, survey: Survey, other: Mixture, count: int, rng: np.random.Generator
) -> Mixture:
    """Fresh starts on all that lies about an answer, which may be only one side of an object."""
    squared = squared_distance_terms(other.centroid.expand(count, -1)) @ survey.sample.monomials
    reach = trace(other.covariance).clamp_min(1e-6) * squared.new_tensor(rng.uniform(3, 9, (count, 1)))
    return _in_balls(em, survey, squared, reach, survey.sample.weights, rng)


def starts_on_clumps(em: SurfaceEM, survey: Survey, rng: np.random.Generator) -> Mixture:
    """Starts on the background's clumps, and on some that it overlooks. Any may be a small object."""
    background, sample = survey.background, survey.sample
    seeds = (survey.overlooked * sample.weights.new_tensor(rng.random(len(survey)))).argsort()[-_OVERLOOKED:]
    centers = torch.cat([background.centers[1:], sample.points.T[seeds]])
    reach = 3 * torch.cat([background.widths[1:], survey.reach[seeds]])
    squared = squared_distance_terms(centers) @ sample.monomials
    return _in_balls(em, survey, squared, reach.square()[:, None], sample.weights, rng)


def reheated(em: SurfaceEM, survey: Survey, old: Mixture) -> Mixture:
    """An answer as it is and thickened, so that one which holds part of an object can take in the rest."""
    copies = old.repeat(4)
    sigma = old.sigma * old.sigma.new_tensor([[1], [2], [5], [12]])
    sigma = sigma.minimum(_thick(old.spread)).maximum(old.sigma)
    mixture = _mixture(survey, em.limited(copies.pose, sigma), copies.spread, sigma, copies.share)
    return mixture._replace(stray=sigma.new_tensor([[_OPEN_WINDOW], [0.6], [0.6], [0.6]]))


def start_at(
    em: SurfaceEM, survey: Survey, known: Fit | Iteration, cloud: Cloud, dtype: torch.dtype
) -> Mixture:
    """A start at a known shape, taken to be covered all over."""
    pose = scaled(em.primitive, known.shape, cloud, dtype)
    surface = pose.origin.new_tensor((probes(known.shape, 64) - cloud.origin) / cloud.scale)
    spread = Spread(*mean_and_covariance(monomials(surface.T).sum(1)[None]))
    sigma = surface.new_full((1, 1), max(known.sigma / cloud.scale, LEAST_SIGMA))
    return _mixture(survey, pose, spread, sigma, surface.new_full((1, 1), known.inlier_fraction))


def _in_balls(
    em: SurfaceEM, survey: Survey, squared: Tensor, reach: Tensor, affinity: Tensor, rng: np.random.Generator
) -> Mixture:
    """Starts on the points whose `squared` distances `(H, N)` from some centres are within `reach`."""
    rows = survey.sample.monomials

    def ball(squared: Tensor) -> Tensor:
        return (squared / reach).sub_(1).mul_(-8).clamp_min_(-30).sigmoid_()

    # Each ball rolls towards the points that it is likely to hold.
    for _ in range(2):
        centroid, _ = mean_and_covariance(ball(squared).mul_(affinity) @ rows.T)
        squared = squared_distance_terms(centroid) @ rows
    members = ball(squared)
    share = members @ survey.sample.weights / (2 * survey.sample.total)
    return _about(em, survey, Spread(*mean_and_covariance(members * affinity @ rows.T)), share[:, None], rng)


def _about(em: SurfaceEM, survey: Survey, spread: Spread, share: Tensor, rng: np.random.Generator) -> Mixture:
    points = survey.sample.points.T
    # Frames made of the points' own differences turn with the cloud, so that its pose cannot matter.
    ends = torch.as_tensor(rng.integers(len(points), size=(2, *spread.centroid.shape)), device=points.device)
    hint = torch.linalg.qr((points[ends[0]] - points[ends[1]]).mT).Q.mT
    sigma = _thick(spread)
    natural = em.primitive.start(spread, hint)
    pose = em.limited(natural, sigma)
    if em.radius_limits[0] and em.primitive.radii:
        # A shape forced to be larger than its points backs away, to either side, to still touch them.
        growth = (pose.size - natural.size)[:, : em.primitive.radii].amax(1, keepdim=True).clamp_min(0)
        across = principal_axes(spread.covariance)[1][:, 0]
        side = (across * hint[:, 0]).sum(1, keepdim=True).sign()
        pose = pose._replace(origin=pose.origin + 1.2 * side * growth * across)
    return _mixture(survey, pose, spread, sigma, share)


def _thick(spread: Spread) -> Tensor:
    """A share of the RMS radius; for a long thin group, such as a pipe, of a few times its width."""
    variances = principal_axes(spread.covariance)[0]
    return (
        variances.sum(1, keepdim=True).minimum(16 * variances[:, -2:-1]).clamp_min(1e-5).sqrt() * _THICKNESS
    )


def _mixture(survey: Survey, pose: Pose, spread: Spread, sigma: Tensor, share: Tensor) -> Mixture:
    share = share.clamp(1e-3, 0.98)
    stray, clutter = torch.full_like(share, _OPEN_WINDOW), (1 - share) * survey.background.shares
    return Mixture(*pose, *spread, sigma, share, stray, torch.zeros_like(share), clutter)
