"""Labelled panoramas, checked and held ready for training. Free of torch."""

import math
import os
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from spheroid.core.detection.gldl.options import MOST_CLASSES, WIDTHS
from spheroid.core.errors import InputError
from spheroid.core.io.box_formats.entries import checked_box
from spheroid.core.io.images import FieldOfView, read_panorama
from spheroid.core.phrases import counted
from spheroid.core.progress import Progress, silent
from spheroid.core.records.boxes import Box, folded

Pixels = NDArray[np.uint8]
Images = Mapping[Path, Sequence[Box]]
Reader = Callable[[Path, int], Pixels]
"""Gives an image that will be scaled to that width, so it may leave out finer detail."""

_READERS = min(os.cpu_count() or 1, 8)
_QUICKLY_READ = 100  # images
_MOST_HELD_OUT = 200


@dataclass(frozen=True, eq=False)
class Examples:
    pixels: Pixels
    """`(N, H, W, 3)`, mapped from a temporary file, since a large data set would not fit in memory."""
    boxes: Sequence[Sequence[Box]]
    labels: tuple[str, ...]


def read_for_training(path: Path, width: int, fov: FieldOfView | None = None) -> Pixels:
    # With room to spare, since a JPEG may come out somewhat smaller than is asked.
    return read_panorama(path, fov, max_width=2 * width)


def check_images(images: Images, read: Reader = read_for_training, known: Sequence[str] = ()) -> None:
    """Refuses at once for bad labels, missing images and `known` faults, and lists them all.

    Damaged images join that list only in a small set. In a large one, finding them would take minutes.
    """
    faults = [*known, *_label_faults(images)]
    missing = [path for path in images if not os.path.isfile(path)]
    if faults or missing:
        suspects = list(images) if len(images) - len(missing) <= _QUICKLY_READ else missing
        for _ in _read_all(suspects, read, WIDTHS[0], faults, silent):
            pass
    _refuse(faults)


def load_examples(images: Images, read: Reader, width: int, progress: Progress) -> Examples:
    """Reads every image at `width`. Labels that differ only in letter case are one class."""
    faults: list[str] = []
    try:
        with tempfile.TemporaryFile() as store:
            for pixels in _read_all(list(images), read, width, faults, progress):
                if not faults:
                    store.write(pixels.tobytes())
            _refuse(faults)
            store.flush()
            mapped = np.memmap(store, np.uint8, "r", shape=(len(images), width // 2, width, 3))
    except OSError as error:
        raise InputError(
            f"{tempfile.gettempdir()}: cannot hold the images while training: {error.strerror or error}. "
            "Set TMPDIR to a folder with more room."
        ) from error
    labels = labels_of(images)
    spelling = {folded(label): label for label in labels}
    boxes = [
        [replace(box, label=spelling.get(folded(box.label), box.label)) for box in listed]
        for listed in images.values()
    ]
    return Examples(mapped, boxes, labels)


def labels_of(images: Images) -> tuple[str, ...]:
    spellings: dict[str, str] = {}
    for box in objects_of(images):
        spellings.setdefault(folded(box.label), box.label)
    return tuple(spellings[key] for key in sorted(spellings))


def objects_of(images: Images) -> list[Box]:
    return [box for boxes in images.values() for box in boxes if not box.crowd]


def resized(pixels: Pixels, width: int) -> Pixels:
    size = width, width // 2
    return np.array(Image.fromarray(pixels).resize(size, Image.Resampling.BILINEAR, reducing_gap=3))


def split(examples: Examples, share: float, seed: int) -> tuple[list[int], list[int]]:
    """The images to train on, and in random order those held out. Each class keeps most for training."""
    classes = [{box.label for box in boxes if not box.crowd} for boxes in examples.boxes]
    spare = Counter(label for labels in classes for label in labels)
    spare = Counter({label: count // 2 for label, count in spare.items()})
    wanted = min(math.floor(share * len(classes) + 1e-9), _MOST_HELD_OUT)
    order = np.random.default_rng(seed).permutation(len(classes)).tolist()
    # AP needs an object, so the first to be held out has one.
    order.insert(0, order.pop(next(place for place, index in enumerate(order) if classes[index])))
    held: list[int] = []
    for index in order:
        if len(held) < wanted and (held or classes[index]) and all(spare[each] for each in classes[index]):
            held.append(index)
            spare.subtract(classes[index])
    return sorted(set(order) - set(held)), held


def _refuse(faults: Sequence[str]) -> None:
    if faults:
        title = f"Training cannot start, because of {counted(len(faults), 'fault')}:"
        raise InputError("\n".join([title, *faults]) if len(faults) > 1 else faults[0])


def _label_faults(images: Images) -> list[str]:
    faults = []
    for path, boxes in images.items():
        for number, box in enumerate(boxes, 1):
            try:
                if not checked_box(vars(box), f"{path}, box {number}").label:
                    faults.append(f"{path}, box {number}: its label is empty.")
            except InputError as error:
                faults.append(str(error))
    if not (classes := len(labels_of(images))):
        faults.append("There is no box to learn from.")
    elif classes > MOST_CLASSES:
        faults.append(f"The boxes have {classes:,} different labels, and the limit is {MOST_CLASSES:,}.")
    return faults


def _read_all(
    paths: Sequence[Path], read: Reader, width: int, faults: list[str], progress: Progress
) -> Iterator[Pixels]:
    def attempt(path: Path) -> Pixels | InputError:
        try:
            return resized(read(path, width), width)
        except InputError as error:
            return error

    # Closing the results drops the reads that have not begun, so that cancelling is prompt.
    with ThreadPoolExecutor(_READERS) as pool, closing(pool.map(attempt, paths)) as results:  # type: ignore[type-var]
        for number, result in enumerate(results, 1):
            progress(number / len(paths), f"Reading image {number:,} of {len(paths):,}")
            if isinstance(result, InputError):
                faults.append(str(result))
            else:
                yield result
