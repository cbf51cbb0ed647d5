"""The shape at a point, among some points, or through given points."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from scipy.spatial import KDTree

from spheroid.core.device import HOST, single_threaded
from spheroid.core.fitting.options import FitOptions
from spheroid.core.fitting.picking.segments import (
    MIN_POINTS,
    WIDE_BAND,
    chunks,
    fit_segments,
    log_prior,
    scaled_cloud,
)
from spheroid.core.fitting.scene.api import as_surface
from spheroid.core.fitting.scene.graph import NEIGHBOURS, NeighbourGraph, components, scaled_points
from spheroid.core.fitting.scene.search import SceneSearch
from spheroid.core.fitting.scene.surfaces import SurfaceModel, Surfaces
from spheroid.core.fitting.shapes import PRIMITIVES
from spheroid.core.records.arrays import Floats, Integers
from spheroid.core.records.fits import Fit, Segmentation
from spheroid.core.records.segments import Segment

_SHELL_POINTS, _THINNING = 450, 4
"""A click's sample has shells of so many points about it, each this many times sparser than the last."""
_LASSO_POINTS, _PATCH_POINTS, _PROBED_POINTS = 4000, 2500, 100_000
_CLEAR_POINTS = 150
"""A patch with fewer points in a sample may be chance, or show only a part of its shape."""
_MAX_ROUNDS, _MAX_GROWTH_STEPS = 6, 5
_FORM_TOLERANCE = 0.02
"""The most that a surface's least sigma may be, over the spread of its points."""
_VOXELS = 96
"""Along each side of a patch's bounding box. The points of one voxel are in or out of the patch together."""
_CHUNK = 1 << 16


class _Candidate(NamedTuple):
    """A surface with its model, and some of its points `(K, 3)` in scaled units."""

    model: SurfaceModel
    surface: Surfaces
    patch: Floats
    layers: Sequence[Surfaces] = ()
    """Other surfaces that run within its band, and keep the points that are nearer to them."""


