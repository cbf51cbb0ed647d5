"""The sample that the search runs on, and what is known of it before any shape is."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from spheroid.core.fitting.background import Background, learn_background, neighbourhoods
from spheroid.core.fitting.cloud import Batch, Cloud
from spheroid.core.fitting.mixture import Sample


@dataclass(frozen=True, eq=False)
class Survey:
    sample: Sample
    background: Background
    reach: Tensor
    """`(N,)`: each point's distance to the last of its neighbours."""
    neighbours: Tensor
    affinity: Tensor
    """`(3, N)`: guesses at which points are on a shape: the dense ones, those of them not in clumps, any."""

    @classmethod
    def of(cls, cloud: Cloud, count: int, rng: np.random.Generator) -> "Survey":
        points, weights, _ = batch = cloud.draw(count, rng, torch.float32, unique=True)
        reach, neighbours = neighbourhoods(points)
        background = learn_background(points, weights, reach, neighbours)
        sample = Sample.of(batch, background)
        density = (reach / reach.median()).pow(-len(points))
        unclumped = sample.background[0] * background.shares[0] / (background.shares @ sample.background)
        loose = density.clamp_max(3 * (density @ unclumped) / unclumped.sum()) * unclumped
        affinity = torch.stack([density.clamp_max(4), loose / loose.max(), torch.ones_like(loose)])
        return cls(sample, background, reach, neighbours, (affinity.nan_to_num(1) + 1e-9) * weights)

    def __len__(self) -> int:
        return len(self.reach)

    def head(self, count: int) -> Sample:
        """The first `count` points, which are a random choice."""
        if count >= len(self):
            return self.sample
        points, weights = self.sample.points[:, :count].contiguous(), self.sample.weights[:count]
        return Sample.of(Batch(points, weights, None), self.background)
