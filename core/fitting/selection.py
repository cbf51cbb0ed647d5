"""Choosing between kinds of shape. On a real object, a more complex one always fits a little better."""

from collections.abc import Sequence

from spheroid.core.fitting.evidence import Candidate
from spheroid.core.fitting.survey import Survey


def leaders_of(found: Sequence[Candidate]) -> list[Candidate]:
    """The best candidate of each kind, best first. Any true surface beats a thick shell about a heap."""
    leaders: dict[str, Candidate] = {}
    for candidate in sorted(found, key=lambda candidate: (not candidate.is_surface, -candidate.evidence)):
        leaders.setdefault(candidate.em.primitive.name, candidate)
    return list(leaders.values())


def simplest(leaders: Sequence[Candidate], survey: Survey) -> Candidate:
    """The one with the fewest parameters that does about as well as the first."""
    best, *others = leaders
    good = [other for other in others if _does_as_well(other, best, survey)]
    return min([best, *good], key=lambda candidate: candidate.em.primitive.parameters)


def _does_as_well(other: Candidate, best: Candidate, survey: Survey) -> bool:
    if other.is_surface != best.is_surface:
        return False
    if best.is_flat and not other.em.primitive.radii:
        return True
    # In nats an inlier, this is the share by which sigma is larger.
    loss = (best.evidence - other.evidence) / max(best.inliers, 1)
    if loss > 0.3:
        return False
    # A cone that hardly tapers, or an ellipsoid that is nearly round, must gain much more. Each further
    # parameter lets it follow a little more of a scanner's distortion.
    slight = 0.08 + 0.02 * (best.em.primitive.parameters - other.em.primitive.parameters)
    shared = float(other.probability.minimum(best.probability).sum())
    return loss < 0.02 or (shared > 0.75 * best.inliers and _unevenness(best, survey) < slight)


def _unevenness(candidate: Candidate, survey: Survey) -> float:
    """The curvature's coefficient of variation over the inliers. Spheres and cylinders have none."""
    curvature = candidate.em.measure(candidate.mixture, survey.sample.points, precision=1).curvature[0]
    weights = candidate.probability / max(candidate.inliers, 1e-9)
    mean = (weights * curvature).sum()
    return float((weights * (curvature - mean).square()).sum().sqrt() / mean.clamp_min(1e-12))
