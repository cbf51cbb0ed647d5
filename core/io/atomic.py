"""Writing a file so that a failure leaves the earlier one whole."""

import os
import secrets
import shutil
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from spheroid.core.errors import InputError


def check_target(path: Path, inputs: Iterable[Path], suffixes: Sequence[str] = ()) -> None:
    """Refuse, before any work is done, to write over an input, into no folder, or in an unknown format."""
    exists = os.path.exists  # Unlike Path's, it is false for what cannot be reached.
    if exists(path) and any(exists(each) and path.samefile(each) for each in inputs):
        raise InputError(f"{path}: is an input, and would be overwritten. Choose another name.")
    if suffixes and path.suffix.lower() not in suffixes:
        raise InputError(f"{path}: the name must end in one of {', '.join(suffixes)}.")
    if not os.path.isdir(path.resolve().parent):  # noqa: PTH112
        raise InputError(f"{path}: cannot be written: its folder does not exist.")
    if not os.access(path.resolve().parent, os.W_OK):
        raise InputError(f"{path}: cannot be written: its folder is read-only.")
    _check_replaceable(path)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A scratch path with the same suffix, which takes the place of `path` if the block succeeds."""
    target = path.resolve()
    scratch = target.with_name(f".{secrets.token_hex(6)}{path.suffix}")
    try:
        _check_replaceable(path)
        scratch.touch()
        try:
            if target.exists():
                shutil.copymode(target, scratch)  # A private file stays private.
            yield scratch
            with scratch.open("r+b") as written:
                os.fsync(written.fileno())
            scratch.replace(target)
        finally:
            scratch.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"{path}: cannot be written: {error.strerror or error}.") from error


def _check_replaceable(path: Path) -> None:
    """A rename would replace these, where an ordinary write would not."""
    if os.path.exists(path) and not path.is_file():  # noqa: PTH110
        raise InputError(f"{path}: cannot be written: it is a folder, a pipe or a device.")
    if os.access(path, os.F_OK) and not os.access(path, os.W_OK):
        raise InputError(f"{path}: cannot be written: it is read-only.")
