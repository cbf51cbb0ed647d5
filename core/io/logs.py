"""Reading sensor logs from tables, and writing samples as CSV."""

import re
from collections.abc import Callable, Sequence
from itertools import islice
from pathlib import Path

import numpy as np

from spheroid.core.errors import InputError, InputFileError
from spheroid.core.io.atomic import replacing
from spheroid.core.io.columns import candidates, choose_columns, counter_columns, describe, stack
from spheroid.core.io.streams import open_text
from spheroid.core.io.tables import Column, Table, read_table, table_as_text
from spheroid.core.io.tables.tags import tag_of
from spheroid.core.io.tables.writing import write_csv
from spheroid.core.progress import Progress, silent
from spheroid.core.records.arrays import Floats
from spheroid.core.records.calibrations import Log

SAMPLE_SUFFIXES = (".csv",)
"""The suffixes that `write_samples` accepts."""
_PATTERNS = {"mag": r"^m|mag|compass|^[bh] ?[xyz]$", "acc": "^a(?!ng)|acc"}
"""The pattern that each sensor's column names match."""
_START_BYTES = 1 << 17
_SECONDS = {"s|secs?|seconds": 1.0, "ms|millis(econds)?": 1e-3, "[uμ]s|micros(econds)?": 1e-6, "ns": 1e-9}
_SENSOR_WORD = r"(?<![a-z])(magn?|magnet(ometer|ic)|compass|acc(el)?|accelerometer)[xyz]?(?![a-z])"
_SENSOR_COLUMN = re.compile(rf"{_SENSOR_WORD}|^[ma][\W_]?[xyz]$|^[xyz](mag|acc)", re.IGNORECASE)


def is_sensor_log(path: Path, is_sensor_unit: Callable[[str], object]) -> bool:
    """Return whether a table's headers, row tags or file name show that it is a sensor log.

    Only its start is read. `is_sensor_unit` says whether a column's unit is one that sensors report in.
    """
    try:
        with table_as_text(path, "mag", _START_BYTES) as (start, _), open_text(start) as text:
            options = candidates(read_table(start, label="mag"), planar=True)
            tags = [tag_of(line) or "" for line in islice(text, 200)]
    except InputError:  # Reading the whole file will report the cause.
        return False
    is_tagged = 10 * sum(bool(_SENSOR_COLUMN.search(tag)) for tag in tags) > len(tags)
    if is_tagged or (options and all(len(option) == 2 for option in options)):
        return True
    others = [
        option
        for option in options
        if not all(is_sensor_unit(column.unit) or _SENSOR_COLUMN.search(column.name) for column in option)
    ]
    has_positions = any(option[0].name.casefold() == "x" for option in others)
    words = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", path.stem).lower()
    return (len(others) < len(options) and not has_positions) or bool(re.search(_SENSOR_WORD, words))


@np.errstate(all="ignore")  # Differences of huge or infinite values overflow, harmlessly.
def read_log(path: Path | str, columns: Sequence[str] | None = None, sensor: str = "magnetometer") -> Log:
    """Read one sensor's samples from a table, from the `columns` given by name or number from 1, if any.

    Where the file has several sensors, `sensor` is "magnetometer", "accelerometer", or a word from the right
    headers or row labels. Raises `AmbiguousColumnsError`, with the candidates, where that leaves a choice.
    """
    word = sensor.strip().casefold()
    if len(word) >= 3 and ("magnetometer".startswith(word) or "accelerometer".startswith(word)):
        word = word[:3]
    table = read_table(path, label=word)
    pattern = _PATTERNS.get(word) or re.sub(r"[\W_]+", " ?", word)
    chosen = choose_columns(table, columns, prefer=pattern, planar=True)
    units = {column.unit.casefold(): column.unit for column in chosen if column.unit}
    return Log(
        stack(chosen),
        tuple(column.number for column in chosen),
        tuple(column.name for column in chosen),
        next(iter(units.values())) if len(units) == 1 else "",
        *_elapsed_time(table, chosen),
        notes=describe(table, chosen),
        skipped=table.skipped,
    )


def write_samples(
    path: Path | str,
    samples: Floats,
    *,
    unit: str = "",
    time: Floats | None = None,
    time_unit: str = "",
    inlier_probability: Floats | None = None,
    progress: Progress = silent,
) -> None:
    """Write samples `(N, D)`, raw or calibrated, as a CSV file that `read_log` reads back."""
    path = Path(path)
    if path.suffix.lower() not in SAMPLE_SUFFIXES:
        raise InputFileError(path, f"to hold samples, the name must end in {' or '.join(SAMPLE_SUFFIXES)}.")
    columns = {} if time is None else {_title("time", time_unit): time}
    columns |= {_title(axis, unit): values for axis, values in zip("xyz", samples.T, strict=False)}
    if inlier_probability is not None:
        columns["inlier_probability"] = inlier_probability.astype(np.float64).round(4)
    with replacing(path, progress) as scratch:
        write_csv(scratch, columns, progress)


def _title(name: str, unit: str) -> str:
    """Return the CSV title "name (unit)", or the name alone if the unit is empty or would need quotes."""
    return f"{name} ({unit})" if re.fullmatch(r"[\w./^ °]+", unit) else name


def _elapsed_time(table: Table, sensor: Sequence[Column]) -> tuple[Floats | None, str]:
    """Return the time `(N,)` since the first row, or None, and its unit: "s", or "" if it is unknown.

    The `sensor`'s own columns are not considered.
    """
    found = [column for column in counter_columns(table) if column not in sensor]
    for column in found:
        title = re.sub(r"[\W_]+", " ", f"{column.name} {column.unit}".casefold())
        for names, seconds in _SECONDS.items():
            if re.search(rf"\b(?:{names})\b", title):
                return (column.values - column.values[0]) * seconds, "s"
    return (found[0].values - found[0].values[0] if found else None), ""
