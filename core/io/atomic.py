"""Writing a file so that a failure leaves the earlier one whole."""

import os
import secrets
import shutil
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from spheroid.core.errors import InputError
from spheroid.core.progress import Progress, silent


def check_target(path: Path, inputs: Iterable[Path], suffixes: Sequence[str] = ()) -> None:
    """Refuse, before any work is done, to write over an input, into no folder, or in an unknown format."""
    if os.path.exists(path) and any(os.path.exists(each) and path.samefile(each) for each in inputs):
        raise InputError(f"{path}: is an input, and would be overwritten. Choose another name.")
    if suffixes and path.suffix.lower() not in suffixes:
        raise InputError(f"{path}: the name must end in one of {', '.join(suffixes)}.")
    if not os.path.isdir(path.resolve().parent):
        raise InputError(f"{path}: cannot be written: its folder does not exist.")
    if not os.access(path.resolve().parent, os.W_OK):
        raise InputError(f"{path}: cannot be written: its folder is read-only.")
    _check_replaceable(path)


@contextmanager
def replacing(path: Path, progress: Progress = silent) -> Iterator[Path]:
    """A scratch path that takes the place of `path` if the block succeeds.

    It has the same suffix, in the lower case that libraries expect.
    `progress` has a last chance to cancel, once all is written.
    """
    target = path.resolve()
    scratch = target.with_name(f"{_scratch_prefix(os.getpid())}{secrets.token_hex(6)}{path.suffix.lower()}")
    try:
        _check_replaceable(path)
        scratch.touch()
        try:
            if target.exists():
                shutil.copymode(target, scratch)  # A private file stays private.
            yield scratch
            with scratch.open("r+b") as written:
                os.fsync(written.fileno())
            progress(1, "Saving")
            scratch.replace(target)
        finally:
            scratch.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"{path}: cannot be written: {error.strerror or error}.") from error


def remove_scratch(folder: Path, pid: int) -> None:
    """Clear away what a process was writing in `folder` when it was killed."""
    with suppress(OSError):
        for scratch in folder.glob(f"{_scratch_prefix(pid)}*"):
            scratch.unlink()


def _scratch_prefix(pid: int) -> str:
    return f".spheroid-{pid}-"


def _check_replaceable(path: Path) -> None:
    """A rename would replace these, where an ordinary write would not."""
    if os.path.exists(path) and not path.is_file():
        raise InputError(f"{path}: cannot be written: it is a folder, a pipe or a device.")
    if os.path.exists(path) and not os.access(path, os.W_OK):
        raise InputError(f"{path}: cannot be written: it is read-only.")
