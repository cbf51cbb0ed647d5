"""Matching a file's images to the open panoramas, and writing boxes without losing those of other images."""

import os
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from spheroid.core.errors import InputError
from spheroid.core.io.box_formats import check_not_foreign, read_dataset, write_dataset
from spheroid.core.io.boxes import pair_images
from spheroid.core.phrases import counted, some
from spheroid.core.records.boxes import Box, Dataset
from spheroid.gui.panorama.document.annotations import Sheet, check_count
from spheroid.gui.panorama.document.state import PanoramaState


def listed_in(dataset: Dataset, state: PanoramaState) -> dict[int, Sequence[Box]]:
    """The dataset's boxes for each sheet that it lists."""
    paths = [sheet.path for sheet in state.sheets]
    entries = _entries(paths, dataset)
    for image, entry in entries.items():
        check_count(len(dataset.images[entry]), f"{dataset.sources[0]}: {image.name}")
    return {index: dataset.images[entries[path]] for index, path in enumerate(paths) if path in entries}


def check_labelled(state: PanoramaState) -> None:
    """A file that lists no panorama could not be opened."""
    if len(state.sheets) > 1 and not any(
        state.sifted(index).is_labelled for index in range(len(state.sheets))
    ):
        raise InputError("No panorama has boxes yet.")


def to_write(
    state: PanoramaState, *, only_current: bool = False
) -> tuple[dict[Path, tuple[Box, ...]], list[str]]:
    """The boxes, and a warning if the detections of an image that has been replaced are left out.

    So is a panorama that nobody has labelled, since an empty entry says that it holds nothing.
    """
    is_alone = only_current or len(state.sheets) == 1
    images, replaced = {}, []
    for index in [state.current] if is_alone else range(len(state.sheets)):
        sheet = state.sifted(index)
        if (offer := state.offer(index)) and offer.is_outdated:
            sheet = Sheet(sheet.path, boxes=sheet.own)
            replaced.append(Path(sheet.path.name))
        if is_alone or sheet.is_labelled:
            images[sheet.path] = sheet.boxes
    if not replaced:
        return images, []
    warning = f"{some(replaced)} changed after the detector ran, so what it found there is left out."
    if not any(images.values()):
        raise InputError(f"{warning} That leaves nothing to save.")
    return images, [warning]


def write_into(
    path: Path,
    images: Mapping[Path, Sequence[Box]],
    format: str,
    *,
    numbering: Dataset,
    is_origin: bool = False,
    withdrawn: Collection[Path] = (),
) -> list[str]:
    """The other images in the file keep their boxes. It returns warnings of what the format could not hold.

    `numbering` gives the ids of classes and images, and the `sources` that must not be written over.
    `is_origin` says that the boxes were read from this file, so that it has to be readable still.
    The `withdrawn` images lose their entries.
    """
    if format == "spheroid":
        check_not_foreign(path)
    stored = Dataset({})
    if path.is_file():
        try:
            stored = read_dataset(path, if_unclear=format if format in ("pandora", "sph2pob") else "sph2pob")
        except InputError:
            if is_origin or _lists_boxes(path):
                raise
    named = [*images, *withdrawn]
    if stored.format == "spheroid":
        entries = _own_entries(named, stored, may_have_moved=is_origin)
    else:
        entries = _entries(named, stored)
    others = stored.images.keys() - entries.values()
    if others and stored.format != format:
        raise InputError(
            f"{path}: holds the boxes of {counted(len(others), 'other image')} as {stored.format}, "
            "so it is not replaced. Choose another name."
        )
    ours = {entries.get(image, image): boxes for image, boxes in images.items()}
    ids = stored if others or is_origin else numbering
    coco_images = {
        **{
            image: ids.coco_images[entry]
            for image, entry in _entries(list(ours), ids).items()
            if entry in ids.coco_images
        },
        **(ids.coco_images if ids is stored else {}),
    }
    gone = {entries.get(image) for image in withdrawn}
    kept = {entry: boxes for entry, boxes in stored.images.items() if entry not in gone}
    merged = replace(ids, images=kept | ours, coco_images=coco_images, sources=numbering.sources)
    return write_dataset(path, merged, format)


def _own_entries(images: Sequence[Path], stored: Dataset, *, may_have_moved: bool) -> dict[Path, Path]:
    """A namesake in another folder is another image, unless it is no longer there."""
    places, ours = (
        {place_of(entry): entry for entry in stored.images},
        {each: place_of(each) for each in images},
    )
    entries = {image: places[place] for image, place in ours.items() if place in places}
    if may_have_moved:
        lost = (entry for entry in stored.images.keys() - entries.values() if not os.path.exists(entry))
        left = [image for image in images if image not in entries]
        entries |= _entries(left, replace(stored, images=dict.fromkeys(lost, ())))
    return entries


def _entries(images: Sequence[Path], dataset: Dataset) -> dict[Path, Path]:
    """The dataset's own path for each image that it lists. 360-Indoor does not name an image's suffix."""
    if dataset.format != "360indoor":
        return pair_images(Dataset(dict.fromkeys(images, ())), dataset)
    ours, theirs = ({path.with_suffix(""): path for path in paths} for paths in (images, dataset.images))
    pairs = pair_images(Dataset(dict.fromkeys(ours, ())), Dataset(dict.fromkeys(theirs, ())))
    return {ours[image]: theirs[entry] for image, entry in pairs.items()}


def _lists_boxes(path: Path) -> bool:
    """Whether it is a file of boxes, though some of them are bad."""
    try:
        read_dataset(path, if_unclear="sph2pob", faults=[])
    except InputError:
        return False
    return True


def place_of(image: Path) -> Path:
    """The same for every way to its folder."""
    return image.parent.resolve() / image.name
