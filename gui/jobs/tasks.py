"""The work that the window hands to the worker. `render` calls the same functions in its own process."""

from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from spheroid.core import detection
from spheroid.core.detection import DetectOptions
from spheroid.core.errors import InputError
from spheroid.core.fitting import FitOptions
from spheroid.core.io import exports
from spheroid.core.progress import Progress
from spheroid.core.records.boxes import Box
from spheroid.core.records.fits import Segmentation
from spheroid.gui.documents.base import Document, Source
from spheroid.gui.documents.camera import Size
from spheroid.gui.documents.cloud import CloudDocument
from spheroid.gui.documents.panorama import PanoramaDocument
from spheroid.gui.documents.sample import thinned
from spheroid.gui.jobs.store import Store

_LARGEST_TEXTURE = (4096, 2048)


def name_device(store: Store, progress: Progress) -> str:
    from spheroid.core.device import describe_device

    return describe_device()


def open_cloud(source: Source, store: Store, progress: Progress) -> CloudDocument:
    return CloudDocument(source, store.cloud(source).sample)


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


def detect(source: Source, options: DetectOptions, store: Store, progress: Progress) -> tuple[Box, ...]:
    return detection.select_boxes(store.findings(source, options, progress), options)


def export_shapes(source: Source, options: FitOptions, path: Path, store: Store, progress: Progress) -> None:
    exports.write_shapes(path, store.cloud(source).fit(options, progress))


def export_points(source: Source, options: FitOptions, path: Path, store: Store, progress: Progress) -> None:
    cloud = store.cloud(source)
    exports.write_points(path, cloud.points, cloud.fit(options, progress))


def export_picture(document: Document[Any], size: Size, path: Path, store: Store, progress: Progress) -> None:
    from spheroid.gui.scenes.picture import check_picture_name, draw_picture, write_picture

    check_picture_name(path)
    write_picture(path, draw_picture(document, size))
