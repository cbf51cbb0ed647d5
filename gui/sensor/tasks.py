"""The worker's tasks for reading, calibrating and exporting a sensor log."""

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

from spheroid.core import calibration
from spheroid.core.calibration import CalibrationOptions
from spheroid.core.calibration.saved import SavedCalibration
from spheroid.core.calibration.units import known_unit
from spheroid.core.errors import InputError, InputFileError
from spheroid.core.io import logs
from spheroid.core.io.columns import AmbiguousColumnsError, ColumnChoiceError
from spheroid.core.progress import Progress
from spheroid.core.records.calibrations import Calibration, Log
from spheroid.gui.jobs.store import Store
from spheroid.gui.model.document import Source
from spheroid.gui.sensor.document import (
    CalibrationResult,
    CaptureDocument,
    DrawnSamples,
    LogDocument,
    LogState,
)
from spheroid.gui.shell.tables.tasks import panel_message


@dataclass(frozen=True)
class _Reader:
    """Reads a source's sensors. All readers are equal, so that they share the store's cache."""

    progress: Progress = field(compare=False)

    def __call__(self, source: Source) -> list[Log]:
        from spheroid.resources.example_log import example_log

        if source.built_in:
            return [example_log()]
        return logs.read_logs(source.path, source.columns, progress=self.progress)


def is_sensor_log(path: Path) -> bool:
    """Return whether a file's start or its name shows that it is a sensor log."""
    return logs.is_sensor_log(path, known_unit)


def open_log(source: Source, store: Store, progress: Progress) -> LogDocument:
    """Read a log, and return its document without a calibration."""
    return LogDocument(source, DrawnSamples.of(store.cached(source, _Reader(progress))[0]))


def calibrate(
    source: Source,
    options: CalibrationOptions,
    saved: Sequence[SavedCalibration],
    store: Store,
    progress: Progress,
) -> list[CalibrationResult]:
    """Return each sensor's drawn samples, with their calibration or the reason why there is none."""
    try:
        sensors = store.cached(source, _Reader(progress))
    except InputError as error:
        if not source.live:
            raise
        if isinstance(error, AmbiguousColumnsError):
            reason = "Several sets of columns could be the sensor. Press Choose Columns."
        elif isinstance(error, InputFileError) and not isinstance(error, ColumnChoiceError):
            reason = f"What has come so far {error.cause} If this lasts, check the baud rate."
        else:
            reason = panel_message(error)
        return [CalibrationResult(DrawnSamples(), None, reason)]
    settings = asdict(replace(options, device=store.device))
    results = calibration.calibrate_sensors(sensors, saved, progress=progress, **settings)
    return [
        CalibrationResult(DrawnSamples.of(log), result.calibration, result.error, result.check)
        for log, result in zip(sensors, results, strict=True)
    ]


def calibrate_document(document: LogDocument, store: Store, progress: Progress) -> None:
    """Calibrate the document with its own options, and set its result."""
    options = document.state.options
    is_empty = isinstance(document, CaptureDocument) and not document.received
    document.set_results(
        options,
        [CalibrationResult(DrawnSamples())]
        if is_empty
        else calibrate(document.source, options, (), store, progress),
    )


def open_and_calibrate(source: Source, state: LogState, store: Store, progress: Progress) -> LogDocument:
    """Return the log's document with `state`, already calibrated."""
    document = open_log(source, store, progress)
    document.state = state
    calibrate_document(document, store, progress)
    return document


def export_samples(source: Source, found: Calibration, path: Path, store: Store, progress: Progress) -> None:
    """Write the samples of `found`'s sensor to `path`, calibrated by it."""
    log = next(
        each for each in store.cached(source, _Reader(progress)) if each.sensor.name == found.sensor.name
    )
    probability = found.inlier_probability
    rows = slice(len(probability))  # A capture may have grown since it was calibrated.
    logs.write_samples(
        path,
        found.apply(log.samples[rows]),
        unit=found.unit if math.isclose(found.gain, 1) else "",
        time=None if log.time is None else log.time[rows],
        time_unit=log.time_unit,
        inlier_probability=probability,
        progress=progress,
    )
