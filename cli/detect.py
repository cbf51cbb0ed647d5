"""`spheroid detect IMAGE...`"""

import os
import time
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from spheroid.cli.console import print_json, progress_bar, report
from spheroid.core import detection, sphere
from spheroid.core.detection import DetectOptions
from spheroid.core.errors import InputError
from spheroid.core.io.atomic import check_target
from spheroid.core.io.box_updates import check_updatable, save_detections
from spheroid.core.io.boxes import boxes_document
from spheroid.core.io.images import (
    FieldOfView,
    UnknownFieldOfViewError,
    find_panoramas,
    parse_fov,
    read_panorama,
)
from spheroid.core.options import controls
from spheroid.core.phrases import counted
from spheroid.core.progress import Progress
from spheroid.core.records.boxes import Box

if TYPE_CHECKING:
    from spheroid.core.detection.detections import Pixels

_DEFAULTS = DetectOptions()
_HELP = {name: control.help for name, control, _ in controls(DetectOptions)}
_INTERRUPTED = 130


def detect(
    images: Annotated[list[Path], Parameter(name="IMAGE")],
    /,
    *,
    quality: Annotated[str, Parameter(help=_HELP["quality"])] = _DEFAULTS.quality,
    min_score: Annotated[
        float | None, Parameter(help=f"{_HELP['min_score']} By default, one that suits the model.")
    ] = _DEFAULTS.min_score,
    merge_iou: Annotated[float, Parameter(help=_HELP["merge_iou"])] = _DEFAULTS.merge_iou,
    classes: Annotated[tuple[str, ...], Parameter(negative=(), show_default=False)] = (),
    model: str = _DEFAULTS.model,
    with_default: Annotated[bool, Parameter(negative=(), help=_HELP["with_default"])] = False,
    fov: str | None = None,
    output: Annotated[Path | None, Parameter(alias="-o")] = None,
    crops: Path | None = None,
    json: Annotated[bool, Parameter(negative=())] = False,
    device: str = _DEFAULTS.device,
    seed: int = 0,
) -> int:
    """Find objects in 360° panoramas.

    Parameters
    ----------
    images
        Equirectangular images, or folders to search for them.
    classes
        Keep only these classes, such as "chair,dining table".
    model
        An object detector on the Hugging Face Hub, downloaded on first use, or a folder that holds one,
        such as the output of train.
    fov
        The degrees that every given image covers, if not the whole sphere: 200 across, or 200x90.
    output
        Save the boxes in this .json file, as the images are finished. In an existing one, only these images'
        earlier detections are replaced.
    crops
        Save each box in this folder, as an undistorted picture.
    json
        Print the boxes as JSON instead of tables.
    device
        auto, cpu, cuda, cuda:N or mps.
    seed
        For models that draw random numbers; the default model draws none.
    """
    names = tuple(name.strip() for listed in classes for name in listed.split(",") if name.strip())
    options = DetectOptions(quality.strip().lower(), min_score, merge_iou, names, model, device, with_default)
    stated = None if fov is None else parse_fov(fov)
    if output:
        check_target(output, images)
        check_updatable(output)
    if crops:
        _check_crops_folder(crops, images)
    paths, faults = find_panoramas(images)
    if output and (unlistable := {path for path in paths if not _has_utf8_path(path, output)}):
        faults += [
            f"{path}: {output} cannot hold a path that is not UTF-8. Rename it."
            for path in sorted(unlistable)
        ]
        paths = [path for path in paths if path not in unlistable]
    for fault in faults:
        report("error", fault)

    results = _Results(output, paths)
    try:
        for path, image, boxes, model_labels in _detect_each(paths, stated, options, seed):
            results.add(path, boxes, model_labels)
            if not json:
                _print_table(path, boxes)
            if crops:
                with progress_bar() as progress:
                    detection.write_crops(image, boxes, crops, path.stem, progress)
        status = int(bool(faults) or len(results.boxes) < len(paths))
    except KeyboardInterrupt:
        report("warning", f"Interrupted after {len(results.boxes)} of {len(paths)} images.")
        status = _INTERRUPTED
    finally:
        if json and results.boxes:
            print_json(boxes_document(results.boxes, output.resolve().parent if output else None))
        for note in results.save():
            report("note", note)
    return status


