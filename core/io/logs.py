"""Reading sensor logs from tables and flight logs, and writing samples as CSV."""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from pathlib import Path

import numpy as np

from spheroid.core.errors import InputError, InputFileError
from spheroid.core.io.atomic import replacing
from spheroid.core.io.columns import (
    AmbiguousColumnsError,
    Columns,
    candidates,
    choose_columns,
    counter_columns,
    describe,
    stack,
)
from spheroid.core.io.flight_logs import flight_log_format, read_flight_log
from spheroid.core.io.sensors import differ_by_number, number_in, split_by_instance
from spheroid.core.io.streams import open_text
from spheroid.core.io.tables import Column, Table, read_table, table_as_text
from spheroid.core.io.tables.tags import SeveralSensorsError, tag_of
from spheroid.core.io.tables.writing import write_csv
from spheroid.core.progress import Progress, silent
from spheroid.core.records.arrays import Floats
from spheroid.core.records.calibrations import Log, SensorKind
from spheroid.core.records.counts import as_signed, unwrapping_note, wrapped_bits

SAMPLE_SUFFIXES = (".csv",)
"""The suffixes that `write_samples` accepts."""
_PATTERNS = {"mag": r"^m|mag|compass|^[bh] ?[xyz]$", "acc": "^a(?!ng)|acc"}
"""The pattern that each sensor's column names match."""
_KINDS: tuple[SensorKind, ...] = ("magnetometer", "accelerometer")
_ROS_UNITS = {"magnetic_field.x": "T", "linear_acceleration.x": "m/s^2"}
_START_BYTES = 1 << 17
_SECONDS = {"s|secs?|seconds": 1.0, "ms|millis(econds)?": 1e-3, "[uμ]s|micros(econds)?": 1e-6, "ns": 1e-9}
_SENSOR_WORD = r"(?<![a-z])(magn?|magnet(ometer|ic)|compass|acc(el)?|accelerometer)[xyz]?(?![a-z])"
_SENSOR_COLUMN = re.compile(rf"{_SENSOR_WORD}|^[ma][\W_]?[xyz]$|^[xyz](mag|acc)", re.IGNORECASE)


def is_sensor_log(path: Path, is_sensor_unit: Callable[[str], object]) -> bool:
    """Return whether a file is a flight log, or a table whose headers, row tags or name show a sensor.

    Only its start is read. `is_sensor_unit` says whether a column's unit is one that sensors report in.
    """
    if flight_log_format(path):
        return True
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


def read_log(path: Path | str, columns: Sequence[str] | None = None, sensor: str = "magnetometer") -> Log:
    """Return the one sensor that `read_logs` finds. Raises InputError if there are several."""
    logs = read_logs(path, columns, sensor)
    if len(logs) > 1:
        cause = f"holds several sensors: {_listed(logs)}."
        raise InputFileError(Path(path), cause, f"Name one, as in --sensor {logs[0].sensor.name}.")
    return logs[0]


def read_logs(
    path: Path | str,
    columns: Sequence[str] | None = None,
    sensor: str = "magnetometer",
    progress: Progress = silent,
) -> list[Log]:
    """Read each sensor of one kind from a flight log, a ROS bag or a table.

    `sensor` is "magnetometer" or "accelerometer"; one of them, such as "mag2"; or a word from the right
    headers, row labels or topic. `columns` are a table's x, y and z, by name or number from 1. Raises
    `AmbiguousColumnsError`, with the candidates, where that leaves a choice.
    """
    path, word = Path(path), sensor.strip().casefold()
    stem, number = re.findall(r"(?s)^(.*?)[ _]?(\d?)$", word)[0]
    kind = next((kind for kind in _KINDS if len(stem) >= 3 and kind.startswith(stem)), None)
    kind = "magnetometer" if stem == "compass" and number else kind
    name = f"{kind[:3]}{number}" if kind else word
    if flight_format := flight_log_format(path):
        if columns is not None:
            raise InputFileError(path, "is a flight log, which has no columns.", "Choose with --sensor.")
        logs = read_flight_log(path, flight_format, kind or "magnetometer", progress)
    elif kind and not number:
        logs = _read_tables(path, columns, name)
    else:
        logs = []
        with suppress(InputError):  # The word may still pick one of a table's sets of columns.
            logs = _read_tables(path, columns, kind[:3]) if kind else []
        if name not in (log.sensor.name for log in logs):
            picked = _read_tables(path, columns, word)
            said = re.sub(r"[\W_]+", "", " ".join([*picked[0].names, *picked[0].notes]).casefold())
            if not logs or re.sub(r"[\W_]+", "", word) in said:
                return picked
    if kind and not number:
        return logs
    named = [log for log in logs if name in (log.sensor.name, log.sensor.label.casefold())]
    if not (named := named or [log for log in logs if not kind and word in log.sensor.label.casefold()]):
        raise InputFileError(path, f"has no sensor {sensor!r}, only {_listed(logs)}.")
    return named


