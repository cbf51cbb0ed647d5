"""The files of a model's folder, and what may be written there."""

import os
from pathlib import Path

from spheroid.core.errors import InputError

SETTINGS = "detector.json"
WEIGHTS = "detector.safetensors"
CHECKPOINT = "checkpoint.safetensors"


def is_trained_model(folder: str | Path) -> bool:
    """Whether training wrote to this folder, even if it did not finish. Any text may be asked about."""
    return _holds(folder, SETTINGS) or has_checkpoint(folder)


def has_checkpoint(folder: str | Path) -> bool:
    """Whether the folder holds a training that can be resumed."""
    return _holds(folder, CHECKPOINT)


def check_output(folder: Path, *, overwrite: bool, resume: bool) -> None:
    """Refuses, before any work is done, a folder that cannot be written or whose content would be lost."""
    if resume and overwrite:
        raise InputError("Give either --resume or --overwrite, not both.")
    nearest = next(each for each in (folder, *folder.absolute().parents) if os.path.lexists(each))
    if not os.path.isdir(nearest):
        raise InputError(f"{nearest}: is not a folder, and a model is a folder of files.")
    if not os.access(nearest, os.W_OK | os.X_OK):
        raise InputError(f"{folder}: cannot be written: {nearest} is read-only.")
    if resume and not has_checkpoint(folder):
        cause = "its training is finished" if is_trained_model(folder) else "it holds no checkpoint"
        raise InputError(f"{folder}: there is nothing to resume: {cause}.")
    if resume or overwrite:
        return
    if has_checkpoint(folder):
        raise InputError(
            f"{folder}: holds an unfinished training. Add --resume to go on, or --overwrite to start again."
        )
    if _holds(folder, SETTINGS) or _holds(folder, WEIGHTS):
        raise InputError(f"{folder}: already holds a model. Choose another folder, or add --overwrite.")
    if _holds(folder, "config.json"):
        raise InputError(f"{folder}: holds another kind of model, which this one would hide.")


def _holds(folder: str | Path, name: str) -> bool:
    return bool(str(folder)) and os.path.isfile(os.path.expanduser(Path(folder, name)))  # noqa: PTH111
