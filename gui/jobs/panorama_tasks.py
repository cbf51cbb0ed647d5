"""The worker's tasks for reading a panorama and detecting in it."""

from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image

from spheroid.core import detection
from spheroid.core.detection import DetectOptions
from spheroid.core.progress import Progress, portion
from spheroid.core.records.boxes import Box
from spheroid.gui.documents.base import Source
from spheroid.gui.documents.panorama import PanoramaDocument, Pixels
from spheroid.gui.jobs.store import Store

_LARGEST_TEXTURE = (4096, 2048)


def _read(source: Source) -> Pixels:
    from spheroid.core.io.images import read_panorama
    from spheroid.resources.example_panorama import example_panorama

    return example_panorama() if source.built_in else read_panorama(source.path)


def _no_findings(source: Source) -> "dict[tuple[str, str], detection.Findings]":
    return {}


def findings(
    source: Source, options: DetectOptions, store: Store, progress: Progress
) -> "detection.Findings":
    """They are kept, so that detecting again with another threshold does not run the network."""
    known, key = store.held(source, _no_findings), (options.model, options.quality)
    if key not in known:
        load = partial(detection.load_detector, options.model, options.device, portion(progress, 0, 0.2))
        detector = store.model((options.model, options.device), load)
        known[key] = detector.find(store.held(source, _read), options.quality, portion(progress, 0.2, 1))
    return known[key]


def open_panorama(source: Source, store: Store, progress: Progress) -> PanoramaDocument:
    from spheroid.resources.example_panorama import example_boxes

    image = Image.fromarray(store.held(source, _read))
    image.thumbnail(_LARGEST_TEXTURE, Image.Resampling.BOX)
    return PanoramaDocument(source, np.asarray(image), example_boxes() if source.built_in else ())


def open_boxes(path: Path, store: Store, progress: Progress) -> dict[Path, tuple[Box, ...]]:
    from spheroid.core.io.boxes import read_boxes

    return read_boxes(path)


def detect(source: Source, options: DetectOptions, store: Store, progress: Progress) -> tuple[Box, ...]:
    return detection.select_boxes(findings(source, options, store, progress), options)
