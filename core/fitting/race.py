"""Running many starts side by side: two heats that cool them and drop the worst, then a final."""

from dataclasses import replace

import torch
from torch import Tensor

from spheroid.core.fitting.em import LEAST_SIGMA, SurfaceEM
from spheroid.core.fitting.evidence import Candidate, weigh
from spheroid.core.fitting.misfit import misfit
from spheroid.core.fitting.mixture import Mixture, Step
from spheroid.core.fitting.moments import trace
from spheroid.core.fitting.survey import Survey

_FINALISTS = 3
_MOST_FINAL_STEPS = 15
_PLAIN_STEPS = 30
_IMITATION_STEPS = 6
_COOLING = (0.18, 0.38)
"""A heat leaves between these shares of sigma: enough to sharpen, too slow to seize on a patch."""
_COLD = 0.04
"""Of the inliers' RMS radius. No start is forced to be thinner."""

_Paths = list[tuple[Step, ...]]


def race(
    em: SurfaceEM, survey: Survey, starts: Mixture, heat_steps: int, heat_points: int
) -> list[Candidate]:
    """The few best ends of these starts, best first. The heats see only `heat_points` of the survey."""
    # A small fixed noise would blind a rough start, so the user's values bind only in the final.
    free, sample = replace(em, noise=None, share=None), survey.head(heat_points)
    fastest, slowest = (share ** (1 / heat_steps) for share in _COOLING)
    mixture, ceiling, openness = starts, starts.sigma, starts.stray
    paths: _Paths = [()] * len(ceiling)
    for thinning in (3, 4):
        steps = []
        for _ in range(heat_steps):
            found = free.expect(mixture, sample, precision=0)
            steps.append(Step(mixture, found.sums))
            floor = mixture.sigma * fastest
            mixture, _ = free.maximise(mixture, found.sums)
            cold = trace(mixture.covariance).clamp_min((LEAST_SIGMA / _COLD) ** 2).sqrt_().mul_(_COLD)
            ceiling = (ceiling * slowest).maximum(cold.unsqueeze(1))
            mixture = mixture._replace(
                sigma=mixture.sigma.clamp(floor, ceiling), stray=mixture.stray.maximum(openness)
            )
        evidence = weigh(em, survey, sample, steps[-1].mixture, found)
        order = evidence.argsort(descending=True)[: max(_FINALISTS, len(evidence) // thinning)]
        mixture, ceiling, openness = mixture.select(order), ceiling[order], openness[order]
        paths = [_extended(paths, steps, row) for row in order.tolist()]
    return final(em, survey, mixture, paths)


def final(em: SurfaceEM, survey: Survey, mixture: Mixture, paths: _Paths | None = None) -> list[Candidate]:
    """Plain EM on the whole survey."""
    steps = []
    for index in range(_MOST_FINAL_STEPS):
        found = em.expect(mixture, survey.sample, precision=1)
        if index % 4 == 1:
            mixture = mixture._replace(misfit=misfit(found))
        steps.append(Step(mixture, found.sums))
        mixture, change = em.maximise(mixture, found.sums)
        if index >= 1 and _settled(found.sums.log_likelihood, change[:, 0]):
            break
    evidence = weigh(em, survey, survey.sample, steps[-1].mixture, found)
    paths = paths or [()] * len(evidence)
    return [
        Candidate(
            em,
            mixture.select(slice(row, row + 1)),
            float(evidence[row]),
            found.probability[row],
            _extended(paths, steps, row),
        )
        for row in evidence.argsort(descending=True).tolist()
    ]


def least_squares(em: SurfaceEM, survey: Survey, starts: Mixture) -> list[Candidate]:
    """Finals from plain fits: a handful of points cannot pull a thick shell out of the background."""
    mixture = starts._replace(share=torch.full_like(starts.share, 0.99), clutter=starts.clutter / 50)
    if direct := em.primitive.algebraic(survey.sample.points.T.double().numpy()):
        first = mixture.select(slice(1)).at(direct).to(torch.float32)
        mixture = Mixture.join([first, mixture])
    for _ in range(_PLAIN_STEPS):
        mixture = em.least_squares(mixture, survey.sample.points, survey.sample.weights[None])
    return final(em, survey, mixture)


def imitations(rival: Candidate, survey: Survey, best: Candidate, starts: Mixture) -> list[Candidate]:
    """Finals of the rival's kind from plain fits to the inliers of `best`, if any comes close to them."""
    em, inliers = rival.em, best.probability >= 0.5
    mixture = Mixture.join([best.mixture.at(rival.mixture.pose), starts])
    points, weights = survey.sample.points[:, inliers], survey.sample.weights[None, inliers]
    for _ in range(_IMITATION_STEPS):
        mixture = em.least_squares(mixture, points, weights)
    closest = mixture.select(mixture.sigma.nan_to_num(torch.inf).argmin(0))
    if not closest.sigma < 1.4 * best.mixture.sigma:
        return []
    return final(em, survey, best.mixture.at(closest.pose)._replace(sigma=closest.sigma))


def _settled(likelihood: Tensor, change: Tensor) -> bool:
    """Whether all have come to rest, but for those too far behind to catch up at their pace."""
    return bool(((change < 1) | (likelihood + 10 * change < likelihood.max() - 5)).all())


def _extended(paths: _Paths, steps: list[Step], row: int) -> tuple[Step, ...]:
    return (*paths[row], *(Step(mixture, sums, row) for mixture, sums, _ in steps))
