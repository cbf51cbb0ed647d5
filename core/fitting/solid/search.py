"""The search for the best union: damped Newton steps on many candidates at once, and moves between them.

Candidates start from Gaussian mixtures of the interior. In each round the best survive, and each of their
offspring has a little-used ellipsoid moved to an uncovered part, or made one half of another.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from spheroid.core.fitting.solid.ellipsoids import Ellipsoids, unpacked
from spheroid.core.fitting.solid.objective import Objective
from spheroid.core.fitting.solid.surface import stratified
from spheroid.core.progress import Progress

_POPULATION_LIMITS = (6, 24)
_ELLIPSOIDS_IN_BATCH = 128
_FIRST_STEPS, _ROUND_STEPS, _POLISH_STEPS = 24, 16, 36
_MOMENTUM = 0.6
_RATES = (1.5, 0.3)
"""The share of the Newton step that is taken, at first and at last."""
_MAX_STEP = 0.3
"""The trust region, as a share of the ellipsoid's own size."""
_MIN_RADIUS = 0.3
"""In voxels."""
_MIXTURE_SAMPLES, _MIXTURE_STEPS = 1500, 12
_SPLIT_SHARE = 0.3
_MIN_GAIN, _PATIENCE = 0.004, 3
"""Counting up stops when `_PATIENCE` more ellipsoids have added less than `_MIN_GAIN` each to the score."""
_MESSAGE = "Fitting the ellipsoids"


class Candidate(NamedTuple):
    """A union, its score, and the unions that led to it, some of which may be smaller."""

    union: Ellipsoids
    score: float = 0.0
    history: tuple[Ellipsoids, ...] = ()


def search(objective: Objective, count: int, rounds: int, progress: Progress) -> Candidate:
    """Return the best union of `count` ellipsoids that this many `rounds` find."""
    mixtures = _gaussian_mixtures(objective, count, _population(count))
    starts = [Candidate(mixtures.take(index)) for index in range(_population(count))]
    return _evolve(objective, _descend(objective, starts, _FIRST_STEPS), rounds if count > 1 else 0, progress)


def resize(objective: Objective, start: Candidate, count: int, progress: Progress) -> Candidate:
    """Return the best union of `count` ellipsoids near `start`, whose ellipsoids keep their order."""
    starts = []
    for _ in range(_population(count)):
        union = start.union
        while union.size > count:
            union = union.take(_all_but(_little_used(objective, union), union))
        while union.size < count:
            union = _with_one_more(objective, union)
        starts.append(Candidate(union, history=start.history))
    return _evolve(objective, _descend(objective, starts, _FIRST_STEPS), 2 if count > 1 else 0, progress)


def count_up(objective: Objective, limit: int, progress: Progress) -> Candidate:
    """Return the union, of at most `limit` ellipsoids, beyond which more would gain little."""
    best = last = search(objective, 1, 0, progress)
    while (count := last.union.size + 1) <= min(best.union.size + _PATIENCE, limit):
        progress(count / (count + 8), f"Trying {count} ellipsoids")
        last = resize(objective, last, count, lambda *_: None)
        if last.score - best.score > _MIN_GAIN * (count - best.union.size):
            best = last
    return best


def polish(objective: Objective, candidate: Candidate) -> Candidate:
    """Return `candidate` after fine steps on densely sampled surfaces."""
    return _descend(objective, [candidate], _POLISH_STEPS, is_fine=True)[0]


