"""The search of one neighbour graph: rounds of local proposals, grown and offered to the mixture."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy.spatial import KDTree

from spheroid.core.fitting.misfit import valley
from spheroid.core.fitting.scene.graph import NEIGHBOURS, NeighbourGraph
from spheroid.core.fitting.scene.mixture import SceneMixture
from spheroid.core.fitting.scene.support import SupportFinder, pair_distances
from spheroid.core.fitting.scene.surfaces import SurfaceModel, Surfaces
from spheroid.core.records.arrays import Integers

_PROPOSAL_POINTS, _REFIT_POINTS = 40, 160
_SEED_SCALES = (1, 0.6), (4, 0.3), (16, 0.1)
"""How much the points around a seed are thinned, and the share of the seeds at that scale."""
_EFFORTS = {"quick": (40, 1), "auto": (120, 1), "thorough": (300, 3)}
"""The seeds in a round, and how many rounds in a row must gain little before the search stops."""
_MAX_ROUNDS = 16
_GROWTH_REACH = 4.5
"""How far one step of growth looks, in spreads of the points that a candidate was fitted to."""
_MIN_SIGMA, _ROUGH_SIGMA = 1e-3, 0.2
"""The least sigma in a smooth and in a rough cloud, over the median radius of a neighbourhood."""
_ROUGH_AGREEMENTS = 0.66, 0.7
"""In a rough cloud, more residuals than this have the sign of their neighbours', under the smooth and
under the rough model. With pure noise, half do."""


class SceneSearch:
    """Finds the surfaces in a neighbour graph. The result is `mixture`."""

    def __init__(self, graph: NeighbourGraph, model: SurfaceModel, rng: np.random.Generator) -> None:
        self._graph, self._rng, self._radius = graph, rng, float(np.median(graph.radii))
        self._finder = SupportFinder(graph, rng)
        self._seeded = np.zeros(len(graph))
        if not model.is_rough:
            model = replace(model, min_sigma=_MIN_SIGMA * self._radius)
        self.mixture = SceneMixture(graph, self._finder, model)

    def rounds(self, effort: str, *, tests_roughness: bool) -> Iterator[int]:
        """Propose surfaces until that gains little. Yield the number of each round when it is done.

        If `tests_roughness`, the model becomes rough where residuals are spatially correlated. The likelihood
        would otherwise cut a real object into ever smaller pieces, each of which fits more closely.
        """
        most_seeds, patience = _EFFORTS[effort]
        idle_rounds = 0
        for number in range(_MAX_ROUNDS):
            unexplained = int((self.mixture.labels < 0).sum())
            seeds = max(
                min(40 << number, most_seeds), min(unexplained // 100, 4 * self.mixture.surfaces.total)
            )
            gain = self.offer(self._candidates(seeds), rounds=1)
            # Refitting alone gains a little for each surface.
            little = max(30 + 0.002 * min(len(self._graph), 30_000), 6 * (self.mixture.surfaces.total - 50))
            idle_rounds = idle_rounds + 1 if number and gain < little else 0
            is_rough, is_done = self.mixture.model.is_rough, idle_rounds >= patience
            if tests_roughness and self.mixture.surfaces.total and self._seems_rough() != is_rough:
                # Unfinished fits can make a smooth cloud seem rough, so it may change back, once.
                self._restart(is_rough=not is_rough, rounds=2)
                tests_roughness, is_done, idle_rounds = not is_rough, False, 0
            yield number
            if is_done:
                break

    def adopt(self, surfaces: Surfaces, *, tests_roughness: bool) -> Integers:
        """Label the points with `surfaces` as they are, and return the index in them of each that is kept."""
        self.mixture.add(surfaces._replace(sigma=surfaces.sigma.clamp_min(self.mixture.model.min_sigma)))
        if tests_roughness and self.mixture.surfaces.total and self._seems_rough():
            self.mixture.surfaces = surfaces
            self._restart(is_rough=True, rounds=0)
        return self.mixture.serials

    def offer(self, candidates: Surfaces, rounds: int) -> float:
        """Grow `candidates` `rounds` times, add those that raise the score, and return the rise."""
        for _ in range(rounds):
            candidates = self._grown(candidates)
        return self.mixture.add(candidates) if candidates.total else 0.0

    def result(self) -> tuple[Surfaces, Integers]:
        """Return the surfaces, and the label of each of the graph's points."""
        if self.mixture.model.is_rough and self.mixture.surfaces.total:
            self._choose_kinds()
        self.mixture.drop_chance_alignments()
        return self._split_layers()

    def _choose_kinds(self) -> None:
        """Give each surface the kind that best fits its largest patch, under a lower least sigma.

        A rough cloud's least sigma hides small differences between kinds.
        """
        mixture, model, graph = self.mixture, self.mixture.model, self._graph
        patches = graph.patches(mixture.labels)
        largest = (rows[patches[rows] == np.bincount(patches[rows]).argmax()] for rows in mixture.members())
        rows = np.array([self._draw(each, 2 * _REFIT_POINTS) for each in largest])
        sharp, is_narrow = (
            replace(model, min_sigma=0.4 * model.min_sigma),
            graph.tensor(np.zeros(len(rows), bool)),
        )
        fitted, scores = sharp.propose(*graph.samples(rows), is_narrow, steps=10)
        old = mixture.surfaces
        is_other = (fitted.kind != old.kind) & (scores > 0) & (fitted.sigma < 1.2 * old.sigma)[:, 0]
        if is_other.any():
            fitted = fitted._replace(sigma=fitted.sigma.maximum(old.min_sigma), min_sigma=old.min_sigma)
            old.assign(is_other, fitted.select(is_other))
            self._restart(is_rough=True, rounds=0)
            if (self.mixture.labels < 0).mean() > (mixture.labels < 0).mean() + 0.02:
                self.mixture.gains[:] = 0  # Search the points that the old kinds held, but refit nothing.
                self.offer(self._candidates(_EFFORTS["quick"][0]), rounds=2)

    def _split_layers(self) -> tuple[Surfaces, Integers]:
        """Return the surfaces and labels, with each surface whose residuals have two peaks split in two.

        The score cannot separate layers that are only a few sigmas apart, since its labels are hard.
        """
        mixture, graph = self.mixture, self._graph
        surfaces, labels, model = mixture.surfaces, mixture.labels.copy(), mixture.model
        distance, is_layered = self._residuals(), np.zeros(surfaces.total, bool)
        layers = []
        for label, rows in enumerate(mixture.members()):
            resolution = max(graph.rounding[rows].mean(), _MIN_SIGMA * self._radius)
            if model.noise is not None or distance[rows].std() < 2 * resolution:
                continue
            # A fit that leans from one layer to the other would blur them, so its trend is removed.
            terms = np.c_[graph.points[rows], np.ones(len(rows))]
            distance[rows] -= terms @ np.linalg.lstsq(terms, distance[rows])[0]
            if (dip := valley(distance[rows])) is not None:
                is_above = distance > dip
                around = graph.neighbours[rows]
                is_own = labels[around] == label
                # Layers overlap. The crests and troughs of one uneven surface lie side by side.
                if (is_above[around] != is_above[rows, None])[is_own].mean() > 0.15:
                    is_layered[label] = True
                    layers.append((rows[~is_above[rows]], rows[is_above[rows]]))
                    labels[layers[-1][1]] = surfaces.total + len(layers) - 1
        if not layers:
            return surfaces, labels
        both = Surfaces.join([surfaces.select(is_layered)] * 2)
        rows = np.array([self._draw(pair[side], _REFIT_POINTS) for side in (0, 1) for pair in layers])
        fitted = replace(model, min_sigma=_MIN_SIGMA * self._radius).refit(both, *graph.samples(rows))
        fitted = fitted._replace(kind=both.kind)
        surfaces = Surfaces.join([surfaces, fitted.select(slice(len(layers), None))])
        surfaces.assign(graph.tensor(np.flatnonzero(is_layered)), fitted.select(slice(len(layers))))
        return surfaces, labels

    def _candidates(self, seeds: int) -> Surfaces:
        """Return fits to new neighbourhoods, and to the surfaces that last changed, alone and in pairs."""
        mixture, graph, model = self.mixture, self._graph, self.mixture.model
        local, counts = self._neighbourhoods(seeds), mixture.counts()
        is_new = mixture.gains > 0.05 * counts + 5
        groups, is_narrow = self._regroupings(is_new)
        rows = np.concatenate([local, groups[:, :_PROPOSAL_POINTS]])
        if not len(rows):
            return mixture.surfaces.select(is_new)
        is_narrow = np.r_[np.arange(len(local)) % 4 < 2, is_narrow]
        fitted, scores = model.propose(*graph.samples(rows), graph.tensor(is_narrow))
        seeded = fitted.select(slice(len(local))).select(scores[: len(local)] > 0)
        regrouped = fitted.select(slice(len(local), None))
        is_valid = (regrouped.kind >= 0).cpu().numpy()
        regrouped = model.refit(regrouped.select(is_valid), *graph.samples(groups[is_valid]))
        return Surfaces.join(
            [self._grown(seeded), regrouped.select(regrouped.kind >= 0), mixture.surfaces.select(is_new)]
        )

    def _neighbourhoods(self, seeds: int) -> Integers:
        """Return about `seeds` rows of open points, each a seed and those nearest to it.

        Points are open if they are clutter, or lie on a surface far noisier than is usual in a smooth cloud.
        """
        mixture, graph, rng = self.mixture, self._graph, self._rng
        is_open = mixture.labels < 0
        if mixture.surfaces.total and not mixture.model.is_rough:
            sigma = mixture.surfaces.sigma[:, 0].cpu().numpy()[mixture.labels]
            is_open |= sigma > 1.5 * np.quantile(sigma[~is_open], 0.25)
        found = [np.zeros((0, _PROPOSAL_POINTS), int)]
        for thinning, share in _SEED_SCALES:
            rows = np.flatnonzero(is_open & (rng.random(len(graph)) < 1 / thinning))
            if len(rows) < NEIGHBOURS:
                break
            chance = ((is_open[graph.neighbours[rows]].mean(axis=1) + 0.1) / (1 + self._seeded[rows])) ** 2
            count = math.ceil(min(seeds * share, len(rows) / 12))
            centers = graph.points[rng.choice(rows, count, replace=False, p=chance / chance.sum())]
            tree = KDTree(graph.points[rows], balanced_tree=False)
            nearest = rows[tree.query(centers, min(_PROPOSAL_POINTS, len(rows)))[1]]
            found.append(nearest[:, np.arange(_PROPOSAL_POINTS) % nearest.shape[1]])
            if thinning == 1:
                np.add.at(self._seeded, nearest[:, :NEIGHBOURS], 1)
                found[-1][1::2] = np.tile(
                    found[-1][1::2, : _PROPOSAL_POINTS // 2], 2
                )  # For the smallest faces.
        return np.concatenate(found)

    def _regroupings(self, is_new: np.ndarray) -> tuple[Integers, np.ndarray]:
        """Return samples of each new surface, and of it with each surface that it meets at a shallow angle.

        The mask says which samples are for a narrow fit, which may find a layer within the surface.
        """
        mixture, graph, members = self.mixture, self._graph, self.mixture.members()
        is_exact = mixture.surfaces.sigma[:, 0].cpu().numpy() < 3 * _MIN_SIGMA * self._radius
        is_settled = is_exact & (mixture.counts() > 100)
        singles = [members[label] for label in np.flatnonzero(is_new & ~is_settled).tolist()]
        rows = np.repeat(np.arange(len(graph)), 2)
        ends = np.sort([mixture.labels[rows], mixture.labels[graph.neighbours[:, [3, -1]]].ravel()], axis=0)
        is_border = (ends[0] >= 0) & (ends[0] != ends[1])
        rows, ends = rows[is_border], ends[:, is_border]
        is_due = is_new[ends].any(axis=0) & ~is_settled[ends].all(axis=0)
        rows, ends, pairs = rows[is_due], ends[:, is_due].astype(int), []
        if len(rows):
            border = graph.tensor(graph.points[rows, :, None])
            first, second = (
                mixture.model.distances_and_normals(mixture.surfaces, graph.tensor(end), border)[1]
                for end in ends
            )
            cosines = (first * second).sum((1, 2)).abs_()
            keys, pair, edges = np.unique(
                ends[0] * len(members) + ends[1], return_inverse=True, return_counts=True
            )
            is_shallow = (edges > 2) & (np.bincount(pair, cosines.cpu().numpy()) > 0.9 * edges)
            pairs = [
                np.r_[members[key // len(members)], members[key % len(members)]] for key in keys[is_shallow]
            ]
        samples = [self._draw(each, _REFIT_POINTS) for each in (*singles, *singles, *pairs)]
        return np.array(samples, int).reshape(-1, _REFIT_POINTS), np.arange(len(samples)) < len(singles)

    def _grown(self, candidates: Surfaces) -> Surfaces:
        """Return the candidates refitted to the points in their bands, out to a few times their extent."""
        mixture, model = self.mixture, self.mixture.model
        if not candidates.total:
            return candidates
        support = self._finder.find(model, candidates, _GROWTH_REACH, max_blocks=100)
        is_free = mixture.labels[support.rows] < 0
        support = support.select(is_free | (support.log_ratio > mixture.log_ratio[support.rows] - 2))
        bounds = support.bounds(candidates.total)
        is_supported = np.diff(bounds) > model.parameters(candidates.kind.cpu().numpy()) + 2
        # Blocks that lie along a surface count for more than those that merely cross it.
        cumulative = np.r_[0, np.cumsum(np.bincount(support.block)[support.block] ** 1.5)]
        low, high = cumulative[bounds[:-1][is_supported], None], cumulative[bounds[1:][is_supported], None]
        quantiles = (np.arange(_REFIT_POINTS) + self._rng.random((len(low), 1))) / _REFIT_POINTS
        rows = support.rows[
            np.searchsorted(cumulative, low + quantiles * (high - low)).clip(1, len(support.rows)) - 1
        ]
        fitted = model.refit(candidates.select(is_supported), *self._graph.samples(rows))
        # A thick slab holds a great many points, yet explains them no better than clutter does.
        peak = model.log_density(np.zeros(1), fitted.sigma[:, 0].cpu().numpy()) + self._graph.log_depth[
            rows
        ].mean(axis=1)
        return fitted.select((fitted.kind >= 0).cpu().numpy() & (peak > 0))

    def _seems_rough(self) -> bool:
        """Return whether residuals share their neighbours' sign on the surfaces of most points."""
        mixture = self.mixture
        labels, distance, near = mixture.labels, self._residuals(), self._graph.neighbours[:, :8].copy()
        # In thick noise a point's neighbours share its offset, so take those of its closest surface point.
        # The rough model keeps them, since it lays one surface between the two faces of a thin wall.
        far = np.flatnonzero(np.abs(distance) > self._graph.radii / 4)
        if len(far) and not mixture.model.is_rough:
            points = self._graph.points[far]
            owner, probes = self._graph.tensor(labels[far]).long(), self._graph.tensor(points[:, :, None])
            normals = mixture.model.distances_and_normals(mixture.surfaces, owner, probes)[1][:, :, 0]
            found = self._graph.tree.query(points - distance[far, None] * normals.cpu().numpy(), 9)[1]
            near[far] = np.where(found[:, :8] == far[:, None], found[:, 8:], found[:, :8])
        around = (distance[near] * (labels[near] == labels[:, None])).mean(axis=1)
        agrees, counts = distance * around > (_MIN_SIGMA * self._radius) ** 2, mixture.counts()
        shares = np.repeat(np.bincount(labels + 1, agrees)[1:] / counts, counts)
        return bool(np.quantile(shares, 0.25) > _ROUGH_AGREEMENTS[mixture.model.is_rough])

    def _restart(self, *, is_rough: bool, rounds: int) -> None:
        """Offer the present surfaces, grown `rounds` times, to an empty mixture with the other model."""
        surfaces, min_sigma = self.mixture.surfaces, (_ROUGH_SIGMA if is_rough else _MIN_SIGMA) * self._radius
        model = replace(self.mixture.model, min_sigma=min_sigma, is_rough=is_rough)
        self.mixture = SceneMixture(self._graph, self._finder, model)
        candidates = surfaces._replace(sigma=surfaces.sigma.clamp_min(min_sigma))
        # With no rivals for their points, the pieces of a free-form object can all grow too thick.
        if not self.offer(candidates, rounds) and rounds:
            self.offer(candidates, rounds=0)

    def _residuals(self) -> np.ndarray:
        """Return each point's signed distance from its own surface; 0 for clutter."""
        mixture, graph = self.mixture, self._graph
        rows, distance = np.flatnonzero(mixture.labels >= 0), np.zeros(len(graph))
        distance[rows] = pair_distances(
            mixture.model, mixture.surfaces, mixture.labels[rows], graph.points[rows]
        )
        return distance

    def _draw(self, rows: Integers, count: int) -> Integers:
        """Return `count` of `rows` in random order, repeated if there are fewer."""
        return np.resize(self._rng.choice(rows, min(count, len(rows)), replace=False), count)
