"""The worker's tasks for reading panoramas and boxes, and for detecting."""

import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from spheroid.core import detection
from spheroid.core.detection import DetectOptions
from spheroid.core.errors import InputError
from spheroid.core.io.box_formats import AmbiguousFormatError, read_dataset
from spheroid.core.io.box_formats.entries import absolute
from spheroid.core.io.boxes import boxes_of
from spheroid.core.io.images import IMAGE_SUFFIXES, find_panoramas, read_panorama
from spheroid.core.io.images.placement import UnknownFieldOfViewError
from spheroid.core.progress import Progress, portion
from spheroid.core.records.boxes import Box, Dataset
from spheroid.gui.jobs.store import Store
from spheroid.gui.model.document import Source
from spheroid.gui.panorama.document import BLANK, PanoramaDocument, Picture, Pixels, source_of
from spheroid.gui.panorama.document.annotations import ImageVersion, Offer, Sheet, check_count, checksum_of
from spheroid.gui.panorama.document.state import PanoramaState

DISPLAY_WIDTH = 4096


def is_panorama_path(path: Path) -> bool:
    """Return whether `path` names an image or a folder."""
    return path.suffix.lower() in IMAGE_SUFFIXES or os.path.isdir(path)


def is_boxes_file(path: Path) -> bool:
    return path.suffix.lower() == ".json" and not os.path.isdir(path)


def read_pixels(source: Source, sheet: Sheet, max_width: int | None = None) -> Pixels:
    from spheroid.resources.example_panorama import example_panorama

    return (
        example_panorama() if source.built_in else read_panorama(sheet.path, sheet.fov, max_width=max_width)
    )


def read_picture(source: Source, sheet: Sheet, max_width: int = DISPLAY_WIDTH) -> Picture:
    return Picture.of(read_pixels(source, sheet, max_width), checksum_of(sheet.path))


def open_panorama(source: Source, store: Store, progress: Progress) -> PanoramaDocument:
    """One image, the first in a folder, or the example."""
    from spheroid.resources.example_panorama import example_boxes

    path = source.path if source.built_in else list_panoramas([source.path], store, progress)[0][0]
    sheet = Sheet(path, boxes=tuple(example_boxes()) if source.built_in else ())
    return PanoramaDocument(source, PanoramaState((sheet,)), read_picture(source, sheet))


def open_with_boxes(source: Source, boxes: Path, store: Store, progress: Progress) -> PanoramaDocument:
    document = open_panorama(source, store, progress)
    listed = boxes_of(read_dataset(boxes).images, document.state.sheet.path)
    check_count(len(listed), str(boxes))
    document.state = document.state.with_imported({0: listed})
    return document


def open_many(paths: Sequence[Path], store: Store, progress: Progress) -> tuple[PanoramaDocument, list[str]]:
    """Images and folders as one document, and the faults of the folders. Only the first image is read."""
    images, faults = list_panoramas(paths, store, progress)
    return open_state(source_of(images), PanoramaState(tuple(map(Sheet, images)))), faults


def open_state(source: Source, state: PanoramaState) -> PanoramaDocument:
    """The window asks for a missing field of view, and names an unreadable image among several."""
    picture = BLANK
    with suppress(UnknownFieldOfViewError if len(state.sheets) == 1 else InputError):
        picture = read_picture(source, state.sheet)
    return PanoramaDocument(source, state, picture)


def list_panoramas(paths: Sequence[Path], store: Store, progress: Progress) -> tuple[list[Path], list[str]]:
    images, faults = find_panoramas(paths)
    if not images:
        raise InputError("\n".join(faults))
    return [absolute(image) for image in images], faults


def read_boxes(
    paths: Sequence[Path], formats: Mapping[Path, str], store: Store, progress: Progress
) -> Dataset | AmbiguousFormatError:
    """Read boxes files as one dataset. `formats` has those that the user has chosen.

    The error for a file whose unit is unclear is returned, so that the window can ask about it.
    """
    try:
        parts = [read_dataset(path, formats.get(path)) for path in paths]
    except AmbiguousFormatError as error:
        return error
    images: dict[Path, tuple[Box, ...]] = {}
    for part in parts:
        images |= {image: (*images.get(image, ()), *boxes) for image, boxes in part.images.items()}
    return replace(
        parts[0],
        images=images,
        indoor_classes={label: number for part in parts for label, number in part.indoor_classes.items()},
        sources=tuple(source for part in parts for source in part.sources),
        warnings=tuple(warning for part in parts for warning in part.warnings),
    )


def detect(
    source: Source,
    sheet: Sheet,
    options: DetectOptions,
    place: tuple[int, int],
    store: Store,
    progress: Progress,
) -> Offer | InputError:
    """A fault of the image is returned, so that a folder can carry on. `place` is which of how many it is."""
    done, total = place

    def report(fraction: float, message: str) -> None:
        title = f"{sheet.path.name}, {done + 1} of {total}: {message}" if total > 1 else message
        progress((done + fraction) / total, title)

    load = partial(detection.load_detector, options.model, store.device, portion(report, 0, 0.1))
    version = last_change(options.model)
    detector = store.model((options.model, store.device, version), load)
    try:
        file, checksum, image = Source.of(sheet.path), checksum_of(sheet.path), read_pixels(source, sheet)
    except InputError as error:
        return error
    findings = detector.find(image, options.quality, portion(report, 0.1, 1))
    # Far finer than a pixel, and a third of the digits for a project to keep.
    boxes, scores = findings.boxes.round(decimals=3), findings.scores.double().round(decimals=5)
    boxes[:, 2:4].clamp_(0.001, 179.999)
    findings = replace(findings, boxes=boxes, scores=scores)
    searched = None if checksum is None else ImageVersion(file, checksum)
    offer = Offer(findings, (), options.model, options.quality, version, sheet.fov, searched)
    offer.merged(options.merge_iou)  # Here, so that the window need not.
    return offer


def write_crops(
    source: Source, sheets: Sequence[Sheet], folder: Path, store: Store, progress: Progress
) -> int:
    count = 0
    for done, sheet in enumerate(sheets):
        report = portion(progress, done / len(sheets), (done + 1) / len(sheets))
        count += len(
            detection.write_crops(read_pixels(source, sheet), sheet.boxes, folder, sheet.path.stem, report)
        )
    return count


def last_change(model: str) -> int:
    """A model that has been trained again into the same folder must be loaded again."""
    with suppress(OSError, ValueError, RuntimeError):
        return max(file.stat().st_mtime_ns for file in Path(model).expanduser().iterdir())
    return 0
