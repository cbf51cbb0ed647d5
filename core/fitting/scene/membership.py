"""Extending a sample's labels to the whole cloud, as sparse pairs of a point and a surface."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from spheroid.core.fitting.cloud import ScaledCloud
from spheroid.core.fitting.scene.graph import LOG_SHARE, NEIGHBOURS, NeighbourGraph, scaled_points
from spheroid.core.fitting.scene.support import pair_distances
from spheroid.core.fitting.scene.surfaces import SurfaceModel, Surfaces
from spheroid.core.progress import Progress
from spheroid.core.records.arrays import Floats, Integers

_MAX_SURFACES_PER_POINT = 3
_NEAR_SIGMAS = 6.0
"""Points this near to a surface may be its members, and are not searched again."""
_TAIL_SIGMAS, _TAIL_SHARE = 30.0, 0.15
"""Nor are points this far away, where they are so small a share of those around: noise has long tails."""
_TRUE_PATCH_POINTS = 120
"""A patch of so many sample points is kept, however large the rest of its surface is."""
_CHUNK = 1 << 18


class Memberships(NamedTuple):
    """Pairs of a row of the cloud and a surface."""

    rows: Integers
    owner: Integers
    log_prior: Floats
    """The log of the surface's local weight, per area, over the background's, per volume."""
    patch: Integers
    """Which connected part of the surface the point would be on."""

    def select(self, pairs: np.ndarray) -> "Memberships":
        return Memberships(*(field[pairs] for field in self))

    @staticmethod
    def join(parts: Sequence["Memberships"]) -> "Memberships":
        return Memberships(*map(np.concatenate, zip(*parts, strict=True)))


class Level(NamedTuple):
    """The surfaces that were found in one sample of the points that earlier levels left."""

    rows: Integers
    """The rows of the cloud that the sample was drawn from."""
    graph: NeighbourGraph
    model: SurfaceModel
    surfaces: Surfaces
    labels: Integers
    """For the graph's points."""

    def memberships(self, cloud: ScaledCloud, progress: Progress) -> Memberships:
        """Pair each of `rows` with the surfaces near to it, among those around its nearest sample point."""
        graph, parts = self.graph, []
        owners, log_priors, patches = self._local_mixtures()
        sigma = self.surfaces.sigma[:, 0].cpu().numpy()
        band = _NEAR_SIGMAS if self.model.is_rough else _TAIL_SIGMAS
        reaches = np.where(owners < 0, -1, np.maximum(graph.radii[:, None], band * np.r_[sigma, 0][owners]))
        for start in range(0, len(self.rows), _CHUNK):
            progress(start / len(self.rows), "Labelling the points")
            rows = self.rows[start : start + _CHUNK]
            points = scaled_points(cloud, rows)
            gaps, cells = graph.tree.query(points, eps=1, workers=-1)
            point, slot = np.nonzero(gaps[:, None] <= reaches[cells])
            nearest, owner = cells[point], owners[cells[point], slot]
            offset = np.abs(pair_distances(self.model, self.surfaces, owner, points[point])) / sigma[owner]
            is_beside = gaps[point] <= np.maximum(graph.radii[nearest], _NEAR_SIGMAS * sigma[owner])
            is_near = is_beside & (offset < _NEAR_SIGMAS)
            is_member = np.bincount(point[is_near], minlength=len(rows)) > 0
            is_tail = (offset > _NEAR_SIGMAS / 2) & (offset < band) & ~is_member[point]
            is_tail[is_tail] = self._outside_share(cells, is_member, nearest[is_tail]) < _TAIL_SHARE
            pairs = Memberships(rows[point], owner, log_priors[nearest, slot], patches[nearest, slot])
            parts.append(pairs.select(is_near | is_tail))
        return Memberships.join(parts)

    def _outside_share(self, cells: Integers, is_member: np.ndarray, around: Integers) -> Floats:
        """Return the share of points that are on no surface, near each of the sample points `around`.

        `cells` has each point's nearest sample point.
        """
        near = np.c_[around, self.graph.neighbours[around]]
        outside, total = (np.bincount(each, minlength=len(self.graph)) for each in (cells[~is_member], cells))
        shares: Floats = outside[near].sum(axis=1) / total[near].sum(axis=1)
        return shares

    def _local_mixtures(self) -> tuple[Integers, Floats, Integers]:
        """Return the commonest surfaces (or -1) around each sample point, their log priors and patches."""
        graph, patches = self.graph, self.graph.patches(self.labels)
        # A patch of a few points is where a surface's extension happens to cross something else.
        sizes, largest = np.bincount(patches)[patches], np.zeros(self.surfaces.total + 1)
        np.maximum.at(largest, self.labels, sizes * self.model.is_rough)
        is_kept = sizes > (largest[self.labels] / 10).clip(NEIGHBOURS // 2, _TRUE_PATCH_POINTS)
        labels = np.where(is_kept, self.labels, -1).astype(np.int32)
        around = np.c_[np.arange(len(graph)), graph.neighbours]
        nearby = labels[around]
        votes, is_repeat = np.zeros(nearby.shape, np.int8), np.zeros(nearby.shape, bool)
        for slot in range(1, NEIGHBOURS + 1):
            is_same = nearby == nearby[:, slot, None]
            votes += is_same
            is_repeat[:, slot] = is_same[:, :slot].any(axis=1)
        is_option = (nearby >= 0) & ~is_repeat & (votes > 0)
        best = np.argsort(-votes * is_option, axis=1, kind="stable")[:, :_MAX_SURFACES_PER_POINT]
        slots = np.arange(len(graph))[:, None], best
        against_clutter = graph.log_depth - LOG_SHARE[(nearby[:, 1:] < 0).sum(axis=1)]
        log_priors = (LOG_SHARE[votes[slots]] + against_clutter[:, None]).astype(np.float32)
        return np.where(is_option, nearby, -1)[slots], log_priors, patches[around[slots]]
