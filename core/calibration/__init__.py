"""Calibration of magnetometers and accelerometers, on top of the robust fit."""

from typing import TYPE_CHECKING

from spheroid.core.calibration.exports import EXPORTS, export_text
from spheroid.core.calibration.options import CalibrationOptions
from spheroid.core.calibration.saved import read_calibrations
from spheroid.core.lazy import lazy_exports

if TYPE_CHECKING:
    from spheroid.core.calibration.api import calibrate
    from spheroid.core.calibration.sensors import calibrate_sensors

__all__ = [
    "EXPORTS",
    "CalibrationOptions",
    "calibrate",
    "calibrate_sensors",
    "export_text",
    "read_calibrations",
]
__getattr__ = lazy_exports(__name__, {".api": ["calibrate"], ".sensors": ["calibrate_sensors"]})
