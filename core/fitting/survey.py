"""The sample that the search runs on, and what is known of it before any shape is."""

import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from spheroid.core.fitting.background import Background, learn_background, neighbourhoods
from spheroid.core.fitting.cloud import Batch, Cloud
from spheroid.core.fitting.mixture import Sample
from spheroid.core.fitting.shapes.base import principal_axes

_UNIT_BALL = {2: math.pi, 3: 4 * math.pi / 3}


@dataclass(frozen=True, eq=False)
class Survey:
    sample: Sample
    background: Background
    reach: Tensor
    """`(N,)`: each point's distance to the last of its neighbours."""
    neighbours: Tensor
    overlooked: Tensor
    """`(N,)` in nats: how much too thin the background is at each point, as on small fragments of a scan."""
    affinity: Tensor
    """`(3, N)`: guesses at which points are on a shape: the dense ones, those of them not in clumps, any."""

    @classmethod
    def of(cls, cloud: Cloud, count: int, rng: np.random.Generator) -> "Survey":
        batch = cloud.draw(count, rng, torch.float32, unique=True)
        points, weights, _ = batch = batch._replace(points=_dithered(batch.points, rng))
        reach, neighbours = neighbourhoods(points)
        background = learn_background(points, weights, reach, neighbours)
        sample = Sample.of(batch, background)
        density = (reach / reach.median()).pow(-len(points))
        explained = background.shares @ sample.background
        unclumped = sample.background[0] * background.shares[0] / explained
        # A third of the density that the neighbours show, which their scatter alone does not reach.
        local = (neighbours.shape[1] - 2) / (len(reach) * _UNIT_BALL[len(points)] * reach.pow(len(points)))
        overlooked = (local / (3 * explained)).clamp_min(1).log()
        loose = density.clamp_max(3 * (density @ unclumped) / unclumped.sum()) * unclumped
        affinity = torch.stack([density.clamp_max(4), loose / loose.max(), torch.ones_like(loose)])
        affinity = (affinity.nan_to_num(1) + 1e-9) * weights
        return cls(sample, background, reach, neighbours, overlooked, affinity)

    def __len__(self) -> int:
        return len(self.reach)

    def bulkiness(self, weights: Tensor) -> float:
        """The neighbourhoods' mean thickness over width: 0 on a surface, and about 0.6 in a solid."""
        near = self.sample.points.T[self.neighbours]
        near = near - near.mean(1, keepdim=True)
        variances = principal_axes(near.mT @ near)[0].clamp_min(1e-20)
        return float((variances[:, 0] / variances[:, 1]).sqrt() @ weights / weights.sum())

    def head(self, count: int) -> Sample:
        """The first `count` points, which are a random choice."""
        if count >= len(self):
            return self.sample
        points, weights = self.sample.points[:, :count].contiguous(), self.sample.weights[:count]
        return Sample.of(Batch(points, weights, None), self.background)


def _dithered(points: Tensor, rng: np.random.Generator) -> Tensor:
    """Coordinates that come in steps, as a depth camera's do, spread out. Else each step is a plane."""
    gaps = np.diff(np.sort(points.numpy(), axis=1), axis=1)
    levels = [row[row > 0] for row in gaps]
    steps = np.array([np.median(row) if 8 <= len(row) < gaps.shape[1] / 3 else 0 for row in levels])
    if not steps.any():
        return points
    return points + points.new_tensor(steps[:, None] * rng.uniform(-0.5, 0.5, points.shape))
