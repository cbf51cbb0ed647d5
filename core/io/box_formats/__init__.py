"""The table of formats for boxes: recognising, reading and writing each of them."""

import json
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from pydantic_core import from_json, to_json

from spheroid.core.errors import InputError
from spheroid.core.io.atomic import replacing
from spheroid.core.io.box_formats import coco, indoor, native, vot
from spheroid.core.io.box_formats.entries import Export, checked_box, tidy
from spheroid.core.io.checks import FileError, reading
from spheroid.core.phrases import counted
from spheroid.core.records.boxes import Box, Dataset

MAX_BYTES = 1 << 30
_MOST_LISTED = 10


class _Format(NamedTuple):
    read: Callable[[Any, Path, list[str]], Dataset]
    write: Callable[[Dataset, Path], Export]


FORMATS = {
    "spheroid": _Format(native.read, native.write),
    "360indoor": _Format(indoor.read, indoor.write),
    **{name: _Format(partial(coco.read, name), partial(coco.write, name)) for name in coco.DIALECTS},
    "360vot": _Format(vot.read, vot.write),
}


def format_called(name: str) -> str:
    """The format's own name, from any spelling of it such as 360-Indoor."""
    plain = "".join(filter(str.isalnum, name)).lower()
    if plain not in FORMATS:
        raise InputError(f"There is no format called {name!r}. Use one of {', '.join(FORMATS)}.")
    return plain


def read_dataset(
    path: Path,
    format: str | None = None,
    *,
    if_unclear: str | None = None,
    faults: list[str] | None = None,
    truth: Dataset | None = None,
) -> Dataset:
    """Reads a file of any format, or a folder of 360-Indoor files. The images themselves need not exist.

    `if_unclear` is the format of a COCO file whose numbers could be either radians or degrees. The error
    lists the bad boxes; given a list of `faults`, they are left out instead, and their messages added to it.
    A bare list of COCO results takes its images and classes from the `truth` that it is to be scored against.
    """
    found: list[str] = []
    dataset = _read(Path(path), format, if_unclear, found if faults is None else faults, truth)
    if found:
        more = [f"And {len(found) - _MOST_LISTED:,} more."] if len(found) > _MOST_LISTED else []
        raise InputError("\n".join(found[:_MOST_LISTED] + more))
    return dataset


def _read(
    path: Path, format: str | None, if_unclear: str | None, faults: list[str], truth: Dataset | None
) -> Dataset:
    format, if_unclear = (name and format_called(name) for name in (format, if_unclear))
    if format in (None, "360indoor") and (files := _json_files(path)):
        return _read_folder(files, faults)
    content = _load(path)
    if isinstance(content, list) and truth and truth.coco_images:
        content = coco.with_results(truth, content)
    format = format or _recognise(content, path) or if_unclear
    if not format:
        raise InputError(
            f"{path}: cannot tell whether its centres are radians or degrees. "
            "Give convert, evaluate or train --from pandora for radians, or --from sph2pob for degrees."
        )
    return replace(FORMATS[format].read(content, path, faults), format=format, sources=(path,))


def write_dataset(path: Path, dataset: Dataset, format: str = "spheroid") -> list[str]:
    """Saves atomically, and returns warnings of what the format could not hold."""
    path, format = Path(path), format_called(format)
    files, warnings = FORMATS[format].write(checked_dataset(dataset), path)
    sources = {_identity(source) for source in dataset.sources} - {None}
    for file in files:
        if _identity(file) in sources:
            raise InputError(f"{file}: is an input, and would be overwritten. Choose another name.")
        check_replaceable(file)
    if path not in files:
        if others := set(_json_files(path)) - files.keys():
            warnings.append(f"{path}: also holds {counted(len(others), 'earlier JSON file')}.")
        try:
            path.mkdir(exist_ok=True)
        except OSError as error:
            raise InputError(f"{path}: cannot be made as a folder: {error.strerror or error}.") from error
    # No file takes its place until all are written.
    with ExitStack() as pending:
        for file, document in files.items():
            try:
                content = to_json(document, indent=2 if format == "spheroid" else None, ensure_ascii=True)
            except ValueError as error:
                raise InputError(f"{file}: an image's path is not UTF-8 text. Rename it.") from error
            pending.enter_context(replacing(file)).write_bytes(content + b"\n")
    return warnings


