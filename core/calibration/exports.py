"""A calibration as the text that other programs take, each in its own signs, units and scale."""

import json
import textwrap
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from spheroid.core.calibration import autopilots
from spheroid.core.calibration.units import ACCELERATIONS, MICROTESLA
from spheroid.core.errors import InputError, MissingUnitError
from spheroid.core.records.arrays import Floats
from spheroid.core.records.calibrations import Calibration

_FUSION_INERTIAL = "calibrated = misalignment (sensitivity * (uncalibrated - offset))"


@dataclass(frozen=True)
class ExportTarget:
    """A program or language that takes a calibration, and what it requires of one."""

    title: str
    formula: str
    """How the target applies the numbers."""
    suffix: str
    """For a file that holds the text."""
    write: Callable[[Calibration], str]
    comment: str = ""
    """What starts a comment, if the target has any."""
    needs_unit: bool = False
    """Whether the target is for magnetometers alone, and works in a unit of its own."""
    largest_gain: float = np.inf
    """The largest factor by which it can scale the field, up or down."""
    takes_two_axes: bool = True
    takes_planar: bool = True
    slots: int = 0
    """For an autopilot, how many sensors it has parameters for. Any other target takes one, in no slot."""
    cautions: Callable[[Calibration], Iterable[str]] = lambda _: ()
    """What else the user must do or know for the numbers to take effect."""


def _text_for_px4(calibration: Calibration) -> str:
    return "\n".join(
        f"param set {name} {_number(value)}" for name, value in autopilots.px4_parameters(calibration)
    )


def _text_for_ardupilot(calibration: Calibration) -> str:
    return "\n".join(
        f"{name},{_number(value)}" for name, value in autopilots.ardupilot_parameters(calibration)
    )


def _text_for_adafruit(calibration: Calibration) -> str:
    microtesla = MICROTESLA[calibration.unit]
    values = {
        "mag_hardiron": f"[{_row(calibration.offset * microtesla)}]",
        "mag_softiron": f"[{_row(calibration.matrix.ravel())}]",
        "mag_field": _number(calibration.field * microtesla),
    }
    return "{\n" + ",\n".join(f"  {json.dumps(key)}: {value}" for key, value in values.items()) + "\n}"


def _text_for_magneto(calibration: Calibration) -> str:
    rows = "\n".join(_row(row, " ") for row in calibration.matrix)
    return (
        f"Combined bias (b):\n{_row(calibration.offset, ' ')}\n\n"
        f"Correction for combined scale factors, misalignments and soft iron (A^-1):\n{rows}\n\n"
        f"Norm of the field: {_number(calibration.field)}"
    )


def _text_for_matlab(calibration: Calibration) -> str:
    rows = ";\n     ".join(_row(row) for row in calibration.matrix / calibration.gain)
    strength = _number(calibration.field / calibration.gain)
    return f"A = [{rows}];\nb = [{_row(calibration.offset)}];\nexpmfs = {strength};"


def _text_for_fusion(calibration: Calibration) -> str:
    if _is_accelerometer(calibration):
        # Fusion works in g, so unless a field strength was given, that is what comes out.
        matrix = calibration.matrix / (calibration.field if np.isclose(calibration.gain, 1, 0, 1e-9) else 1)
        values = {
            "FusionMatrix accelerometerMisalignment": (matrix / matrix.diagonal()).ravel(),
            "FusionVector accelerometerSensitivity": matrix.diagonal(),
            "FusionVector accelerometerOffset": calibration.offset,
        }
        return "\n".join(f"const {name} = {{{_row(each, suffix='f')}}};" for name, each in values.items())
    return (
        f"const FusionMatrix softIronMatrix = {{{_row(calibration.matrix.ravel(), suffix='f')}}};\n"
        f"const FusionVector hardIronOffset = {{{_row(calibration.offset, suffix='f')}}};"
    )


