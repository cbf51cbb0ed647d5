"""Where outliers lie: evenly inside the cloud's convex hull, and in round clumps.

The parts are found once, from all the points. Each candidate shape then learns its own weights for them, so
that a clump which is really a piece of the shape fades away.
"""

import math
from dataclasses import dataclass

import numpy as np
import torch
from scipy.spatial import ConvexHull, KDTree
from torch import Tensor

from spheroid.core.fitting.moments import (
    dimensions,
    mean_and_covariance,
    monomials,
    squared_distance_terms,
    trace,
)
from spheroid.core.records.arrays import Floats

_NEIGHBOURS = 10
_MOST_CLUMPS = 20
_STEPS = 6
_LEAST_GAIN = 12.0
"""In nats. Chance alone makes no clump this good among evenly spread points."""


@dataclass(frozen=True, eq=False)
class Background:
    terms: Tensor
    """`(K, 1 + D + D^2)`: the parts' log densities, as coefficients of monomials. The even part is first."""
    shares: Tensor
    """`(K,)`: the parts' weights where there is no shape."""

    def densities(self, rows: Tensor) -> Tensor:
        """`(K, N)` at monomials `rows`. The clamp keeps clear of denormal numbers, which are slow."""
        return (self.terms.to(rows) @ rows).clamp_(-50, 50).exp_()

    def within(self, whole: "Background") -> "Background":
        """For use on the whole cloud, having been learned on a part of it."""
        return Background(torch.cat([whole.terms[:1], self.terms[1:]]), self.shares)

    @property
    def centers(self) -> Tensor:
        """`(K, D)`: the middle of each clump. The even part has none."""
        return self.terms[:, 1 : 1 + dimensions(self.terms.shape[1])] * self.widths[:, None].square()

    @property
    def widths(self) -> Tensor:
        """`(K,)`: the standard deviation of each clump, and infinity for the even part."""
        return (2 * self.terms[:, -1].abs()).rsqrt()


def neighbourhoods(points: Tensor) -> tuple[Tensor, Tensor]:
    """Each point's distance `(N,)` to its tenth neighbour, and indices `(N, 11)`: itself, then the ten."""
    rows = points.T.numpy()
    distance, index = KDTree(rows, leafsize=24, balanced_tree=False).query(
        rows, k=min(_NEIGHBOURS + 1, len(rows))
    )
    reach = torch.as_tensor(distance[:, -1], dtype=points.dtype, device=points.device)
    return reach.clamp_min(1e-3), torch.as_tensor(index, device=points.device)


def learn_background(points: Tensor, weights: Tensor, reach: Tensor, neighbours: Tensor) -> Background:
    """Fit the even part and the clumps, which start at the peaks of density, to points `(D, N)`."""
    size, rows = len(points), monomials(points)
    even = rows.new_zeros(1, len(rows))
    even[0, 0] = -math.log(_volume(points.T.numpy().astype(np.float64)))
    peaks = (reach <= reach[neighbours].amin(1)).nonzero()[:, 0]
    peaks = peaks[reach[peaks].argsort()[:_MOST_CLUMPS]]
    centers, variance = points.T[peaks], reach[peaks].square()
    least_variance = variance / 8
    shares = torch.cat([rows.new_ones(1), rows.new_full((len(peaks),), 1 / _MOST_CLUMPS)])
    for _ in range(_STEPS):
        clumps = squared_distance_terms(centers) / (-2 * variance[:, None])
        clumps[:, 0] -= size / 2 * (2 * math.pi * variance).log()
        model = Background(torch.cat([even, clumps]), shares)
        parts = model.densities(rows).mul_(shares[:, None])
        density = parts.sum(0)
        membership = parts * (weights / density)
        sums = membership @ rows.T
        shares = (sums[:, 0] / weights.sum()).clamp_min(1e-6)
        centers, covariance = mean_and_covariance(sums[1:])
        variance = (trace(covariance) / size).maximum(least_variance)
    # Gains count against the even part at full weight, or clumps would win by starving it.
    kept = membership @ (density.log() - even[0, 0]) - sums[:, 0] / 2 > _LEAST_GAIN
    kept[0] = True
    shares[0] += shares[~kept].sum()
    return Background(model.terms[kept], shares[kept])


def _volume(points: Floats) -> float:
    """Of the convex hull, stragglers aside. Clutter is never taken to be much flatter than it is wide."""
    radius = np.linalg.norm(points - np.median(points, axis=0), axis=1)
    bulk = points[radius <= 4 * np.quantile(radius, 0.75)] if np.median(radius) > 0 else points
    spread = np.sqrt(np.linalg.eigvalsh(np.cov(bulk.T)).clip(1e-12))
    least = 10 * spread[1] * spread[1:].prod()
    flat = spread[0] < 0.02 * spread[1] or spread[1] < 1e-4 * spread[-1] or len(bulk) <= points.shape[1]
    volume = least if flat else max(least, ConvexHull(bulk, qhull_options="QJ").volume)
    # The hull of a sample is smaller than the region that it comes from, and of a small one much smaller.
    return float(volume * (1.05 + 60 / len(bulk)))
