"""A calibration as the text that other programs take, each in its own signs, units and scale."""

import json
import textwrap
from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

from spheroid.core.calibration.units import ACCELERATIONS, MICROTESLA
from spheroid.core.errors import InputError, MissingUnitError
from spheroid.core.records.arrays import Floats
from spheroid.core.records.calibrations import Calibration

_ABOVE_DIAGONAL = np.triu_indices(3, 1)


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
    caution: str = ""


def _text_for_px4(calibration: Calibration) -> str:
    matrix = calibration.matrix
    groups = {
        "OFF": calibration.offset * _unit_factor(calibration, "gauss"),
        "SCALE": matrix.diagonal(),
        "ODIAG": matrix[_ABOVE_DIAGONAL],
    }
    return "\n".join(f"param set CAL_MAG0_{axis}{name} {value}" for name, axis, value in _by_axis(groups))


def _text_for_ardupilot(calibration: Calibration) -> str:
    matrix = calibration.matrix / calibration.gain
    groups = {
        "OFS": -calibration.offset * _unit_factor(calibration, "mG"),
        "DIA": matrix.diagonal(),
        "ODI": matrix[_ABOVE_DIAGONAL],
    }
    lines = [f"COMPASS_{name}_{axis},{value}" for name, axis, value in _by_axis(groups)]
    # Always written, or the scale of an earlier calibration would multiply in.
    return "\n".join([*lines, f"COMPASS_SCALE,{_number(calibration.gain)}"])


def _text_for_adafruit(calibration: Calibration) -> str:
    microtesla = _unit_factor(calibration, "uT")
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
    return (
        f"const FusionMatrix softIronMatrix = {{{_row(calibration.matrix.ravel(), suffix='f')}}};\n"
        f"const FusionVector hardIronOffset = {{{_row(calibration.offset, suffix='f')}}};"
    )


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
        caution="For the first magnetometer. The log must be uncorrected, and in the sensor's own frame.",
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
        caution="For the first compass. Logged MAG values are already corrected, so log with no offsets, "
        "a unit matrix and a unit scale.",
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


def export_text(calibration: Calibration, target: str) -> str:
    """Return the calibration as text for one of `EXPORTS`. Raises InputError if the target cannot take it."""
    export = find_export(target)
    _check_exportable(calibration, export)
    remarks = [export.formula, export.caution, "" if calibration.status == "ok" else calibration.verdict]
    lines = [f"{export.comment} {line}\n" for remark in remarks for line in textwrap.wrap(remark, 100)]
    return "".join(lines if export.comment else []) + export.write(calibration) + "\n"


def _check_exportable(calibration: Calibration, export: ExportTarget) -> None:
    """Raise InputError if the target cannot take the calibration's axes, unit or gain."""
    if len(calibration.offset) == 2 and not export.takes_two_axes:
        raise InputError(f"{export.title} takes three axes, and this log has two.")
    if calibration.status == "planar" and not export.takes_planar:
        raise InputError(
            f"{export.title} steers by all three axes, and this log fixes only two. {calibration.advice}"
        )
    if export.needs_unit and calibration.unit in ACCELERATIONS:
        raise InputError(f"This export is for magnetometers, and the samples are in {calibration.unit}.")
    if export.needs_unit and calibration.unit not in MICROTESLA:
        raise MissingUnitError(export.title, tuple(MICROTESLA))
    if not 1 / export.largest_gain <= calibration.gain <= export.largest_gain:
        raise InputError(
            f"The field strength given, {calibration.field:g}, is too far for {export.title} from the "
            f"{calibration.field / calibration.gain:.4g} that was measured. Give it in {calibration.unit}."
        )


def _unit_factor(calibration: Calibration, unit: str) -> float:
    """Return the factor that converts the samples' unit to `unit`."""
    return MICROTESLA[calibration.unit] / MICROTESLA[unit]


def _by_axis(groups: dict[str, Floats]) -> Iterable[tuple[str, str, str]]:
    """Yield the name, the axis letter and the formatted value of each component of `groups`."""
    for name, values in groups.items():
        for axis, value in zip("XYZ", values, strict=True):
            yield name, axis, _number(value)


def _row(values: Floats, separator: str = ", ", suffix: str = "") -> str:
    """Return `values` formatted and joined, each followed by `suffix`."""
    return separator.join(_number(value) + suffix for value in values)


def _number(value: float) -> str:
    """Format `value` to nine digits, with a point and no exponent, which every target can read."""
    return np.format_float_positional(value + 0.0, precision=9, fractional=False, trim="0")
