"""The values that pass between the EM's steps, for H candidates, N points and K parts of the background."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from spheroid.core.fitting.background import Background
from spheroid.core.fitting.cloud import Batch
from spheroid.core.fitting.moments import monomials
from spheroid.core.fitting.shapes.base import Pose, Spread

_CLUMP_TOLL = 0.006
"""A clump was fitted to these very points, so it always explains a few of them. Those earn it no weight."""


class Sample(NamedTuple):
    """Points made ready for the E step."""

    points: Tensor
    weights: Tensor
    total: Tensor
    monomials: Tensor
    background: Tensor
    """`(K, N)`: the density of each part."""
    toll: Tensor
    """`(K,)`: how many points each part must explain before it gets any weight."""

    @classmethod
    def of(cls, batch: Batch, background: Background) -> "Sample":
        """Other shapes' density, where the batch has any, becomes the background's last part."""
        rows, total = monomials(batch.points), batch.weights.sum()
        parts = background.densities(rows)
        if batch.others is not None:
            parts = torch.cat([parts, batch.others[None]])
        toll = parts.new_zeros(len(parts))
        toll[1 : len(background.shares)] = (background.shares[1:].to(toll) / 4).clamp_max(_CLUMP_TOLL) * total
        return cls(batch.points, batch.weights, total, rows, parts, toll)


class Mixture(NamedTuple):
    """Candidate explanations of the cloud: a pose, the inliers' spread, and then `(H, 1)` values."""

    origin: Tensor
    axes: Tensor
    size: Tensor
    centroid: Tensor
    covariance: Tensor
    sigma: Tensor
    share: Tensor
    """The shape's weight."""
    stray: Tensor
    """The share of the inliers that are not held to the covered part."""
    misfit: Tensor
    """How systematic the residuals are; see `misfit`."""
    clutter: Tensor
    """`(H, K)`: the weights of the background's parts. With `share`, they sum to 1."""

    @property
    def pose(self) -> Pose:
        return Pose(self.origin, self.axes, self.size)

    @property
    def spread(self) -> Spread:
        return Spread(self.centroid, self.covariance)

    def at(self, pose: Pose) -> "Mixture":
        return self._replace(origin=pose.origin, axes=pose.axes, size=pose.size)

    def select(self, rows: Tensor | slice) -> "Mixture":
        return Mixture(*(field[rows] for field in self))

    def repeat(self, times: int) -> "Mixture":
        return Mixture(*(field.expand(times, *field.shape[1:]) for field in self))

    def to(self, place: torch.dtype | Tensor) -> "Mixture":
        """In another type, or in a tensor's type and on its device."""
        return Mixture(*(field.to(place) for field in self))

    @staticmethod
    def join(mixtures: Sequence["Mixture"]) -> "Mixture":
        return Mixture(*map(torch.cat, zip(*mixtures, strict=True)))


class Sums(NamedTuple):
    """What the M step needs. Sums over chunks of points add up."""

    normal: Tensor
    """`(H, P + 1, P + 1)`: the inliers' products of the Jacobian and, last, the residual."""
    moments: Tensor
    """The inliers' sums of monomials."""
    strays: Tensor
    clutter: Tensor
    informative: Tensor
    """`(H, 1)`: the inliers, less the information lost by not knowing which they are."""
    log_likelihood: Tensor
    total: Tensor

    @property
    def inliers(self) -> Tensor:
        return self.moments[:, :1]

    def plus(self, other: "Sums") -> "Sums":
        return Sums(*map(torch.add, self, other))

    def on_host(self) -> "Sums":
        return Sums(*(field.cpu().double() for field in self))


class Expectation(NamedTuple):
    """The sums, and the `(H, N)` values behind them."""

    sums: Sums
    probability: Tensor
    distance: Tensor
    shell: Tensor
    """The shape's part of the density."""
    rows: Tensor
    """`(H, P + 1, N)`: the Jacobian and the residual."""
    weight: Tensor
    """The probability times the point's own weight."""
    curving: Tensor
    """Each point's part in the curvature of the likelihood."""


class Step(NamedTuple):
    """One iteration of candidate `row`, kept for playback."""

    mixture: Mixture
    sums: Sums
    row: int = 0
