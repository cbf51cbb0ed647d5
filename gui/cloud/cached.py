"""A whole cloud in the worker, with what makes its searches, clicks and sliders quick."""

import time
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from spheroid.core import fitting
from spheroid.core.errors import InputError
from spheroid.core.fitting import FitOptions, picking
from spheroid.core.fitting.options import MAX_SHAPES
from spheroid.core.fitting.picking.suggestion import EVERY_SHAPE
from spheroid.core.progress import Progress, silent
from spheroid.core.records.arrays import Floats, Integers
from spheroid.core.records.clouds import Cloud
from spheroid.core.records.fits import Segmentation
from spheroid.core.records.meshes import shape_meshes
from spheroid.core.records.segments import segments_of
from spheroid.gui.cloud.document import FitRequest
from spheroid.gui.cloud.document.region import Mask, Region, kept_mask
from spheroid.gui.cloud.document.result import FitResult, indices_among
from spheroid.gui.cloud.document.sample import PointSample
from spheroid.gui.cloud.document.segments import PackedSegment, Tuning, unpack
from spheroid.gui.jobs.store import Store
from spheroid.gui.model.document import Source

if TYPE_CHECKING:
    from spheroid.core.fitting.picking import Picker, Tuner

FIGURE_TITLE = "Example solid figure"
_SCENE_VERTICES = 60_000
_SMALL_CLOUD, _OVERVIEW_POINTS = 100_000, 40_000
"""An overview is the fit of a small cloud, or of this many points of a larger one."""
_FIRST_PARTIAL_SECONDS, _PARTIAL_PAUSE = 0.7, 4
"""A search shows its shapes after this long, and then works this many times as long as showing them took."""

_CachedResult = tuple[FitRequest, Segmentation]


@dataclass(frozen=True, eq=False)
class Selection:
    """The points of a cloud that take part in a fit."""

    points: Floats
    kept: Mask | None
    """Which rows of the cloud they are; None for all."""
    drawn: Integers
    """The index in `points` of each drawn point, or -1 if it is left out."""
    sample: PointSample | None = None
    """For a cloud too large to draw whole, a sample drawn mostly from what the lassos keep."""
    taken: Mask | None = None
    """Which of `points` belong to kept shapes, if those take part."""

    @cached_property
    def _rows(self) -> Integers | None:
        return None if self.kept is None else np.flatnonzero(self.kept)

    def rows_of(self, indices: Integers) -> Integers:
        """Return the cloud's rows for `indices` in `points`."""
        return indices if self._rows is None else self._rows[indices]

    def result(
        self, whole: Segmentation, tuning: Tuning, progress: Progress, most: int = MAX_SHAPES
    ) -> FitResult:
        """Return a fit of `points` as the window holds it, with up to `most` shapes besides the kept."""
        if self.taken is not None:
            whole = _without_taken(whole, self.taken, most)
        is_trimmed = whole.scene_points is not None
        meshes = shape_meshes(whole, _SCENE_VERTICES, progress) if is_trimmed else [None] * len(whole)
        segments = [
            PackedSegment.of(each._replace(rows=self.rows_of(each.rows)), tuning, mesh)
            for each, mesh in zip(segments_of(whole), meshes, strict=True)
        ]
        return FitResult.of(whole, self.drawn, self.sample).with_segments(segments)


