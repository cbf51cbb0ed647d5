"""`spheroid calibrate FILE`"""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import numpy as np
from cyclopts import Parameter
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from spheroid.cli.console import print_json, progress_bar, report
from spheroid.cli.options import as_flags, split_columns
from spheroid.core import calibration
from spheroid.core.calibration import EXPORTS, CalibrationOptions
from spheroid.core.calibration.exports import export_text, find_export
from spheroid.core.errors import InputError
from spheroid.core.io.atomic import check_target, replacing
from spheroid.core.io.logs import read_log, write_samples
from spheroid.core.records.arrays import Floats
from spheroid.core.records.calibrations import Calibration

_Flags = as_flags(CalibrationOptions)
_EXPORT_HELP = f"Print the calibration for another program: {', '.join(EXPORTS)}."
_OTHER_SUFFIXES = {".h": (".hpp", ".c", ".cpp", ".ino"), ".param": (".parm",)}


def calibrate(
    file: Path,
    /,
    *,
    columns: str | None = None,
    sensor: str = "magnetometer",
    options: Annotated[_Flags, Parameter(name="*")] = _Flags(),  # type: ignore[valid-type]  # noqa: B008
    export: Annotated[str | None, Parameter(help=_EXPORT_HELP)] = None,
    output: Annotated[Path | None, Parameter(alias="-o")] = None,
    samples: Path | None = None,
    json: Annotated[bool, Parameter(negative=())] = False,
) -> None:
    """Calibrate a magnetometer or an accelerometer from a log.

    Parameters
    ----------
    file
        A table of samples, taken while the sensor turned every way.
    columns
        Its x, y and z, or x and y, as names or numbers from 1: 4,5,6.
    sensor
        Which of a log's sensors: magnetometer, accelerometer, or a word from its headers or row labels.
    output
        Save the export in this file instead of printing it. Its ending must suit the export, or be .txt.
    samples
        Save the calibrated samples as .csv.
    json
        Print the result as JSON instead of a table.
    """
    # Not `from_flags`, which ignores letter case: mG and G are magnetic, but mg and g are accelerations.
    settings = CalibrationOptions(**asdict(options))
    target = None if export is None else find_export(export)
    _check_outputs(file, output, samples, target.suffix if target else None)
    log = read_log(file, split_columns(columns), sensor)
    for note in log.notes:
        report("note", note)
    try:
        with progress_bar() as progress:
            result = calibration.calibrate(log, progress=progress, **asdict(settings))
        text = "" if export is None else export_text(result, export)
    except InputError as error:
        raise InputError(f"{file}: {error}") from error

    if samples:
        write_samples(
            samples,
            result.apply(log.samples),
            unit="" if settings.field else result.unit,
            time=log.time,
            time_unit=log.time_unit,
            inlier_probability=result.inlier_probability,
        )
    if output:
        with replacing(output) as scratch:
            scratch.write_text(text, encoding="utf-8")
    if json:
        extra = {"export": {"target": export, "formula": target.formula, "text": text}} if target else {}
        print_json(result.to_dict() | {"column_names": list(log.names), "skipped": log.skipped} | extra)
    elif target and not output:
        print(text, end="")
        report("note", f"{result.verdict} {result.advice}".strip())
        report("note", f"{target.title} applies it as: {target.formula}.")
    else:
        _print_table(result)
    for warning in result.warnings:
        report("warning", warning)


def _check_outputs(file: Path, output: Path | None, samples: Path | None, suffix: str | None) -> None:
    """Refuse bad output names before any work. `suffix` is the export's usual one, if there is an export."""
    if output:
        from spheroid.core.io.box_formats import check_not_boxes_file

        if suffix is None:
            raise InputError(f"{output}: --output saves an export. Name one with --export.")
        suffixes = list(dict.fromkeys([suffix, *_OTHER_SUFFIXES.get(suffix, ()), ".txt"]))
        check_target(output, [file], suffixes if output.suffix else ())
        check_not_boxes_file(output)
    if samples:
        check_target(samples, [file], [".csv"])
    if output and samples and output.resolve() == samples.resolve():
        raise InputError(f"{output}: --output and --samples need different files.")


def _print_table(result: Calibration) -> None:
    size = len(result.offset)
    numbers = Table("", *(Column(justify="right") for _ in range(size)), box=None, show_header=False)
    offset = _cells(result.offset, result.offset_error, abs(result.offset).max())
    numbers.add_row(f"Offset ({result.unit})" if result.unit else "Offset", *offset)
    for index, (row, errors) in enumerate(zip(result.matrix, result.matrix_error, strict=True)):
        numbers.add_row("" if index else "Matrix", *_cells(row, errors, abs(result.matrix).max()))
    figures = Table(box=None, show_header=False)
    figures.add_row("Formula", "calibrated = matrix (raw - offset)")
    figures.add_row("Field", f"{result.field:.6g}")
    figures.add_row("Spread", f"{result.spread_before:.2%} before, {result.spread:.2%} after")
    figures.add_row("Coverage", f"{result.coverage:.0%} of directions")
    figures.add_row("Samples", f"{result.samples:,}, of which {result.rejected:,} rejected")
    console = Console(highlight=False)
    colour = "green" if result.status == "ok" else "yellow"
    console.print(Text.assemble((result.status, f"bold {colour}"), ": ", result.verdict), "", sep="\n")
    console.print(numbers, "", figures, sep="\n")
    if result.advice:
        console.print(Text(f"\nNext: {result.advice}"))


def _cells(values: Floats, errors: Floats, largest: float) -> list[Text]:
    """Return "value ± error" cells with the decimals that suit `largest`, so that the columns line up."""
    exponent = int(f"{largest:.1e}".partition("e")[2])
    decimals = (5 if exponent >= 0 else 4) - exponent
    style, error_style = (f"z.{decimals}f",) * 2 if 0 <= decimals <= 9 else (".6g", ".2g")
    return [
        Text.assemble(
            f"{value:{style}}", (f" ± {error:{error_style}}" if np.isfinite(error) else " ± ?", "dim")
        )
        for value, error in zip(values, errors, strict=True)
    ]
