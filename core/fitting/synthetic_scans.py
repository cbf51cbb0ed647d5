"""Generated scans whose truth is known: rays cast from one place, with noise in their ranges."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from spheroid.core.fitting.synthetic import SyntheticCloud, make_cloud
from spheroid.core.records.arrays import Floats
from spheroid.core.records.shapes import Shape

_LATTICE_POINTS = 3000
_MIN_COSINE = 0.2
"""Range noise stops growing at this incidence."""
_MIXED_DEPTH = 4.0
"""How far the wall that mixes into the rim's pixels is behind the object, in sizes."""


@dataclass(frozen=True, eq=False)
class SyntheticScan(SyntheticCloud):
    scanner: Floats


def make_scan(
    shape: str = "sphere",
    *,
    rings: int = 40,
    columns: int = 60,
    noise: float = 0.03,
    growth: float = 0.0,
    round_noise: float = 0.0,
    range_step: float = 0.0,
    footprint: float = 0.0,
    outlier_share: float = 0.0,
    clumped: bool = False,
    distance: float = 20.0,
    axis_ratio: float = 2.0,
    seed: int = 0,
) -> SyntheticScan:
    """Scan a random shape of size 1 with a spinning lidar that is `distance` away, in a random pose.

    `rings` of constant elevation cross the shape, with `columns` rays over its width. A range's standard
    deviation is `noise` over the cosine of incidence to the power `growth`, and it is rounded to
    `range_step`. `round_noise` is added in all directions. Rays within `footprint` of the outline are mixed
    pixels, which end anywhere between the shape and a wall. The outliers are those of `make_cloud`.
    """
    rng = np.random.default_rng([seed, 2])
    odds = outlier_share / (1 - outlier_share)
    pool = make_cloud(
        shape,
        count=math.ceil(rings * columns * odds) + 12,
        outlier_share=1,
        axis_ratio=axis_ratio,
        clumped=clumped,
        offset=0,
        seed=seed,
    )
    truth, lattice = pool.truth, pool.truth.lattice(_LATTICE_POINTS)
    frame, elevation = Rotation.random(random_state=rng).as_matrix(), rng.uniform(-0.25, 0.25)
    scanner = lattice.mean(axis=0) - distance * _rays(np.array(0.0), np.array(elevation)) @ frame
    x, y, z = frame @ (lattice - scanner).T
    angles = (
        seen.min() + np.ptp(seen) * (np.arange(count) + rng.uniform(0.1, 0.9)) / count
        for seen, count in ((np.arctan2(y, x), columns), (np.arctan2(z, np.hypot(x, y)), rings))
    )
    rays = _rays(*np.meshgrid(*angles)).reshape(-1, 3) @ frame
    rays, ranges, normals = _cast(truth, lattice, scanner, rays)
    cosines = np.abs((normals * rays).sum(axis=1))
    ranges += noise / cosines.clip(_MIN_COSINE) ** growth * rng.normal(size=len(rays))
    # On a shape of radius 1, a ray with this cosine passes within the footprint of the outline.
    is_mixed = 1 - np.sqrt(1 - (cosines / cosines.max(initial=1e-9)) ** 2) < footprint
    ranges += is_mixed * rng.uniform(0, _MIXED_DEPTH, len(rays))
    if range_step:
        ranges = np.round(ranges / range_step) * range_step
    hits = scanner + ranges[:, None] * rays + round_noise * rng.normal(size=rays.shape)
    outliers = pool.points[: round(len(hits) * odds)]
    is_inlier = np.r_[~is_mixed, np.zeros(len(outliers), bool)]
    return SyntheticScan(np.r_[hits, outliers], truth, 1.0, is_inlier, scanner)


def _rays(azimuth: Floats, elevation: Floats) -> Floats:
    level = np.cos(elevation)
    return np.stack([level * np.cos(azimuth), level * np.sin(azimuth), np.sin(elevation)], axis=-1)


def _cast(shape: Shape, lattice: Floats, scanner: Floats, rays: Floats) -> tuple[Floats, Floats, Floats]:
    """Return the unit `rays` that meet the part of `shape` under `lattice`, with ranges and normals."""
    reach = np.linalg.norm(lattice - scanner, axis=1)
    ranges, active = np.full(len(rays), reach.min() - 0.1), np.arange(len(rays))
    normals, is_hit = np.zeros_like(rays), np.zeros(len(rays), bool)
    for _ in range(60):
        distances, normals[active] = shape.distances_and_normals(
            scanner + ranges[active, None] * rays[active]
        )
        # Newton's step where the ray closes on the surface, and otherwise the safe step of sphere tracing.
        slopes = -(normals[active] * rays[active]).sum(axis=1)
        closing = (slopes * distances > 0) | (np.abs(distances) < 1e-3)
        ranges[active] += np.where(closing, distances / slopes, np.abs(distances) + 0.02).clip(-0.5, 0.5)
        is_hit[active] = np.abs(distances) < 1e-9
        active = active[~is_hit[active] & (ranges[active] < reach.max() + 0.1)]
    tree = KDTree(lattice)
    spacing = np.median(tree.query(lattice[::10], 4)[0][:, -1])
    is_hit &= tree.query(scanner + ranges[:, None] * rays, distance_upper_bound=1.5 * spacing)[0] < np.inf
    return rays[is_hit], ranges[is_hit], normals[is_hit]
