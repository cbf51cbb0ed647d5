"""The sample that the search runs on, with its background and its neighbour graph."""

import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from spheroid.core.fitting.background import Background, learn_background, nearest_neighbours
from spheroid.core.fitting.cloud import Batch, ScaledCloud
from spheroid.core.fitting.mixture import Observations
from spheroid.core.fitting.shapes.base import principal_axes
from spheroid.core.records.arrays import Floats

_UNIT_BALL = {2: math.pi, 3: 4 * math.pi / 3}


@dataclass(frozen=True, eq=False)
class SearchSample:
    """A random sample of the cloud, and what can be computed from it before any shape is known."""

    data: Observations
    background: Background
    knn_distance: Tensor
    """`(N,)`: each point's distance to its tenth neighbour."""
    neighbours: Tensor
    """`(N, 11)`: the indices of each point and its ten nearest."""
    excess_log_density: Tensor
    """`(N,)` in nats, at least 0: how far the local density exceeds the background's."""
    seed_weights: Tensor
    """`(3, N)`: weights for placing starts: on dense points, on dense points outside clumps, and on any."""
    sheet_normal: Floats | None = None
    """That of the `ScaledCloud`."""

    @classmethod
    def of(cls, cloud: ScaledCloud, count: int, rng: np.random.Generator) -> "SearchSample":
        """Draw about `count` distinct points from `cloud`, and learn their background."""
        batch = cloud.draw(count, rng, torch.float32, unique=True)
        points, weights, _ = batch = batch._replace(points=_dithered(batch.points, rng))
        knn_distance, neighbours = nearest_neighbours(points)
        background = learn_background(points, weights, knn_distance, neighbours)
        data = Observations.of(batch, background)
        density = (knn_distance / knn_distance.median()).pow(-len(points))
        explained = background.mixing_weights @ data.background
        unclumped = data.background[0] * background.mixing_weights[0] / explained
        # Only a third of the nearest-neighbour density counts, so that its random scatter gives no excess.
        local = (neighbours.shape[1] - 2) / (
            len(knn_distance) * _UNIT_BALL[len(points)] * knn_distance.pow(len(points))
        )
        excess_log_density = (local / (3 * explained)).clamp_min(1).log()
        loose = density.clamp_max(3 * (density @ unclumped) / unclumped.sum()) * unclumped
        seed_weights = torch.stack([density.clamp_max(4), loose / loose.max(), torch.ones_like(loose)])
        seed_weights = (seed_weights.nan_to_num(1) + 1e-9) * weights
        return cls(
            data, background, knn_distance, neighbours, excess_log_density, seed_weights, cloud.sheet_normal
        )

    def __len__(self) -> int:
        return len(self.knn_distance)

    def neighbourhood_thickness(self, weights: Tensor) -> float:
        """Return neighbourhoods' mean thickness over width: 0 on a surface, and about 0.6 in a solid."""
        near = self.data.points.T[self.neighbours]
        near = near - near.mean(1, keepdim=True)
        variances = principal_axes(near.mT @ near)[0].clamp_min(1e-20)
        return float((variances[:, 0] / variances[:, 1]).sqrt() @ weights / weights.sum())

    def first(self, count: int) -> Observations:
        """Return the first `count` points, which are a random subsample."""
        if count >= len(self):
            return self.data
        points, weights = self.data.points[:, :count].contiguous(), self.data.weights[:count]
        return Observations.of(Batch(points, weights, None), self.background)


def _dithered(points: Tensor, rng: np.random.Generator) -> Tensor:
    """Return `points` `(D, N)` with uniform noise of one step added to each quantised coordinate.

    Otherwise each level of a depth camera would be found as a plane.
    """
    gaps = np.diff(np.sort(points.numpy(), axis=1), axis=1)
    levels = [row[row > 0] for row in gaps]
    steps = np.array([np.median(row) if 8 <= len(row) < gaps.shape[1] / 3 else 0 for row in levels])
    if not steps.any():
        return points
    return points + points.new_tensor(steps[:, None] * rng.uniform(-0.5, 0.5, points.shape))
