"""The worker's tasks for reading, calibrating and exporting a sensor log."""

import math
from dataclasses import asdict, replace
from pathlib import Path

from spheroid.core import calibration
from spheroid.core.calibration import CalibrationOptions
from spheroid.core.errors import InputError, InputFileError
from spheroid.core.io.columns import ColumnChoiceError
from spheroid.core.io.logs import write_samples
from spheroid.core.progress import Progress
from spheroid.core.records.calibrations import Calibration, Log
from spheroid.gui.documents.base import Source
from spheroid.gui.documents.log import CaptureDocument, LogDocument, Outcome, Trace
from spheroid.gui.jobs import tables
from spheroid.gui.jobs.store import Store


def _read(source: Source) -> Log:
    from spheroid.core.io.logs import read_log
    from spheroid.resources.example_log import example_log

    return example_log() if source.built_in else read_log(source.path, source.columns)


def open_log(source: Source, store: Store, progress: Progress) -> LogDocument:
    return LogDocument(source, Trace.of(store.held(source, _read)))


def calibrate(source: Source, options: CalibrationOptions, store: Store, progress: Progress) -> Outcome:
    """Samples that allow no calibration are still returned, with the reason."""
    trace, options = Trace(), replace(options, device=store.device)
    try:
        log = store.held(source, _read)
        trace = Trace.of(log)
        return Outcome(trace, calibration.calibrate(log, progress=progress, **asdict(options)))
    except InputError as error:
        if not source.live and not trace.columns:
            raise
        if isinstance(error, InputFileError) and not isinstance(error, ColumnChoiceError):
            reason = f"What has come so far {error.cause} If this lasts, check the baud rate."
        else:
            reason = tables.panel_message(error)
        return Outcome(trace, None, reason)


def settle(document: LogDocument, store: Store, progress: Progress) -> None:
    options = document.state.options
    is_empty = isinstance(document, CaptureDocument) and not document.received
    document.settle(
        options, Outcome(Trace()) if is_empty else calibrate(document.source, options, store, progress)
    )


def export_samples(source: Source, found: Calibration, path: Path, store: Store, progress: Progress) -> None:
    log, probability = store.held(source, _read), found.inlier_probability
    rows = slice(len(probability))  # A capture may have grown since it was calibrated.
    write_samples(
        path,
        found.apply(log.samples[rows]),
        unit=found.unit if math.isclose(found.gain, 1) else "",
        time=None if log.time is None else log.time[rows],
        time_unit=log.time_unit,
        inlier_probability=probability,
        progress=progress,
    )