def _detect_each(
    paths: Sequence[Path], fov: FieldOfView | None, options: DetectOptions, seed: int
) -> Iterator[tuple[Path, "Pixels", tuple[Box, ...], Sequence[str]]]:
    """Yield each image's path, pixels and boxes, and the model's labels.

    Unreadable images are reported and skipped. The model is not loaded until an image needs it.
    """
    detector = None
    for index, path in enumerate(paths):
        try:
            image = read_panorama(path, fov)
        except UnknownFieldOfViewError as error:
            report("error", f"{error} State the degrees that it covers, such as --fov 200 or --fov 200x90.")
            continue
        except InputError as error:
            report("error", str(error))
            continue
        import torch

        with progress_bar() as progress:
            detector = detector or detection.load_detector(
                options.model, options.device, progress, options.with_default
            )
            torch.manual_seed(seed % 2**64)
            boxes = detection.detect(
                image, detector, options, _image_progress(progress, path, index, len(paths))
            )
        yield path, image, boxes, detector.labels


def _image_progress(progress: Progress, path: Path, index: int, count: int) -> Progress:
    """Return a progress callback for image number `index` of `count`, which reports on the whole run."""
    place = f"{path.name} ({index + 1} of {count})" if count > 1 else path.name
    return lambda fraction, message: progress((index + fraction) / count, f"{place}: {message}")


class _Results:
    """The detections of the finished images, saved along the way so that even a killed run leaves them."""

    def __init__(self, output: Path | None, paths: Sequence[Path]) -> None:
        self.boxes: dict[Path, tuple[Box, ...]] = {}
        self._output, self._paths = output, paths
        self._model_labels: Sequence[str] = ()
        self._next_save = 0.0

    def add(self, path: Path, boxes: tuple[Box, ...], model_labels: Sequence[str]) -> None:
        """Record an image's detections, and save if it is time."""
        self.boxes[path], self._model_labels = boxes, model_labels
        if (start := time.monotonic()) >= self._next_save:
            self.save()
            # Each save rewrites the whole file, so a long run saves less often.
            self._next_save = start + 20 * (time.monotonic() - start)

    def save(self) -> list[str]:
        """Merge the detections into the output file, and return notes on the merge."""
        if not self._output or not self.boxes:
            return []
        duplicates = partial(sphere.find_duplicates, model_labels=self._model_labels)
        saved = save_detections(self._output, self.boxes, self._paths, duplicates)
        for old, new in saved.moved_folders:
            report(
                "note", f"{self._output}: its images in {old} have moved to {new}; their paths now say so."
            )
        return saved.notes


def _has_utf8_path(image: Path, output: Path) -> bool:
    """Return whether the image's path, relative to `output`, is UTF-8 text, as JSON needs."""
    name = boxes_document({image: ()}, output.resolve().parent)["images"][0]["file"]
    return bool(name.encode(errors="replace").decode() == name)


def _check_crops_folder(folder: Path, images: Sequence[Path]) -> None:
    """Refuse a folder that cannot be written to, or that lies within one that is searched for images."""
    target = folder.resolve()
    nearest = next(place for place in (target, *target.parents) if os.path.lexists(place))
    if not nearest.is_dir() or not os.access(nearest, os.W_OK):
        raise InputError(
            f"{folder}: cannot hold the crops: {nearest} is not a folder that can be written to."
        )
    if searched := next((path for path in images if target.is_relative_to(path.resolve())), None):
        raise InputError(
            f"{folder}: is within {searched}, so the next run would take the crops for panoramas. "
            "Choose another folder."
        )


def _print_table(path: Path, boxes: Sequence[Box]) -> None:
    console = Console(highlight=False)
    count = counted(len(boxes), "object") if boxes else "no objects"
    console.print(
        Text.assemble((os.fsencode(path).decode(errors="replace"), "bold"), f": {count}"), soft_wrap=True
    )
    if boxes:
        angles = ["lon", "lat", "fov_x", "fov_y", *(["roll"] if any(box.roll for box in boxes) else [])]
        numbers = (Column(name, justify="right") for name in ("score", *angles))
        table = Table("label", *numbers, box=None)
        for box in boxes:
            table.add_row(
                Text(box.label), f"{box.score:.3f}", *(f"{angle:.1f}°" for angle in box.angles[: len(angles)])
            )
        console.print(table)
