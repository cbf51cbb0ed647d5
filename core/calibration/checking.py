"""Whether a saved calibration still holds on another log.

The field's strength differs from place to place, so it proves little. What counts is how far the saved
calibration is from the one that the new log gives.
"""

from dataclasses import replace

import numpy as np

from spheroid.core.calibration.saved import SavedCalibration
from spheroid.core.calibration.units import ACCELERATIONS, MICROTESLA, known_unit
from spheroid.core.calibration.weighting import lengths
from spheroid.core.errors import InputError
from spheroid.core.records.arrays import Floats
from spheroid.core.records.calibrations import Calibration, Check, Log

_TOLERANCE = 0.02
"""The share of the field by which a sample may be off, which is about 1 degree."""
_MAX_STRENGTH_RATIO = 3.1
"""The Earth's strongest field over its weakest."""
_VERDICTS = {
    True: "The calibration holds",
    False: "The calibration does not hold",
    None: "This log cannot show whether the calibration holds",
}
_MAX_SAMPLES = 20_000


def check(saved: SavedCalibration, log: Log, fresh: Calibration | None) -> Check:
    """Return whether `saved` holds on `log`. `fresh` is the log's own calibration, if it has one."""
    if len(saved.offset) != log.samples.shape[1]:
        raise InputError(
            f"The saved calibration has {len(saved.offset)} axes, and this log {log.samples.shape[1]}."
        )
    if log.sensor.corrections == "included":
        raise InputError("The samples include the autopilot's own calibration, so another cannot be applied.")
    saved = _in_unit(saved, fresh.unit if fresh else known_unit(log.unit) or "")
    usable = fresh.inlier_probability >= 0.5 if fresh else (abs(log.samples) < 1e100).all(axis=1)
    raw = log.samples[usable][:: usable.sum() // _MAX_SAMPLES + 1]
    if not len(raw):
        raise InputError("The log has no samples.")
    length = lengths((raw - saved.offset) @ saved.matrix.T).clip(1e-300)
    spread, strength = float(length.std() / length.mean()), float(np.median(length) / saved.field)
    found = Check(None, "", spread, strength)
    if fresh is None:
        if saved.normal is None and not 1 / _MAX_STRENGTH_RATIO < strength < _MAX_STRENGTH_RATIO:
            return _worded(
                replace(found, holds=False), f"it makes the field {strength:.3g} times what it was"
            )
        return _worded(found, "it allows no calibration of its own")
    if fresh.stability == "outdated":
        return _worded(found, "the offset changed near its end")
    if saved.normal is not None and (fresh.normal is None or abs(saved.normal @ fresh.normal) < 0.97):
        return _worded(replace(found, holds=False), "it is for turns in one plane, which this log leaves")
    if fresh.model == "full" or len(saved.offset) == 2:
        return _by_parameters(found, saved, fresh, raw)
    return _by_lengths(found, saved, fresh)


def _by_parameters(found: Check, saved: SavedCalibration, fresh: Calibration, raw: Floats) -> Check:
    """Complete `found` by comparing the offsets, and the directions that each gives the `raw` samples."""
    radius = fresh.field / fresh.gain
    shift, error = (
        float(np.linalg.norm(each)) / radius for each in (fresh.offset - saved.offset, fresh.offset_error)
    )
    angle = float(np.quantile(_angles((raw - saved.offset) @ saved.matrix.T, fresh.apply(raw)), 0.95))
    angle_error = error + fresh.matrix_error.max() / fresh.gain
    is_close = shift <= _TOLERANCE and angle <= 2 * _TOLERANCE
    is_far = shift > max(_TOLERANCE, 3 * error) or angle > max(2 * _TOLERANCE, 3 * angle_error)
    degrees = float(np.degrees(angle))
    holds = True if is_close else False if is_far else None
    doubt = ", but the log's own errors are as large" if holds is None else ""
    return _worded(
        replace(found, holds=holds, offset_change=shift, direction_error_degrees=degrees),
        f"its offset is off by {shift:.1%} of the field, and its directions by up to {degrees:.1f}°{doubt}",
    )


def _by_lengths(found: Check, saved: SavedCalibration, fresh: Calibration) -> Check:
    """Complete `found` for a log that fixes only a simpler model, which is too rough to compare with.

    Lengths must still be as even under the saved calibration, and a level turn must go round its centre.
    """
    assert found.spread is not None and found.field_ratio is not None
    excess = np.sqrt(max(found.spread**2 - fresh.spread**2, 0))
    reason = f"lengths vary by {found.spread:.1%} with it, and by {fresh.spread:.1%} with the log's own"
    is_close, is_far = excess < _TOLERANCE / 4, excess > _TOLERANCE / 2
    if fresh.normal is None:  # On a cap, an offset along its axis changes only the strength.
        is_close &= fresh.model == "diagonal" or abs(found.field_ratio - 1) < _TOLERANCE
    else:
        axis = np.linalg.solve(saved.matrix.T, fresh.normal)
        middle = np.cross(saved.matrix @ (fresh.offset - saved.offset), axis / np.linalg.norm(axis))
        shift = float(np.linalg.norm(middle)) / (found.field_ratio * saved.field)
        found, is_far = replace(found, offset_change=shift), is_far or shift > _TOLERANCE
        is_close = not is_far
        reason = f"in the plane of turning its offset is off by {shift:.1%} of the field, and {reason}"
    return _worded(replace(found, holds=True if is_close else False if is_far else None), reason)


def _worded(found: Check, reason: str) -> Check:
    """Return `found` with its verdict."""
    return replace(found, verdict=f"{_VERDICTS[found.holds]}: {reason}.")


def _in_unit(saved: SavedCalibration, unit: str) -> SavedCalibration:
    """Return `saved` for samples in `unit`. An unknown unit is taken to be the same."""
    if not unit or not saved.unit or unit == saved.unit:
        return saved
    for sizes in (MICROTESLA, ACCELERATIONS):
        if unit in sizes and saved.unit in sizes:
            factor = sizes[saved.unit] / sizes[unit]
            return replace(saved, offset=saved.offset * factor, field=saved.field * factor, unit=unit)
    raise InputError(f"The saved calibration is in {saved.unit}, and this log in {unit}.")


def _angles(first: Floats, second: Floats) -> Floats:
    """Return the angle `(N,)` between each pair of vectors, in radians."""
    cosines = np.einsum("ij,ij->i", first, second) / (lengths(first) * lengths(second)).clip(1e-300)
    angles: Floats = np.arccos(cosines.clip(-1, 1))
    return angles