def _fusion_cautions(calibration: Calibration) -> Iterable[str]:
    if (
        _is_accelerometer(calibration)
        and not np.isclose([calibration.gain, calibration.field], 1, 0, 1e-9).any()
    ):
        yield f"Fusion expects accelerations in g, not {calibration.field:g} for gravity. Give a field of 1."


def _text_for_c(calibration: Calibration) -> str:
    size = len(calibration.offset)
    rows = "".join(f"    {{{_row(row, suffix='f')}}},\n" for row in calibration.matrix)
    return f"""\
static const float OFFSET[{size}] = {{{_row(calibration.offset, suffix="f")}}};
static const float MATRIX[{size}][{size}] = {{
{rows}}};

static inline void calibrate(const float raw[{size}], float calibrated[{size}])
{{
    float centred[{size}];
    for (int i = 0; i < {size}; i++)
        centred[i] = raw[i] - OFFSET[i];
    for (int i = 0; i < {size}; i++) {{
        calibrated[i] = 0.0f;
        for (int j = 0; j < {size}; j++)
            calibrated[i] += MATRIX[i][j] * centred[j];
    }}
}}"""


def _text_for_python(calibration: Calibration) -> str:
    rows = "".join(f"    [{_row(row)}],\n" for row in calibration.matrix)
    return f'''\
import numpy as np

OFFSET = np.array([{_row(calibration.offset)}])
MATRIX = np.array([
{rows}])


def calibrate(raw):
    """For one sample, or for an array with a sample in each row."""
    return (np.asarray(raw) - OFFSET) @ MATRIX.T'''


EXPORTS = {
    "px4": ExportTarget(
        "PX4",
        "calibrated = S (raw - OFF), in gauss, before the sensor's rotation",
        ".txt",
        _text_for_px4,
        comment="#",
        needs_unit=True,
        largest_gain=3,
        takes_two_axes=False,
        takes_planar=False,
        slots=4,
        cautions=autopilots.px4_cautions,
    ),
    "ardupilot": ExportTarget(
        "ArduPilot",
        "calibrated = M SCALE (raw + OFS), in milligauss",
        ".param",
        _text_for_ardupilot,
        comment="#",
        needs_unit=True,
        largest_gain=1.5,  # It ignores a scale beyond this.
        takes_two_axes=False,
        takes_planar=False,
        slots=3,
        cautions=autopilots.ardupilot_cautions,
    ),
    "adafruit": ExportTarget(
        "Adafruit Sensor Calibration",
        "calibrated = softiron (m - hardiron), in microtesla",
        ".json",
        _text_for_adafruit,
        needs_unit=True,
        largest_gain=3,
        takes_two_axes=False,
    ),
    "magneto": ExportTarget("Magneto", "calibrated = A^-1 (h - b)", ".txt", _text_for_magneto, comment="#"),
    "matlab": ExportTarget("MATLAB magcal", "calibrated = (D - b) * A", ".m", _text_for_matlab, comment="%"),
    "fusion": ExportTarget(
        "x-io Fusion",
        "calibrated = softIronMatrix (uncalibrated - hardIronOffset)",
        ".h",
        _text_for_fusion,
        comment="//",
        takes_two_axes=False,
        cautions=_fusion_cautions,
    ),
    "c": ExportTarget("C", "calibrated = MATRIX (raw - OFFSET)", ".h", _text_for_c, comment="//"),
    "python": ExportTarget(
        "Python", "calibrated = MATRIX (raw - OFFSET)", ".py", _text_for_python, comment="#"
    ),
}


def find_export(target: str) -> ExportTarget:
    """Return the entry of `EXPORTS` called `target`, in any letter case, or raise InputError."""
    if (export := EXPORTS.get(target.strip().lower())) is None:
        raise InputError(f"There is no export called {target!r}. Use one of {', '.join(EXPORTS)}.")
    return export


