"""A training's progress reports, and its final summary."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Report:
    """A progress report, sent for each image that is read, each step, and each validation."""

    fraction: float
    """The fraction of the training that is done, from 0 to 1."""
    message: str
    step: int = 0
    loss: float | None = None
    """The mean loss since the last report that had one. Only a few reports a second have it."""
    ap50: float | None = None
    """From 0 to 1, as is `ap`. Only the report that ends a validation has them."""
    ap: float | None = None
    seconds_left: float | None = None
    note: bool = False
    """Whether the message should stay visible, such as one that names the automatic choices."""


Reporter = Callable[[Report], None]
"""A callback for reports. If it raises CancelledError, the training saves a checkpoint and stops."""


@dataclass(frozen=True)
class Summary:
    """The result of a finished training. With no `validation_images`, AP is measured on training images."""

    model: Path
    labels: tuple[str, ...]
    backbone: str
    steps: int
    seconds: float
    training_images: int
    validation_images: int
    ap: float
    ap50: float
    ap75: float
    ap50_per_class: dict[str, float]
    warnings: tuple[str, ...]
