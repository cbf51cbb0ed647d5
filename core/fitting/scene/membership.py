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
"""Points this near to a surface are its members or its noise's tails, and are not searched again."""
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
        for start in range(0, len(self.rows), _CHUNK):
            progress(start / len(self.rows), "Labelling the points")
            rows = self.rows[start : start + _CHUNK]
            points = scaled_points(cloud, rows)
            gaps, nearest = graph.tree.query(points, eps=1, workers=-1)
            point, slot = np.nonzero((owners[nearest] >= 0) & (gaps <= graph.radii[nearest])[:, None])
            nearest, owner = nearest[point], owners[nearest[point], slot]
            distance = pair_distances(self.model, self.surfaces, owner, points[point])
            pairs = Memberships(rows[point], owner, log_priors[nearest, slot], patches[nearest, slot])
            parts.append(pairs.select(np.abs(distance) < _NEAR_SIGMAS * sigma[owner]))
        return Memberships.join(parts)

    def _local_mixtures(self) -> tuple[Integers, Floats, Integers]:
        """Return the commonest surfaces (or -1) around each sample point, their log priors and patches."""
        graph, patches = self.graph, self.graph.patches(self.labels)
        # A patch of a few points is where a surface's extension happens to cross something else.
        sizes, largest = np.bincount(patches)[patches], np.zeros(self.surfaces.total + 1)
        np.maximum.at(largest, self.labels, sizes * self.model.is_rough)
        is_kept = sizes > np.maximum(NEIGHBOURS // 2, largest[self.labels] / 10)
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