class Picker:
    """Fits one surface at a time in a cloud `(N, 3)`. Rows, given and returned, are those of that array.

    `overview` is the scene of a random sample of the cloud. Of `FitOptions`, the methods use only the limits
    on the radius, which apply to the kind in `shape`.
    """

    def __init__(self, points: Floats, overview: Segmentation) -> None:
        self.cloud = cloud = scaled_cloud(points)
        finite = np.flatnonzero(np.isfinite(points @ np.full(3, 0.25))).astype(np.int32)
        self._rows = np.random.default_rng(0).permutation(finite)
        self._scaled = torch.cat([cloud.batch(part, torch.float32).points for part in chunks(self._rows)], 1)
        """`(3, N)`, shuffled so that any leading part is a random sample. Its indices are called places."""
        self._overview, self._labelled = overview, np.flatnonzero(overview.labels >= 0)
        sample = points[:0] if overview.scene_points is None else overview.scene_points
        self._anchors = (sample[self._labelled] - cloud.origin) / cloud.scale

    @torch.inference_mode()
    def at(self, point: Floats, options: FitOptions) -> Segment | None:
        """Return the connected surface, of whichever kind, that `point` `(3,)` lies on; None in clutter.

        It is the first reliable one that `_candidates` lead to, or else the first.
        """
        found = None
        with single_threaded():
            for candidate in self._candidates((point - self.cloud.origin) / self.cloud.scale, options):
                segment = candidate and self._extended(candidate, None)
                if segment and segment.fit.reliable:
                    return segment
                found = found or segment
        return found

    @torch.inference_mode()
    def among(self, rows: Integers, options: FitOptions) -> Segment | None:
        """Return the main surface among `rows`, fitted to them alone; None if they show none.

        A surface counts by its points there, times the share of all its points that those are. So a small
        object is preferred to the wall behind it.
        """
        places = self._places(rows)
        with single_threaded():
            if not (search := self._search(places[:_LASSO_POINTS], options)):
                return None
            for _ in search.rounds("quick", tests_roughness=True):
                pass
            (surfaces, labels), model, scores = search.result(), search.mixture.model, []
            probes = np.arange(min(len(self._rows), _PROBED_POINTS))
            for label in range(surfaces.total):
                surface, inside = (
                    surfaces.select(slice(label, label + 1)),
                    (labels == label).mean() * len(places),
                )
                is_on = np.abs(self._distances(model, surface, probes)) < 2 * float(surface.sigma)
                scores.append(inside**2 / max(is_on.mean() * len(self._rows), inside, 1))
            if not any(scores):
                return None
            best = int(np.argmax(scores))
            patch = search.mixture.graph.points[labels == best]
            return self._extended(_Candidate(model, surfaces.select(slice(best, best + 1)), patch), places)

    def _candidates(self, seed: Floats, options: FitOptions) -> Iterator[_Candidate | None]:
        """Yield the overview's surface at `seed`, and then those that ever more local searches find there.

        They run on a small sample that is dense at the seed and sparse far from it.
        """
        yield self._in_overview(seed, options)
        shells = list(self._shells(seed))
        # The coarse shells set a rough cloud's least sigma, under which a small shape may not show.
        for count in dict.fromkeys([len(shells), (len(shells) + 1) // 2]):
            search = self._search(np.concatenate(shells[:count]), options)
            yield _surface_at(seed, search) if search else None

    def _in_overview(self, seed: Floats, options: FitOptions) -> _Candidate | None:
        """Return the overview's reliable surface that `seed` lies on and among, if there is one."""
        if len(self._anchors) < MIN_POINTS:
            return None
        gaps = np.linalg.norm(self._anchors - seed, axis=1)
        nearest = np.argpartition(gaps, NEIGHBOURS)[:NEIGHBOURS]
        nearest = nearest[np.argsort(gaps[nearest])]
        patches, model = self._overview.patches[self._labelled], self._model(options)
        for anchor in nearest[np.sort(np.unique(patches[nearest], return_index=True)[1])]:
            fit = self._overview[int(self._overview.labels[self._labelled[anchor]])]
            patch, surface = self._anchors[patches == patches[anchor]], as_surface(fit, self.cloud)
            spacing = np.sort(np.linalg.norm(patch - self._anchors[anchor], axis=1))[:NEIGHBOURS][-1]
            band = model.band * float(surface.sigma)
            is_clear = fit.reliable and (
                len(patch) >= _CLEAR_POINTS or len(self._overview.labels) == len(self.cloud)
            )
            if is_clear and gaps[anchor] < spacing + band and _lies_on(seed, model, surface):
                return _Candidate(
                    replace(model, min_sigma=float(surface.sigma)), surface, patch, self._layers(fit)
                )
        return None

    def _layers(self, fit: Fit) -> list[Surfaces]:
        """Return the overview's other surfaces that lie mostly within the band of `fit`."""
        step = len(self._anchors) // _PATCH_POINTS + 1
        points, labels = self._anchors[::step], self._overview.labels[self._labelled[::step]]
        offsets = fit.shape.distances_and_normals(points * self.cloud.scale + self.cloud.origin)[0]
        near, counts = np.bincount(labels, np.abs(offsets) < 6 * fit.sigma), np.bincount(labels)
        others = (self._overview[label] for label in np.flatnonzero(near > 0.8 * counts).tolist())
        return [
            as_surface(each, self.cloud)
            for each in others
            if each.reliable and each is not fit and each.shape.name == fit.shape.name
        ]

    def _shells(self, seed: Floats) -> Iterator[Integers]:
        """Yield the places nearest to `seed` in ever smaller samples, and lastly a sample of all."""
        offsets = (row - float(value) for row, value in zip(self._scaled, seed, strict=True))
        squares, count = sum(each.square_() for each in offsets), len(self._rows)
        assert isinstance(squares, torch.Tensor)
        while count > 2 * _SHELL_POINTS:
            yield squares[:count].topk(_SHELL_POINTS, largest=False).indices.numpy()
            count //= _THINNING
        yield np.arange(min(2 * _SHELL_POINTS, len(self._rows)))

    def _places(self, rows: Integers) -> Integers:
        is_chosen = np.zeros(len(self.cloud), bool)
        is_chosen[rows] = True
        return np.flatnonzero(is_chosen[self._rows])

    def _search(self, places: Integers, options: FitOptions) -> SceneSearch | None:
        """Return a new search of the distinct points at `places`, or None if they are too few."""
        points, rng = (
            np.unique(scaled_points(self.cloud, self._rows[places]), axis=0),
            np.random.default_rng(0),
        )
        if len(points) < MIN_POINTS:
            return None
        return SceneSearch(NeighbourGraph.of(points, rng, HOST), self._model(options), rng)

    def _model(self, options: FitOptions) -> SurfaceModel:
        low, high = (each / self.cloud.scale for each in options.radius_limits)
        is_free = (low, high) == (0, math.inf) or options.shape == "auto"
        wanted = [is_free or name == options.shape for name in PRIMITIVES]
        return SurfaceModel(list(PRIMITIVES.values()), wanted, None, (low, high))

    def _distances(self, model: SurfaceModel, surface: Surfaces, places: Integers) -> Floats:
        """Return the signed distances of the points at `places` from one surface."""
        primitive = model.primitives[int(surface.kind)]
        origin, axes, size = (each.float() for each in surface.pose(primitive))
        scaled = self._scaled.numpy()
        parts = (torch.from_numpy(scaled.take(part, axis=1))[None] for part in chunks(places))
        return np.concatenate(
            [primitive.distance(size, axes @ each.sub_(origin[..., None]))[0] for each in parts]
        )

    def _within(self, low: Floats, high: Floats, places: Integers | None, most: int) -> Integers:
        """Return up to `most` of `places`, or of all, whose points are in the box from `low` to `high`."""
        scaled, found, count = self._scaled.numpy(), [], 0
        for start in range(0, len(self._rows) if places is None else len(places), _CHUNK):
            part = slice(start, start + _CHUNK)
            points = scaled[:, part] if places is None else scaled[:, places[part]]
            inside = np.flatnonzero(
                ((points >= low[:, None].astype("f")) & (points <= high[:, None].astype("f"))).all(0)
            )
            found.append(start + inside if places is None else places[part][inside])
            if (count := count + len(inside)) >= most:
                break
        return np.concatenate(found)[:most]

    def _extended(self, candidate: _Candidate, places: Integers | None) -> Segment | None:
        """Grow a candidate over `places`, or over all points, and fit it to those that it covers."""
        (model, surface, patch, layers), rng = candidate, np.random.default_rng(0)

        def offsets(nearby: Integers) -> Floats:
            own = np.abs(self._distances(model, surface, nearby))
            for layer in layers:
                own[np.abs(self._distances(model, layer, nearby)) < own] = np.inf
            return own

        rounding = surface.min_sigma * (surface.min_sigma > model.min_sigma)
        if model.is_rough:  # Its least sigma suits the coarsest shells, and would blur a small shape.
            least = min(model.min_sigma, _FORM_TOLERANCE * float(patch.std(axis=0).max()))
            model = replace(model, min_sigma=least)
        if not model.wanted[int(surface.kind)]:
            model = replace(model, wanted=[True] * len(model.wanted), radius_limits=(0, math.inf))
        for _ in range(_MAX_GROWTH_STEPS):
            band, extent = model.band * float(surface.sigma), np.ptp(patch, axis=0).max()
            low, high = patch.min(axis=0) - extent / 4 - band, patch.max(axis=0) + extent / 4 + band
            nearby = self._within(low, high, places, _PROBED_POINTS // 2)
            distances = offsets(nearby)
            chosen = np.flatnonzero(distances < WIDE_BAND * band)
            # One point from each voxel evens out a scan's density.
            voxel = _voxels(self._scaled.numpy().take(nearby[chosen], axis=1), low, high)[1]
            chosen = chosen[np.sort(np.unique(voxel, return_index=True)[1])[:_PATCH_POINTS]]
            points = self._scaled.numpy()[:, nearby[chosen]].T.astype(float)
            if len(points) < MIN_POINTS:
                return None
            tree = KDTree(points)
            gaps, neighbours = tree.query(points, NEIGHBOURS + 1)
            is_patch = _connected(tree, neighbours, distances[chosen] < band, patch)
            if is_patch.sum() <= NEIGHBOURS:
                return None
            patch = points[is_patch]
            sample = torch.from_numpy(rng.permutation(patch)[:600].T)[None]
            refitted = model.refit(surface, sample, rounding)
            surface = refitted if refitted.kind >= 0 else surface
            if np.ptp(patch, axis=0).max() < 1.1 * extent:
                break
        # The outermost points on the patch have too few neighbours on it to pass as its core.
        is_beside = is_patch[neighbours].any(axis=1)
        margin = float(gaps[is_patch, -1].max()) + band
        low, high = patch.min(axis=0) - margin, patch.max(axis=0) + margin
        nearby = self._within(low, high, places, len(self._rows))
        distances, band = offsets(nearby), model.band * float(surface.sigma)
        is_near = distances < WIDE_BAND * band
        nearby, distances = nearby[is_near], distances[is_near]
        centres, voxel = _voxels(self._scaled.numpy().take(nearby, axis=1), low, high)
        away, nearest = tree.query(centres)
        is_covered = (is_beside[nearest] & (away < gaps[nearest, -1] + (high - low).max() / _VOXELS))[voxel]
        nearby, distances = nearby[is_covered], distances[is_covered]
        rows = np.sort(self._rows[nearby[distances < 2 * band]])
        if len(rows) < MIN_POINTS:
            return None
        return fit_segments(model, surface, self.cloud, [rows], [log_prior(distances, band)])[0]


def _surface_at(seed: Floats, search: SceneSearch) -> _Candidate | None:
    """Search until the surface at `seed` stays the same. Return it with its connected points."""
    graph, before = search.mixture.graph, (-1, 0)
    around = graph.tree.query(seed, NEIGHBOURS // 2)[1]
    for number in search.rounds("quick", tests_roughness=True):
        labels: Integers = search.mixture.labels
        label = _first_labelled(labels, around)
        now = (
            (-1, 0) if label < 0 else (int(search.mixture.surfaces.kind[label]), int((labels == label).sum()))
        )
        if (number and now[0] == before[0] and now[1] <= 1.05 * before[1]) or number + 1 == _MAX_ROUNDS:
            break
        before = now
    surfaces, labels = search.result()
    if (label := _first_labelled(labels, around)) < 0:
        return None
    model, surface, patches = (
        search.mixture.model,
        surfaces.select(slice(label, label + 1)),
        graph.patches(labels),
    )
    if not _lies_on(seed, model, surface):
        return None
    own = around[labels[around] == label]
    return _Candidate(model, surface, graph.points[np.isin(patches, patches[own])])


def _lies_on(seed: Floats, model: SurfaceModel, surface: Surfaces) -> bool:
    offset = model.distances(
        surface, torch.zeros_like(surface.kind), surface.sigma.new_tensor(seed).view(1, 3, 1)
    )
    return abs(offset.item()) < model.band * surface.sigma.item()


def _first_labelled(labels: Integers, rows: Integers) -> int:
    """Return the label of the first of `rows` that is no clutter, or -1."""
    return int(next((label for label in labels[rows] if label >= 0), -1))


def _connected(tree: KDTree, neighbours: Integers, is_on: np.ndarray, anchors: Floats) -> np.ndarray:
    """Return a mask of the tree's points that are on the surface and connected to many `anchors`.

    Where another surface crosses, few of a point's `neighbours` are on this one, and the patch ends.
    """
    is_core = is_on & (is_on[neighbours].mean(axis=1) > 0.5)
    parts = components(neighbours, is_core[neighbours] & is_core[:, None])
    nearest = tree.query(anchors[:: len(anchors) // 300 + 1])[1]
    votes = np.bincount(parts[nearest], is_core[nearest], len(parts))
    return np.asarray(is_core & (votes[parts] > votes.max() / 20))


def _voxels(points: Floats, low: Floats, high: Floats) -> tuple[Floats, Integers]:
    """Return the centres of the voxels that hold `points` `(3, N)`, and each point's index among them."""
    side, shape = (high - low).max() / _VOXELS, (_VOXELS + 1,) * 3
    x, y, z = ((points - low[:, None].astype("f")) * np.float32(1 / side)).astype(np.int32).clip(0, _VOXELS)
    keys, index = (x * shape[1] + y) * shape[2] + z, np.zeros(math.prod(shape), np.int32)
    index[keys] = 1
    occupied = np.flatnonzero(index)
    index[occupied] = np.arange(len(occupied))
    return low + side * (np.column_stack(np.unravel_index(occupied, shape)) + 0.5), index[keys]
