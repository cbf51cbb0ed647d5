"""Where an unfinished training stands. Free of torch."""

import hashlib
from pathlib import Path

from safetensors import safe_open

from spheroid.core.detection.gldl.data import Images
from spheroid.core.detection.gldl.folder import CHECKPOINT
from spheroid.core.detection.gldl.recipe import Recipe
from spheroid.core.detection.gldl.settings import Versioned, parse
from spheroid.core.io.checks import reading


class State(Versioned):
    recipe: Recipe
    labels: tuple[str, ...]
    images: str
    """The `fingerprint` of the images, on which the split depends."""
    step: int = 0
    share: float = 0.0
    """Of the schedule, from 0 to 1."""
    seconds: float = 0.0


def read_state(folder: Path) -> State:
    path = Path(folder, CHECKPOINT)
    with reading(path, "checkpoint"), safe_open(path, "numpy") as file:
        return parse(State, file.metadata()["state"], path)


def fingerprint(images: Images) -> str:
    """By name alone, so that the data may move and boxes may be corrected."""
    return hashlib.sha256(ascii([Path(path).name for path in images]).encode()).hexdigest()
