"""`spheroid fit FILE`"""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from spheroid.cli.console import print_json, progress_bar, report
from spheroid.cli.options import as_flags, from_flags, split_columns
from spheroid.core import fitting
from spheroid.core.errors import InputError
from spheroid.core.fitting import FitOptions
from spheroid.core.io.atomic import check_target

if TYPE_CHECKING:
    from spheroid.core.records.fits import Fit

_Flags = as_flags(FitOptions)


def fit(
    file: Path,
    /,
    *,
    options: Annotated[_Flags, Parameter(name="*")] = _Flags(),  # type: ignore[valid-type]  # noqa: B008
    columns: str | None = None,
    output: Annotated[Path | None, Parameter(alias="-o")] = None,
    points: Path | None = None,
    json: Annotated[bool, Parameter(negative=())] = False,
) -> None:
    """Fit shapes to a point cloud or mesh.

    Parameters
    ----------
    file
        A scan, a mesh, or a table of points.
    columns
        A table's x, y and z, as names or numbers from 1: 4,5,6.
    output
        Save the shapes: their parameters as .json or .csv, or a mesh as .ply, .obj or .stl.
    points
        Save every point with its label, distance and inlier probability, as .csv or .ply.
    json
        Print the result as JSON instead of tables.
    """
    from spheroid.core.io import exports
    from spheroid.core.io.clouds import read_cloud

    settings = from_flags(FitOptions, options)
    if output:
        check_target(output, [file], exports.SHAPE_SUFFIXES)
    if points:
        check_target(points, [file], exports.POINT_SUFFIXES)
    if output and points and output.resolve() == points.resolve():
        raise InputError(f"{output}: --output and --points need different files.")
    cloud = read_cloud(file, split_columns(columns))
    for note in cloud.notes:
        report("note", note)
    with progress_bar() as progress:
        try:
            found = fitting.fit_many(cloud.points, progress=progress, **asdict(settings))
        except InputError as error:
            raise InputError(f"{file}: {error}") from error

    if points:
        exports.write_points(points, cloud.points, found)
    if output:
        exports.write_shapes(output, found)
    if json:
        print_json(found.to_dict())
    for number, one in enumerate(found, 1):
        if not json:
            _print_table(one, number if settings.count != 1 else None)
        for warning in one.warnings:
            report("warning", f"Shape {number}: {warning}" if settings.count != 1 else warning)
    if not found:
        report("warning", f"{file}: no shape stands out from the clutter.")


def _print_table(one: "Fit", number: int | None) -> None:
    from spheroid.core.records.readout import parameter_rows, summary_rows

    title = one.shape.name.capitalize() if number is None else f"{number}. {one.shape.name.capitalize()}"
    verdict = ("reliable", "green") if one.reliable else ("not reliable", "red")
    table = Table("", "", Column(justify="right"), Column(style="dim"), box=None, show_header=False)
    for row in (*parameter_rows(one), *summary_rows(one)):
        table.add_row(*row)
    console = Console(highlight=False)
    console.print(Text.assemble((title, "bold"), ": ", verdict), table, sep="\n")
