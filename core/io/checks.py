"""The checks that every reader of points shares, and how their failures reach the user."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from spheroid.core.errors import InputError, InputFileError

MAX_POINTS = 50_000_000
"""The most points, or lines of a table, that one file may hold."""


class FileError(Exception):
    """What is wrong with a file, worded to follow its name. `reading` adds the name."""


@contextmanager
def reading(path: Path, kind: str) -> Iterator[None]:
    """Check that `path` is a file with content, and turn any failure to read it into an InputError."""
    try:
        if path.is_dir():
            raise FileError("is a folder, not a file")
        if not path.exists():
            raise FileError("no such file")
        if not path.is_file():
            raise FileError("is a pipe or a device; save its data to a file first")
        if path.stat().st_size == 0:
            raise FileError("is empty")
        yield
    except (InputError, ImportError):
        raise
    except FileError as error:
        raise InputFileError(path, f"{error}.") from error
    except OSError as error:
        raise InputFileError(path, f"cannot be read: {error.strerror or error}.") from error
    except MemoryError as error:
        raise InputFileError(path, "needs more memory than is free, or is damaged.") from error
    except Exception as error:  # Libraries report a damaged file with any exception at all.
        detail = str(error).strip().partition("\n")[0][:160] or type(error).__name__
        raise InputFileError(path, f"is damaged, or is not a valid {kind} file ({detail}).") from error


def check_limit(count: int, what: str = "points") -> None:
    if count > MAX_POINTS:
        raise FileError(f"has more than the limit of {MAX_POINTS:,} {what}; thin it or split it")


def check_count(declared: int, held: int, what: str = "points") -> None:
    """Refuse a header that promises more than the file has room for, before anything is allocated."""
    if not 0 <= declared <= held:
        raise FileError(
            f"is truncated or damaged: its header declares {declared:,} {what}, "
            f"but it holds at most {max(held, 0):,}"
        )
