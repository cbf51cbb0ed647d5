"""Carrying a shape from the search's sample to convergence on all the points."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import partial, reduce

import numpy as np
import torch
from torch import Tensor

from spheroid.core.device import HOST, host_array
from spheroid.core.fitting.background import Background
from spheroid.core.fitting.cloud import Cloud
from spheroid.core.fitting.em import SurfaceEM
from spheroid.core.fitting.misfit import misfit
from spheroid.core.fitting.mixture import Expectation, Mixture, Sample, Step, Sums
from spheroid.core.fitting.shapes.base import principal_axes
from spheroid.core.progress import Progress, portion, silent
from spheroid.core.records.arrays import Floats

_MIDDLE_SIZE = 16_000
_THINNING = 8
"""A large cloud's steps begin on an eighth of its points."""
_CLAIM_SIZE = 2000
_FADED = 1e-6
_FARTHEST_SINGLE = 1e4
"""In float32, points much further out are drawn in, and would be given too short a distance."""
_LEAST_SIGMA = 1000 * torch.finfo(torch.float64).eps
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
    climb = _Climb(em, claim_clumps(em, _widened(mixture), middle, background))

    def on_middle(current: Mixture, _: Progress) -> tuple[Mixture, Sums]:
        expectation = em.expect(current, middle, precision=1)
        # Misfit is measured at the start, and again only if the fit has far to go.
        is_due = len(climb.history) % 8 == 0
        return _with_misfit(current, expectation) if is_due else current, expectation.sums

    def on(points: Cloud, current: Mixture, report: Progress) -> tuple[Mixture, Sums]:
        parts = (part.sums for part in _expectations(em, current, points, background, 1, report))
        return current, reduce(Sums.plus, parts).on_host()

    climb.converge(on_middle, _MOST_STEPS, portion(progress, 0, 0.05))
    cloud = cloud.rounded(bears_rounding(climb.history[-1], cloud))
    if len(cloud) > _MIDDLE_SIZE:
        most = min(max(_POINT_STEPS // len(cloud), 3), _MOST_STEPS)
        if len(cloud) > 2 * _THINNING * _MIDDLE_SIZE:
            climb.converge(partial(on, cloud.one_in(_THINNING, rng)), most, portion(progress, 0.05, 0.15))
        climb.converge(partial(on, cloud), most, portion(progress, 0.15, 0.6))
    return evaluate(em, climb.mixture, cloud, background, portion(progress, 0.6, 1), tuple(climb.history))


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
    if cloud.single and max(map(abs, values[1].aminmax())) > _FARTHEST_SINGLE * cloud.scale:
        return evaluate(em, mixture, cloud.rounded(False), background, history=history)
    total = reduce(Sums.plus, sums).on_host()
    probability, distance, shell = (row.numpy() for row in values)
    curvature, scatter = reduce(torch.add, information).cpu().double()
    return Refined(
        em, mixture, total, probability, distance, shell, curvature, scatter, (*history, Step(mixture, total))
    )


def _expectations(
    em: SurfaceEM, mixture: Mixture, cloud: Cloud, background: Background, precision: int, progress: Progress
) -> Iterable[Expectation]:
    # Most clumps were pieces of the shape, and have faded away. Their densities are a fifth of the work.
    live = mixture.clutter[0] > _FADED * mixture.clutter.sum()
    live[0] = live[len(background.shares) :] = True
    kept = live[: len(background.shares)]
    background = Background(background.terms[kept], background.shares[kept])
    mixture = mixture._replace(clutter=mixture.clutter[:, live])
    columns, done = live.nonzero()[:, 0].to(cloud.device), 0
    for batch in cloud.batches():
        progress(done / len(cloud), f"Refining the {em.primitive.name}")
        part = em.expect(mixture.to(batch.points), Sample.of(batch, background), precision)
        clutter = batch.points.new_zeros(1, len(live)).index_copy_(1, columns, part.sums.clutter)
        yield part._replace(sums=part.sums._replace(clutter=clutter))
        done += len(batch.weights)


def bears_rounding(step: Step, cloud: Cloud) -> bool:
    """Whether the points are many, and float32's errors would stay far below their noise's."""
    # A GPU sums far longer pieces, and keeps only three digits in products if the program has allowed TF32.
    if len(cloud) <= _MIDDLE_SIZE or cloud.device != HOST:
        return False
    mixture, hessian = step.mixture, step.sums.normal[0, :-1, :-1]
    reach = 1 + mixture.origin.norm() + mixture.size.norm() + mixture.centroid.norm()
    scale = hessian.diagonal().clamp_min(1e-300).rsqrt()
    weakest = principal_axes((hessian * scale * scale[:, None])[None])[0].min()
    return bool(mixture.sigma > reach * max(3e-4, 3e-7 * len(cloud) ** 0.5) and weakest > 1e-3)


def _widened(mixture: Mixture) -> Mixture:
    """In float64, with axes that are orthonormal to its precision."""
    mixture = mixture.to(torch.float64)
    axes = mixture.axes
    return mixture._replace(axes=axes.baddbmm(axes @ axes.mT, axes, beta=1.5, alpha=-0.5))


def claim_clumps(em: SurfaceEM, mixture: Mixture, sample: Sample, background: Background) -> Mixture:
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


@dataclass(eq=False)
class _Climb:
    """The EM's way up, on one set of points after another."""

    em: SurfaceEM
    mixture: Mixture
    history: list[Step] = field(default_factory=list)
    contraction: float = 1.0
    """The latest squared step over the one before it."""

    def converge(
        self, expect: Callable[[Mixture, Progress], tuple[Mixture, Sums]], most: int, progress: Progress
    ) -> None:
        history, first, before = self.history, len(self.history), 0.0
        for index in range(most):
            progress(index / most, f"Refining the {self.em.primitive.name}")
            mixture, sums = expect(self.mixture, portion(progress, index / most, (index + 1) / most))
            history.append(Step(mixture, sums))
            # The steps do not always climb. A shape that the points barely hold can slip off them for good.
            start = history[first].sums
            if not start.log_likelihood - sums.log_likelihood < 10 + 0.1 * start.inliers:
                heights = torch.cat([step.sums.log_likelihood for step in history[first:]])
                del history[first + int(heights.nan_to_num(-1e30).argmax()) + 1 :]
                self.mixture = history[-1].mixture
                return
            self.mixture, step = self.em.maximise(mixture, sums, _LEAST_SIGMA)
            change = float(step)
            self.contraction, before = change / before if before else self.contraction, change
            # With a million points, or a rough object, a step of many standard errors is still nothing.
            if change < 0.1 + (2e-5 + 0.02 * mixture.misfit) * sums.inliers:
                return
            # The pace is known from fewer points, so no pass is spent on seeing that the next step is tiny.
            if first and change * self.contraction < 0.5:
                return
