"""Telling apart the sensors of one table: by a column of instances, or by numbers in their names."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from spheroid.core.io.columns import Columns, stack
from spheroid.core.io.flight_logs.compass import uncorrected
from spheroid.core.io.flight_logs.series import Parameters
from spheroid.core.io.tables import DEVICE_TITLE, Table
from spheroid.core.records.calibrations import Log

_MAX_SENSORS = 8
_MIN_DEVICE_ID = 256
"""A smaller number in a column of devices is an instance or a bus address."""


def split_by_instance(log: Log, table: Table, chosen: Columns) -> list[Log]:
    """Return a `Log` for each value in the column of instances or devices; without one, just `log`."""
    title, values = _instances(table, chosen)
    logs = []
    found, first_rows = np.unique(values[values == values], return_index=True)
    is_numbered = values.dtype.kind == "f" and found.max(initial=0) < _MAX_SENSORS
    for position, value in enumerate(found if is_numbered else found[np.argsort(first_rows)]):
        rows = values == value
        text = value if isinstance(value, str) else f"{value:.0f}"
        # Autopilots count instances from 0, even where a log holds only the second.
        slot = (
            int(value - (found[0] > 0 and _field(title) not in ("i", "instance")))
            if is_numbered
            else position
        )
        is_device = not isinstance(value, str) and value >= _MIN_DEVICE_ID and "dev" in title.casefold()
        sensor = replace(
            log.sensor, label=f"{title} = {text}", slot=slot, device_id=int(value) if is_device else None
        )
        part = replace(
            log, samples=log.samples[rows], time=None if log.time is None else log.time[rows], sensor=sensor
        )
        logs.append(_as_autopilots(part if title else log, table, rows))
    return logs


def differ_by_number(names: Sequence[str], pattern: str) -> bool:
    """Return whether `names` all match `pattern`, and differ in nothing but a number, as MAG and MAG2 do."""
    stems = {re.sub(r"[\W\d_]+", "", name.casefold()) for name in names}
    is_named = all(re.search(pattern, name.casefold()) for name in names)
    return len(stems) == 1 and is_named and len(set(map(number_in, names))) == len(names)


def number_in(name: str) -> int | None:
    """Return the sensor's number in a name such as "mag2_x", if it has one. That of a chip is none."""
    found = re.search(r"(?i)(?:mag|acc|compass|imu|\bm|\ba)[a-z]*[\W_]?(\d)(?!\d)|[xyz]_?(\d)$", name)
    return int(found[1] or found[2]) if found else None


def _instances(table: Table, chosen: Columns) -> tuple[str, np.ndarray]:
    """Return the title and the values `(N,)` of the column that says which sensor each row is from.

    Without such a column the title is empty, and the values are zeros.
    """
    if table.devices and len(np.unique(table.devices[1])) <= _MAX_SENSORS:
        return table.devices
    best: tuple[str, np.ndarray] = "", np.zeros(len(table))
    most = 0
    for column in (column for column in table.columns if column not in chosen):
        is_named = DEVICE_TITLE.fullmatch(_field(column.name))
        if column.name and not is_named:
            continue
        values = np.unique(column.values[np.isfinite(column.values)])
        if not 0 < len(values) <= min(_MAX_SENSORS, len(table) / 4) or (values != values.round()).any():
            continue
        changes = np.mean(np.diff(column.values) != 0)
        # A bare "id" may as well number poses, and "I" be a current, so their values must take turns too.
        is_plain = len(_field(column.name)) > 2 or changes > 0.2 or _field(chosen[0].name) == "magx"
        takes_turns = values[0] >= 0 and values[-1] < _MAX_SENSORS and changes > 0.9
        if ((is_named and is_plain) or takes_turns) and len(values) > most:
            best, most = (column.name or f"column {column.number}", column.values), len(values)
    return best


def _as_autopilots(log: Log, table: Table, rows: np.ndarray) -> Log:
    """Return `log` with its unit and autopilot, if the table is a message of one, saved as CSV."""
    by_name = {_field(column.name): column for column in table.columns}

    def vectors(prefix: str) -> np.ndarray | None:
        names = [prefix + axis for axis in "xyz"]
        return stack(tuple(map(by_name.__getitem__, names)))[rows] if by_name.keys() >= set(names) else None

    if [*map(_field, log.names)] == ["magx", "magy", "magz"] and (offsets := vectors("ofs")) is not None:
        motor = vectors("mo") if "mox" in by_name else vectors("mofs")
        times = np.zeros(len(offsets))
        raw, sensor, note = uncorrected(log.samples, log.sensor.slot, Parameters(), times, offsets, motor)
        sensor = replace(log.sensor, autopilot="ardupilot", corrections=sensor.corrections)
        return replace(log, samples=raw, unit="mG", sensor=sensor, notes=(*log.notes, *filter(None, [note])))
    topic = re.search(r"sensor_mag_(\d)", table.path.name)  # As ulog2csv names its files.
    if {"timestamp", "device_id", "error_count"} <= by_name.keys() and topic:
        return replace(log, unit="gauss", sensor=replace(log.sensor, autopilot="px4", slot=int(topic[1])))
    return log


def _field(title: str) -> str:
    """Return a title in lower case, without the name of its message, as in "MAG.MagX"."""
    return title.rpartition(".")[2].casefold()
