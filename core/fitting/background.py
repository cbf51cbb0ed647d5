"""The density of outliers: a uniform component over the convex hull, and isotropic Gaussian clumps.

The components are fitted once, to all the sampled points. Each candidate shape then learns its own weights
for them, so that a clump which is really a piece of the shape loses its weight.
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
_MAX_CLUMPS = 20
_EM_STEPS = 6
_MIN_GAIN = 12.0
"""The log likelihood, in nats, that a clump must add. Uniform points do not reach it by chance."""


@dataclass(frozen=True, eq=False)
class Background:
    """A mixture of K components. The first is uniform, and the others are Gaussian clumps."""

    coefficients: Tensor
    """`(K, 1 + D + D^2)`: each component's log density, as coefficients of `monomials`."""
    mixing_weights: Tensor
    """`(K,)`: the components' weights in a model with no shape."""

    def densities(self, features: Tensor) -> Tensor:
        """Return each component's density `(K, N)` at points given as their `monomials`."""
        # The clamp avoids denormal numbers, which are slow.
        return (self.coefficients.to(features) @ features).clamp_(-50, 50).exp_()

    def with_uniform_of(self, whole: "Background") -> "Background":
        """Return this background, learned on a part of a cloud, with the `whole` cloud's uniform density."""
        return Background(torch.cat([whole.coefficients[:1], self.coefficients[1:]]), self.mixing_weights)

    @property
    def centers(self) -> Tensor:
        """`(K, D)`: the mean of each clump. The uniform component's row has no meaning."""
        linear = self.coefficients[:, 1 : 1 + dimensions(self.coefficients.shape[1])]
        return linear * self.widths[:, None].square()

    @property
    def widths(self) -> Tensor:
        """`(K,)`: the standard deviation of each clump, and infinity for the uniform component."""
        return (2 * self.coefficients[:, -1].abs()).rsqrt()


def nearest_neighbours(points: Tensor) -> tuple[Tensor, Tensor]:
    """Return the distance `(N,)` to the tenth neighbour of points `(D, N)`, and neighbours' indices.

    Each row of the indices `(N, 11)` holds the point itself, and then its ten nearest.
    """
    rows = points.T.numpy()
    distance, index = KDTree(rows, leafsize=24, balanced_tree=False).query(
        rows, k=min(_NEIGHBOURS + 1, len(rows))
    )
    knn_distance = torch.as_tensor(distance[:, -1], dtype=points.dtype, device=points.device)
    return knn_distance.clamp_min(1e-3), torch.as_tensor(index, device=points.device)


def learn_background(points: Tensor, weights: Tensor, knn_distance: Tensor, neighbours: Tensor) -> Background:
    """Fit a `Background` to points `(D, N)` by EM, starting one clump at each peak of density.

    `knn_distance` and `neighbours` are those of `nearest_neighbours`. Clumps that gain little are dropped.
    """
    size, features = len(points), monomials(points)
    uniform = features.new_zeros(1, len(features))
    uniform[0, 0] = -math.log(hull_volume(points.T.numpy().astype(np.float64)))
    peaks = (knn_distance <= knn_distance[neighbours].amin(1)).nonzero()[:, 0]
    peaks = peaks[knn_distance[peaks].argsort()[:_MAX_CLUMPS]]
    centers, variance = points.T[peaks], knn_distance[peaks].square()
    min_variance = variance / 8
    mixing_weights = torch.cat([features.new_ones(1), features.new_full((len(peaks),), 1 / _MAX_CLUMPS)])
    for _ in range(_EM_STEPS):
        clumps = squared_distance_terms(centers) / (-2 * variance[:, None])
        clumps[:, 0] -= size / 2 * (2 * math.pi * variance).log()
        model = Background(torch.cat([uniform, clumps]), mixing_weights)
        components = model.densities(features).mul_(mixing_weights[:, None])
        density = components.sum(0)
        responsibilities = components * (weights / density)
        sums = responsibilities @ features.T
        mixing_weights = (sums[:, 0] / weights.sum()).clamp_min(1e-6)
        centers, covariance = mean_and_covariance(sums[1:])
        variance = (trace(covariance) / size).maximum(min_variance)
    # A clump's gain is measured against the uniform density at weight 1. Against its fitted weight, clumps
    # would gain merely by taking that weight away.
    kept = responsibilities @ (density.log() - uniform[0, 0]) - sums[:, 0] / 2 > _MIN_GAIN
    kept[0] = True
    mixing_weights[0] += mixing_weights[~kept].sum()
    return Background(model.coefficients[kept], mixing_weights[kept])


def hull_volume(points: Floats) -> float:
    """Return the volume that uniform outliers fill: the convex hull of points `(N, D)`, less far ones.

    A flat cloud gets the volume of one that is about as thick as it is wide.
    """
    radius = np.linalg.norm(points - np.median(points, axis=0), axis=1)
    bulk = points[radius <= 4 * np.quantile(radius, 0.75)] if np.median(radius) > 0 else points
    deviations = np.sqrt(np.linalg.eigvalsh(np.cov(bulk.T)).clip(1e-12))
    min_volume = 10 * deviations[1] * deviations[1:].prod()
    flat = (
        deviations[0] < 0.02 * deviations[1]
        or deviations[1] < 1e-4 * deviations[-1]
        or len(bulk) <= points.shape[1]
    )
    volume = min_volume if flat else max(min_volume, ConvexHull(bulk, qhull_options="QJ").volume)
    # The hull of a sample is smaller than the region that it comes from, and of a small one much smaller.
    return float(volume * (1.05 + 60 / len(bulk)))
