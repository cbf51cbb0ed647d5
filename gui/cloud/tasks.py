"""The worker's tasks for reading, fitting and exporting a point cloud."""

from collections.abc import Callable, Sequence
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
from spheroid.gui.cloud.document import CloudDocument, CloudState, FitRequest
from spheroid.gui.cloud.document.region import Region, kept_mask
from spheroid.gui.cloud.document.result import FitResult, indices_among
from spheroid.gui.cloud.document.sample import PointSample
from spheroid.gui.jobs.store import Store
from spheroid.gui.model.document import Source

_CachedResult = tuple[FitRequest, Segmentation]


@dataclass(frozen=True, eq=False)
class _Selection:
    """The points that some regions keep."""

    regions: tuple[Region, ...]
    points: Floats
    rows: Integers
    """The index in `points` of each drawn point, or -1 if it is left out."""
    sample: PointSample | None = None
    """For a cloud too large to draw whole, a sample drawn mostly from `points`."""


class CachedCloud:
    """A whole cloud in the worker, with its latest selection and fit."""

    def __init__(self, cloud: Cloud) -> None:
        self._cloud = cloud
        self.sample = PointSample.of(cloud)
        self._everything = self._selection = _Selection((), cloud.points, self.sample.rows)
        self.last: _CachedResult | None = None
        self._automatic: _CachedResult | None = None
        self._so_far: dict[FitRequest, Callable[[], Segmentation]] = {}
        """What makes a result of an unfinished search, under the request that asks for it."""

    def select(self, regions: tuple[Region, ...], progress: Progress) -> _Selection:
        """Return the points that `regions` keep. Raise an InputError if there are none."""
        if not regions:
            self._selection = self._everything
        elif regions != self._selection.regions:
            kept = kept_mask(regions, self._cloud.points, progress)
            if not kept.any():
                raise InputError("The lasso has left no points to fit. Undo it, or choose Fit All Points.")
            sample = (
                PointSample.of(self._cloud, kept) if self.sample.total > len(self.sample.points) else None
            )
            rows = indices_among(kept)[(sample or self.sample).rows]
            self._selection = _Selection(regions, self._cloud.points[kept], rows, sample)
        return self._selection

    def fit(
        self, request: FitRequest, device: str, progress: Progress, *, from_scratch: bool = False
    ) -> Segmentation:
        """Return the fit for `request`, from the cache unless `from_scratch`.

        A single fit with a fixed noise or outlier share is warm-started from the automatic fit. That is
        quick, and makes the result independent of earlier requests. A `cancelled` request raises an
        InputError unless its search had found shapes.
        """
        points = self.select(request.regions, progress).points

        def remember(count: int, make_result: Callable[[], Segmentation]) -> None:
            if count:
                self._so_far[replace(request, cancelled=True)] = make_result

        def solve(wanted: FitRequest, start: Segmentation | None) -> _CachedResult:
            options = asdict(replace(wanted.options, device=device))
            self._so_far.clear()
            found = fitting.fit_many(points, start=start, progress=progress, on_shapes=remember, **options)
            self._so_far.clear()
            return wanted, found

        if from_scratch:
            self.last = self._automatic = None
        if self.last is None or self.last[0] != request:
            if request.cancelled:
                if request not in self._so_far:
                    raise InputError("The search was cancelled before it found a shape.")
                self.last = request, self._so_far.pop(request)()
            elif from_scratch or request.options.method == "template" or request.options.count != 1:
                self.last = solve(request, None)
            else:
                if self._automatic is None or self._automatic[0] != request.automatic:
                    self._automatic = solve(request.automatic, None)
                self.last = (
                    self._automatic if request == request.automatic else solve(request, self._automatic[1])
                )
        return self.last[1]


def _read(source: Source) -> CachedCloud:
    from spheroid.core.io.clouds import read_cloud
    from spheroid.resources.example_cloud import example_cloud

    cached = CachedCloud(example_cloud() if source.built_in else read_cloud(source.path, source.columns))
    if not cached.sample.total:
        raise InputError(f"{source.path}: holds no finite points.")
    return cached