def _listed(logs: Sequence[Log]) -> str:
    return ", ".join(str(log.sensor) for log in logs)


@np.errstate(all="ignore")  # Differences of huge or infinite values overflow, harmlessly.
def _read_tables(path: Path, columns: Sequence[str] | None, word: str) -> list[Log]:
    """Return each sensor of a table whose row labels or headers match `word`, named in order."""
    pattern = _PATTERNS.get(word) or re.sub(r"[\W_]+", " ?", word)
    try:
        tables = {"": read_table(path, label=word)}
    except InputFileError as error:
        labels = error.__cause__.names if isinstance(error.__cause__, SeveralSensorsError) else []
        if not differ_by_number(labels, pattern):
            raise
        tables = {label: read_table(path, label=label) for label in labels}
    found = [
        (label or chosen[0].name, log)
        for label, table in tables.items()
        for chosen in _sets_of_columns(table, columns, pattern)
        for log in split_by_instance(_log_of(table, chosen), table, chosen)
    ]
    # Sensors that the file numbers keep their numbers, so that "mag1" beside "mag0" is what it seems.
    numbers = [1 if (number := number_in(label)) is None else number for label, _ in found]
    is_numbered = len(set(numbers)) == len(numbers) and not found[0][1].sensor.label
    numbers = numbers if is_numbered else list(range(1, len(found) + 1))
    logs = []
    for number, (_, log) in sorted(zip(numbers, found, strict=True), key=lambda pair: pair[0]):
        kind = _kind_of(log, word)
        slot = number - min(*numbers, 1) if is_numbered else log.sensor.slot
        name = f"{(kind or 'magnetometer')[:3]}{number}"
        logs.append(_unwrapped(replace(log, sensor=replace(log.sensor, name=name, kind=kind, slot=slot))))
    return logs


def _sets_of_columns(table: Table, columns: Sequence[str] | None, pattern: str) -> list[Columns]:
    """Return the chosen x, y and z, or every candidate if their names differ only by a sensor's number."""
    try:
        return [choose_columns(table, columns, prefer=pattern, planar=True)]
    except AmbiguousColumnsError as error:
        options = [choose_columns(table, each, planar=True) for each in error.candidates]
        if differ_by_number([option[0].name for option in options], pattern):
            return options
        raise


def _log_of(table: Table, chosen: Columns) -> Log:
    """Return the `Log` of all the rows of the `chosen` columns."""
    units = {column.unit.casefold(): column.unit for column in chosen if column.unit}
    implied = next((unit for field, unit in _ROS_UNITS.items() if chosen[0].name.endswith(field)), "")
    return Log(
        stack(chosen),
        tuple(column.number for column in chosen),
        tuple(column.name for column in chosen),
        next(iter(units.values())) if len(units) == 1 else "" if units else implied,
        *_elapsed_time(table, chosen),
        notes=describe(table, chosen),
        skipped=table.skipped,
    )


def _kind_of(log: Log, word: str) -> SensorKind | None:
    """Return the kind of sensor that the headers name, or else an accelerometer if `word` asks for one."""
    named = (kind for kind in _KINDS if re.search(_PATTERNS[kind[:3]], log.names[0].casefold()))
    return next(named, "accelerometer" if word.startswith("acc") else None)


def _unwrapped(log: Log) -> Log:
    """Return `log` as signed counts, with a note, if it has them as unsigned."""
    if bits := wrapped_bits(log.samples):
        return replace(log, samples=as_signed(log.samples, bits), notes=(*log.notes, unwrapping_note(bits)))
    return log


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
    stamps = {column.name.rpartition("stamp.")[2]: column.values for column in table.columns}
    for whole, part in ("secs", "nsecs"), ("sec", "nanosec"):  # A ROS message's header.
        if whole in stamps and part in stamps:
            return stamps[whole] - stamps[whole][0] + (stamps[part] - stamps[part][0]) * 1e-9, "s"
    for column in found:
        words = re.sub(r"(?<=Time)(?=[UM]S)", " ", column.name)
        title = re.sub(r"[\W_]+", " ", f"{words} {column.unit}".casefold())
        for names, seconds in _SECONDS.items():
            if re.search(rf"\b(?:{names})\b", title):
                return (column.values - column.values[0]) * seconds, "s"
    return (found[0].values - found[0].values[0] if found else None), ""
