"""Running many starts side by side, cooling them as they go and dropping the worst."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import torch
from torch import Tensor

from spheroid.core.fitting.em import T, SurfaceEM
from spheroid.core.fitting.mixture import Expectation, Mixture, Sample, Step
from spheroid.core.fitting.misfit import misfit
from spheroid.core.fitting.moments import trace
from spheroid.core.fitting.shapes.base import principal_axes
from spheroid.core.fitting.starts import LEAST_SIGMA, Survey

SIGNIFICANT = 20.0
"""Evidence, in nats, beyond what the search finds in clutter alone."""
NOISIEST = 0.25
T.update(rest=1.0, pace=10, short=0, fall=0.75, cool=0.85, cold=0.04, i1=6, i2=6, i3=15)


@dataclass(frozen=True, eq=False)
class Candidate:
    em: SurfaceEM
    mixture: Mixture
    evidence: float
    """In nats: how much better than the background alone it explains the sample, less its complexity."""
    probability: Tensor
    history: tuple[Step, ...]

    @cached_property
    def inliers(self) -> float:
        return float(self.probability.sum())

    @cached_property
    def is_flat(self) -> bool:
        """Whether the inliers lie on a plane, or on one that is bent by less than about 15 degrees each way."""
        thickness, width, _ = principal_axes(self.mixture.covariance)[0][0].clamp_min(0).sqrt().tolist()
        return bool(thickness < max(0.06 * width, min(2 * float(self.mixture.sigma), 0.2 * width)))

    @property
    def is_surface(self) -> bool:
        """Rather than a chance pattern, or a thick shell about a heap of clutter."""
        return self.evidence >= SIGNIFICANT and relative_noise(self.em, self.mixture) <= NOISIEST

    def agrees_with(self, other: "Candidate") -> bool:
        return float((self.probability - other.probability).abs().sum()) < 0.15 * self.inliers


def relative_noise(em: SurfaceEM, mixture: Mixture) -> float:
    """Sigma over the mean radius, or over the inliers' RMS radius where that is less."""
    sizes = [trace(mixture.covariance)[0].clamp_min(1e-30).sqrt()]
    if em.primitive.radii:
        sizes.append(mixture.size[0, : em.primitive.radii].mean())
    return float(mixture.sigma) / min(map(float, sizes))


def race(em: SurfaceEM, survey: Survey, mixture: Mixture, heat_points: int) -> list[Candidate]:
    """The few best ends of these starts. The heats see only `heat_points` points; with 0 they are skipped."""
    # A small fixed noise would blind a rough start, so the user's values bind only at the end.
    free = replace(em, noise=None, share=None)
    early = survey.head(heat_points) if heat_points else survey.sample
    short = T["short"] if heat_points < 500 else 0
    heats = (
        (free, early, T["i1"] - short, 0, 3),
        (free, early, T["i2"] - short, 0, 4),
        (em, survey.sample, T["i3"], 1, 1),
    )
    ceiling = mixture.sigma
    stages: list[tuple[list[Step], list[int]]] = []
    for stepper, sample, count, precision, thinning in heats if heat_points else heats[-1:]:
        steps = []
        for index in range(int(count)):
            expectation = stepper.expect(mixture, sample, precision)
            if precision and index % 4 == 1:
                mixture = mixture._replace(misfit=misfit(expectation.rows, expectation.weight))
            steps.append(Step(mixture, expectation.sums))
            mixture, change = stepper.maximise(mixture, expectation.sums, LEAST_SIGMA)
            if precision == 0:
                ceiling = (ceiling * T["cool"] ** (6 / (6 - short))).maximum(
                    trace(mixture.covariance).clamp_min(0).sqrt()[:, None] * T["cold"]
                )
                mixture = mixture._replace(
                    stray=mixture.stray.clamp_min(T["stray"]),
                    sigma=mixture.sigma.maximum(
                        steps[-1].mixture.sigma * T["fall"] ** (6 / (6 - short))
                    ).minimum(ceiling.clamp_min(LEAST_SIGMA)),
                )
            elif index > 1 and _settled(expectation.sums.log_likelihood, change[:, 0]):
                break
        evidence = weigh(em, survey, steps[-1].mixture, expectation, sample)
        order = evidence.argsort(descending=True)[: max(3, len(evidence) // thinning)]
        mixture, ceiling = mixture.select(order), ceiling[order]
        stages.append((steps, order.tolist()))
    return [
        Candidate(
            em,
            mixture.select(slice(rank, rank + 1)),
            float(evidence[row]),
            expectation.probability[row],
            _path(stages, rank),
        )
        for rank, row in enumerate(stages[-1][1])
    ]


def _settled(likelihood: Tensor, change: Tensor) -> bool:
    """Whether all have come to rest but those that are too far behind to catch up at their pace."""
    return bool(((change < T["rest"]) | (likelihood + T["pace"] * change < likelihood.max() - 5)).all())


def weigh(
    em: SurfaceEM, survey: Survey, mixture: Mixture, expectation: Expectation, sample: Sample
) -> Tensor:
    """The evidence `(H,)` for each candidate."""
    likelihood = expectation.sums.log_likelihood
    if len(sample.weights) == len(survey.reach):
        likelihood = likelihood.maximum(_likelihood_however_covered(survey, mixture, expectation))
    alone = (survey.background.shares @ sample.background).log() @ sample.weights
    return (likelihood - alone - em.complexity(mixture, expectation.sums)).nan_to_num(-1e9, -1e9, -1e9)


def _likelihood_however_covered(survey: Survey, mixture: Mixture, expectation: Expectation) -> Tensor:
    """With the density along the surface counted from each point's neighbours, instead of a window.

    Real scans have shadows and thin out with range. Judged by a window, a tidy part would beat the whole.
    """
    sample, sigma = survey.sample, mixture.sigma
    nearby = expectation.weight[:, survey.neighbours[:, 1:-1]].sum(2)
    along = nearby / (math.pi * survey.reach.square() * expectation.sums.total)
    across = (expectation.distance / sigma).square_().clamp_max_(72).mul_(-0.5).exp_() / (
        sigma * math.sqrt(2 * math.pi)
    )
    return torch.addmm(along * across, mixture.clutter, sample.background).log() @ sample.weights


def _path(stages: Sequence[tuple[list[Step], list[int]]], rank: int) -> tuple[Step, ...]:
    """The steps of one finalist, traced back through the cuts."""
    path: list[Step] = []
    for steps, order in reversed(stages):
        rank = order[rank]
        path[:0] = [step._replace(row=rank) for step in steps]
    return tuple(path)
