"""A calibration, or the lack of one, in plain words."""

from collections.abc import Sequence

import numpy as np

from spheroid.core.calibration.choice import Flaw, flaw
from spheroid.core.calibration.estimates import Estimate
from spheroid.core.calibration.units import ACCELERATIONS, MICROTESLA
from spheroid.core.records.arrays import Floats
from spheroid.core.records.calibrations import Calibration

_ROUGH = 0.04
_LOOSE = 0.015
_EARTH = (15.0, 90.0)
"""Microtesla: the Earth's 22 to 67, with room for a sensor's error of scale."""
_TUMBLE = "Turn the sensor slowly through every orientation, upside down too, away from steel and magnets."


def verdict(found: Estimate, result: Calibration) -> str:
    seen = f"{result.coverage:.0%} of all directions"
    if found.model == "planar":
        turned = "The log has two axes" if result.normal is None else "The sensor turned about one axis only"
        return (
            f"Calibrated in one plane. {turned}, so the third axis is unknown, and headings hold only while "
            f"the sensor stays level. The log has {found.cells.share:.0%} of all headings."
        )
    error = f"The offset is known to about {_percent(_offset_error(result))} of the field."
    if found.model == "diagonal":
        return f"Partly calibrated. With {seen}, the log fixes the offset and each axis's scale only. {error}"
    if found.model == "offset":
        return f"Partly calibrated. With {seen}, the log fixes the offset only, not the soft iron. {error}"
    is_good = found.spread <= _ROUGH and found.looseness <= _LOOSE and found.share > 0.6
    return f"{'Good' if is_good else 'Rough'} calibration, from {seen}. {error}"


def advice(found: Estimate, unit: str) -> str:
    """Which way to turn the sensor next; nothing if it has been everywhere."""
    if found.model == "planar":
        rest = "Turn the sensor through a full circle. " if found.cells.gap is not None else ""
        tilt = "To calibrate all three axes, also turn it onto its sides and upside down."
        return (rest + (tilt if found.plane else "")).strip()
    if found.cells.gap is None:
        return "" if found.model == "full" else _TUMBLE
    field = "along the field (north and downwards in the northern hemisphere, north and upwards in the south)"
    if unit not in MICROTESLA:
        field = "straight up" if unit in ACCELERATIONS else f"{field}, or straight up for an accelerometer"
    return f"Point the sensor's {_side(found.cells.gap)} side {field}, and roll it about there."


def warnings(found: Estimate, result: Calibration) -> tuple[str, ...]:
    said = []
    if result.status == "partial":
        said.append(f"Too few directions were seen for the full model; this is the {found.model} model.")
    if result.status == "planar":
        said.append("The third axis is unknown: the field given is only its part in the plane of turning.")
    if result.status == "planar" and found.turns < 1.25:
        said.append(
            "The sensor went round no more than once. Steel or a magnet that passes a still sensor draws a "
            "like curve, so turn it twice to be sure."
        )
    if found.spread > _ROUGH:
        said.append(
            f"The field still varies by {_percent(found.spread)} after calibration. The sensor is noisy, "
            "or the field changed while it turned."
        )
    for stretch in found.disturbed:
        said.append(f"The field was disturbed from about sample {stretch.start + 1:,} to {stretch.stop:,}.")
    if found.still is not None:
        said.append("Only the poses in which the sensor lay still were used; between them it was shaken.")
    elif result.rejected > result.samples / 10:
        said.append(f"{result.rejected:,} of {result.samples:,} samples were rejected as disturbed.")
    if result.dropped:
        said.append(f"Rows left out for a missing or infinite value: {result.dropped:,}.")
    strength = found.radius * MICROTESLA.get(result.unit, np.nan)
    if strength > _EARTH[1] or (strength < _EARTH[0] and found.model != "planar"):
        said.append(
            f"The field measures {strength:.3g} µT, but the Earth's is 22 to 67. "
            f"Check that the samples are in {result.unit}."
        )
    return tuple(said)


def refusal(tried: Sequence[Estimate], unit: str) -> str:
    """Why none of the estimates will do, and what to do about it."""
    # The simplest model that fits has the most telling directions.
    fitting = [found for found in tried if flaw(found) is not Flaw.NO_SURFACE and found.share > 0.85]
    if not fitting:
        return (
            "The samples lie on no ellipsoid. Either the sensor hardly turned, or the field changed around "
            f"it, as on a walk past steel, or the columns are not one sensor's x, y and z. {_TUMBLE}"
        )
    found = min(fitting, key=lambda found: (found.model == "planar", found.parameters))
    if flaw(found) is Flaw.FEW_SAMPLES:
        return f"Only {found.distinct} different samples agree, too few to check a calibration. {_TUMBLE}"
    turn = "" if found.model == "planar" and found.plane else advice(found, unit)
    cause = "The sensor turned too little, or its field varied too much, to fix even the offset."
    return f"{cause} {turn or _TUMBLE}"


def _offset_error(result: Calibration) -> float:
    return float(np.linalg.norm(result.offset_error)) * result.gain / result.field


def _percent(share: float) -> str:
    return f"{max(share, 1e-4):.{2 if share < 0.001 else 1 if share < 0.1 else 0}%}"


def _side(direction: Floats) -> str:
    """As in "+x" or "-z/+y": the main axes of a unit vector, the largest first."""
    main = [axis for axis in np.argsort(-abs(direction)) if abs(direction[axis]) > 0.45]
    return "/".join(f"{'+' if direction[axis] > 0 else '-'}{'xyz'[axis]}" for axis in main)
