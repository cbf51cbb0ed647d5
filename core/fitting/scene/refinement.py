"""EM on the joint mixture of a scene's surfaces, in which each point is shared among the few near to it."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from spheroid.core.fitting.cloud import ScaledCloud
from spheroid.core.fitting.scene.graph import scaled_points
from spheroid.core.fitting.scene.membership import Memberships
from spheroid.core.fitting.scene.support import pair_distances, runs_by_owner
from spheroid.core.fitting.scene.surfaces import SurfaceModel, Surfaces
from spheroid.core.progress import Progress
from spheroid.core.records.arrays import Floats, Integers

_POINTS_PER_SURFACE, _POINTS_IN_ALL = 2000, 100_000
"""The EM runs on a sample: an equal part of the second number for each surface, but at least the first."""
_MAX_STEPS = 20


class Expectation(NamedTuple):
    """The result of an E step, for each pair of a `Memberships`."""

    distance: Floats
    standardized: Floats
    """`distance` in sigmas."""
    responsibility: Floats
    log_ratio: Floats
    """The log of the surface's weighted density at the point over the background's."""
    log_likelihood: float
    """The mean over the paired points of the mixture's log density over the background's."""


@dataclass(frozen=True, eq=False)
class RefinedScene:
    """Surfaces after the EM, with the sample that it ran on."""

    pairs: Memberships
    points: Floats
    """`(P, 3)`: each pair's point, in scaled units."""
    weights: Floats
    """Each pair's responsibility times its point's weight."""
    expectation: Expectation
    grams: list[Tensor]
    """For each surface, the weighted Gram matrix of its Jacobian and residual, in local units."""
    steps: list[tuple[Surfaces, float]]
    """The surfaces before each step, and their log likelihood. The last are the result."""

    @property
    def surfaces(self) -> Surfaces:
        return self.steps[-1][0]


def e_step(model: SurfaceModel, surfaces: Surfaces, pairs: Memberships, points: Floats) -> Expectation:
    """Share each point among its pairs and the background. `points` `(P, 3)` has a row for each pair."""
    distance, sigma = (
        pair_distances(model, surfaces, pairs.owner, points),
        surfaces.sigma[:, 0].cpu().numpy()[pairs.owner],
    )
    log_ratio = pairs.log_prior + model.log_density(distance / sigma, sigma)
    ratio = np.exp(log_ratio.clip(-60, 60))
    totals = np.bincount(pairs.rows, ratio)
    log_likelihood = float(np.log1p(totals[totals > 0]).mean())
    return Expectation(
        distance, distance / sigma, ratio / (1 + totals[pairs.rows]), log_ratio, log_likelihood
    )


def refine_scene(
    model: SurfaceModel,
    surfaces: Surfaces,
    pairs: Memberships,
    cloud: ScaledCloud,
    rng: np.random.Generator,
    progress: Progress,
) -> RefinedScene:
    """Run the EM until no surface moves by a standard error. The mixing weights stay as they are."""
    pairs = _sampled(pairs, surfaces.total, len(cloud), rng)
    points, device = scaled_points(cloud, pairs.rows), surfaces.kind.device
    point_weights = 1.0 if cloud.weights is None else cloud.weights[pairs.rows]
    compact = pairs._replace(rows=np.unique(pairs.rows, return_inverse=True)[1])
    runs, is_pair = runs_by_owner(pairs.owner)
    owner = torch.from_numpy(pairs.owner[runs[:, 0]]).to(device).long()
    local = (
        torch.from_numpy(points[runs]).to(device).mT - surfaces.center[owner, :, None]
    ) / surfaces.spread[owner, :, None]
    steps = []
    for index in range(_MAX_STEPS):
        progress(index / _MAX_STEPS, "Refining the shapes")
        expectation = e_step(model, surfaces, compact, points)
        steps.append((surfaces, expectation.log_likelihood))
        weights = expectation.responsibility * point_weights
        robust = (weights * model.residual_weights(expectation.standardized))[runs] * is_pair
        surfaces, grams, change = _m_step(model, surfaces, owner, local, torch.from_numpy(robust).to(device))
        if change < 1 and index > 1:
            break
    return RefinedScene(pairs, points, weights, expectation, grams, steps)


def _m_step(
    model: SurfaceModel, surfaces: Surfaces, owner: Tensor, points: Tensor, weights: Tensor
) -> tuple[Surfaces, list[Tensor], float]:
    """Take one Gauss-Newton step on runs of local `points` `(R, 3, K)`, each with one `owner`.

    Returns the new surfaces, their Gram matrices, and how far nearly all have moved at most, in squared
    standard errors.
    """
    result, changes = Surfaces(*(field.clone() for field in surfaces)), []
    grams: dict[int, Tensor] = {}
    for primitive, rows in model.by_kind(surfaces.kind):
        some, runs = surfaces.select(rows), torch.isin(owner, rows).nonzero()[:, 0]
        pose, own = some.local_pose(primitive), torch.searchsorted(rows, owner[runs])
        each = type(pose)(*(field[own] for field in pose))
        local = each.axes.bmm(points[runs] - each.origin[:, :, None])
        terms = torch.cat(primitive.linearize(each, local, torch.zeros_like(each.origin)), 1)
        gram = terms.new_zeros(len(rows), *[terms.shape[1]] * 2).index_add_(
            0, own, (terms * weights[runs, None]).bmm(terms.mT)
        )
        count = gram.new_zeros(len(rows), 1).index_add_(0, own, weights[runs].sum(1, keepdim=True))
        sigma = some.sigma / some.spread
        pose, fall = model.step(primitive, pose, gram, sigma, some.spread)
        variance = (gram[:, -1, -1:] - fall).clamp_min_(0) / (count - primitive.parameters).clamp_min_(1)
        result.assign(rows, some.at_local_pose(primitive, pose, model.bounded_sigma(variance.sqrt_(), some)))
        grams |= dict(zip(rows.tolist(), gram.cpu(), strict=True))
        changes.append(fall / sigma.square())
    return result, [grams[index] for index in range(surfaces.total)], float(torch.cat(changes).quantile(0.9))


def _sampled(pairs: Memberships, surfaces: int, rows: int, rng: np.random.Generator) -> Memberships:
    """Return the pairs of a random part of the points, in which the largest surfaces are thinned most."""
    limit = max(_POINTS_PER_SURFACE, _POINTS_IN_ALL // surfaces)
    counts: Integers = np.bincount(pairs.owner)
    # A point's first pair is its commonest surface, and being assigned last, decides.
    chance = np.zeros(rows, np.float32)
    chance[pairs.rows[::-1]] = (limit / counts.clip(1))[pairs.owner[::-1]]
    return pairs.select((rng.random(rows, np.float32) < chance)[pairs.rows])
