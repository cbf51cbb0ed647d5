"""The boxes of images: reading any format, saving Spheroid's own, and finding each image's entry."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import takewhile
from pathlib import Path
from typing import Any

from spheroid.core.errors import InputError
from spheroid.core.io.box_formats import (
    check_not_foreign,
    checked_dataset,
    native,
    read_dataset,
    write_dataset,
)
from spheroid.core.io.box_formats.entries import absolute
from spheroid.core.phrases import some
from spheroid.core.records.boxes import Box, Dataset, folded


def read_boxes(path: Path) -> dict[Path, tuple[Box, ...]]:
    """The boxes of each image, by its absolute path, from a file of any format that can be recognised."""
    return {image: tuple(boxes) for image, boxes in read_dataset(path).images.items()}


def write_boxes(path: Path, images: Mapping[Path, Sequence[Box]], ids_from: Dataset | None = None) -> None:
    """Saves atomically, with each image's path relative to the file, so that they can move together.

    `ids_from` gives the numbers by which other formats know the images and classes.
    """
    check_not_foreign(Path(path))
    write_dataset(path, replace(ids_from or Dataset({}), images=images, sources=()))


def boxes_document(images: Mapping[Path, Sequence[Box]], folder: Path | None = None) -> dict[str, Any]:
    """The content of a boxes file that lies in `folder`; with none, the paths stay as they are."""
    return native.document(checked_dataset(Dataset(images)), folder)


def boxes_of(images: Mapping[Path, Sequence[Box]], image: Path) -> tuple[Box, ...]:
    """The boxes of `image`, as `matching_entry` finds it. An image that is not listed is an error."""
    entry = matching_entry(images, image)
    if entry is None:
        raise InputError(f"The boxes file has no entry for {Path(image).name}. It lists {some(images)}.")
    return tuple(images[entry])


def matching_entry(entries: Iterable[Path], image: Path) -> Path | None:
    """The entry with the image's file name; among several, the one that shares the most of its path's end."""
    wanted = absolute(Path(image)).parts[::-1]

    def likeness(entry: Path) -> tuple[int, int]:
        """Letter case only breaks ties: Windows and macOS ignore it."""
        pairs = zip(absolute(entry).parts[::-1], wanted, strict=False)
        shared = list(takewhile(lambda pair: folded(pair[0]) == folded(pair[1]), pairs))
        return len(shared), sum(ours == theirs for ours, theirs in shared)

    named = {entry: likeness(entry) for entry in entries if folded(entry.name) == folded(wanted[0])}
    closest = max(named.values(), default=None)
    best = [entry for entry, value in named.items() if value == closest]
    if len(best) > 1:
        raise InputError(f"{image}: several entries of the boxes file match it equally well: {some(best)}.")
    return best[0] if best else None


def pair_images(first: Dataset, second: Dataset) -> dict[Path, Path]:
    """For each image of `first` that is in `second` too, its path there.

    Images pair by file name, and by more of the path where names repeat. Namesakes that are left over on both
    sides are an error.
    """
    pairs = {image: image for image in first.images if image in second.images}
    # The same layout of folders, beside each of the two files
    places = {
        place: image for image in second.images if (place := _place(image, second)) and image not in pairs
    }
    for image in first.images:
        if image not in pairs and (place := _place(image, first)) in places:
            pairs[image] = places[place]
    taken = set(pairs.values())
    for ours, theirs in _pairs_by_ending(first.images, second.images, depth=1):
        if ours not in pairs and theirs not in taken:
            pairs[ours] = theirs

    unpaired = _by_part((image for image in first.images if image not in pairs), depth=1)
    for image in sorted(second.images.keys() - pairs.values()):
        if namesakes := unpaired.get(folded(image.name)):
            raise InputError(f"{image}: its folders do not tell which image it is among {some(namesakes)}.")
    return pairs


def _place(image: Path, dataset: Dataset) -> Path | None:
    folder = dataset.sources[0].resolve().parent if dataset.sources else None
    return image.relative_to(folder) if folder and image.is_relative_to(folder) else None


def _pairs_by_ending(
    first: Collection[Path], second: Collection[Path], depth: int
) -> Iterator[tuple[Path, Path]]:
    others = _by_part(second, depth)
    for part, ours in _by_part(first, depth).items():
        theirs = others.get(part, [])
        if len(ours) == len(theirs) == 1:
            yield ours[0], theirs[0]
        elif theirs:
            yield from _pairs_by_ending(ours, theirs, depth + 1)


def _by_part(images: Iterable[Path], depth: int) -> dict[str, list[Path]]:
    """Grouped by the part of the path that is `depth` from its end, in any spelling."""
    groups = defaultdict(list)
    for image in images:
        if depth <= len(image.parts):
            groups[folded(image.parts[-depth])].append(image)
    return groups
