"""360VOT's label.json: the one tracked object in each frame, in degrees. Its rotation is clockwise."""

import math
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field

from spheroid.core.errors import InputError
from spheroid.core.io.box_formats import entries
from spheroid.core.io.box_formats.entries import FileName, JsonObject, Number, OutputFiles, checked
from spheroid.core.phrases import counted
from spheroid.core.records.boxes import Box, Dataset

_MAX_TANGENT_FOV = 90.0  # Above this field of view, 360VOT means a patch of longitude and latitude.
_MAX_FOV = 179.9
_ABSENT = {"clon": 0, "clat": 0, "fov_h": 0, "fov_v": 0, "rotation": 0}


class _Name(JsonObject):
    name: FileName


class _Frame(JsonObject):
    rbfov: Any = None
    bfov: Any = None


class _Bfov(JsonObject):
    """A bounding field of view: the centre, the size and the clockwise rotation, in degrees."""

    clon: Number
    clat: Number
    fov_h: Annotated[Number, Field(ge=0, le=360)]
    fov_v: Annotated[Number, Field(ge=0, le=360)]
    rotation: Number = 0.0


def read(content: Any, path: Path, faults: list[str]) -> Dataset:
    """Read one box, or none, for each frame. Bad boxes' messages are added to `faults`."""
    if not isinstance(content, dict):
        raise InputError(f"{path}: not a 360vot file: a JSON object was expected.")
    names = [checked(_Name, {"name": key}, f"{path}: frame {n}").name for n, key in enumerate(content, 1)]
    folder = entries.image_folder(path, names)
    images: dict[Path, list[Box]] = {}
    for name, entry in zip(names, content.values(), strict=True):
        try:
            frame, place = checked(_Frame, entry, f"{path}: {name}"), f"{path}: {name}, box 1"
            if frame.rbfov is None and frame.bfov is None:
                raise InputError(f'{path}: {name}: "rbfov" and "bfov" are both missing.')
            field = checked(_Bfov, frame.rbfov or frame.bfov, place)
            boxes = images.setdefault(entries.absolute(folder / name), [])
            if field.fov_h and field.fov_v:
                fov_x, fov_y = (fov if fov < 180 else _MAX_FOV for fov in (field.fov_h, field.fov_v))
                box = Box(field.clon, field.clat, fov_x, fov_y, 0 - field.rotation)
                boxes.append(entries.checked_box(vars(box), place))
        except InputError as error:
            faults.append(str(error))
    dataset = Dataset(dict(sorted(images.items())))
    outcome = f"Each is read as a box of the same angles, of at most {_MAX_FOV:g}°."
    return replace(dataset, warnings=tuple(_patch_warnings(dataset.boxes, path, outcome)))


def write(dataset: Dataset, path: Path) -> OutputFiles:
    """Return the document that holds each image's box of highest score. A box with no score ranks first."""
    entries.check_distinct((image.name for image in dataset.images), path, "360vot")
    best = {
        image.name: max(boxes, key=lambda box: math.inf if box.score is None else box.score, default=None)
        for image, boxes in dataset.images.items()
    }
    kept = [box for box in best.values() if box]
    warnings = entries.dropped_field_warnings(
        "360vot", kept, label=sum(box.label != Box.label for box in kept)
    )
    if dropped := len(dataset.boxes) - len(kept):
        warnings.insert(
            0, f"360vot holds one box an image: the best score is kept, {counted(dropped, 'box')} left out."
        )
    warnings += _patch_warnings(kept, path, "The angles are written as they are.")
    document = {
        name: {"bfov": _bfov(entries.upright(box)), "rbfov": _bfov(box)}
        if box
        else {"bfov": _ABSENT, "rbfov": _ABSENT}
        for name, box in best.items()
    }
    return OutputFiles({path: document}, warnings)


def _patch_warnings(boxes: list[Box], path: Path, outcome: str) -> list[str]:
    """Return a warning, ending in `outcome`, if any box is so wide that 360VOT defines it differently."""
    wide = sum(max(box.fov_x, box.fov_y) > _MAX_TANGENT_FOV for box in boxes)
    cause = f"over {_MAX_TANGENT_FOV:g}°, where 360VOT means a patch of longitude and latitude"
    return [f"{path}: {counted(wide, 'box')} {cause}. {outcome}"] if wide else []


def _bfov(box: Box) -> dict[str, float]:
    """Return a box as 360VOT's bounding field of view."""
    return dict(zip(_ABSENT, (box.lon, box.lat, box.fov_x, box.fov_y, 0 - box.roll), strict=True))
