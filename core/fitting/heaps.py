"""Telling a further object from a thick shell fitted to clutter that is denser than the rest."""

from spheroid.core.fitting.evidence import SIGNIFICANT_EVIDENCE, relative_noise
from spheroid.core.fitting.reliability import is_filled
from spheroid.core.fitting.search import SearchResult

_MIN_CLUTTER_NOISE = 0.12
"""The `relative_noise` below which a hollow shell, or a plane, is taken for a noisy object."""
WEAK_EVIDENCE = 4 * SIGNIFICANT_EVIDENCE
"""Log evidence that chance patterns reach where the clutter is uneven."""
_MIN_HOLLOW_INLIERS = 250
"""With fewer inliers, some shell in dense clutter is hollow by chance."""


def is_dense_clutter(search_result: SearchResult, max_sigma: float) -> bool:
    """Return whether the best candidate is dense clutter rather than an object.

    That is so if it is far noisier than `max_sigma`, the largest sigma of the shapes found so far, if its
    points fill space even at close range, and if it is not surely hollow.
    """
    best, sample = search_result.best, search_result.sample
    if best.mixture.sigma < 3 * max_sigma or sample.neighbourhood_thickness(best.responsibilities) < 0.45:
        return False
    if best.evidence < WEAK_EVIDENCE:
        return True
    if best.mixture.sigma < 6 * max_sigma:
        return False
    is_thick = relative_noise(best.em, best.mixture) >= _MIN_CLUTTER_NOISE
    radii = best.mixture.size[0, : best.em.primitive.radii]
    if not len(radii):
        return is_thick
    is_solid = bool(radii.min() < 4 * best.mixture.sigma) or is_filled(best.em, best.mixture, sample.data)
    return is_solid or (is_thick and best.inliers < _MIN_HOLLOW_INLIERS)
