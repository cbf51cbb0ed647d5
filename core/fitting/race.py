"""Running many starts side by side, cooling them as they go and dropping the worst."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from torch import Tensor

from spheroid.core.fitting.em import T, Mixture, Sample, Step, Sums, SurfaceEM
from spheroid.core.fitting.moments import trace
from spheroid.core.fitting.shapes.base import principal_axes
from spheroid.core.fitting.starts import LEAST_SIGMA, Survey

SIGNIFICANT = 20.0
"""Evidence, in nats, beyond what the search finds in clutter alone."""
NOISIEST = 0.25
T.update(cool=0.85, cold=0.04, i1=6, i2=6, i3=15)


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
        return bool(thickness < max(0.06 * width, min(1.5 * float(self.mixture.sigma), 0.2 * width)))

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


def race(
    em: SurfaceEM, survey: Survey, mixture: Mixture, heat_points: int
) -> list[Candidate]:
    """The few best ends of these starts. The heats see only `heat_points` points; with 0 they are skipped."""
    # A small fixed noise would blind a rough start, so the user's values bind only at the end.
    free = replace(em, noise=None, share=None)
    early = survey.sample.head(heat_points)
    heats = ((free, early, T["i1"], 0, 3), (free, early, T["i2"], 0, 4), (em, survey.sample, T["i3"], 1, 1))
    ceiling = mixture.sigma
    stages: list[tuple[list[Step], list[int]]] = []
    for stepper, sample, count, precision, thinning in heats if heat_points else heats[-1:]:
        steps = []
        for _ in range(int(count)):
            expectation = stepper.expect(mixture, sample, precision)
            steps.append(Step(mixture, expectation.sums))
            mixture, change = stepper.maximise(mixture, expectation.sums, LEAST_SIGMA)
            if precision == 0:
                ceiling = (ceiling * T["cool"]).maximum(trace(mixture.covariance).clamp_min(0).sqrt()[:, None] * T["cold"])
                mixture = mixture._replace(stray=mixture.stray.clamp_min(T["stray"]), sigma=mixture.sigma.minimum(ceiling.clamp_min(LEAST_SIGMA)))
            elif change.max() < 0.3:
                break
        evidence = weigh(em, survey, steps[-1].mixture, expectation.sums, sample)
        order = evidence.argsort(descending=True)[: max(3, len(evidence) // thinning)]
        mixture, ceiling = mixture.select(order), ceiling[order]
        stages.append((steps, order.tolist()))
    return [
        Candidate(em, mixture.select(slice(rank, rank + 1)), float(evidence[row]), expectation.probability[row], _path(stages, rank))
        for rank, row in enumerate(stages[-1][1])
    ]


def weigh(em: SurfaceEM, survey: Survey, mixture: Mixture, sums: Sums, sample: Sample) -> Tensor:
    """The evidence `(H,)` for each candidate."""
    alone = (survey.background.shares @ sample.background).log() @ sample.weights
    return (sums.log_likelihood - alone - em.complexity(mixture, sums)).nan_to_num(-1e9, -1e9, -1e9)


def _path(stages: Sequence[tuple[list[Step], list[int]]], rank: int) -> tuple[Step, ...]:
    """The steps of one finalist, traced back through the cuts."""
    path: list[Step] = []
    for steps, order in reversed(stages):
        rank = order[rank]
        path[:0] = [step._replace(row=rank) for step in steps]
    return tuple(path)