def _population(count: int) -> int:
    return int(np.clip(_ELLIPSOIDS_IN_BATCH // count, *_POPULATION_LIMITS))


def _evolve(objective: Objective, ranked: list[Candidate], rounds: int, progress: Progress) -> Candidate:
    """Return the best candidate after `rounds` of moves. Fewer and fewer of the `ranked` ones survive."""
    size = len(ranked)
    for done in range(rounds):
        progress(done / rounds, _MESSAGE)
        parents = ranked[: 1 + round(size / 8 * (1 - (done + 1) / rounds))]
        offspring = [
            parent._replace(union=_with_one_moved(objective, parent.union))
            for parent in (parents * size)[: size - len(parents)]
        ]
        # Parents take the same steps, so that their scores stay comparable, but keep their histories.
        ranked = _descend(objective, parents + offspring, _ROUND_STEPS, unrecorded=len(parents))
    return ranked[0]


def _descend(
    objective: Objective,
    starts: Sequence[Candidate],
    steps: int,
    *,
    is_fine: bool = False,
    unrecorded: int = 0,
) -> list[Candidate]:
    """Return `starts` after Newton `steps`, best first. The first `unrecorded` keep their history."""
    unions = Ellipsoids.stack([each.union for each in starts])
    velocity = unions.center.new_zeros((*unions.center.shape[:2], 9))
    frames = []
    for step in range(steps):
        frames.append(unions)
        done = step / (steps - 1)
        gradient, hessian = objective.derivatives(
            unions, is_fine=is_fine, stage=0.4 + 0.6 * done if is_fine else 0.7 * done
        )
        rate = _RATES[0] * (_RATES[1] / _RATES[0]) ** done
        velocity = _MOMENTUM * velocity - rate * torch.linalg.solve_ex(hessian, gradient).result
        velocity *= (_MAX_STEP / velocity.norm(dim=-1, keepdim=True)).clamp_max(1)
        unions = _moved(unions, velocity, _MIN_RADIUS * objective.voxel)
    results = []
    for index, (start, score) in enumerate(zip(starts, objective.scores(unions).tolist(), strict=True)):
        path = () if index < unrecorded else tuple(frames[step].take(index) for step in _recorded(steps))
        results.append(Candidate(unions.take(index), score, start.history + path))
    return sorted(results, key=lambda each: -each.score)


def _recorded(steps: int) -> list[int]:
    """Return the steps that a history keeps: mostly early ones, in which the ellipsoids move most."""
    return [step for step in (0, 1, 2, 3, 5, 8, 12, 20) if step < steps]


def _moved(unions: Ellipsoids, step: Tensor, min_radius: float) -> Ellipsoids:
    """Return `unions` after a `step` `(P, K, 9)`, thickened wherever they are thinner than `min_radius`."""
    center = unions.center + (unions.matrix * step[..., None, 6:]).sum(-1)
    matrix = unions.matrix + unions.matrix @ unpacked(step)
    # Each semi-axis a grows by the share (min_radius / a)⁴ at most, which is nothing for all but thin ones.
    inverse = torch.linalg.inv_ex(matrix).inverse * min_radius
    thinness = (inverse @ inverse.mT).matrix_power(2)
    return Ellipsoids(center, matrix + matrix @ thinness / (1 + thinness.norm(dim=(-2, -1), keepdim=True)))


def _gaussian_mixtures(objective: Objective, count: int, population: int) -> Ellipsoids:
    """Return `population` unions of `count` ellipsoids, each from a few EM steps on the interior."""
    samples = objective.interior[:, _draw(objective, objective.interior_volumes, _MIXTURE_SAMPLES)]
    center = samples[6:9].T[objective.rng.integers(_MIXTURE_SAMPLES, size=(population, count))]
    ball = torch.eye(3, device=objective.device) * objective.volume ** (1 / 3) * 0.3
    unions, log_weights = Ellipsoids(center, ball.expand(population, count, 3, 3)), 0 * center[..., 0]
    for _ in range(_MIXTURE_STEPS):
        # A solid ellipsoid's covariance is a fifth of its squared semi-axes.
        log_density = (log_weights - unions.volumes.log())[..., None] - 2.5 * unions.quadrics() @ samples
        responsibilities = (log_density - log_density.amax(1, keepdim=True)).clamp_min_(-20).softmax(1)
        sums = responsibilities @ samples.T
        unions, log_weights = Ellipsoids.from_moments(sums, objective.voxel), sums[..., 9].log()
    return unions


def _with_one_moved(objective: Objective, union: Ellipsoids) -> Ellipsoids:
    """Return `union` with a little-used ellipsoid put elsewhere."""
    index = _little_used(objective, union)
    last = union.size - 1
    return _with_one_more(objective, union.take(_all_but(index, union))).take(
        [*range(index), last, *range(index, last)]
    )


def _with_one_more(objective: Objective, union: Ellipsoids) -> Ellipsoids:
    """Return `union` with a last ellipsoid that is half of another, or covers a part that none does."""
    rng = objective.rng
    if rng.random() < _SPLIT_SHARE:
        (index,) = _draw(objective, union.volumes.sqrt(), 1)
        matrix = union.matrix[index]
        across = torch.nn.functional.normalize(objective.tensor(rng.normal(size=3)) @ matrix, dim=0)
        shift = 0.35 * matrix @ across
        longer = union.take([*range(union.size), index])
        longer.center[index] -= shift
        longer.center[-1] += shift
        longer.matrix[index] = longer.matrix[-1] = 0.95 * matrix - 0.85 * shift[:, None] * across
        return longer
    samples = objective.interior
    levels = (union.quadrics() @ samples).amin(0)
    weights = objective.interior_volumes * ((levels > 0) + 1e-4)
    seed = samples[6:9, _draw(objective, weights * levels.clamp(0.01, 1), 1)]
    radius = objective.volume ** (1 / 3) * rng.uniform(0.1, 0.4)
    nearness = (samples[6:9] - seed).square().sum(0).div_(-2 * radius**2).clamp_min_(-30).exp_()
    return Ellipsoids.cat(
        [union, Ellipsoids.from_moments((samples @ (weights * nearness))[None], objective.voxel)]
    )


def _little_used(objective: Objective, union: Ellipsoids) -> int:
    """Draw the index of an ellipsoid, the likelier the less of the object it alone covers."""
    covers = (union.quadrics() @ objective.interior).mul_(-300).clamp_(0, 1)
    return _draw(objective, 1 / (covers @ (2 - covers.sum(0)).clamp_(0, 1) + 1), 1)[0]


def _all_but(index: int, union: Ellipsoids) -> list[int]:
    return [other for other in range(union.size) if other != index]


def _draw(objective: Objective, weights: Tensor, count: int) -> list[int]:
    """Draw `count` indices in proportion to `weights`."""
    return [*map(int, stratified(weights.cpu().numpy(), count, objective.rng))]