def checked_dataset(dataset: Dataset) -> Dataset:
    """A box that could not be read back is an error."""
    images = {
        Path(image): [checked_box(vars(box), f"{image}, box {n}") for n, box in enumerate(boxes, 1)]
        for image, boxes in dataset.images.items()
    }
    return replace(dataset, images=images)


def foreign_format(path: Path) -> str | None:
    """The name of the dataset format that a file is in. None for our own, and for what holds no boxes."""
    try:
        found = _recognise(_load(path), path)
    except InputError:
        return None
    return None if found == "spheroid" else found or "COCO"


def check_not_foreign(path: Path) -> None:
    """A dataset's own labels hold more than their boxes, so saving must not turn them into our format."""
    if found := foreign_format(path):
        raise InputError(f"{path}: is a {found} file, so it is not replaced. Choose another name.")


def check_replaceable(path: Path) -> None:
    """Refuses to write over a folder, a picture or anything else that is not JSON."""
    if not _identity(path):
        return
    if not path.is_file():
        raise InputError(f"{path}: is not a file. Give a file name, such as boxes.json.")
    if path.suffix.lower() != ".json" and path.stat().st_size:
        try:
            _load(path)
        except InputError:
            raise InputError(f"{path}: exists and is not a boxes file, so it is not replaced.") from None


def _recognise(content: Any, path: Path) -> str | None:
    """None for a COCO file of either dialect."""
    keys = tidy(content)
    if "annotations" in keys:
        return coco.dialect_of(content)
    if "images" in keys or "version" in keys:
        return "spheroid"
    rows = keys.get("boxes")
    if isinstance(rows, list) and ("class" in keys or any(isinstance(row, list) for row in rows)):
        return "360indoor"
    if any(tidy(frame).keys() & {"bfov", "rbfov"} for frame in keys.values()):
        return "360vot"
    if isinstance(content, list) and content and "image_id" in tidy(content[0]):
        cause = (
            "it lists COCO results alone, which can only be scored against the COCO file that they refer to"
        )
    elif isinstance(content, dict):
        cause = f'"images" is missing, and it is in none of the formats {", ".join(FORMATS)}'
    else:
        cause = "a JSON object was expected"
    raise InputError(f"{path}: not a boxes file: {cause}.")


def _load(path: Path) -> Any:
    with reading(path, "JSON"):
        if path.stat().st_size > MAX_BYTES:
            raise FileError(f"is larger than the limit of {MAX_BYTES >> 30} GiB; split it")
        content = path.read_bytes()
        if content.isspace():
            raise FileError("is empty")
        try:
            return from_json(content.decode(json.detect_encoding(content)))
        except ValueError as error:
            raise FileError(f"not valid JSON: {error}") from error


def _read_folder(files: list[Path], faults: list[str]) -> Dataset:
    images: dict[Path, list[Box]] = {}
    classes: dict[str, int] = {}
    for file in files:
        part = indoor.read(_load(file), file, faults)
        for image, boxes in part.images.items():
            images.setdefault(image, []).extend(boxes)
        classes |= part.indoor_classes
    return Dataset(images, indoor_classes=classes, format="360indoor", sources=tuple(files))


def _json_files(folder: Path) -> list[Path]:
    """Without hidden ones, such as those that macOS leaves in archives."""
    return sorted(folder.glob("[!.]*.[jJ][sS][oO][nN]")) if _identity(folder) else []


def _identity(path: Path) -> tuple[int, int] | None:
    """The same for every name of one file, and None if there is no file."""
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_dev, status.st_ino
