"""What a model's JSON says of it: all that is needed, beside the weights, to run it."""

import json
from pathlib import Path
from typing import Annotated, Any, TypeVar

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from spheroid.core.detection.gldl.options import MOST_CLASSES, Backbone, Width
from spheroid.core.errors import InputError

VERSION = 1


class Versioned(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False)

    version: int = VERSION


_T = TypeVar("_T", bound=Versioned)


class Settings(Versioned):
    labels: Annotated[tuple[str, ...], Field(min_length=1, max_length=MOST_CLASSES)]
    backbone: Backbone
    width: Width
    rolled: bool
    """Whether any box that it learnt from had roll. If none had, its own boxes have none."""
    tilt: Annotated[int, Field(ge=0, le=180)]
    """How far training tilted the panoramas, in degrees."""
    sure_score: Annotated[float, Field(ge=0, le=1)] = 0.3
    """The lowest score that gave the best boxes in validation."""
    training: dict[str, Any] = {}
    """How it was made and how well it did, for people to read."""


def parse(kind: type[_T], text: str | bytes, path: Path) -> _T:
    try:
        content = json.loads(text)
        version = content["version"]
        if version > VERSION:
            raise InputError(
                f"{path}: is of version {version}, and this Spheroid reads {VERSION}. Update Spheroid."
            )
        return kind.model_validate(content)
    except InputError:  # It is a ValueError, but already names its cause.
        raise
    except ValidationError as error:
        fault = error.errors()[0]
        raise InputError(f'{path}: is damaged at "{fault["loc"][0]}": {fault["msg"]}.') from error
    except (ValueError, KeyError, TypeError, RecursionError) as error:
        raise InputError(f"{path}: is damaged: it is not JSON with a version number.") from error