def export_text(calibrations: Calibration | Sequence[Calibration], target: str) -> str:
    """Return a calibration as text for one of `EXPORTS`; for an autopilot, also several, each in its slot.

    Raises InputError if the target cannot take them.
    """
    export = find_export(target)
    several = [calibrations] if isinstance(calibrations, Calibration) else calibrations
    if len(several) > 1 and not export.slots:
        raise InputError(
            f"{export.title} takes one sensor. Name it, as in --sensor {several[0].sensor.name}."
        )
    if len({each.sensor.slot for each in several}) < len(several):
        raise InputError(
            "The sensors belong to different vehicles, or would share a slot. Name one with --sensor."
        )
    parts: list[str] = []
    for each in several:
        _check_exportable(each, export)
        remarks = [
            "" if parts else export_formula(each, target),
            str(each.sensor) if each.sensor.label or len(several) > 1 else "",
            "" if each.is_good else each.verdict,
            *export.cautions(each),
        ]
        # A closing backslash would make C's next line a comment too.
        lines = [line.rstrip("\\") for remark in remarks for line in textwrap.wrap(remark, 100)]
        comments = "".join(f"{export.comment} {line}\n" for line in lines if export.comment)
        parts.append(f"{comments}{export.write(each)}\n")
    return "\n".join(parts)


def export_formula(calibration: Calibration, target: str) -> str:
    """Return how the target applies the exported numbers."""
    export = find_export(target)
    return (
        _FUSION_INERTIAL if export is EXPORTS["fusion"] and _is_accelerometer(calibration) else export.formula
    )


def export_cautions(calibrations: Sequence[Calibration], target: str) -> list[str]:
    """Return what else the user must do or know for an export of `calibrations` to take effect."""
    export = find_export(target)
    return list(dict.fromkeys(caution for each in calibrations for caution in export.cautions(each)))


def _is_accelerometer(calibration: Calibration) -> bool:
    """Return whether the unit, or failing that the log, says that the sensor is an accelerometer."""
    is_named = calibration.sensor.kind == "accelerometer" and calibration.unit not in MICROTESLA
    return is_named or calibration.unit in ACCELERATIONS


def _check_exportable(calibration: Calibration, export: ExportTarget) -> None:
    """Raise InputError if the target cannot take the calibration's axes, unit or gain."""
    if len(calibration.offset) == 2 and not export.takes_two_axes:
        raise InputError(f"{export.title} takes three axes, and this log has two.")
    if calibration.status == "planar" and not export.takes_planar:
        raise InputError(
            f"{export.title} steers by all three axes, and this log fixes only two. {calibration.advice}"
        )
    if export.needs_unit and _is_accelerometer(calibration):
        raise InputError("This export is for magnetometers, and the samples are an accelerometer's.")
    if export.slots and calibration.sensor.corrections == "included":
        raise InputError(
            f"The samples include the autopilot's own calibration, so {export.title} cannot take this one. "
            "Calibrate a log with PX4's sensor_mag, ArduPilot's .bin file, or a .tlog with its parameters."
        )
    if export.slots and calibration.sensor.slot >= export.slots:
        raise InputError(f"{export.title} has {export.slots} slots, and none for {calibration.sensor.name}.")
    if export.needs_unit and calibration.unit not in MICROTESLA:
        raise MissingUnitError(export.title, tuple(MICROTESLA))
    if not 1 / export.largest_gain <= calibration.gain <= export.largest_gain:
        raise InputError(
            f"The field strength given, {calibration.field:g}, is too far for {export.title} from the "
            f"{calibration.field / calibration.gain:.4g} that was measured. Give it in {calibration.unit}."
        )


def _row(values: Floats, separator: str = ", ", suffix: str = "") -> str:
    """Return `values` formatted and joined, each followed by `suffix`."""
    return separator.join(_number(value) + suffix for value in values)


def _number(value: float) -> str:
    """Format `value` to nine digits with a point, unless it is an int. Not every target reads an exponent."""
    if isinstance(value, int):
        return str(value)
    return np.format_float_positional(value + 0.0, precision=9, fractional=False, trim="0")
