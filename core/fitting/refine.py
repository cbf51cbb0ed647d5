"""Carrying a shape from the search's sample to convergence on all the points."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import reduce

import numpy as np
import torch
from torch import Tensor

from spheroid.core.device import host_array
from spheroid.core.fitting.background import Background
from spheroid.core.fitting.cloud import Cloud
from spheroid.core.fitting.em import SurfaceEM
from spheroid.core.fitting.misfit import misfit
from spheroid.core.fitting.mixture import Expectation, Mixture, Sample, Step, Sums
from spheroid.core.progress import Progress, portion, silent
from spheroid.core.records.arrays import Floats

_MIDDLE_SIZE = 16_000
_CLAIM_SIZE = 2000
_MOST_STEPS = 50
_POINT_STEPS = 1_000_000
"""Bounds the work on a large cloud, where a fit that creeps on changes by nothing that matters."""


@dataclass(frozen=True, eq=False)
class Refined:
    """One converged candidate, with an exact E step over all the points."""

    em: SurfaceEM
    mixture: Mixture
    sums: Sums
    probability: Floats
    distance: Floats
    """In the input's units."""
    shell: Floats
    curvature: Tensor
    """`(P, P)`: of the log likelihood, times the variance."""
    scatter: Tensor
    """`(P, P)`: the covariance of its gradient, up to a factor."""
    history: tuple[Step, ...]


def refine(
    em: SurfaceEM,
    mixture: Mixture,
    cloud: Cloud,
    background: Background,
    rng: np.random.Generator,
    progress: Progress,
) -> Refined:
    """Most steps run on a sample of middling size, which leaves only a step or two for all the points."""
    middle = Sample.of(cloud.draw(_MIDDLE_SIZE, rng, torch.float64), background)
    mixture = _claim_clumps(em, _widened(mixture), middle, background)
    history: list[Step] = []

    def on_middle(current: Mixture, _: Progress) -> tuple[Mixture, Sums]:
        expectation = em.expect(current, middle, precision=1)
        # Misfit is measured at the start, and again only if the fit has far to go.
        return _with_misfit(current, expectation) if len(history) % 8 == 0 else current, expectation.sums

    def on_all(current: Mixture, report: Progress) -> tuple[Mixture, Sums]:
        parts = (part.sums for part in _expectations(em, current, cloud, background, 1, report))
        return current, reduce(Sums.plus, parts).on_host()

    mixture = _converge(em, mixture, on_middle, _MOST_STEPS, history, portion(progress, 0, 0.1))
    if len(cloud) > _MIDDLE_SIZE:
        most = min(max(_POINT_STEPS // len(cloud), 3), _MOST_STEPS)
        mixture = _converge(em, mixture, on_all, most, history, portion(progress, 0.1, 0.7))
    return evaluate(em, mixture, cloud, background, portion(progress, 0.7, 1), tuple(history))


def hold(
    em: SurfaceEM, mixture: Mixture, cloud: Cloud, background: Background, rng: np.random.Generator
) -> Refined:
    """Learn all but the shape, which stays where it is."""
    sample = Sample.of(cloud.draw(_MIDDLE_SIZE, rng, torch.float64), background)
    for _ in range(10):
        expectation = em.expect(mixture, sample, precision=1)
        mixture = em.maximise(mixture, expectation.sums, least_sigma=1e-6)[0].at(mixture.pose)
    return evaluate(em, _with_misfit(mixture, expectation), cloud, background)


def evaluate(
    em: SurfaceEM,
    mixture: Mixture,
    cloud: Cloud,
    background: Background,
    progress: Progress = silent,
    history: tuple[Step, ...] = (),
) -> Refined:
    values = [host_array(len(cloud), np.float32) for _ in range(3)]
    sums, information, done = [], [], 0
    for part in _expectations(em, mixture, cloud, background, 2, progress):
        sums.append(part.sums)
        jacobian, count = part.rows[0, :-1], part.rows.shape[2]
        weights = part.curving, part.weight * part.probability
        information.append(torch.stack([jacobian * weight @ jacobian.T for weight in weights]))
        found = part.probability, part.distance * cloud.scale, part.shell
        for row, piece in zip(values, found, strict=True):
            row[done : done + count].copy_(piece[0].float())
        done += count
    total = reduce(Sums.plus, sums).on_host()
    probability, distance, shell = (row.numpy() for row in values)
    curvature, scatter = reduce(torch.add, information).cpu().double()
    return Refined(
        em, mixture, total, probability, distance, shell, curvature, scatter, (*history, Step(mixture, total))
    )


def _expectations(
    em: SurfaceEM, mixture: Mixture, cloud: Cloud, background: Background, precision: int, progress: Progress
) -> Iterable[Expectation]:
    done = 0
    for batch in cloud.batches():
        progress(done / len(cloud), f"Refining the {em.primitive.name}")
        yield em.expect(mixture.to(batch.points), Sample.of(batch, background), precision)
        done += len(batch.weights)


def _widened(mixture: Mixture) -> Mixture:
    """In float64, with axes that are orthonormal to its precision."""
    mixture = mixture.to(torch.float64)
    axes = mixture.axes
    return mixture._replace(axes=axes.baddbmm(axes @ axes.mT, axes, beta=1.5, alpha=-0.5))


def _claim_clumps(em: SurfaceEM, mixture: Mixture, sample: Sample, background: Background) -> Mixture:
    """Give the shape each clump whose points hug it: that is only a densely scanned part of it."""
    count = len(background.shares)
    points, parts = sample.points[:, :_CLAIM_SIZE], sample.background[:count, :_CLAIM_SIZE]
    near = em.measure(mixture, points, precision=0).distance[0].abs() < 3 * mixture.sigma[0]
    members = parts / (background.shares.to(parts.dtype) @ parts)
    # Of a round clump, no more than this share can lie so near a surface.
    round_share = (3 / math.sqrt(2) * mixture.sigma[0] / background.widths).erf()
    flattened = members @ near.to(parts.dtype) / members.sum(1) > (round_share + 0.25).clamp_min(0.5)
    flattened[0] = False
    clutter = mixture.clutter.clone()
    claimed = clutter[:, :count] * flattened
    clutter[:, :count] -= claimed * (1 - 1e-6)
    return mixture._replace(share=mixture.share + claimed.sum(), clutter=clutter)


def _with_misfit(mixture: Mixture, expectation: Expectation) -> Mixture:
    return mixture._replace(misfit=misfit(expectation))


def _converge(
    em: SurfaceEM,
    mixture: Mixture,
    expect: Callable[[Mixture, Progress], tuple[Mixture, Sums]],
    most: int,
    history: list[Step],
    progress: Progress,
) -> Mixture:
    least_sigma = 1000 * torch.finfo(mixture.sigma.dtype).eps
    first = len(history)
    for index in range(most):
        progress(index / most, f"Refining the {em.primitive.name}")
        mixture, sums = expect(mixture, portion(progress, index / most, (index + 1) / most))
        history.append(Step(mixture, sums))
        # The steps do not always climb. A shape that the points barely hold can slip off them for good.
        start = history[first].sums
        if not start.log_likelihood - sums.log_likelihood < 10 + 0.1 * start.inliers:
            best = max(
                range(first, len(history)),
                key=lambda at: float(history[at].sums.log_likelihood.nan_to_num(-1e30)),
            )
            del history[best + 1 :]
            return history[best].mixture
        mixture, change = em.maximise(mixture, sums, least_sigma)
        # With a million points, or a rough object, a step of many standard errors is still nothing.
        if change < 0.1 + (2e-5 + 0.02 * mixture.misfit) * sums.inliers:
            break
    return mixture
