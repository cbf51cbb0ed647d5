"""360-Indoor: one JSON file for each image, with the image's name.

A box is [pixel x, pixel y, lon, lat, fov_x, fov_y, name], with lon and lat in radians and FoVs in degrees.
"""

import math
from pathlib import Path
from typing import Any

from pydantic import Field

from spheroid.core.errors import InputError
from spheroid.core.io.box_formats import entries
from spheroid.core.io.box_formats.entries import JsonObject, Number, OutputFiles, checked, checked_box
from spheroid.core.records.boxes import Box, Dataset

# In the order of the dataset's class numbers.
_CLASSES = (
    *("toilet", "board", "mirror", "bed", "potted plant", "book", "clock", "phone", "keyboard", "tv", "fan"),
    *("backpack", "light", "refrigerator", "bathtub", "wine glass", "airconditioner", "cabinet", "sofa"),
    *("bowl", "sink", "computer", "cup", "bottle", "washer", "chair", "picture", "window", "door", "heater"),
    *("fireplace", "mouse", "oven", "microwave", "person", "vase", "table"),
)
_ROW = ("x", "y", "lon", "lat", "fov_x", "fov_y", "label")


class _IndoorDocument(JsonObject):
    boxes: list[Any]
    classes: list[int] = Field(default_factory=list, alias="class")


class _Centre(JsonObject):
    lon: Number
    lat: Number


def read(content: Any, path: Path, faults: list[str]) -> Dataset:
    """Read the boxes of the image that has the file's name. Bad boxes' messages are added to `faults`."""
    document = checked(_IndoorDocument, content, f"{path}: not a 360indoor file")
    folder, name = entries.find_image(path, entries.image_names(path.stem))
    boxes = []
    for number, row in enumerate(document.boxes, 1):
        try:
            boxes.append(_box(row, f"{path}: {name}, box {number}"))
        except InputError as error:
            faults.append(str(error))
    numbers = zip(boxes, document.classes, strict=True) if len(boxes) == len(document.classes) else ()
    return Dataset({folder / name: boxes}, indoor_classes={box.label: number for box, number in numbers})


def write(dataset: Dataset, path: Path) -> OutputFiles:
    """Return one document for each image. `path` is a folder, or for a single image a JSON file."""
    warnings = entries.dropped_field_warnings(
        "360indoor", dataset.boxes, roll=sum(bool(entries.with_least_roll(box).roll) for box in dataset.boxes)
    )
    files = entries.file_for_each_image(dataset, path, "360indoor", ".json")
    if files == [path] and (stem := next(iter(dataset.images)).stem) != path.stem:
        warnings.append(f"360indoor cannot hold an image's name: call the file {stem}.json to match it.")
    own = dataset.indoor_classes
    taken = set(own.values())
    usual = {label: number for number, label in enumerate(_CLASSES) if number not in taken}
    classes = entries.class_numbers(dataset, {**usual, **own}, first=0)
    documents = (
        {
            "boxes": [_row(entries.with_least_roll(box)) for box in boxes],
            "class": [classes[box.label] for box in boxes],
        }
        for boxes in dataset.images.values()
    )
    return OutputFiles(dict(zip(files, documents, strict=True)), warnings)


def _box(row: object, place: str) -> Box:
    """Return the box in one row of a file."""
    if not isinstance(row, list) or len(row) != len(_ROW):
        raise InputError(f"{place}: a list of {len(_ROW)} values was expected: {', '.join(_ROW)}.")
    box = dict(zip(_ROW[2:], row[2:], strict=True))
    centre = checked(_Centre, box, place)
    return checked_box(box | entries.from_radians(centre.lon, centre.lat, place), place)


def _row(box: Box) -> list[Any]:
    """Return a box as a row of a file. Pixels count from 1."""
    width, height = entries.DATASET_SIZE
    x = min(width, math.floor((box.lon + 180) / 360 * width) + 1)
    y = min(height, math.floor((90 - box.lat) / 180 * height) + 1)
    return [x, y, math.radians(box.lon), math.radians(box.lat), box.fov_x, box.fov_y, box.label]
