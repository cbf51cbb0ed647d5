"""Calibration of magnetometers and accelerometers, on top of the robust fit."""

from typing import TYPE_CHECKING

from spheroid.core.calibration.exports import EXPORTS, export_text
from spheroid.core.calibration.options import CalibrationOptions
from spheroid.core.lazy import lazy_exports

if TYPE_CHECKING:
    from spheroid.core.calibration.api import calibrate

__all__ = ["EXPORTS", "CalibrationOptions", "calibrate", "export_text"]
__getattr__ = lazy_exports(__name__, {".api": ["calibrate"]})
