"""Model selection between kinds of shape. On a real object, a more complex one always fits better."""

from collections.abc import Sequence

from spheroid.core.fitting.evidence import Candidate
from spheroid.core.fitting.search_sample import SearchSample
from spheroid.core.fitting.shapes import PRIMITIVES

_RANKS = {name: rank for rank, name in enumerate(PRIMITIVES)}


def best_of_each_kind(found: Sequence[Candidate]) -> list[Candidate]:
    """Return the best candidate of each kind of shape, best first. Surfaces rank above all others."""
    leaders: dict[str, Candidate] = {}
    for candidate in sorted(found, key=lambda candidate: (not candidate.is_surface, -candidate.evidence)):
        leaders.setdefault(candidate.em.primitive.name, candidate)
    return list(leaders.values())


def simplest_adequate(leaders: Sequence[Candidate], sample: SearchSample) -> Candidate:
    """Return the one of `leaders` that comes first in `PRIMITIVES` and does about as well as the best."""
    best, *others = leaders
    good = [other for other in others if _does_as_well(other, best, sample)]
    return min([best, *good], key=lambda candidate: _RANKS.get(candidate.em.primitive.name, 0))


def _does_as_well(other: Candidate, best: Candidate, sample: SearchSample) -> bool:
    """Return whether `other` explains the points nearly as well as `best`."""
    if other.is_surface != best.is_surface:
        return False
    if best.is_flat and not other.em.primitive.radii:
        return True
    # The loss in nats per inlier is about the relative increase in sigma.
    loss = (best.evidence - other.evidence) / max(best.inliers, 1)
    if loss > 0.3:
        return False
    extra_parameters = best.em.primitive.parameters - other.em.primitive.parameters
    if best.mixture.misfit and extra_parameters < 0:
        return True  # On a rough object, such as a head, a torus beats the ellipsoid only by chance.
    # A cone that hardly tapers, or an ellipsoid that is nearly round, must gain much more. Each further
    # parameter lets it follow a little more of a scanner's distortion.
    max_variation = 0.08 + 0.02 * extra_parameters
    shared = float(other.responsibilities.minimum(best.responsibilities).sum())
    return loss < 0.02 or (
        shared > 0.75 * best.inliers and _curvature_variation(best, sample) < max_variation
    )


def _curvature_variation(candidate: Candidate, sample: SearchSample) -> float:
    """Return the curvature's coefficient of variation over the inliers: 0 for a sphere or a cylinder."""
    curvature = candidate.em.measure(candidate.mixture, sample.data.points, precision=1).curvature[0]
    weights = candidate.responsibilities / max(candidate.inliers, 1e-9)
    mean = (weights * curvature).sum()
    return float((weights * (curvature - mean).square()).sum().sqrt() / mean.clamp_min(1e-12))
