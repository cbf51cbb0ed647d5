"""A calibration as the text that other programs take, each in its own signs, units and scale."""

from collections.abc import Callable
from dataclasses import dataclass

from spheroid.core.errors import InputError
from spheroid.core.records.calibrations import Calibration


@dataclass(frozen=True)
class Export:
    title: str
    formula: str
    """How the target applies the numbers."""
    suffix: str
    """For a file that holds the text."""
    write: Callable[[Calibration], str]
    needs_unit: bool = False


def _python(calibration: Calibration) -> str:
    return f"OFFSET = {calibration.offset.tolist()}\nMATRIX = {calibration.matrix.tolist()}\n"


EXPORTS = {"python": Export("Python", "calibrated = MATRIX (raw - OFFSET)", ".py", _python)}


def export_text(calibration: Calibration, target: str) -> str:
    """The text for one of `EXPORTS`. Raises InputError if the target cannot take this calibration."""
    if target not in EXPORTS:
        raise InputError(f"There is no export called {target!r}. Use one of {', '.join(EXPORTS)}.")
    return EXPORTS[target].write(calibration)
