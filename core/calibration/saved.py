"""Reading the calibrations in a JSON file that Spheroid saved. Free of torch."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from spheroid.core.calibration.units import known_unit
from spheroid.core.errors import InputError
from spheroid.core.io.checks import FileError, reading
from spheroid.core.records.arrays import Floats
from spheroid.core.records.calibrations import Sensor

_MAX_BYTES = 10_000_000


@dataclass(frozen=True, eq=False)
class SavedCalibration:
    """What a check needs of a calibration: calibrated = matrix (raw - offset)."""

    offset: Floats
    matrix: Floats
    field: float
    unit: str
    sensor: Sensor
    normal: Floats | None
    """The axis about which a planar calibration's sensor turned."""


def read_calibrations(path: Path | str) -> list[SavedCalibration]:
    """Return each sensor's calibration in the JSON of `spheroid calibrate --json`."""
    path = Path(path)
    with reading(path, "JSON"):
        if path.stat().st_size > _MAX_BYTES:
            raise FileError("is too large to be a calibration")
        document = json.loads(path.read_bytes())
        entries = document.get("sensors", [document]) if isinstance(document, dict) else []
        saved = [_parse(entry) for entry in entries if {"offset", "matrix", "field"} <= set(entry)]
        if not saved:
            raise FileError(
                "holds no calibration as Spheroid saves one, with an offset, a matrix and a field"
            )
    return saved


def calibration_for(sensor: Sensor, saved: Sequence[SavedCalibration], *, is_alone: bool) -> SavedCalibration:
    """Return the one of `saved` that is the `sensor`'s: by its device id, or failing that by its name.

    A lone calibration also goes with a sensor that `is_alone`. Raises InputError if none can be the sensor's.
    """
    if same := [each for each in saved if sensor.device_id and each.sensor.device_id == sensor.device_id]:
        return same[0]
    possible = [each for each in saved if not (sensor.device_id and each.sensor.device_id)]
    for each in possible:
        if (each.sensor.name or "mag1") == sensor.name or (is_alone and len(saved) == 1):
            return each
    held = ", ".join(str(each.sensor) or "one sensor" for each in saved)
    raise InputError(f"The saved calibration is not for this sensor, but for {held}.")


def _parse(entry: dict[str, Any]) -> SavedCalibration:
    offset, matrix = (np.array(entry[key], dtype=np.float64) for key in ("offset", "matrix"))
    field = float(entry["field"])
    if offset.shape not in ((2,), (3,)) or matrix.shape != offset.shape * 2:
        raise FileError("needs an offset of 2 or 3 numbers, and a square matrix of that size")
    if not (np.isfinite([*offset, *matrix.flat, field]).all() and field > 0 and np.linalg.det(matrix) > 0):
        raise FileError("needs finite numbers, a positive field and a matrix with a positive determinant")
    device, normal = entry.get("device_id"), entry.get("normal")
    return SavedCalibration(
        offset,
        matrix,
        field,
        known_unit(entry.get("unit") or "") or "",
        Sensor(str(entry.get("sensor") or ""), device_id=None if device is None else int(device)),
        None if normal is None else np.array(normal, dtype=np.float64).reshape(3),
    )
