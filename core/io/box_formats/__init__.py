"""The table of formats for boxes: recognising, reading and writing each of them."""

import json
import os
from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from pydantic_core import from_json, to_json

from spheroid.core.errors import InputError
from spheroid.core.io.atomic import replacing
from spheroid.core.io.box_formats import coco, indoor, native, vot
from spheroid.core.io.box_formats.entries import OutputFiles, checked_box, normalised
from spheroid.core.io.checks import FileError, reading
from spheroid.core.phrases import counted
from spheroid.core.records.boxes import Box, Dataset

MAX_BYTES = 1 << 30
_MAX_LISTED_FAULTS = 10
_UNITS = {"pandora": "radians", "sph2pob": "degrees", coco.PIXELS: "pixels"}
_NO_PIXELS = "Pixel boxes are not read, only spherical ones."


class AmbiguousFormatError(InputError):
    """The numbers of the COCO file `path` fit several units. Read it again with one of `formats`."""

    def __init__(
        self,
        message: str,
        path: Path = Path(),
        formats: tuple[str, ...] = (),
        *,
        could_be_pixels: bool = False,
    ) -> None:
        super().__init__(message)
        self.path, self.formats, self.could_be_pixels = path, formats, could_be_pixels


class PixelBoxesError(InputError):
    """The file holds rectangles in pixels, which are not read."""


class _Format(NamedTuple):
    read: Callable[[Any, Path, list[str]], Dataset]
    write: Callable[[Dataset, Path], OutputFiles]


FORMATS = {
    "spheroid": _Format(native.read, native.write),
    "360indoor": _Format(indoor.read, indoor.write),
    **{name: _Format(partial(coco.read, name), partial(coco.write, name)) for name in coco.DIALECTS},
    "360vot": _Format(vot.read, vot.write),
}


def format_name(name: str) -> str:
    """Return the key in `FORMATS` for any spelling of a format's name, such as 360-Indoor."""
    plain = "".join(filter(str.isalnum, name)).lower()
    if plain not in FORMATS:
        raise InputError(f"There is no format called {name!r}. Use one of {', '.join(FORMATS)}.")
    return plain


def read_dataset(
    path: Path, format: str | None = None, *, faults: list[str] | None = None, truth: Dataset | None = None
) -> Dataset:
    """Read a boxes file of any format, or a folder of 360-Indoor files. The images need not exist.

    Without `format`, a COCO file may raise `AmbiguousFormatError` or `PixelBoxesError`. Bad boxes are listed
    in an InputError; given a list of `faults`, they are left out instead, and their messages added to it.
    A bare list of COCO results takes its images and classes from the `truth` that it is to be scored against.
    """
    path, found = Path(path), [] if faults is None else faults
    format = format and format_name(format)
    if format in (None, "360indoor") and (files := _json_files(path)):
        dataset = _read_folder(files, found)
    else:
        content = load_json(path)
        if isinstance(content, list) and truth and truth.coco_images:
            content = coco.with_results(truth, content)
        format = format or _only_format(content, path)
        dataset = replace(FORMATS[format].read(content, path, found), format=format, sources=(path,))
    if found and faults is None:
        more = len(found) - _MAX_LISTED_FAULTS
        raise InputError("\n".join(found[:_MAX_LISTED_FAULTS] + [f"And {more:,} more."] * (more > 0)))
    return dataset


def write_dataset(path: Path, dataset: Dataset, format: str = "spheroid") -> list[str]:
    """Save atomically, replacing any JSON file at `path`. Return warnings of what the format cannot hold."""
    path, format = Path(path), format_name(format)
    check_output_name(path, format)
    files, warnings = FORMATS[format].write(checked_dataset(dataset), path)
    check_not_sources(files, dataset)
    for file in files:
        _check_replaceable(file)
    if path not in files:
        if others := set(_json_files(path)) - files.keys():
            warnings.append(f"{path}: also holds {counted(len(others), 'earlier JSON file')}.")
        try:
            path.mkdir(exist_ok=True)
        except OSError as error:
            raise InputError(f"{path}: cannot be made as a folder: {error.strerror or error}.") from error
    write_json(files, indent=2 if format == "spheroid" else None)
    return warnings


def write_json(files: Mapping[Path, Any], indent: int | None) -> None:
    """Save a JSON document in each file. No file is replaced until all are written."""
    with ExitStack() as pending:
        for file, document in files.items():
            try:
                content = to_json(document, indent=indent, ensure_ascii=True)
            except ValueError as error:
                raise InputError(f"{file}: an image's path is not UTF-8 text. Rename it.") from error
            pending.enter_context(replacing(file)).write_bytes(content + b"\n")


def checked_dataset(dataset: Dataset) -> Dataset:
    """Return the dataset with every box validated, so that what is saved can be read back."""
    images = {
        Path(image): [checked_box(vars(box), f"{image}, box {n}") for n, box in enumerate(boxes, 1)]
        for image, boxes in dataset.images.items()
    }
    return replace(dataset, images=images)


def check_output_name(path: Path, format: str = "spheroid") -> None:
    """Refuse a name whose ending promises another format: boxes go in .json, or in a name with no ending."""
    suffix = path.suffix.lower()
    if suffix in ("", ".json") or os.path.isdir(path):
        return
    if format != "360indoor":
        outcome = "it is not replaced" if os.path.exists(path) else "nothing is written"
        raise InputError(
            f"{path}: boxes are saved as JSON, not {suffix}, so {outcome}. End the name in .json."
        )
    if suffix[1:].isalpha():  # A folder may well be called labels.v2.
        raise InputError(
            f"{path}: cannot be made as a folder of JSON files, since its name ends in {suffix}."
        )


