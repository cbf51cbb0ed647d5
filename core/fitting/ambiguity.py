"""Noticing when the points leave gaps across which another kind of shape fits as well.

Two rings of points lie on a sphere and on a cylinder alike.
"""

from collections.abc import Sequence

import numpy as np
import torch

from spheroid.core.fitting.em import SurfaceEM
from spheroid.core.fitting.evidence import Candidate, principal_deviations
from spheroid.core.fitting.search_sample import SearchSample
from spheroid.core.fitting.starts import starts_on

_PROBES, _FITTED_POINTS = 64, 200
_MIN_GAP, _MIN_DEPARTURE = 0.2, 0.04
"""Over the inliers' width: a probe's distance from them, and another shape's from the probe."""
_STARTS, _STEPS = 8, 20


def equally_good_kind(
    best: Candidate, sample: SearchSample, ems: Sequence[SurfaceEM], rng: np.random.Generator
) -> str:
    """Return the first kind in `ems` that fits the inliers of `best` as well with another surface; or ""."""
    points, mixture = (
        sample.data.points[:, best.responsibilities > 0.5].double(),
        best.mixture.to(torch.float64),
    )
    count, radius = points.shape[1], 2 * principal_deviations(mixture)[1]
    if count < 2 * best.em.primitive.parameters:
        return ""
    ends = torch.as_tensor(rng.integers(count, size=(2, _PROBES)), device=points.device)
    middles = points[:, ends].mean(1)
    distance = best.em.measure(mixture, middles, precision=1).distance
    # The middle of a long chord is no nearer to the covered side of the surface than to the other.
    probes = (middles - distance * best.em.normals(mixture, middles)[0])[:, distance[0].abs() < radius / 2]
    probes = probes[:, torch.cdist(probes.T, points.T).amin(1) > _MIN_GAP * radius]
    if probes.shape[1] < _PROBES / 10:
        return ""
    points = points[:, :_FITTED_POINTS]
    weights, count = torch.ones_like(points[:1]), points.shape[1]
    sigma = float(best.em.least_squares(mixture, points, weights).sigma)
    for em in (each for each in ems if each.primitive is not best.em.primitive):
        if count < 2 * em.primitive.parameters:
            continue
        fits = starts_on(em, sample, best.mixture, _STARTS, rng).to(torch.float64)
        for _ in range(_STEPS):
            fits = em.least_squares(fits, points, weights)
        departure = em.measure(fits, probes, precision=1).distance.abs().amax(1)
        # As good: less likely by no more than a few nats.
        is_as_good = count * (fits.sigma[:, 0] / sigma).log() < 3
        if (is_as_good & (departure > max(_MIN_DEPARTURE * radius, 2 * sigma))).any():
            return em.primitive.name
    return ""
