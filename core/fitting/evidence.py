"""How well a candidate explains the sample, and what can be told of it from that alone."""

import math
from dataclasses import dataclass
from functools import cached_property

from torch import Tensor

from spheroid.core.fitting.em import SurfaceEM
from spheroid.core.fitting.mixture import Expectation, Mixture, Sample, Step
from spheroid.core.fitting.moments import trace
from spheroid.core.fitting.shapes.base import principal_axes
from spheroid.core.fitting.survey import Survey

SIGNIFICANT = 20.0
"""Evidence, in nats, beyond what the search finds in clutter alone."""
NOISIEST = 0.25
"""Of `relative_noise`. A thicker shell describes a heap rather than a surface."""
_CLUMP_COST = 15.0
_LACK_COST = 10.0


@dataclass(frozen=True, eq=False)
class Candidate:
    em: SurfaceEM
    mixture: Mixture
    evidence: float
    probability: Tensor
    history: tuple[Step, ...]

    @cached_property
    def inliers(self) -> float:
        return float(self.probability.sum())

    @cached_property
    def is_flat(self) -> bool:
        """Whether the inliers lie on a plane, or on one that is warped as real walls and tables are.

        Those bend by less than 12 degrees each way, and by only a few times their roughness; a lens by more.
        """
        (thickness, width), sigma = widths(self.mixture)[:2], float(self.mixture.sigma)
        return thickness < max(min(6 * sigma, 0.06 * width), min(2 * sigma, 0.2 * width))

    @cached_property
    def is_surface(self) -> bool:
        return self.evidence >= SIGNIFICANT and relative_noise(self.em, self.mixture) <= NOISIEST

    def agrees_with(self, other: "Candidate") -> bool:
        return float((self.probability - other.probability).abs().sum()) <= 0.15 * self.inliers


def widths(mixture: Mixture) -> list[float]:
    """The inliers' standard deviations along their principal directions, ascending."""
    return principal_axes(mixture.covariance)[0][0].clamp_min(0).sqrt().tolist()


def relative_noise(em: SurfaceEM, mixture: Mixture) -> float:
    """Sigma over the least of the inliers' RMS radius and the middle radius, or a plane's width."""
    sizes = [trace(mixture.covariance)[0].clamp_min(1e-30).sqrt()]
    if em.primitive.radii:
        sizes.append(mixture.size[0, : em.primitive.radii].median())
    else:
        sizes.append(2 * principal_axes(mixture.covariance)[0][0, -2].clamp_min(1e-30).sqrt())
    return float(mixture.sigma) / min(map(float, sizes))


def weigh(em: SurfaceEM, survey: Survey, sample: Sample, mixture: Mixture, found: Expectation) -> Tensor:
    """`(H,)` in nats: each candidate's gain in likelihood over the background alone, less its complexity."""
    likelihood = found.sums.log_likelihood
    if sample is survey.sample:
        # Not in full, or a huge shape that grazes many objects would be as good as one that follows one.
        likelihood = (
            likelihood + 0.8 * (_likelihood_however_covered(survey, mixture, found) - likelihood).relu()
        )
    alone = (survey.background.shares @ sample.background).log() @ sample.weights
    # Any thick shell would gain from the points that the background overlooks.
    alone = alone + found.weight @ survey.overlooked[: len(sample.weights)]
    # Some shape passes exactly through any points that are fewer than its parameters.
    lacking = (em.primitive.parameters - found.sums.inliers[:, 0]).relu()
    cost = em.complexity(mixture, found.sums) + _LACK_COST * lacking
    gain = (likelihood - alone - cost).nan_to_num(-1e9, -1e9, -1e9)
    # The clumps have parameters too. A shape that stands out is credited for those that it replaces.
    replaced = (1 - mixture.clutter[:, 1:] / survey.background.shares[1:]).relu().sum(1)
    return gain + (_CLUMP_COST * replaced).minimum((gain - SIGNIFICANT).relu())


def _likelihood_however_covered(survey: Survey, mixture: Mixture, found: Expectation) -> Tensor:
    """With the density along the surface counted from each point's neighbours, instead of a window.

    Real scans have shadows and thin out with range. Judged by a window, a tidy part would beat the whole.
    """
    sample, sigma = survey.sample, mixture.sigma
    area = math.pi * survey.reach.square() if len(sample.points) == 3 else 2 * survey.reach
    along = found.weight[:, survey.neighbours[:, 1:-1]].sum(2) / (area * sample.total)
    across = (found.distance / sigma).square_().clamp_max_(72).mul_(-0.5).exp_()
    shell = along * across / (sigma * math.sqrt(2 * math.pi))
    return shell.addmm(mixture.clutter, sample.background).log() @ sample.weights
