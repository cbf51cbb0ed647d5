"""What the worker keeps between tasks, so that a slider sends only options."""

from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING

from spheroid.core import detection, fitting
from spheroid.core.detection import DetectOptions
from spheroid.core.errors import InputError
from spheroid.core.fitting import FitOptions
from spheroid.core.progress import Progress, portion
from spheroid.core.records.arrays import Floats
from spheroid.core.records.calibrations import Log
from spheroid.core.records.fits import Segmentation
from spheroid.gui.documents.base import Source
from spheroid.gui.documents.cloud import is_automatic, is_small_change
from spheroid.gui.documents.panorama import Pixels
from spheroid.gui.documents.sample import Sample

if TYPE_CHECKING:
    from spheroid.core.detection import Detector, Findings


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


class Store:
    """It reads what it lacks, so a new worker carries on where one that crashed left off."""

    def __init__(self) -> None:
        self._clouds: dict[Source, HeldCloud] = {}
        self._logs: dict[Source, Log] = {}
        self._images: dict[Source, Pixels] = {}
        self._findings: dict[Source, dict[tuple[str, str], Findings]] = {}
        self._detector: tuple[tuple[str, str], Detector] | None = None

    def cloud(self, source: Source) -> HeldCloud:
        from spheroid.core.io.clouds import read_cloud
        from spheroid.resources.example_cloud import example_cloud

        if source not in self._clouds:
            _check_unchanged(source)
            cloud = example_cloud() if source.built_in else read_cloud(source.path, source.columns)
            sample = Sample.of(cloud)
            if not sample.total:
                raise InputError(f"{source.path}: holds no finite points.")
            self._clouds[source] = HeldCloud(cloud.points, sample)
        return self._clouds[source]

    def log(self, source: Source) -> Log:
        from spheroid.core.io.logs import read_log
        from spheroid.resources.example_log import example_log

        if source not in self._logs or source.live:
            _check_unchanged(source)
            self._logs[source] = example_log() if source.built_in else read_log(source.path, source.columns)
        return self._logs[source]

    def image(self, source: Source) -> Pixels:
        from spheroid.core.io.images import read_panorama
        from spheroid.resources.example_panorama import example_panorama

        if source not in self._images:
            _check_unchanged(source)
            self._images[source] = example_panorama() if source.built_in else read_panorama(source.path)
        return self._images[source]

    def findings(self, source: Source, options: DetectOptions, progress: Progress) -> "Findings":
        """They are kept, so that detecting again with another threshold does not run the network."""
        known, key = self._findings.setdefault(source, {}), (options.model, options.quality)
        if key not in known:
            detector = self._loaded_detector(options.model, options.device, portion(progress, 0, 0.2))
            known[key] = detector.find(self.image(source), options.quality, portion(progress, 0.2, 1))
        return known[key]

    def _loaded_detector(self, model: str, device: str, progress: Progress) -> "Detector":
        if self._detector is None or self._detector[0] != (model, device):
            self._detector = None  # Never two models in memory.
            self._detector = (model, device), detection.load_detector(model, device, progress)
        return self._detector[1]

    def forget(self, source: Source) -> None:
        self._clouds.pop(source, None)
        self._logs.pop(source, None)
        self._images.pop(source, None)
        self._findings.pop(source, None)


def _check_unchanged(source: Source) -> None:
    if source.has_changed:
        raise InputError(f"{source.path}: has changed or moved since it was opened. Open it again.")
