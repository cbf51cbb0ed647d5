"""The checks and paths that all formats of boxes share."""

import math
import os
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache, partial
from itertools import count, islice, product
from pathlib import Path
from typing import Annotated, Any, NamedTuple, TypeVar

import pydantic
from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationError
from pydantic_core import SchemaValidator, core_schema

from spheroid.core.errors import InputError
from spheroid.core.phrases import counted
from spheroid.core.records.boxes import Box, Dataset

DATASET_SIZE = (1920, 960)
"""The width and height of the images of 360-Indoor and PANDORA."""

_ROUNDED_POLE = 1e-4  # radians: 1.5708 lies a little beyond a quarter turn


def _not_boolean(value: object) -> object:
    if isinstance(value, bool):
        raise ValueError("it should be a number")
    return value


Number = Annotated[float, BeforeValidator(_not_boolean)]
FileName = Annotated[
    str,
    Field(min_length=1, pattern=r"^[^\x00]*$"),
    AfterValidator(lambda name: name.strip().replace("\\", "/")),  # as Windows writes it
]
Label = Annotated[str, pydantic.StringConstraints(strip_whitespace=True)]
_Turn = Annotated[Number, AfterValidator(lambda degrees: math.remainder(degrees, 360))]
_FieldOfView = Annotated[Number, Field(gt=0, lt=180)]


class Entry(BaseModel):
    """A JSON object whose keys may have any letter case. Other keys are ignored, and null means absent."""

    model_config = ConfigDict(allow_inf_nan=False, coerce_numbers_to_str=True)

    @pydantic.model_validator(mode="before")
    @classmethod
    def _tidy(cls, entry: Any) -> Any:
        if not isinstance(entry, dict):
            raise ValueError("it should be a JSON object")
        return tidy(entry)


class _Box(Entry):
    lon: _Turn
    lat: Annotated[Number, Field(ge=-90, le=90)]
    fov_x: _FieldOfView
    fov_y: _FieldOfView
    roll: _Turn = 0.0
    label: Label = "object"
    score: Number | None = None
    crowd: bool = False


def _plain_boxes() -> SchemaValidator:
    """`_Box` for entries that need no tidying and no wrapping. It calls no Python, so it is far faster."""
    number = partial(core_schema.float_schema, strict=True, allow_inf_nan=False)
    schemas: dict[str, core_schema.CoreSchema] = {
        "lon": number(ge=-180, le=180),
        "lat": number(ge=-90, le=90),
        "fov_x": number(gt=0, lt=180),
        "fov_y": number(gt=0, lt=180),
        "roll": number(ge=-180, le=180),
        "label": core_schema.str_schema(strict=True, strip_whitespace=True),
        "score": core_schema.nullable_schema(number()),
        "crowd": core_schema.bool_schema(strict=True),
    }
    for name in schemas.keys() & vars(Box):
        schemas[name] = core_schema.with_default_schema(schemas[name], default=getattr(Box, name))
    fields = [core_schema.dataclass_field(name, schema) for name, schema in schemas.items()]
    arguments = core_schema.dataclass_args_schema("Box", fields, extra_behavior="forbid")
    return SchemaValidator(
        core_schema.dataclass_schema(Box, arguments, list(schemas), revalidate_instances="always")
    )


_PLAIN_BOX = _plain_boxes()


class Export(NamedTuple):
    """The JSON document of each file to write, and what the format could not hold."""

    files: dict[Path, Any]
    warnings: list[str]


_EntryT = TypeVar("_EntryT", bound=Entry)


def tidy(entry: object) -> dict[str, Any]:
    """An object as `Entry` sees it. Anything else has no keys."""
    if not isinstance(entry, dict):
        return {}
    if _are_tidy(*entry) and None not in entry.values():
        return entry
    return {key.strip().lower(): value for key, value in entry.items() if value is not None}


@lru_cache(maxsize=16)
def _are_tidy(*keys: str) -> bool:
    return all(key == key.strip().lower() for key in keys)


def checked(model: type[_EntryT], entry: object, place: str) -> _EntryT:
    try:
        return model.model_validate(entry)
    except ValidationError as error:
        fault = error.errors()[0]
        wanted = fault["msg"].removeprefix("Value error, ").replace("Input", "it", 1)
        if not fault["loc"]:
            cause = "a JSON object was expected"
        else:
            key, *inner = fault["loc"]
            name = f'"{key}"' + "".join(f", item {part + 1}," for part in inner if isinstance(part, int))
            missing = fault["type"] == "missing"
            cause = f"{name} is missing" if missing else f"{name} is {fault['input']!r:.60}, but {wanted}"
        raise InputError(f"{place}: {cause}.") from error


def checked_box(entry: object, place: str) -> Box:
    try:
        box: Box = _PLAIN_BOX.validate_python(entry)
    except ValidationError:
        box = Box(**vars(checked(_Box, entry, place)))
    return box


def from_radians(lon: float, lat: float, place: str) -> dict[str, float]:
    if abs(lon) > math.tau + _ROUNDED_POLE or abs(lat) > math.pi / 2 + _ROUNDED_POLE:
        raise InputError(f"{place}: ({lon:g}, {lat:g}) is not a longitude and a latitude in radians.")
    return {"lon": math.degrees(lon), "lat": max(-90, min(90, math.degrees(lat)))}


def absolute(path: Path) -> Path:
    """Without following links, so that an image keeps the name by which its user knows it."""
    return Path(os.path.normpath(path.absolute()))


def image_folder(path: Path, names: Iterable[str]) -> Path:
    """Where the images of the file `path` lie, going by the first: where datasets keep them, or beside it."""
    return find_image(path, list(islice(names, 1)) or [""])[0]


def find_image(path: Path, names: Sequence[str]) -> tuple[Path, str]:
    """The folder and the name of an image of the file `path`, which has one of the `names`."""
    here = path.resolve().parent
    # COCO keeps the images of annotations/instances_val2017.json in val2017.
    beside = here.parent / "images", here.parent / path.stem.removeprefix("instances_")
    places = product((here, here / "image", here / "images", *beside), names)
    found = ((folder, name) for folder, name in places if os.path.isfile(f"{folder}/{name}"))
    return next(found, (here, names[0]))


def numbered(dataset: Dataset, known: Mapping[str, int], first: int) -> dict[str, int]:
    """The `known` class numbers, then new ones for the dataset's other labels in alphabetical order."""
    new = sorted({box.label for box in dataset.boxes} - known.keys())
    return {**known, **dict(zip(new, count(max(known.values(), default=first - 1) + 1), strict=False))}


def least_roll(box: Box) -> Box:
    """The same box with its roll within 45 degrees of zero."""
    if not (quarters := round(box.roll / 90)):
        return box
    fov_x, fov_y = (box.fov_y, box.fov_x) if quarters % 2 else (box.fov_x, box.fov_y)
    return replace(box, fov_x=fov_x, fov_y=fov_y, roll=box.roll - 90 * quarters)


def check_distinct(names: Iterable[str], path: Path, format: str) -> None:
    for name, times in Counter(name.casefold() for name in names).items():
        if times > 1:
            raise InputError(f"{path}: {format} knows images by name alone, and {times} are called {name}.")


def losses(format: str, boxes: Collection[Box], **others: int) -> list[str]:
    """Warnings for a format that has no scores and no crowd regions, and lacks the `others` too."""
    counts = {
        "score": sum(box.score is not None for box in boxes),
        "crowd flag": sum(box.crowd for box in boxes),
    }
    return [
        f"{format} cannot hold a {what}: left out for {counted(number, 'box')}."
        for what, number in (others | counts).items()
        if number
    ]
