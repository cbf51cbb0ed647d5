"""Writing a file so that a failure leaves the earlier one whole."""

import os
import secrets
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from spheroid.core.errors import InputError


def check_target(path: Path, inputs: Iterable[Path], suffixes: Sequence[str] = ()) -> None:
    """Refuse, before any work is done, to write over an input, into no folder, or in an unknown format."""
    if path.exists() and any(each.exists() and path.samefile(each) for each in inputs):
        raise InputError(f"{path}: is an input, and would be overwritten. Choose another name.")
    if suffixes and path.suffix.lower() not in suffixes:
        raise InputError(f"{path}: the name must end in one of {', '.join(suffixes)}.")
    if not path.resolve().parent.is_dir():
        raise InputError(f"{path}: cannot be written: its folder does not exist.")


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A scratch path with the same suffix, which takes the place of `path` if the block succeeds."""
    target = path.resolve()
    scratch = target.with_name(f".{secrets.token_hex(6)}{path.suffix}")
    try:
        scratch.touch()
        try:
            yield scratch
            with scratch.open("r+b") as written:
                os.fsync(written.fileno())
            scratch.replace(target)
        finally:
            scratch.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"{path}: cannot be written: {error.strerror or error}.") from error
