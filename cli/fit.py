"""`spheroid fit FILE`"""

from collections import defaultdict
from collections.abc import Callable, Sequence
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
    from spheroid.core.records.arrays import Floats
    from spheroid.core.records.fits import Fit, Segmentation

_Flags = as_flags(FitOptions)
_MAX_WARNINGS = 8
_MAX_NAMED_SHAPES = 5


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
        Save every point with its label, distance, inlier probability and patch, as .csv or .ply.
    json
        Print the result as JSON instead of tables.
    """
    from spheroid.core.io import exports
    from spheroid.core.io.clouds import read_cloud

    settings = from_flags(FitOptions, options)
    if output:
        check_target(output, [file], exports.SHAPE_SUFFIXES)
        if output.suffix.lower() == ".json":
            from spheroid.core.io.box_formats import check_not_boxes_file

            check_not_boxes_file(output)
    if points:
        check_target(points, [file], exports.POINT_SUFFIXES)
    if output and points and output.resolve() == points.resolve():
        raise InputError(f"{output}: --output and --points need different files.")
    cloud = read_cloud(file, split_columns(columns))
    for note in cloud.notes:
        report("note", note)
    try:
        found, is_interrupted = _search(cloud.points, settings)
    except InputError as error:
        raise InputError(f"{file}: {error}") from error

    if points:
        exports.write_points(points, cloud.points, found)
    if output:
        exports.write_shapes(output, found)
    if json:
        print_json(found.to_dict())
    elif settings.count == 1 and found:
        _print_fit(found[0])
    elif found:
        _print_scene(found)
    for warning in warning_lines(found):
        report("warning", warning)
    if is_interrupted:
        report("warning", f"{file}: the search was interrupted, so this result is incomplete.")
        raise KeyboardInterrupt
    if not found:
        report("warning", f"{file}: no shape stands out from the clutter.")


def _search(points: "Floats", settings: FitOptions) -> tuple["Segmentation", bool]:
    """Return the shapes, and whether Ctrl+C cut the search short. If it had none yet, Ctrl+C is raised."""
    result_so_far: Callable[[], Segmentation] | None = None

    def remember(count: int, make_result: Callable[[], "Segmentation"]) -> None:
        nonlocal result_so_far
        if count:
            result_so_far = make_result

    try:
        with progress_bar() as progress:
            return fitting.fit_many(points, progress=progress, on_shapes=remember, **asdict(settings)), False
    except KeyboardInterrupt:
        if result_so_far is None:
            raise
    report("note", "Finishing the shapes found so far. Press Ctrl+C again to discard them.")
    return result_so_far(), True


def warning_lines(fits: Sequence["Fit"]) -> list[str]:
    """Return the fits' warnings. For several fits, each of the commonest is given once, with its shapes."""
    if len(fits) == 1:
        return list(fits[0].warnings)
    numbers = defaultdict(list)
    for number, one in enumerate(fits, 1):
        for warning in one.warnings:
            numbers[warning].append(number)
    commonest = sorted(numbers, key=lambda warning: -len(numbers[warning]))
    lines = []
    for warning in commonest[:_MAX_WARNINGS]:
        shapes = numbers[warning]
        named = ", ".join(map(str, shapes[:_MAX_NAMED_SHAPES]))
        more = f" and {len(shapes) - _MAX_NAMED_SHAPES:,} more" if len(shapes) > _MAX_NAMED_SHAPES else ""
        lines.append(f"{'Shape' if len(shapes) == 1 else 'Shapes'} {named}{more}: {warning}")
    if rest := commonest[_MAX_WARNINGS:]:
        lines.append(f"Other warnings: {len(rest):,}. `spheroid fit --json` gives every shape's own.")
    return lines


def _print_fit(one: "Fit") -> None:
    """Print a fit's verdict, and each parameter with its standard error."""
    from spheroid.core.records.formatting import parameter_rows, summary_rows

    verdict = ("reliable", "green") if one.reliable else ("not reliable", "red")
    table = Table("", "", Column(justify="right"), Column(style="dim"), box=None, show_header=False)
    for row in (*parameter_rows(one), *summary_rows(one)):
        table.add_row(*row)
    console = Console(highlight=False)
    console.print(Text.assemble((one.shape.name.capitalize(), "bold"), ": ", verdict), table, sep="\n")


def _print_scene(found: "Segmentation") -> None:
    """Print a table with a row for each shape, and the totals."""
    rows = [("No.", "Shape", "Points", "Patches", "Noise", "Reliable", "Parameters")]
    counts = found.point_counts
    for index, (one, points, patches) in enumerate(zip(found, counts, found.patch_counts, strict=True)):
        measures = f"{points:,}", str(patches), f"{one.sigma:.3g}", "yes" if one.reliable else "no"
        rows.append((str(index + 1), one.shape.name, *measures, _parameters(one)))
    # Not a rich table, which would wrap the rows, and takes seconds for thousands.
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        cells = (f"{cell:{side}{width}}" for cell, side, width in zip(row, "><>>><<", widths, strict=True))
        print("  ".join(cells).rstrip())
    total = len(found.labels) - found.dropped
    reliable = sum(one.reliable for one in found)
    print(f"Shapes: {len(found):,}, {reliable:,} reliable. Points on them: {counts.sum():,} of {total:,}.")


def _parameters(one: "Fit") -> str:
    """Return a fit's parameters on one line, such as "centre 1.0 2.0 3.0, radius 0.5"."""
    from spheroid.core.records.formatting import parameter_rows

    parts = (
        f", {name.lower()} {value}" if name else f" {value}" for name, _, value, _ in parameter_rows(one)
    )
    return "".join(parts).removeprefix(", ")
