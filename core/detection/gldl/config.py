"""Resolving a training's automatic options, from the data and the device."""

import math
from contextlib import suppress
from statistics import median
from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field

from spheroid.core.detection.gldl.data import Images, Reader, non_crowd_boxes
from spheroid.core.detection.gldl.options import WIDTHS, Assignment, Backbone, Loss, TrainOptions, Width
from spheroid.core.errors import InputError
from spheroid.core.io.box_formats.entries import with_least_roll

_MIN_CPU_RESNET_MINUTES = 30  # In less, a ResNet on a CPU sees too few images.
_MAX_FROZEN_IMAGES = 500  # More are enough to train a backbone, and their features would take gigabytes.
_EXTRA_VIEWS = 12
STEPS_PER_VIEW = 4
"""With a frozen backbone, the steps after which the features of one more view are computed."""
_MIN_FROZEN_STEPS = 300
_PATCH_DEGREES = 360 / 64  # at a width of 1024
_EPOCHS = 60
_MIN_STEPS = 2000
_PASTED_IMAGES = 4
_WIDTH_SAMPLES = 10
_MAX_UPRIGHT_ROLL = 5.0
_UPRIGHT_TILT = 10


class TrainConfig(BaseModel):
    """`TrainOptions` with every automatic choice resolved. Exactly one of `minutes` and `steps` is set."""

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


def resolve_config(
    options: TrainOptions, images: Images, read: Reader, device_type: str, world_size: int
) -> TrainConfig:
    """Fill in the automatic options, for training in `world_size` processes on cpu, cuda or mps."""
    tilt = _default_tilt(images) if options.tilt is None else options.tilt
    backbone = options.backbone
    if backbone == "auto":
        on_cpu = "resnet18" if (options.minutes or 0) >= _MIN_CPU_RESNET_MINUTES else "tiny"
        backbone = {"cuda": "resnet50", "mps": "resnet18"}.get(device_type, on_cpu)
        # A few cached views of each image cannot show its objects at every roll.
        if options.pretrained and tilt < 90 and len(images) <= _MAX_FROZEN_IMAGES:
            backbone = "dinov2"
    max_width = _frozen_width(images) if backbone == "dinov2" else 512 if device_type == "cpu" else 1024
    width = options.width or _native_width(images, read, max_width)
    batch = options.batch or (8 if device_type == "cuda" else 4)
    steps = max(_MIN_STEPS, math.ceil(_EPOCHS * len(images) / (batch * world_size)))
    if backbone == "dinov2":
        steps = max(_MIN_FROZEN_STEPS, 3 * STEPS_PER_VIEW * cached_views(len(images)))
    resolved = {
        "steps": None if options.minutes else options.steps or steps,
        "backbone": backbone,
        "pretrained": options.pretrained and backbone != "tiny",
        "width": _round_up_width(width),
        "batch": batch,
        "paste": (_PASTED_IMAGES if backbone == "tiny" else 0) if options.paste is None else options.paste,
        "tilt": tilt,
    }
    return TrainConfig.model_validate(vars(options) | resolved)


def resumed_config(saved: TrainConfig, options: TrainOptions) -> TrainConfig:
    """Return a checkpoint's config with the minutes or steps of `options`, if it has any.

    Raise InputError if another option is neither its default nor the saved value.
    """
    given, defaults = vars(options), vars(TrainOptions())
    if options.width:
        given = given | {"width": _round_up_width(options.width)}
    for name, value in saved:
        if name not in ("minutes", "steps") and given[name] not in (value, defaults[name]):
            raise InputError(
                f"The training cannot be resumed with {name} {given[name]}: it began with {name} {value}."
            )
    if options.minutes or options.steps:
        return saved.model_copy(update={"minutes": options.minutes, "steps": options.steps})
    return saved


def cached_views(images: int) -> int:
    """Return how many augmented views of this many images a frozen backbone's features are computed for."""
    return images + _EXTRA_VIEWS


def _frozen_width(images: Images) -> int:
    """Return 1024, or 2048 if a quarter of the boxes would be narrower than a patch at that width."""
    sides = sorted(min(box.fov_x, box.fov_y) for box in non_crowd_boxes(images))
    return 2048 if sides and sides[len(sides) // 4] < _PATCH_DEGREES else 1024


def _round_up_width(width: int) -> int:
    """Return the smallest supported input width that is at least `width`."""
    return int(next(each for each in WIDTHS if each >= width))


def _native_width(images: Images, read: Reader, max_width: int) -> int:
    """Return the largest width in pixels among about ten evenly spaced images, at most `max_width`."""
    widest = int(WIDTHS[0])
    for path in list(images)[:: len(images) // _WIDTH_SAMPLES + 1]:
        with suppress(InputError):  # Unreadable images are reported together, when all are read.
            widest = max(widest, read(path, max_width).shape[1])
        if widest >= max_width:
            return max_width
    return widest


def _default_tilt(images: Images) -> int:
    """Return the tilt of augmentation in degrees: small if most boxes are upright, and otherwise 180.

    Upright boxes suggest upright objects, whose orientation is a cue that large tilts would destroy.
    """
    rolls = [abs(with_least_roll(box).roll) for box in non_crowd_boxes(images) if math.isfinite(box.roll)]
    return 180 if rolls and median(rolls) > _MAX_UPRIGHT_ROLL else _UPRIGHT_TILT
