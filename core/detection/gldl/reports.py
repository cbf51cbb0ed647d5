"""What training tells its caller, on the way and at the end."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Report:
    """Sent for each image that is read, each step, and each validation."""

    fraction: float
    """The share of the training that is done, from 0 to 1."""
    message: str
    step: int = 0
    loss: float | None = None
    """The mean since the last report that had one. A few reports a second do."""
    ap50: float | None = None
    """From 0 to 1, as is `ap`. Only the report that ends a validation has them."""
    ap: float | None = None
    seconds_left: float | None = None
    note: bool = False
    """The message is worth keeping: it tells what was chosen, or what may surprise."""


Reporter = Callable[[Report], None]
"""It cancels the training by raising, which first saves a checkpoint."""


@dataclass(frozen=True)
class Summary:
    """A finished training. With no `validation_images`, AP is that of images which it trained on."""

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
