"""Spheroid's boxes file: JSON that lists images, each with its spherical boxes."""

import json
import math
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict
from itertools import takewhile
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

import pydantic
from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from spheroid.core.errors import InputError
from spheroid.core.io.atomic import replacing
from spheroid.core.records.boxes import Box


def _not_boolean(value: object) -> object:
    if isinstance(value, bool):
        raise ValueError("it should be a number")
    return value


_Number = Annotated[float, BeforeValidator(_not_boolean)]
_Turn = Annotated[_Number, AfterValidator(lambda degrees: math.remainder(degrees, 360))]
_FieldOfView = Annotated[_Number, Field(gt=0, lt=180)]


class _Entry(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False, coerce_numbers_to_str=True)

    @pydantic.model_validator(mode="before")
    @classmethod
    def _tidy(cls, entry: Any) -> Any:
        """Other keys are ignored, so "Roll" must not count as one. Null stands for an absent value."""
        if not isinstance(entry, dict):
            raise ValueError("should be a JSON object")
        return {key.strip().lower(): value for key, value in entry.items() if value is not None}


class _Box(_Entry):
    lon: _Turn
    lat: Annotated[_Number, Field(ge=-90, le=90)]
    fov_x: _FieldOfView
    fov_y: _FieldOfView
    roll: _Turn = 0.0
    label: Annotated[str, AfterValidator(str.strip)] = "object"
    score: _Number | None = None
    crowd: bool = False


class _Image(_Entry):
    file: Annotated[str, Field(min_length=1, pattern=r"^[^\x00]*$")]
    boxes: list[Any]


class _Document(_Entry):
    version: Literal[1, "1"] = 1
    images: list[Any]


_EntryT = TypeVar("_EntryT", bound=_Entry)


def read_boxes(path: Path) -> dict[Path, tuple[Box, ...]]:
    """The boxes of each image, by its absolute path. The images themselves need not exist."""
    path = Path(path)
    try:
        content = path.read_bytes()
        document = json.loads(content)
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror or error}.") from error
    except (ValueError, RecursionError) as error:
        cause = f"not valid JSON: {error}" if content.strip() else "the file is empty"
        raise InputError(f"{path}: {cause}.") from error

    folder = path.resolve().parent
    images: dict[Path, list[Box]] = {}
    for number, entry in enumerate(_checked(_Document, document, f"{path}: not a boxes file").images, 1):
        image = _checked(_Image, entry, f"{path}: image {number}")
        # A file that was written on Windows has backslashes.
        boxes = images.setdefault(_absolute(folder / image.file.replace("\\", "/")), [])
        for index, box in enumerate(image.boxes, 1):
            boxes.append(Box(**vars(_checked(_Box, box, f"{path}: {image.file}, box {index}"))))
    return {image: tuple(boxes) for image, boxes in images.items()}


def write_boxes(path: Path, images: Mapping[Path, Sequence[Box]]) -> None:
    """Saves atomically, with each image's path relative to the file, so that they can move together."""
    path = Path(path)
    document = boxes_document(images, path.resolve().parent)
    with replacing(path) as scratch:
        scratch.write_text(json.dumps(document, indent=2) + "\n", encoding="utf-8")


def boxes_document(images: Mapping[Path, Sequence[Box]], folder: Path | None = None) -> dict[str, Any]:
    """The content of a boxes file that lies in `folder`; with none, the paths stay as they are.

    A box that could not be read back is an error.
    """
    entries = []
    for image, boxes in images.items():
        checked = (_checked(_Box, asdict(box), f"{image}, box {n}") for n, box in enumerate(boxes, 1))
        file = _relative(Path(image), folder) if folder else Path(image)
        entries.append({"file": file.as_posix(), "boxes": [_box_entry(box) for box in checked]})
    return {"version": 1, "images": entries}


def boxes_of(images: Mapping[Path, Sequence[Box]], image: Path) -> tuple[Box, ...]:
    """The boxes of `image`, as `matching_entry` finds it. An image that is not listed is an error."""
    entry = matching_entry(images, image)
    if entry is None:
        raise InputError(f"The boxes file has no entry for {Path(image).name}. It lists {_some(images)}.")
    return tuple(images[entry])


def matching_entry(entries: Iterable[Path], image: Path) -> Path | None:
    """The entry with the image's file name; among several, the one that shares the most of its path's end."""
    wanted = _absolute(Path(image)).parts[::-1]

    def likeness(entry: Path) -> tuple[int, int]:
        """Letter case only breaks ties: Windows and macOS ignore it."""
        pairs = zip(_absolute(entry).parts[::-1], wanted, strict=False)
        shared = list(takewhile(lambda pair: pair[0].casefold() == pair[1].casefold(), pairs))
        return len(shared), sum(ours == theirs for ours, theirs in shared)

    named = {entry: likeness(entry) for entry in entries if entry.name.casefold() == wanted[0].casefold()}
    closest = max(named.values(), default=None)
    best = [entry for entry, value in named.items() if value == closest]
    if len(best) > 1:
        raise InputError(f"{image}: several entries of the boxes file match it equally well: {_some(best)}.")
    return best[0] if best else None


def _checked(model: type[_EntryT], entry: object, place: str) -> _EntryT:
    try:
        return model.model_validate(entry)
    except ValidationError as error:
        fault = error.errors()[0]
        wanted = fault["msg"].removeprefix("Value error, ").replace("Input", "it", 1)
        if not fault["loc"]:
            cause = "a JSON object was expected"
        elif fault["type"] == "missing":
            cause = f'"{fault["loc"][0]}" is missing'
        else:
            cause = f'"{fault["loc"][0]}" is {fault["input"]!r:.60}, but {wanted}'
        raise InputError(f"{place}: {cause}.") from error


def _box_entry(box: _Box) -> dict[str, Any]:
    return box.model_dump(exclude_none=True, exclude=None if box.crowd else {"crowd"})


def _absolute(path: Path) -> Path:
    """Without following links, so that an image keeps the name by which its user knows it."""
    return Path(os.path.normpath(path.absolute()))


def _relative(image: Path, folder: Path) -> Path:
    image = image.parent.resolve() / image.name
    # Windows has no relative path from one drive to another.
    return Path(os.path.relpath(image, folder)) if image.anchor == folder.anchor else image


def _some(paths: Iterable[Path]) -> str:
    names = [str(path) for path in paths]
    return ", ".join(names[:3]) + (f" and {len(names) - 3} more" if len(names) > 3 else "") or "no images"
