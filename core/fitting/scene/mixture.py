"""The joint mixture of all surfaces on a neighbour graph, and the one score that decides every change to it.

The score is the sum, over the points, of the log of

- the density of the point's surface over the background's (1 for clutter),
- the share of its neighbours that have its label, which is that label's local mixing weight, and
- a power of its surface's area, which favours few large surfaces,

less each surface's description length. Adding a candidate may take single points from other surfaces, or
replace some of them whole. So it is also how surfaces are refitted, merged, split and changed in kind.
"""

import math
from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from spheroid.core.fitting.scene.graph import LOG_SHARE, NEIGHBOURS, NeighbourGraph
from spheroid.core.fitting.scene.support import SupportFinder
from spheroid.core.fitting.scene.surfaces import SurfaceModel, Surfaces
from spheroid.core.records.arrays import Floats, Integers

_MIN_LOG_RATIO = 0.6
"""The least mean of `Support.log_ratio` on a surface. Fainter ones do not show in a neighbour graph."""
_REACH = 8.0
"""How far a surface may claim points, in spreads of the points that it was fitted to."""
_SURFACE_COST = 8.0
"""Nats for a surface's kind and place, before its parameters."""
_AREA_POWERS = 0.3, 1.0
"""The power of a surface's area in the score, in a smooth and in a rough cloud."""
_MIN_OVERLAP = 0.7
"""The share of a surface's points that must lie on a candidate which replaces it."""
_EVIDENCE_AMONG_CLUTTER = 1000.0
"""The nats that a surface needs, over the share of its points' neighbours that are clutter."""


