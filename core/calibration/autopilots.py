"""A magnetometer's calibration as PX4's and ArduPilot's parameters, and what they need to take effect."""

from collections.abc import Iterator

import numpy as np

from spheroid.core.calibration.units import MICROTESLA
from spheroid.core.records.arrays import Floats
from spheroid.core.records.calibrations import Calibration, Sensor

_ABOVE_DIAGONAL = np.triu_indices(3, 1)
_DEFAULT_MAX_OFFSET = 1800
"""ArduPilot's default for `COMPASS_OFFS_MAX`, in milligauss."""


def px4_parameters(calibration: Calibration) -> Iterator[tuple[str, float | int]]:
    """Yield the name and value of each parameter of the sensor's slot."""
    prefix, matrix = f"CAL_MAG{calibration.sensor.slot}_", calibration.matrix
    if device := _device_id(calibration.sensor, "px4"):
        yield f"{prefix}ID", device
    yield from _by_axis(prefix + "{}OFF", _offset_in(calibration, "gauss"))
    yield from _by_axis(prefix + "{}SCALE", matrix.diagonal())
    yield from _by_axis(prefix + "{}ODIAG", matrix[_ABOVE_DIAGONAL])


def px4_cautions(calibration: Calibration) -> Iterator[str]:
    """Yield what the user must still do or know for PX4 to apply the parameters."""
    sensor = calibration.sensor
    if not _device_id(sensor, "px4"):
        yield (
            f"PX4 ignores these values unless CAL_MAG{sensor.slot}_ID is the magnetometer's device id, which "
            "the log does not give. Set it to the device_id that `listener sensor_mag` prints."
        )
    if sensor.autopilot != "px4":
        yield "For PX4, the log must be uncorrected, and in the sensor's own frame rather than the vehicle's."


def ardupilot_parameters(calibration: Calibration) -> Iterator[tuple[str, float | int]]:
    """Yield the name and value of each parameter of the sensor's slot."""
    suffix, matrix = _suffix(calibration.sensor), calibration.matrix / calibration.gain
    yield from _by_axis(f"COMPASS_OFS{suffix}_{{}}", -_offset_in(calibration, "mG"))
    yield from _by_axis(f"COMPASS_DIA{suffix}_{{}}", matrix.diagonal())
    yield from _by_axis(f"COMPASS_ODI{suffix}_{{}}", matrix[_ABOVE_DIAGONAL])
    # Always written, or the scale of an earlier calibration would multiply in.
    yield f"COMPASS_SCALE{suffix}", calibration.gain
    if device := _device_id(calibration.sensor, "ardupilot"):
        yield f"COMPASS_DEV_ID{suffix}", device


def ardupilot_cautions(calibration: Calibration) -> Iterator[str]:
    """Yield what the user must still do or know for ArduPilot to apply the parameters, and to arm."""
    sensor = calibration.sensor
    if not _device_id(sensor, "ardupilot"):
        yield (
            f'ArduPilot reports "Compass not calibrated" until COMPASS_DEV_ID{_suffix(sensor)} is saved, and '
            "the log does not give it. Write that parameter with the value that it shows, and reboot."
        )
    if sensor.autopilot != "ardupilot":
        yield "For ArduPilot, the log must be uncorrected, and in the vehicle's frame."
    length, limit = np.linalg.norm(_offset_in(calibration, "mG")), sensor.max_offset or _DEFAULT_MAX_OFFSET
    if length > limit:
        yield (
            f"The offset of COMPASS_OFS{_suffix(sensor)} is {length:.0f} mG long, and ArduPilot does not arm "
            f"past COMPASS_OFFS_MAX, {'here' if sensor.max_offset else 'by default'} {limit:g}. Move the "
            "compass away from magnets and steel, or raise that limit."
        )


def _device_id(sensor: Sensor, autopilot: str) -> int | None:
    """Return the sensor's id, unless it is another autopilot's, which numbers its devices otherwise."""
    return sensor.device_id if sensor.autopilot in (autopilot, "") else None


def _suffix(sensor: Sensor) -> str:
    return str(sensor.slot + 1) if sensor.slot else ""


def _offset_in(calibration: Calibration, unit: str) -> Floats:
    return calibration.offset * (MICROTESLA[calibration.unit] / MICROTESLA[unit])


def _by_axis(pattern: str, values: Floats) -> Iterator[tuple[str, float]]:
    """Return the names that `pattern` gives with X, Y and Z, each with its one of `values`."""
    return zip(map(pattern.format, "XYZ"), values.tolist(), strict=True)