def open_cloud(source: Source, store: Store, progress: Progress) -> CloudDocument:
    """Read a cloud, and return its document without a fit."""
    return CloudDocument(source, store.cached(source, _read).sample)


def fit(
    source: Source, request: FitRequest, store: Store, progress: Progress, *, from_scratch: bool = False
) -> FitResult:
    """Fit the cloud for `request`, and return the result for the drawn points."""
    cloud = store.cached(source, _read)
    try:
        whole = cloud.fit(request, store.device, progress, from_scratch=from_scratch)
    except InputError as error:
        raise InputError(f"{source.path.name}: {error}") from error
    selection = cloud.select(request.regions, progress)
    return replace(
        FitResult.of(whole, selection.rows, selection.sample, progress), cancelled=request.cancelled
    )


def fit_document(document: CloudDocument, store: Store, progress: Progress) -> None:
    """Fit the document's cloud with its own options, and set its result."""
    document.set_result(document.request, fit(document.source, document.request, store, progress))


def open_and_fit(source: Source, state: CloudState, store: Store, progress: Progress) -> CloudDocument:
    """Return the cloud's document with `state`, already fitted."""
    document = open_cloud(source, store, progress)
    document.state = state
    fit_document(document, store, progress)
    return document


def restore_fits(
    source: Source, request: FitRequest, fits: Sequence[Fit], store: Store, progress: Progress
) -> FitResult:
    """Return saved `fits` as a result, with the per-point values and EM history that a project omits."""
    cloud = store.cached(source, _read)
    _adopt_fits(cloud, request, fits, store.device, progress)
    return fit(source, request, store, progress)


def export_shapes(
    source: Source, request: FitRequest, fits: Sequence[Fit], path: Path, store: Store, progress: Progress
) -> None:
    """Write the parameters or the mesh of `fits` to `path`."""
    exports.write_shapes(
        path, _adopt_fits(store.cached(source, _read), request, fits, store.device, progress)
    )


def export_points(
    source: Source, request: FitRequest, fits: Sequence[Fit], path: Path, store: Store, progress: Progress
) -> None:
    """Write every fitted point with its label, distance, inlier probability and patch under `fits`."""
    cloud = store.cached(source, _read)
    whole = _adopt_fits(cloud, request, fits, store.device, progress)
    exports.write_points(path, cloud.select(request.regions, progress).points, whole, progress)


def _adopt_fits(
    cloud: CachedCloud, request: FitRequest, fits: Sequence[Fit], device: str, progress: Progress
) -> Segmentation:
    """Make `fits` the cloud's cached result for `request`, and return their segmentation of every point.

    If a refit finds the same shapes, it supplies the values and the EM history. Otherwise, as on another
    version or device, one E step supplies the values.
    """
    try:
        again = cloud.fit(request, device, progress)
        if not _same_shapes(again, fits) and request != request.automatic:
            again = cloud.fit(request, device, progress, from_scratch=True)
    except InputError:  # The device may be missing or full. The E step runs on the CPU.
        again = None
    if again is not None and _same_shapes(again, fits):
        saved = tuple(replace(kept, history=new.history) for kept, new in zip(fits, again, strict=True))
        cloud.last = request, replace(again, fits=saved)
    else:
        points = cloud.select(request.regions, progress).points
        labelled = fitting.label_points(points, fits, progress)
        cloud.last = request, replace(labelled, scene_points=None if request.options.count == 1 else points)
    return cloud.last[1]


def _same_shapes(first: Sequence[Fit], second: Sequence[Fit]) -> bool:
    """Return whether two lists of fits have the same surfaces, in order, to within a tenth of sigma."""
    u, v = (each.reshape(-1, 1) for each in np.mgrid[0:1:5j, 0:1:5j])
    return len(first) == len(second) and all(
        one.shape.name == other.shape.name
        and np.abs(one.shape.surface(u, v) - other.shape.surface(u, v)).max() <= other.sigma / 10
        for one, other in zip(first, second, strict=True)
    )