def check_not_sources(files: Iterable[Path], dataset: Dataset) -> None:
    """Refuse to write over a file that the dataset was read from, by any of its names."""
    sources = {file_identity(source) for source in dataset.sources} - {None}
    for file in files:
        if file_identity(file) in sources:
            raise InputError(f"{file}: is an input, and would be overwritten. Choose another name.")


def _stored_format(path: Path) -> str | None:
    """Return a boxes file's format: "COCO" if it may be in pixels or several units, None for other files."""
    try:
        formats = _possible_formats(load_json(path), path)
    except InputError:
        return None
    return formats[0] if len(formats) == 1 and formats[0] in FORMATS else "COCO"


def check_not_foreign(path: Path) -> None:
    """Refuse to save Spheroid's format over a file of another, which holds more than its boxes."""
    if (found := _stored_format(path)) not in (None, "spheroid"):
        raise InputError(f"{path}: is a {found} file, so it is not replaced. Choose another name.")


def check_not_boxes_file(path: Path) -> None:
    """Refuse to save something that is not boxes over a boxes file of any format."""
    if _stored_format(path):
        raise InputError(f"{path}: is a boxes file, so it is not replaced. Choose another name.")


def _check_replaceable(path: Path) -> None:
    """Refuse to write over a folder, or over anything that is neither JSON nor named .json."""
    if not file_identity(path):
        return
    if not path.is_file():
        raise InputError(f"{path}: is not a file. Give a file name, such as boxes.json.")
    if path.suffix.lower() != ".json" and path.stat().st_size:
        try:
            load_json(path)
        except InputError:
            raise InputError(f"{path}: exists and is not a boxes file, so it is not replaced.") from None


def _only_format(content: Any, path: Path) -> str:
    """Return the one format that fits a JSON document, or raise the error that says why there is none."""
    formats = _possible_formats(content, path)
    if len(formats) == 1 and formats[0] in FORMATS:
        return formats[0]
    faults: list[str] = []
    coco.read("sph2pob", content, path, faults)
    evidence = "".join(f"\n{fault}" for fault in faults[:1])
    if formats == (coco.PIXELS,):
        raise PixelBoxesError(f"{path}: its boxes are in pixels. {_NO_PIXELS}{evidence}")
    dialects = tuple(name for name in formats if name in FORMATS)
    units = " or ".join(_UNITS[name] for name in formats)
    options = ", or ".join(f"--from {name} for {_UNITS[name]}" for name in dialects)
    pixels = f" {_NO_PIXELS}" if coco.PIXELS in formats else ""
    raise AmbiguousFormatError(
        f"{path}: cannot tell whether its boxes are in {units}. "
        f"Give convert, evaluate or train {options}.{pixels}{evidence}",
        path,
        dialects,
        could_be_pixels=bool(pixels),
    )


def _possible_formats(content: Any, path: Path) -> tuple[str, ...]:
    """Return the formats that fit a JSON document, or raise InputError. Only COCO can fit several."""
    keys = normalised(content)
    if "annotations" in keys:
        return coco.possible_formats(content)
    if "images" in keys or isinstance(keys.get("version"), int):
        return ("spheroid",)
    rows = keys.get("boxes")
    if isinstance(rows, list) and ("class" in keys or any(isinstance(row, list) for row in rows)):
        return ("360indoor",)
    if any(normalised(frame).keys() & {"bfov", "rbfov"} for frame in keys.values()):
        return ("360vot",)
    if isinstance(content, list) and content and "image_id" in normalised(content[0]):
        cause = (
            "it lists COCO results alone, which can only be scored against the COCO file that they refer to"
        )
    elif isinstance(content, dict):
        cause = f'"images" is missing, and it is in none of the formats {", ".join(FORMATS)}'
    else:
        cause = "a JSON object was expected"
    raise InputError(f"{path}: not a boxes file: {cause}.")


def load_json(path: Path) -> Any:
    """Return the JSON document in a file, or raise an InputError that names the file and the cause."""
    with reading(path, "JSON"):
        if path.stat().st_size > MAX_BYTES:
            raise FileError(f"is larger than the limit of {MAX_BYTES >> 30} GiB; split it")
        content = path.read_bytes()
        if content.isspace():
            raise FileError("is empty")
        try:
            return from_json(content.decode(json.detect_encoding(content)))
        except ValueError as error:
            if path.suffix.lower() in (".xml", ".txt") and not content.lstrip().startswith(b"{"):
                raise FileError(
                    "is not JSON. Pixel boxes, as in Pascal VOC and YOLO, are not read"
                ) from error
            raise FileError(f"not valid JSON: {error}") from error


def _read_folder(files: list[Path], faults: list[str]) -> Dataset:
    """Read 360-Indoor files as one dataset."""
    images: dict[Path, list[Box]] = {}
    classes: dict[str, int] = {}
    for file in files:
        part = indoor.read(load_json(file), file, faults)
        for image, boxes in part.images.items():
            images.setdefault(image, []).extend(boxes)
        classes |= part.indoor_classes
    return Dataset(images, indoor_classes=classes, format="360indoor", sources=tuple(files))


def _json_files(folder: Path) -> list[Path]:
    """Return the JSON files in a folder, without hidden ones such as those that macOS leaves in archives."""
    return sorted(folder.glob("[!.]*.[jJ][sS][oO][nN]")) if file_identity(folder) else []


def file_identity(path: Path) -> tuple[int, int] | None:
    """Return the device and inode, which all names of one file share; None if there is no file."""
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_dev, status.st_ino