class CachedCloud:
    """A whole cloud, with its latest selection, fit and tools."""

    def __init__(self, cloud: Cloud) -> None:
        self.cloud = cloud
        self.sample = PointSample.of(cloud)
        self.last: _CachedResult | None = None
        self.tuners: dict[bool, Tuner] = {}
        """By whether it is for previews."""
        self.tuned: object = None
        """What the `tuners` were made for."""
        self._everything = Selection(cloud.points, None, self.sample.rows)
        self._lassoed: tuple[tuple[Region, ...], Selection] = (), self._everything
        self._automatic: _CachedResult | None = None
        self._overviews: dict[tuple[Selection, FitOptions], Segmentation] = {}
        self._picker: tuple[Selection, Picker] | None = None
        self._so_far: dict[FitRequest, Callable[[], Segmentation]] = {}
        """What makes a result of an unfinished search, under the request that asks for it."""

    def lassoed(self, regions: tuple[Region, ...], progress: Progress) -> Selection:
        """Return the points that `regions` keep. Raise an InputError if there are none."""
        if not regions:
            return self._everything
        if regions != self._lassoed[0]:
            kept = kept_mask(regions, self.cloud.points, progress)
            if not kept.any():
                raise InputError("The lasso has left no points to fit. Undo it, or choose Fit All Points.")
            sample = PointSample.of(self.cloud, kept) if self.sample.total > len(self.sample.points) else None
            self._lassoed = regions, self.selection(kept, sample)
        return self._lassoed[1]

    def selection(self, kept: Mask | None, sample: PointSample | None) -> Selection:
        """Return the points that are `kept`, or all, as drawn in `sample` or else in the first one."""
        rows = (sample or self.sample).rows
        if kept is None or kept.all():
            return Selection(self.cloud.points, None, rows, sample)
        return Selection(self.cloud.points[kept], kept, indices_among(kept)[rows], sample)

    def searched(self, request: FitRequest, progress: Progress) -> Selection:
        """Return the points that a search for `request` runs on.

        Shapes that are fitted together need the kept shapes' points too: without them, a search takes
        what is left around those for small shapes.
        """
        lassoed = self.lassoed(request.regions, progress)
        if not request.without:
            return lassoed
        free = self.mask(lassoed)
        for packed, count in request.without:
            free[unpack(packed, count)[0]] = False
        if request.options.count == 1 or request.options.method == "template":
            return self.selection(free, lassoed.sample)
        return replace(lassoed, taken=~free if lassoed.kept is None else ~free[lassoed.kept])

    def mask(self, selection: Selection) -> Mask:
        """Return a new mask of the cloud's rows that are in `selection`."""
        return np.ones(len(self.cloud.points), bool) if selection.kept is None else selection.kept.copy()

    def fit(
        self,
        request: FitRequest,
        selection: Selection,
        device: str,
        progress: Progress,
        *,
        from_scratch: bool = False,
        on_partial: Callable[[FitResult], object] | None = None,
    ) -> Segmentation:
        """Return the fit of the `searched` points for `request`, from the cache unless `from_scratch`.

        A single fit with a fixed noise or outlier share is warm-started from the automatic fit. That is
        quick, and makes the result independent of earlier requests. A solid fit is warm-started from the last
        one, if only the count differs. A `cancelled` request raises an InputError unless its search had found
        shapes. `on_partial` gets a long search's shapes so far.
        """
        due, shown = time.monotonic() + _FIRST_PARTIAL_SECONDS, 0

        def on_shapes(count: int, make_result: Callable[..., Segmentation]) -> None:
            nonlocal due, shown
            if count:
                self._so_far[replace(request, cancelled=True)] = make_result
            if on_partial and count > shown and (started := time.monotonic()) > due:
                is_drawn = np.zeros(len(selection.points), bool)
                is_drawn[selection.drawn[selection.drawn >= 0]] = True
                most = request.options.max_shapes
                on_partial(selection.result(make_result(is_drawn), request.tuning, silent, most))
                due, shown = time.monotonic() + _PARTIAL_PAUSE * (time.monotonic() - started), count

        def solve(wanted: FitRequest, start: Segmentation | None) -> _CachedResult:
            if (
                not from_scratch
                and len(selection.points) <= _SMALL_CLOUD
                and (known := self._overviews.get((selection, wanted.options))) is not None
            ):
                return wanted, known
            self._so_far.clear()
            mesh = self.cloud.mesh if selection.kept is None else None
            options = wanted.options
            if selection.taken is not None and options.method == "surface" and options.count != "all":
                # The search finds the kept shapes again.
                options = replace(options, count=min(options.max_shapes + len(wanted.without), MAX_SHAPES))
            found = _fit_many(
                selection.points,
                options,
                device,
                progress,
                mesh=mesh,
                scanners=self.cloud.scanners,
                start=start,
                on_shapes=on_shapes,
            )
            self._so_far.clear()
            return wanted, found

        if from_scratch:
            self.last = self._automatic = None
        if self.last is None or self.last[0] != request:
            if request.cancelled:
                if request not in self._so_far:
                    raise InputError("The search was cancelled before it found a shape.")
                self.last = request, self._so_far.pop(request)()
            elif (
                request.options.method == "solid"
                and self.last
                and self.last[0].any_count == request.any_count
            ):
                self.last = solve(request, self.last[1])
            elif from_scratch or request.options.method != "surface" or request.options.count != 1:
                self.last = solve(request, None)
            else:
                if self._automatic is None or self._automatic[0] != request.automatic:
                    self._automatic = solve(request.automatic, None)
                self.last = (
                    self._automatic if request == request.automatic else solve(request, self._automatic[1])
                )
        return self.last[1]

    def overview(
        self, selection: Selection, options: FitOptions, device: str, progress: Progress
    ) -> Segmentation:
        """Return the fit of a small selection, or of a sample of a large one."""
        if (selection, options) not in self._overviews:
            points = selection.points
            if len(points) > _SMALL_CLOUD:
                points = points[selection.drawn[selection.drawn >= 0][:_OVERVIEW_POINTS]]
            found = _fit_many(points, options, device, progress)
            self._overviews = {key: each for key, each in self._overviews.items() if key[0] is selection}
            self._overviews[selection, options] = found
        return self._overviews[selection, options]

    def picker(self, selection: Selection, device: str, progress: Progress) -> "Picker":
        if self._picker is None or self._picker[0] is not selection:
            overview = self.overview(selection, EVERY_SHAPE, device, progress)
            self._picker = selection, picking.Picker(selection.points, overview)
        return self._picker[1]

    def joined(
        self, regions: tuple[Region, ...], segments: Sequence[PackedSegment], progress: Progress
    ) -> tuple[Selection, Segmentation]:
        """Return the points that `regions` keep or `segments` have, and the scene of those segments."""
        lassoed, parts = self.lassoed(regions, progress), [each.unpacked() for each in segments]
        kept = self.mask(lassoed)
        for part in parts:
            kept[part.rows] = True
        selection = self.selection(kept, lassoed.sample)
        if selection.kept is not None:
            indices = indices_among(kept)
            parts = [part._replace(rows=indices[part.rows]) for part in parts]
        return selection, picking.joined_segments(selection.points, parts)


