"""A training's options with every automatic choice made, from the data and the device."""

import math
from contextlib import suppress
from statistics import median
from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field

from spheroid.core.detection.gldl.data import Images, Reader, objects_of
from spheroid.core.detection.gldl.options import WIDTHS, Assignment, Backbone, Loss, TrainOptions, Width
from spheroid.core.errors import InputError
from spheroid.core.io.box_formats.entries import least_roll

_RESNET_MINUTES = 30  # In less, a CPU shows a ResNet too few images.
_EPOCHS = 60
_FEWEST_STEPS = 2000
_DONORS = 4
_SAMPLES = 10
_UPRIGHT_ROLL = 5.0
_UPRIGHT_TILT = 10


class Recipe(BaseModel):
    """One of `minutes` and `steps` is set."""

    model_config = ConfigDict(frozen=True)

    minutes: Annotated[float, Field(gt=0)] | None
    steps: Annotated[int, Field(gt=0)] | None
    backbone: Backbone
    assignment: Assignment
    loss: Loss
    pretrained: bool
    width: Width
    batch: Annotated[int, Field(gt=0)]
    tilt: int
    paste: int
    mirror: bool
    validation: float
    seed: int


def choose_recipe(options: TrainOptions, images: Images, read: Reader, device: str, processes: int) -> Recipe:
    """`device` is a kind of device: cpu, cuda or mps."""
    backbone = options.backbone
    if backbone == "auto":
        on_cpu = "resnet18" if (options.minutes or 0) >= _RESNET_MINUTES else "tiny"
        backbone = {"cuda": "resnet50", "mps": "resnet18"}.get(device, on_cpu)
    width = options.width or _native_width(images, read, 512 if device == "cpu" else 1024)
    batch = options.batch or (8 if device == "cuda" else 4)
    steps = max(_FEWEST_STEPS, math.ceil(_EPOCHS * len(images) / (batch * processes)))
    chosen = {
        "steps": None if options.minutes else options.steps or steps,
        "backbone": backbone,
        "pretrained": options.pretrained and backbone != "tiny",
        "width": _rounded_up(width),
        "batch": batch,
        "paste": (_DONORS if backbone == "tiny" else 0) if options.paste is None else options.paste,
        "tilt": _tilt(images) if options.tilt is None else options.tilt,
    }
    return Recipe.model_validate(vars(options) | chosen)


def continued(recipe: Recipe, options: TrainOptions) -> Recipe:
    """The recipe of a stopped training. Only its length can change, and other options need no repeating."""
    given, defaults = vars(options), vars(TrainOptions())
    if options.width:
        given = given | {"width": _rounded_up(options.width)}
    for name, value in recipe:
        if name not in ("minutes", "steps") and given[name] not in (value, defaults[name]):
            raise InputError(f"its training began with {name} {value}, which cannot change to {given[name]}")
    if options.minutes or options.steps:
        return recipe.model_copy(update={"minutes": options.minutes, "steps": options.steps})
    return recipe


def _rounded_up(width: int) -> int:
    return int(next(each for each in WIDTHS if each >= width))


def _native_width(images: Images, read: Reader, most: int) -> int:
    """That of the widest of a few, from all through the list."""
    widest = int(WIDTHS[0])
    for path in list(images)[:: len(images) // _SAMPLES + 1]:
        with suppress(InputError):  # It is listed with the other faults.
            widest = max(widest, read(path, most).shape[1])
        if widest >= most:
            return most
    return widest


def _tilt(images: Images) -> int:
    """Where most boxes stand upright, so do their objects, and gravity is a cue that is worth keeping."""
    rolls = [abs(least_roll(box).roll) for box in objects_of(images) if math.isfinite(box.roll)]
    return 180 if rolls and median(rolls) > _UPRIGHT_ROLL else _UPRIGHT_TILT
