"""Telling a further object from a thick shell about clutter that is denser than the rest."""

from spheroid.core.fitting.evidence import SIGNIFICANT, relative_noise
from spheroid.core.fitting.search import Finding
from spheroid.core.fitting.verdict import is_filled

_THINNEST_HEAP = 0.12
"""Of `relative_noise`. A thinner shell that is hollow, or plane, is a noisy object."""
FAINT = 4 * SIGNIFICANT
"""Evidence that chance patterns reach where the clutter is uneven."""
_FEWEST_HOLLOW = 250
"""With fewer points, some shell about a heap is hollow by chance."""


def is_heap(finding: Finding, noisiest: float) -> bool:
    """Whether it is far noisier than the `noisiest` shape that the same scanner gave, and fills space.

    Unlike a noisy object it is not surely hollow, and unlike a rough one it is no surface at close range.
    """
    best, survey = finding.best, finding.survey
    if best.mixture.sigma < 3 * noisiest or survey.bulkiness(best.probability) < 0.45:
        return False
    if best.evidence < FAINT:
        return True
    if best.mixture.sigma < 6 * noisiest:
        return False
    is_thick = relative_noise(best.em, best.mixture) >= _THINNEST_HEAP
    radii = best.mixture.size[0, : best.em.primitive.radii]
    if not len(radii):
        return is_thick
    is_solid = bool(radii.min() < 4 * best.mixture.sigma) or is_filled(best.em, best.mixture, survey.sample)
    return is_solid or (is_thick and best.inliers < _FEWEST_HOLLOW)
