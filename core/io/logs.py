"""Sensor logs: the samples in a table, and samples as CSV."""

import re
from collections.abc import Callable, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from spheroid.core.errors import InputError
from spheroid.core.io.atomic import replacing
from spheroid.core.io.columns import candidates, choose_columns, clocks, describe, stack
from spheroid.core.io.tables import Column, Table, read_table
from spheroid.core.io.tables.tags import tag_of
from spheroid.core.io.tables.writing import write_csv
from spheroid.core.progress import Progress, silent
from spheroid.core.records.arrays import Floats
from spheroid.core.records.calibrations import Log

_PATTERNS = {"mag": r"^m|mag|compass|^[bh] ?[xyz]$", "acc": "^a(?!ng)|acc"}
"""For the headers of each sensor's columns."""
_SECONDS = {"s|secs?|seconds": 1.0, "ms|millis(econds)?": 1e-3, "[uμ]s|micros(econds)?": 1e-6, "ns": 1e-9}
_SENSOR_WORD = r"(?<![a-z])(magn?|magnet(ometer|ic)|compass|acc(el)?|accelerometer)[xyz]?(?![a-z])"
_SENSOR_COLUMN = re.compile(rf"{_SENSOR_WORD}|^[ma][\W_]?[xyz]$|^[xyz](mag|acc)", re.IGNORECASE)


def is_sensor_log(path: Path, is_sensor_unit: Callable[[str], object]) -> bool:
    """Return whether a table's headers, row tags or file name show that it is a sensor log.

    Only its start is read. `is_sensor_unit` says whether a column's unit is one that sensors report in.
    """
    try:
        with path.open("rb") as stream, TemporaryDirectory() as folder:
            start = Path(folder, "start")
            start.write_bytes(head := stream.read(1 << 16))
            options = candidates(read_table(start, label="mag"), planar=True)
    except (OSError, InputError):  # Reading the whole file will report the cause.
        return False
    tags = [tag_of(line) or "" for line in head.decode(errors="replace").splitlines()[:200]]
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


def read_log(path: Path | str, columns: Sequence[str] | None = None, sensor: str = "magnetometer") -> Log:
    """One sensor's samples from a table: in the `columns` given by header or by number from 1, if any.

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
        *_time(table, chosen),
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
    """Samples `(N, D)`, raw or calibrated, as a CSV file that `read_log` reads back."""
    columns = {} if time is None else {_title("time", time_unit): time}
    columns |= {_title(axis, unit): values for axis, values in zip("xyz", samples.T, strict=False)}
    if inlier_probability is not None:
        columns["inlier_probability"] = inlier_probability.astype(np.float64).round(4)
    with replacing(Path(path), progress) as scratch:
        write_csv(scratch, columns, progress)


def _title(name: str, unit: str) -> str:
    return f"{name} ({unit})" if re.fullmatch(r"[\w./^ °]+", unit) else name


def _time(table: Table, sensor: Sequence[Column]) -> tuple[Floats | None, str]:
    found = [column for column in clocks(table) if column not in sensor]
    for column in found:
        title = re.sub(r"[\W_]+", " ", f"{column.name} {column.unit}".casefold())
        for names, seconds in _SECONDS.items():
            if re.search(rf"\b(?:{names})\b", title):
                return (column.values - column.values[0]) * seconds, "s"
    return (found[0].values - found[0].values[0] if found else None), ""
