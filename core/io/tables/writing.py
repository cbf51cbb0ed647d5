"""Writing columns of numbers as a CSV file."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from spheroid.core.progress import Progress

_BATCH = 50_000


def write_csv(path: Path, columns: Mapping[str, NDArray[Any]], progress: Progress) -> None:
    """Write columns `(N,)` under their titles, with the fewest digits that read back exactly.

    The titles must need no quotes.
    """
    from pydantic_core import to_json

    count = len(next(iter(columns.values())))
    with path.open("wb") as stream:
        stream.write(",".join(columns).encode() + b"\n")
        for start in range(0, count, _BATCH):
            progress(start / count, "Writing rows")
            rows = zip(*(column[start : start + _BATCH].tolist() for column in columns.values()), strict=True)
            # pydantic's JSON prints floats several times as fast as Python, and is CSV without its brackets.
            stream.write(to_json(list(rows))[2:-2].replace(b"],[", b"\n") + b"\n")
