"""Measuring a beam's footprint from the mixed pixels at a shape's outline.

A ray that passes within its footprint of the outline also sees what is behind, and ends somewhere between.
The other rays average the range over the same spot, which makes a curved shape seem smaller.
"""

import torch
from torch import Tensor

from spheroid.core.fitting.em import SurfaceEM
from spheroid.core.fitting.mixture import Mixture, Observations
from spheroid.core.fitting.range_noise import RangeEM, RangeNoise, RayMeasurement, measure_along_rays

_MIN_MIXED = 20
_MAX_COSINE = 0.85
"""Of the incidence at which pixels are still mixed. A wider beam leaves too little of the shape."""
_STEPS = 12


def fit_footprint(
    em: SurfaceEM, mixture: Mixture, model: RangeNoise, data: Observations, weights: Tensor
) -> tuple[Mixture, float]:
    """Return one shape refitted under the footprint that its mixed pixels show, and that radius; or 0.

    `weights` `(N,)` are the inliers'. The footprint reaches from the last pure pixels to the outline, so it
    and the shape grow together.
    """
    rays = measure_along_rays(em.primitive, mixture, model, data.points, 1)
    scale = RangeEM.of(em, model, rays, weights).mean_variance.sqrt() / mixture.sigma
    edge = _edge_of_band(rays, weights > data.weights / 2, (rays.measured.distance * scale)[0] < -4)
    if edge is None:
        return mixture, 0.0
    for _ in range(_STEPS):
        sine_squared = 1 - rays.cosine[0, edge].square()
        widths = (1 - sine_squared.sqrt()) * sine_squared / rays.bend[0, edge].clamp_min(1e-9)
        model = model._replace(footprint=widths.median().view(1, 1))
        rays = measure_along_rays(em.primitive, mixture, model, data.points, 1)
        mixture = em.least_squares_of(mixture, rays.measured, weights[None])._replace(sigma=mixture.sigma)
    return mixture, float(model.footprint)


def _edge_of_band(rays: RayMeasurement, is_inlier: Tensor, is_late: Tensor) -> Tensor | None:
    """Return the points on both sides of the inner edge of a band of mixed pixels; None if there is none."""
    cosine = rays.cosine[0]
    rows = ((is_late | is_inlier) & (cosine > 0.1)).nonzero()[:, 0]
    if is_late[rows].sum() < _MIN_MIXED:
        return None
    rows = rows[cosine[rows].argsort()]
    # The band ends where late returns have most outnumbered the inliers.
    end = int((2 * is_late[rows] - 1).cumsum(0).argmax()) + 1
    band, inner = is_late[rows[:end]], is_late[rows[end:]]
    is_sharp = band.sum() >= max(_MIN_MIXED, 0.8 * end) and inner.sum() < 0.3 * len(inner)
    if not is_sharp or cosine[rows[end]] > _MAX_COSINE:
        return None
    # Each ray gives one return, so the band is as dense as the rest. Clutter behind the shape is sparser.
    sine = float(1 - cosine[rows[end]] ** 2) ** 0.5
    if band.sum() < len(inner) * (1 - sine) / sine / 2:
        return None
    # Rays that pass the real edge of a dish end together on a wall, and mixed ones at all depths.
    delays = -rays.depth[0, rows[:end]][band]
    near, far = torch.quantile(delays, delays.new_tensor([0.2, 0.8]))
    return rows[end - _MIN_MIXED : end + _MIN_MIXED] if near < far / 2 else None
