"""The worker's tasks for reading, fitting and exporting a point cloud."""

from dataclasses import asdict, dataclass
from pathlib import Path

from spheroid.core import fitting
from spheroid.core.errors import InputError
from spheroid.core.fitting import FitOptions
from spheroid.core.io import exports
from spheroid.core.progress import Progress
from spheroid.core.records.arrays import Floats
from spheroid.core.records.fits import Segmentation
from spheroid.gui.documents.base import Source
from spheroid.gui.documents.cloud import CloudDocument, is_automatic, is_small_change
from spheroid.gui.documents.sample import Sample, thinned
from spheroid.gui.jobs.store import Store


@dataclass(eq=False)
class HeldCloud:
    points: Floats
    sample: Sample
    last: tuple[FitOptions, Segmentation] | None = None
    searched: tuple[FitOptions, Segmentation] | None = None
    """Where warm refits start. From `last`, a slider that went too far would never find its way back."""

    def fit(self, options: FitOptions, progress: Progress) -> Segmentation:
        if self.last is None or self.last[0] != options:
            start = self.searched[1] if self.searched and is_small_change(self.searched[0], options) else None
            found = fitting.fit_many(self.points, start=start, progress=progress, **asdict(options))
            self.last = options, found
            if start is None and found and (is_automatic(options) or all(fit.reliable for fit in found)):
                self.searched = self.last
        return self.last[1]


def _read(source: Source) -> HeldCloud:
    from spheroid.core.io.clouds import read_cloud
    from spheroid.resources.example_cloud import example_cloud

    cloud = example_cloud() if source.built_in else read_cloud(source.path, source.columns)
    sample = Sample.of(cloud)
    if not sample.total:
        raise InputError(f"{source.path}: holds no finite points.")
    return HeldCloud(cloud.points, sample)


def open_cloud(source: Source, store: Store, progress: Progress) -> CloudDocument:
    return CloudDocument(source, store.held(source, _read).sample)


def fit(source: Source, options: FitOptions, store: Store, progress: Progress) -> Segmentation:
    cloud = store.held(source, _read)
    try:
        return thinned(cloud.fit(options, progress), cloud.sample.rows)
    except InputError as error:
        raise InputError(f"{source.path.name}: {error}") from error


def export_shapes(source: Source, options: FitOptions, path: Path, store: Store, progress: Progress) -> None:
    exports.write_shapes(path, store.held(source, _read).fit(options, progress))


def export_points(source: Source, options: FitOptions, path: Path, store: Store, progress: Progress) -> None:
    cloud = store.held(source, _read)
    exports.write_points(path, cloud.points, cloud.fit(options, progress))
