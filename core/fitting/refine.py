"""Carrying a shape from the search's sample to convergence on all the points."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import reduce

import numpy as np
import torch

from spheroid.core.fitting.background import Background
from spheroid.core.fitting.cloud import Cloud
from spheroid.core.fitting.em import Mixture, Sample, Step, Sums, SurfaceEM
from spheroid.core.progress import Progress, silent
from spheroid.core.records.arrays import Floats

_MIDDLE_SIZE = 16_000
_CACHED_SIZE = 300_000
_MOST_STEPS = 60
_POINT_STEPS = 2_000_000
"""Bounds the work on a large cloud, where a fit that creeps on changes by nothing that matters."""


@dataclass(frozen=True, eq=False)
class Refined:
    em: SurfaceEM
    mixture: Mixture
    sums: Sums
    probability: Floats
    distance: Floats
    shell: Floats
    history: tuple[Step, ...]


def refine(
    em: SurfaceEM, mixture: Mixture, cloud: Cloud, background: Background, rng: np.random.Generator, progress: Progress
) -> Refined:
    mixture, history = mixture.to(cloud.precise), []
    if len(cloud) > 2 * _MIDDLE_SIZE:
        middle = [Sample.of(cloud.draw(_MIDDLE_SIZE, rng, cloud.precise), background)]
        mixture = _converge(em, mixture, lambda: middle, 15, history, silent)
    samples = _samples(cloud, background)
    most = min(max(_POINT_STEPS // len(cloud) // 2, 2), _MOST_STEPS)
    mixture = _converge(em, mixture, samples, most, history, progress)
    return _evaluate(em, mixture, cloud, samples(), tuple(history))


def hold(em: SurfaceEM, mixture: Mixture, cloud: Cloud, background: Background, rng: np.random.Generator) -> Refined:
    """Learn all but the shape, which stays where it is."""
    sample = Sample.of(cloud.draw(_MIDDLE_SIZE, rng, cloud.precise), background)
    for _ in range(10):
        learned, _ = em.maximise(mixture, em.expect(mixture, sample, precision=1).sums, least_sigma=1e-6)
        mixture = learned._replace(**mixture.pose._asdict())
    return evaluate(em, mixture, cloud, background)


def evaluate(em: SurfaceEM, mixture: Mixture, cloud: Cloud, background: Background) -> Refined:
    return _evaluate(em, mixture, cloud, _samples(cloud, background)(), ())


def _evaluate(em: SurfaceEM, mixture: Mixture, cloud: Cloud, samples: Iterable[Sample], history: tuple[Step, ...]) -> Refined:
    """One exact E step that keeps its values for each point."""
    values = np.empty((3, len(cloud)), dtype=np.float32)
    sums, done = [], 0
    for sample in samples:
        part, *per_point = em.expect(mixture, sample, precision=2)
        sums.append(part)
        values[:, done : done + len(sample.weights)] = torch.cat(per_point).float().cpu().numpy()
        done += len(sample.weights)
    total = reduce(Sums.plus, sums)
    return Refined(em, mixture, total, values[0], values[1], values[2], (*history, Step(mixture, total)))


def _samples(cloud: Cloud, background: Background) -> Callable[[], Iterable[Sample]]:
    def make() -> Iterable[Sample]:
        return (Sample.of(batch, background) for batch in cloud.batches(cloud.precise))

    if len(cloud) > _CACHED_SIZE:
        return make
    kept = list(make())
    return lambda: kept


def _converge(
    em: SurfaceEM, mixture: Mixture, samples: Callable[[], Iterable[Sample]], most: int, history: list[Step], progress: Progress
) -> Mixture:
    least_sigma = 1000 * torch.finfo(mixture.sigma.dtype).eps
    for index in range(most):
        progress(index / most, f"Refining the {em.primitive.name}")
        sums = em.gather(mixture, samples(), precision=1)
        history.append(Step(mixture, sums))
        mixture, change = em.maximise(mixture, sums, least_sigma)
        # A step of many standard errors is still nothing when there are a million points.
        if change < 0.05 + 2e-5 * sums.inliers:
            break
    return mixture
