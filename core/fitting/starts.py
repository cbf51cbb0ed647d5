"""Where the EM starts: shapes placed on the moments of many different neighbourhoods."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from spheroid.core.fitting.background import Background, learn_background, neighbourhoods
from spheroid.core.fitting.cloud import Batch, Cloud
from spheroid.core.fitting.em import T, SurfaceEM
from spheroid.core.fitting.mixture import Mixture, Sample
from spheroid.core.fitting.moments import mean_and_covariance, monomials, squared_distance_terms, trace
from spheroid.core.fitting.poses import probes
from spheroid.core.fitting.shapes.base import Pose, Spread
from spheroid.core.records.shapes import Shape

T.update(stray=0.02, s0=0.15, small=0.04, shifts=2, power=1.0, sh=0.5)
LEAST_SIGMA = 2e-4
"""In the search, which works in float32."""
_PROBES = 128


@dataclass(frozen=True, eq=False)
class Survey:
    """A sample of the cloud to search on, and what is known of it before any shape is."""

    sample: Sample
    background: Background
    reach: Tensor
    neighbours: Tensor
    affinity: Tensor
    """`(3, N)`: guesses at which points are on a shape: any, the dense ones, the dense ones not in clumps."""

    def head(self, count: int) -> Sample:
        """The first `count` points, which are a random choice."""
        if count >= len(self.reach):
            return self.sample
        return Sample.of(
            Batch(self.sample.points[:, :count].contiguous(), self.sample.weights[:count], None),
            self.background,
        )

    @classmethod
    def of(cls, cloud: Cloud, count: int, rng: np.random.Generator) -> "Survey":
        points, weights, _ = batch = cloud.draw(count, rng, torch.float32, unique=True)
        reach, neighbours = neighbourhoods(points)
        background = learn_background(points, weights, reach, neighbours)
        sample = Sample.of(batch, background)
        density = reach.pow(-len(points) * T["power"])
        even = sample.background[0] * background.shares[0] / (background.shares @ sample.background)
        loose = density.clamp_max((density @ even) / even.sum() * 3) * even
        dense = density.clamp_max(density.median() * 4)
        affinity = torch.stack([torch.ones_like(dense), dense / dense.max(), loose / loose.max()]) * weights
        return cls(sample, background, reach, neighbours, affinity)


def random_starts(em: SurfaceEM, survey: Survey, count: int, rng: np.random.Generator) -> Mixture:
    """`count` starts. The first few span the whole cloud; the others, balls of every size."""
    rows, points = survey.sample.monomials, survey.sample.points.T
    total = len(points)

    def tensor(values: np.ndarray) -> Tensor:
        return torch.as_tensor(values, device=rows.device)

    kinds = np.array([1, 2, 0, 2, 1])[np.arange(count) % 5]
    affinity = survey.affinity[tensor(kinds)]
    seeds = torch.searchsorted(
        survey.affinity.cumsum(1),
        tensor(rng.random((3, count), dtype=np.float32)) * survey.affinity.sum(1, keepdim=True),
    )
    seeds = seeds[tensor(kinds), tensor(np.arange(count))].clamp_max(total - 1)
    squared = squared_distance_terms(points[seeds]) @ rows
    held = T["small"] ** rng.random(count)
    held[:3] = 0.99
    ordered = squared[:, :_PROBES].sort(1).values
    rank = tensor((held * (ordered.shape[1] - 1)).round().astype(np.int64))[:, None]
    reach = ordered.gather(1, rank).clamp_min(1e-6)
    for _ in range(int(T["shifts"])):
        members = (squared / reach).neg_().add_(1).mul_(8).clamp_min_(-30).sigmoid_().mul_(affinity)
        centroid, _ = mean_and_covariance(members @ rows.T)
        squared = squared_distance_terms(centroid) @ rows
    members = (squared / reach).neg_().add_(1).mul_(8).clamp_min_(-30).sigmoid_()
    share = members @ survey.sample.weights / total
    spread = Spread(*mean_and_covariance(members.mul_(affinity) @ rows.T))
    return starts_from(em, survey, spread, share[:, None] * T["sh"], rng)


def starts_from(
    em: SurfaceEM, survey: Survey, spread: Spread, share: Tensor, rng: np.random.Generator
) -> Mixture:
    """Thick shells about groups of points, each of which holds `share` `(H, 1)` of the cloud."""
    points = survey.sample.points.T
    # Frames made of the points' own differences turn with the cloud, so its pose cannot matter.
    picks = torch.as_tensor(
        rng.integers(len(points), size=(len(share), points.shape[1], 2)), device=points.device
    )
    differences = (points[picks[..., 0]] - points[picks[..., 1]]).mT
    hint = torch.linalg.qr(differences.cpu()).Q.mT.to(points.device)
    sigma = trace(spread.covariance).clamp_min(1e-6).sqrt()[:, None] * T["s0"]
    pose = em.limited(em.primitive.start(spread, hint), sigma)
    share = share.clamp(1e-3, 0.9)
    return Mixture(
        *pose,
        *spread,
        sigma,
        share,
        torch.full_like(share, T["stray"]),
        torch.zeros_like(share),
        clutter_weights(survey.background, share),
    )


def start_at(survey: Survey, pose: Pose, shape: Shape, sigma: float, share: float, cloud: Cloud) -> Mixture:
    """A start at a known shape, taken to be covered all over. `sigma` is in the user's units."""
    surface = pose.origin.new_tensor((probes(shape, 64) - cloud.origin) / cloud.scale)
    spread = mean_and_covariance(monomials(surface.T).sum(1)[None])
    values = pose.origin.new_tensor(
        [[max(sigma / cloud.scale, LEAST_SIGMA), min(max(share, 0.01), 0.99), T["stray"], 0]]
    )
    thickness, weight, stray, misfit = values.split(1, dim=1)
    return Mixture(
        *pose, *spread, thickness, weight, stray, misfit, clutter_weights(survey.background, weight)
    )


def clutter_weights(background: Background, share: Tensor) -> Tensor:
    return (1 - share) * background.shares


def restarts(
    em: SurfaceEM, survey: Survey, old: Mixture, same_kind: bool, rng: np.random.Generator
) -> Mixture:
    """Starts on an earlier answer's inliers: afresh from their moments, and from its own pose, warmed up."""
    four = old.repeat(4)
    fresh = starts_from(em, survey, four.spread, four.share, rng)
    if not same_kind:
        return fresh
    warmth = four.sigma.new_tensor([[1.0], [3.0], [8.0]])
    warm = four.select(slice(3))
    sigma = (warm.sigma * warmth).minimum(fresh.sigma[:3]).maximum(warm.sigma)
    warm = warm._replace(
        size=em.limited(warm.pose, sigma).size,
        sigma=sigma,
        stray=warm.stray.clamp_min(0.3),
        misfit=torch.zeros_like(sigma),
        clutter=clutter_weights(survey.background, warm.share),
    )
    return Mixture.join([warm, fresh.select(slice(1))])