def cached_cloud(source: Source, store: Store) -> CachedCloud:
    """Return the cloud of `source`, which is read unless the worker has it."""
    return store.cached(source, _read)


def _read(source: Source) -> CachedCloud:
    from spheroid.core.io.clouds import read_cloud
    from spheroid.resources.example_cloud import example_cloud
    from spheroid.resources.example_figure import example_figure

    example = example_figure if source.path.name == FIGURE_TITLE else example_cloud
    cached = CachedCloud(example() if source.built_in else read_cloud(source.path, source.columns))
    if not cached.sample.total:
        raise InputError(f"{source.path}: holds no finite points.")
    return cached


def _without_taken(whole: Segmentation, taken: Mask, most: int) -> Segmentation:
    """Return the first `most` shapes that have under half of their points `taken`, less those points."""
    shared = np.bincount(whole.labels[taken] + 1, minlength=len(whole) + 1)[1:]
    staying = np.flatnonzero(2 * shared < whole.point_counts)[:most]
    indices = np.full(len(whole) + 1, -1, np.int32)
    indices[staying] = np.arange(len(staying))
    labels = np.where(taken, -1, indices[whole.labels])
    probability = np.where((labels < 0) & (whole.labels >= 0), 0, whole.probability)
    fits = tuple(whole[index] for index in staying.tolist())
    return replace(whole, fits=fits, labels=labels, probability=probability, patch_source=None)


def _fit_many(
    points: Floats, options: FitOptions, device: str, progress: Progress, **more: Any
) -> Segmentation:
    return fitting.fit_many(points, progress=progress, **more, **asdict(replace(options, device=device)))