class SceneMixture:
    """H surfaces, and a label for each point of the graph: the index of its surface, or -1 for clutter."""

    def __init__(self, graph: NeighbourGraph, finder: SupportFinder, model: SurfaceModel) -> None:
        self.graph, self.finder, self.model = graph, finder, model
        self.surfaces = Surfaces.none(graph.blocks.device)
        self.labels = np.full(len(graph), -1, np.int32)
        self.log_ratio = np.zeros(len(graph))
        """Each point's `Support.log_ratio` on its own surface."""
        self.gains = np.zeros(0)
        """What each surface added to the score, if it was added by the last call of `add`."""
        self.serials = np.zeros(0, int)
        """Each surface's index among the candidates that it was added with."""
        self._area_power = _AREA_POWERS[model.is_rough]
        self._costs = np.zeros(0)
        self._supports: list[tuple[Integers, Floats]] = []
        self._is_taken = np.zeros(len(graph), bool)

    def counts(self) -> Integers:
        """Return the number of points on each surface."""
        return np.bincount(self.labels + 1, minlength=len(self._costs) + 1)[1:]

    def members(self) -> Sequence[Integers]:
        """Return the points of each surface."""
        order = np.argsort(self.labels, kind="stable")
        return np.split(order, np.searchsorted(self.labels[order], np.arange(len(self._costs))))[1:]

    def add(self, candidates: Surfaces) -> float:
        """Add each candidate that raises the score, the most promising first. Return the total rise."""
        support = self.finder.find(self.model, candidates, _REACH)
        parameters = self.model.parameters(candidates.kind.cpu().numpy())
        signal = (candidates.spread / candidates.sigma)[:, 0].log().clamp_min(1).cpu().numpy()
        costs, first = parameters * (signal + 0.5) + _SURFACE_COST, len(self._costs)
        self.surfaces, self._costs = Surfaces.join([self.surfaces, candidates]), np.r_[self._costs, costs]
        self.serials, bounds = np.r_[self.serials, : len(costs)], support.bounds(len(costs))
        self._supports += [(support.rows[a:b], support.log_ratio[a:b]) for a, b in pairwise(bounds)]
        self.gains, self._totals = np.zeros(len(self._costs)), self._sum_by_label(self.log_ratio)
        self._sizes, self._entropies = (
            self.counts(),
            self._sum_by_label(-LOG_SHARE[self.graph.agreeing(self.labels)]),
        )
        self._log_areas = np.log(self._sizes + 1e-9) + self._entropies / (self._sizes + 1e-9)
        evidence = np.bincount(support.owner, support.log_ratio.clip(0), len(costs))
        for index in np.argsort(costs - evidence):
            if bounds[index + 1] - bounds[index] > parameters[index] + 2:
                self.gains[first + index] = self._try_adding(first + index)
        total = float(self.gains.sum())
        self._keep(self.counts() > 0)
        self._relabel()
        return total

    def drop_chance_alignments(self) -> None:
        """Remove the surfaces that have little evidence for the clutter around them.

        The score's description length does not count how many subsets of that clutter were tried.
        """
        clutter = self._sum_by_label((self.labels[self.graph.neighbours] < 0).mean(axis=1)) / self.counts()
        is_kept = self._sum_by_label(self.log_ratio) > _EVIDENCE_AMONG_CLUTTER * clutter
        self.labels = np.where(np.r_[is_kept, False][self.labels], self.labels, -1)
        self._keep(is_kept)

    def _try_adding(self, label: int) -> float:
        """Give a candidate the points that it explains better, if that raises the score. Return the rise."""
        rows, log_ratio = self._supports[label]
        held, change = self.labels[rows], log_ratio - self.log_ratio[rows]
        holders, holder, shared = np.unique(held, return_inverse=True, return_counts=True)
        # What replacing each holder whole would save, apart from the change at the points that move.
        savings = self._costs[holders] - self._totals[holders] + np.bincount(holder, self.log_ratio[rows])
        # Size may win a point no more than the surface's own evidence does, or a thick slab would take all.
        max_area_gain = float(log_ratio.clip(0).mean())
        area_gain = shared * (self._area_power * (math.log(len(rows)) - self._log_areas[holders])).clip(
            0, max_area_gain
        )
        at_most = np.bincount(holder, change) + savings + area_gain + self._entropies[holders]
        is_replaced = (holders >= 0) & (shared > _MIN_OVERLAP * self._sizes[holders]) & (at_most > 0)
        is_forced = is_replaced[holder]
        if at_most[is_replaced].sum() + change[~is_forced].clip(0).sum() < self._costs[label]:
            return 0.0

        taken = np.flatnonzero(is_forced | (change > np.where(held < 0, -2, 0)))
        neighbours = self.graph.neighbours[rows[taken]]
        agree = self.labels[neighbours] == held[taken, None]
        joined, left = self._split_neighbours(rows[taken], neighbours, agree)
        stays = is_forced[taken] | (change[taken] + LOG_SHARE[joined] > LOG_SHARE[left])
        taken, neighbours, agree = taken[stays], neighbours[stays], agree[stays]
        if len(taken) <= self.model.primitives[int(self.surfaces.kind[label])].parameters + 2:
            return 0.0
        if log_ratio[taken].mean() < _MIN_LOG_RATIO:
            return 0.0
        rows, held, before = rows[taken], held[taken], agree.sum(axis=1)
        joined, left = self._split_neighbours(rows, neighbours, agree)
        entropy, losers = -LOG_SHARE[joined].sum(), held[held >= 0]
        log_area = math.log(len(rows)) + entropy / len(rows)
        gain = (
            change[taken].sum()
            - entropy
            - LOG_SHARE[before].sum()
            - (left / (before + 1))[~is_forced[taken]].sum()  # The neighbours left behind lose mixing weight.
            + np.minimum(self._area_power * (log_area - self._log_areas[losers]), max_area_gain).sum()
            + savings[is_replaced].sum()
            - self._costs[label]
        )
        if gain < 1:
            return 0.0

        np.subtract.at(self._sizes, losers, 1)
        np.subtract.at(self._totals, losers, self.log_ratio[rows][held >= 0])
        self.labels[rows], self.log_ratio[rows] = label, log_ratio[taken]
        self._sizes[label], self._totals[label] = len(rows), log_ratio[taken].sum()
        self._entropies[label], self._log_areas[label] = entropy, log_area
        for replaced in holders[is_replaced]:
            rest = self._supports[replaced][0]
            rest = rest[self.labels[rest] == replaced]
            self.labels[rest], self.log_ratio[rest] = -1, 0
        return float(gain)

    def _split_neighbours(
        self, rows: Integers, neighbours: Integers, agree: np.ndarray
    ) -> tuple[Integers, Integers]:
        """Return how many of each point's neighbours are among `rows`, and how many others `agree`."""
        self._is_taken[rows] = True
        are_taken = self._is_taken[neighbours]
        self._is_taken[rows] = False
        return are_taken.sum(axis=1), (agree & ~are_taken).sum(axis=1)

    def _relabel(self) -> None:
        """Give each point its best label (iterated conditional modes), and drop needless surfaces."""
        if not self._supports:
            return
        graph, count = self.graph, len(self._costs)
        owner = np.repeat(np.arange(count, dtype=np.int32), [len(rows) for rows, _ in self._supports])
        rows, log_ratio = map(np.concatenate, zip(*self._supports, strict=True))
        neighbours, is_kept = graph.neighbours[rows], np.ones(count, bool)

        def best(scores: Floats, clutter: Floats) -> tuple[Floats, Integers]:
            """Return each point's best score, and the pair that has it; -1 where clutter's is best."""
            top, pairs = clutter.copy(), np.full(len(graph), -1)
            np.maximum.at(top, rows, scores)
            winners = np.flatnonzero(scores == top[rows])
            pairs[rows[winners]] = winners
            return top, pairs

        for sweep in range(3):
            around = self.labels[graph.neighbours]
            votes, unlabelled = (
                (self.labels[neighbours] == owner[:, None]).sum(axis=1),
                (around < 0).sum(axis=1),
            )
            is_possible = (votes > 0) & is_kept[owner]
            _, pairs = best(
                np.where(is_possible, log_ratio + LOG_SHARE[votes], -np.inf), LOG_SHARE[unlabelled]
            )
            if sweep == 1:
                # Without its surface, a point would go to its next best label, along with its neighbours.
                agreeing, held, log_sizes = (
                    graph.agreeing(self.labels),
                    self.labels[rows],
                    np.log(self.counts() + 1),
                )
                scores = log_ratio + LOG_SHARE[np.minimum(votes + agreeing[rows], NEIGHBOURS)]
                scores += self._area_power / 2 * (log_sizes[owner] - log_sizes[held]).clip(0)
                clutter = LOG_SHARE[np.minimum(unlabelled + agreeing, NEIGHBOURS)]
                second, fallback = best(np.where(is_possible & (owner != held), scores, -np.inf), clutter)
                worth = self._sum_by_label(self.log_ratio + LOG_SHARE[agreeing] - second) - self._costs
                is_needed, members = np.zeros(count, bool), self.members()
                for label in np.argsort(worth)[: np.count_nonzero(worth < 0)]:
                    if not is_needed[label]:
                        is_kept[label], heirs = False, fallback[members[label]]
                        is_needed[owner[heirs[heirs >= 0]]] = True
                pairs = np.where((self.labels >= 0) & ~is_kept[self.labels], fallback, pairs)
            is_on = (pairs >= 0) & is_kept[owner[pairs]]
            self.labels, self.log_ratio = (
                np.where(is_on, owner[pairs], -1),
                np.where(is_on, log_ratio[pairs], 0),
            )
        self._keep(self.counts() > 0)

    def _keep(self, is_kept: np.ndarray) -> None:
        """Remove the other surfaces, which must have no points, and renumber the labels."""
        self.labels = np.r_[np.cumsum(is_kept) - 1, -1].astype(np.int32)[self.labels]
        self.surfaces, self._costs, self.gains = (
            self.surfaces.select(is_kept),
            self._costs[is_kept],
            self.gains[is_kept],
        )
        self.serials = self.serials[is_kept]
        self._supports = [self._supports[index] for index in np.flatnonzero(is_kept)]

    def _sum_by_label(self, values: Floats) -> Floats:
        return np.bincount(self.labels + 1, values, len(self._costs) + 1)[1:].astype(float)
