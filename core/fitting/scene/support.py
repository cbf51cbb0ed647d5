"""Finding the points that lie on each of many surfaces, at a cost that follows the number found."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from spheroid.core.fitting.scene.graph import BLOCK, NeighbourGraph
from spheroid.core.fitting.scene.surfaces import SurfaceModel, Surfaces
from spheroid.core.records.arrays import Floats, Integers

_RUN = 32
_FEW_GROUPS = 128
"""Up to so many groups are each too large for their distance from a surface to rule many out."""


class Support(NamedTuple):
    """Pairs of a surface and a point within its band, in the order of the surfaces."""

    owner: Integers
    rows: Integers
    log_ratio: Floats
    """The log of the surface's density at the point over the background's, less the kind's handicap."""
    block: Integers
    """The same number for the pairs of one surface and one block of the graph."""

    def select(self, pairs: np.ndarray) -> "Support":
        return Support(*(field[pairs] for field in self))

    def bounds(self, count: int) -> Integers:
        """Return where the pairs of each of `count` surfaces start, and lastly where they end."""
        return np.searchsorted(self.owner, np.arange(count + 1))


class SupportFinder:
    """Tests surfaces against the bounding spheres of groups, then of blocks, then against points."""

    def __init__(self, graph: NeighbourGraph, rng: np.random.Generator) -> None:
        self._graph, self._rng = graph, rng
        center = graph.blocks.mean(2)
        self._per_group = min(BLOCK, len(center))
        self._radii = _enclosing_radii(graph.blocks, center, 0).view(-1, self._per_group)
        self._centers = center.view(-1, self._per_group, 3).mT
        self._group_centers = self._centers.mean(2)
        self._group_radii = _enclosing_radii(self._centers, self._group_centers, self._radii)

    def find(self, model: SurfaceModel, surfaces: Surfaces, reach: float, max_blocks: int = 0) -> Support:
        """Return the points in each surface's band that are within `reach` spreads of its centre.

        With `max_blocks`, only about that many random blocks are searched for each surface.
        """
        graph, limit = self._graph, reach * surfaces.spread
        is_near = torch.cdist(surfaces.center, self._group_centers) - self._group_radii < limit
        owner, group = is_near.nonzero().unbind(1)
        if len(self._group_radii) > _FEW_GROUPS:
            gaps = pair_distances(
                model, surfaces, owner.cpu().numpy(), self._group_centers[group].cpu().numpy()
            )
            is_near = (
                graph.tensor(gaps).abs_() < self._group_radii[group] + model.band * surfaces.sigma[owner, 0]
            )
            owner, group = owner[is_near], group[is_near]
        centers, radii = self._centers[group], self._radii[group]
        is_near = (centers - surfaces.center[owner, :, None]).square_().sum(1) < (
            limit[owner] + radii
        ).square_()
        is_near &= (
            model.distances(surfaces, owner, centers).abs_() < radii + model.band * surfaces.sigma[owner]
        )
        pair, slot = is_near.nonzero().unbind(1)
        owners, blocks = owner[pair].cpu().numpy(), (group[pair] * self._per_group + slot).cpu().numpy()
        if max_blocks:
            is_drawn = self._rng.random(len(owners)) * np.bincount(owners)[owners] < max_blocks
            owners, blocks = owners[is_drawn], blocks[is_drawn]

        owner = graph.tensor(owners)
        distance = model.distances(surfaces, owner, graph.blocks[graph.tensor(blocks)])
        standardized, block_rows = (
            distance.div_(surfaces.sigma[owner]).cpu().numpy(),
            graph.block_rows[blocks],
        )
        inside = np.flatnonzero((np.abs(standardized) < model.band) & (block_rows >= 0))
        block, rows = inside // block_rows.shape[1], block_rows.ravel()[inside]
        sigma, kind = surfaces.sigma[:, 0].cpu().numpy(), surfaces.kind.cpu().numpy()
        own = owners[block]
        density = model.log_density(standardized.ravel()[inside], sigma[own]) - model.handicap(kind)[own]
        return Support(own, rows, density + graph.log_depth[rows], block)


def _enclosing_radii(centers: Tensor, around: Tensor, radii: Tensor | float) -> Tensor:
    """Return the radii `(B,)` of balls `around` `(B, 3)` that hold the balls at `centers` `(B, 3, K)`."""
    return ((centers - around[:, :, None]).square_().sum(1).sqrt_() + radii).amax(1)


def runs_by_owner(owner: Integers) -> tuple[Integers, np.ndarray]:
    """Cut pairs into runs `(R, K)` of indices with one owner each. The mask is False at padding."""
    order, counts = (
        np.argsort(owner.astype(np.int16 if owner.max(initial=0) < 2**15 else int), kind="stable"),
        np.bincount(owner),
    )
    runs = -(-counts // _RUN)
    run_owner = np.repeat(np.arange(len(counts)), runs)
    ends = np.cumsum(counts)[run_owner, None]
    starts = (
        ends
        - counts[run_owner, None]
        + _RUN * (np.arange(len(run_owner)) - (np.cumsum(runs) - runs)[run_owner])[:, None]
    )
    places = starts + np.arange(_RUN)
    return order[np.minimum(places, ends - 1)], places < ends


def pair_distances(model: SurfaceModel, surfaces: Surfaces, owner: Integers, points: Floats) -> Floats:
    """Return the signed distance of each of `points` `(P, 3)` from the surface `owner` `(P,)`."""
    (runs, _), device, distance = runs_by_owner(owner), surfaces.kind.device, np.empty(len(owner))
    run_owner, run_points = (
        torch.from_numpy(owner[runs[:, 0]]).to(device).long(),
        torch.from_numpy(points[runs]).to(device),
    )
    distance[runs] = model.distances(surfaces, run_owner, run_points.mT).cpu().numpy()
    return distance
