"""The work that the window hands to the worker. `render` calls the same functions in its own process."""

import math
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from spheroid.core import calibration, detection
from spheroid.core.calibration import CalibrationOptions
from spheroid.core.detection import DetectOptions
from spheroid.core.errors import InputError
from spheroid.core.fitting import FitOptions
from spheroid.core.io import exports
from spheroid.core.io.logs import write_samples
from spheroid.core.progress import Progress
from spheroid.core.records.boxes import Box
from spheroid.core.records.calibrations import Calibration
from spheroid.core.records.fits import Segmentation
from spheroid.gui.documents.base import Document, Source
from spheroid.gui.documents.camera import Size
from spheroid.gui.documents.cloud import CloudDocument
from spheroid.gui.documents.log import LogDocument, Outcome, Trace
from spheroid.gui.documents.panorama import PanoramaDocument
from spheroid.gui.documents.sample import thinned
from spheroid.gui.documents.table import Preview
from spheroid.gui.files import Purpose, is_table
from spheroid.gui.jobs import tables
from spheroid.gui.jobs.store import Store

_LARGEST_TEXTURE = (4096, 2048)


def name_device(store: Store, progress: Progress) -> str:
    from spheroid.core.device import describe_device

    return describe_device()


def open_cloud(source: Source, store: Store, progress: Progress) -> CloudDocument:
    return CloudDocument(source, store.cloud(source).sample)


def open_log(source: Source, store: Store, progress: Progress) -> LogDocument:
    return LogDocument(source, Trace.of(store.log(source)))


def open_points(
    purpose: Purpose | None, source: Source, store: Store, progress: Progress
) -> CloudDocument | LogDocument | Preview:
    """A cloud or a sensor log, by default whichever the file plainly is; or a preview of its columns."""
    if (
        purpose is None
        and is_table(source.path)
        and source.path.is_file()
        and tables.is_sensor_log(source.path)
    ):
        purpose = "log"
    try:
        return (open_log if purpose == "log" else open_cloud)(source, store, progress)
    except InputError as error:
        if source.columns is None and tables.asks_for_columns(error):
            return tables.preview(source, error)
        raise


def preview_table(source: Source, store: Store, progress: Progress) -> Preview:
    return tables.preview(source)


def open_panorama(source: Source, store: Store, progress: Progress) -> PanoramaDocument:
    from spheroid.resources.example_panorama import example_boxes

    image = Image.fromarray(store.image(source))
    image.thumbnail(_LARGEST_TEXTURE, Image.Resampling.BOX)
    return PanoramaDocument(source, np.asarray(image), example_boxes() if source.built_in else ())


def open_boxes(path: Path, store: Store, progress: Progress) -> dict[Path, tuple[Box, ...]]:
    from spheroid.core.io.boxes import read_boxes

    return read_boxes(path)


def forget(source: Source, store: Store, progress: Progress) -> None:
    store.forget(source)


def fit(source: Source, options: FitOptions, store: Store, progress: Progress) -> Segmentation:
    cloud = store.cloud(source)
    try:
        return thinned(cloud.fit(options, progress), cloud.sample.rows)
    except InputError as error:
        raise InputError(f"{source.path.name}: {error}") from error


def calibrate(source: Source, options: CalibrationOptions, store: Store, progress: Progress) -> Outcome:
    """Samples that allow no calibration are still returned, with the reason."""
    trace = Trace()
    try:
        log = store.log(source)
        trace = Trace.of(log)
        return Outcome(trace, calibration.calibrate(log, progress=progress, **asdict(options)))
    except InputError as error:
        if not source.live and not trace.columns:
            raise
        reason = tables.in_plain_words(source, error)
        if not trace.columns and not tables.asks_for_columns(error):
            reason = (
                f"What has come so far {reason[:1].lower()}{reason[1:]} If this lasts, check the baud rate."
            )
        return Outcome(trace, None, reason)


def detect(source: Source, options: DetectOptions, store: Store, progress: Progress) -> tuple[Box, ...]:
    return detection.select_boxes(store.findings(source, options, progress), options)


def export_shapes(source: Source, options: FitOptions, path: Path, store: Store, progress: Progress) -> None:
    exports.write_shapes(path, store.cloud(source).fit(options, progress))


def export_points(source: Source, options: FitOptions, path: Path, store: Store, progress: Progress) -> None:
    cloud = store.cloud(source)
    exports.write_points(path, cloud.points, cloud.fit(options, progress))


def export_samples(source: Source, found: Calibration, path: Path, store: Store, progress: Progress) -> None:
    log, probability = store.log(source), found.inlier_probability
    rows = slice(len(probability))  # A capture may have grown since it was calibrated.
    write_samples(
        path,
        found.apply(log.samples[rows]),
        unit=found.unit if math.isclose(found.gain, 1) else "",
        time=None if log.time is None else log.time[rows],
        time_unit=log.time_unit,
        inlier_probability=probability,
    )


def export_picture(document: Document[Any], size: Size, path: Path, store: Store, progress: Progress) -> None:
    from spheroid.gui.scenes.picture import check_picture_name, draw_picture, write_picture

    check_picture_name(path)
    write_picture(path, draw_picture(document, size))
