"""The worker's tasks for reading, fitting and exporting a point cloud."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import numpy as np

from spheroid.core import fitting
from spheroid.core.errors import InputError
from spheroid.core.io import exports
from spheroid.core.progress import Progress
from spheroid.core.records.arrays import Floats, Integers
from spheroid.core.records.clouds import Cloud
from spheroid.core.records.fits import Fit, Segmentation
from spheroid.gui.cloud.document import CloudDocument, CloudState, Request
from spheroid.gui.cloud.document.region import Region, kept_by
from spheroid.gui.cloud.document.result import NO_VALUES, Found, judged, places_among
from spheroid.gui.cloud.document.sample import Sample
from spheroid.gui.jobs.store import Store
from spheroid.gui.model.document import Source

_Solved = tuple[Request, Segmentation]


@dataclass(frozen=True, eq=False)
class _Selection:
    """The points that some regions keep."""

    regions: tuple[Region, ...]
    points: Floats
    rows: Integers
    """Where each drawn point is among them, or -1."""
    sample: Sample | None = None
    """For a cloud too large to draw whole, a sample that favours them."""


class HeldCloud:
    def __init__(self, cloud: Cloud) -> None:
        self._cloud = cloud
        self.sample = Sample.of(cloud)
        self._everything = self._selection = _Selection((), cloud.points, self.sample.rows)
        self.last: _Solved | None = None
        self._untuned: _Solved | None = None

    def select(self, regions: tuple[Region, ...], progress: Progress) -> _Selection:
        if not regions:
            self._selection = self._everything
        elif regions != self._selection.regions:
            kept = kept_by(regions, self._cloud.points, progress)
            if not kept.any():
                raise InputError("The lasso has left no points to fit. Undo it, or choose Fit All Points.")
            sample = Sample.of(self._cloud, kept) if self.sample.total > len(self.sample.points) else None
            rows = places_among(kept)[(sample or self.sample).rows]
            self._selection = _Selection(regions, self._cloud.points[kept], rows, sample)
        return self._selection

    def fit(self, request: Request, device: str, progress: Progress, *, afresh: bool = False) -> Segmentation:
        """A tuned fit starts from the untuned one: that is quick, and no earlier slider leaves a trace."""
        points = self.select(request.regions, progress).points

        def solve(wanted: Request, start: Segmentation | None) -> _Solved:
            options = asdict(replace(wanted.options, device=device))
            return wanted, fitting.fit_many(points, start=start, progress=progress, **options)

        if afresh:
            self.last = self._untuned = None
        if self.last is None or self.last[0] != request:
            if afresh or request.options.method == "template":  # That takes no start.
                self.last = solve(request, None)
            else:
                if self._untuned is None or self._untuned[0] != request.untuned:
                    self._untuned = solve(request.untuned, None)
                self.last = self._untuned if request == request.untuned else solve(request, self._untuned[1])
        return self.last[1]


def _read(source: Source) -> HeldCloud:
    from spheroid.core.io.clouds import read_cloud
    from spheroid.resources.example_cloud import example_cloud

    held = HeldCloud(example_cloud() if source.built_in else read_cloud(source.path, source.columns))
    if not held.sample.total:
        raise InputError(f"{source.path}: holds no finite points.")
    return held


def open_cloud(source: Source, store: Store, progress: Progress) -> CloudDocument:
    return CloudDocument(source, store.cached(source, _read).sample)


def fit(source: Source, request: Request, store: Store, progress: Progress, *, afresh: bool = False) -> Found:
    cloud = store.cached(source, _read)
    try:
        whole = cloud.fit(request, store.device, progress, afresh=afresh)
    except InputError as error:
        raise InputError(f"{source.path.name}: {error}") from error
    selection = cloud.select(request.regions, progress)
    return Found.of(whole, selection.rows, selection.sample)


def settle(document: CloudDocument, store: Store, progress: Progress) -> None:
    """Fit a document in place."""
    document.settle(document.request, fit(document.source, document.request, store, progress))


def open_and_fit(source: Source, state: CloudState, store: Store, progress: Progress) -> CloudDocument:
    """Return the cloud's document with `state`, already fitted."""
    document = open_cloud(source, store, progress)
    document.state = state
    settle(document, store, progress)
    return document


def reinstate(
    source: Source, request: Request, fits: Sequence[Fit], store: Store, progress: Progress
) -> Found:
    """Saved fits, with the per-point values and the steps that a project does not keep."""
    cloud = store.cached(source, _read)
    _hold(cloud, request, fits, store.device, progress)
    return fit(source, request, store, progress)


def export_shapes(
    source: Source, request: Request, fits: Sequence[Fit], path: Path, store: Store, progress: Progress
) -> None:
    exports.write_shapes(path, _hold(store.cached(source, _read), request, fits, store.device, progress))


def export_points(
    source: Source, request: Request, fits: Sequence[Fit], path: Path, store: Store, progress: Progress
) -> None:
    cloud = store.cached(source, _read)
    whole = _hold(cloud, request, fits, store.device, progress)
    exports.write_points(path, cloud.select(request.regions, progress).points, whole, progress)


def bare(fits: Sequence[Fit]) -> tuple[Fit, ...]:
    """Small enough to send with a task."""
    return tuple(replace(each, inlier_probability=NO_VALUES, distance=NO_VALUES, history=()) for each in fits)


def _hold(
    cloud: HeldCloud, request: Request, fits: Sequence[Fit], device: str, progress: Progress
) -> Segmentation:
    """Make `fits` the cloud's answer, even where this version or device would find other shapes."""
    again = cloud.fit(request, device, progress)
    if not _agree(again, fits) and request != request.untuned:
        again = cloud.fit(request, device, progress, afresh=True)
    if _agree(again, fits):
        valued = tuple(
            replace(
                kept, inlier_probability=new.inlier_probability, distance=new.distance, history=new.history
            )
            for kept, new in zip(fits, again, strict=True)
        )
        cloud.last = request, replace(again, fits=valued)
    else:
        cloud.last = request, judged(fits, cloud.select(request.regions, progress).points)
    return cloud.last[1]


def _agree(first: Sequence[Fit], second: Sequence[Fit]) -> bool:
    return len(first) == len(second) and all(
        one.shape.name == other.shape.name
        and np.abs(one.shape.mesh(4)[0] - other.shape.mesh(4)[0]).max() <= other.sigma / 10
        for one, other in zip(first, second, strict=True)
    )
