"""`spheroid fit FILE...`"""

import os
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from spheroid.cli.options import as_flags, from_flags, parse_unit, split_columns
from spheroid.core.errors import InputError
from spheroid.core.fitting import FitOptions

_Flags = as_flags(FitOptions)


def fit(
    *files: Annotated[Path, Parameter(required=True)],
    options: Annotated[_Flags, Parameter(name="*")] = _Flags(),  # type: ignore[valid-type]  # noqa: B008
    columns: str | None = None,
    unit: str | None = None,
    between: list[str] | None = None,
    output: Annotated[Path | None, Parameter(alias="-o")] = None,
    points: Path | None = None,
    report: Path | None = None,
    json: Annotated[bool, Parameter(negative=())] = False,
) -> None:
    """Fit shapes to point clouds or meshes, and measure them.

    Parameters
    ----------
    files
        Scans, meshes or tables of points, or folders to search for them.
    columns
        A table's x, y and z, as names or numbers from 1: 4,5,6.
    unit
        The unit that the coordinates are in, such as mm, if the file does not say. Nothing is converted.
    between
        Measure between two shapes, by their numbers: 1,3. It may be repeated. By default, opposite faces,
        walls and a few spheres are measured.
    output
        Save the shapes: as a table in .json or .csv, or for one file as a mesh in .ply, .obj or .stl.
    points
        Save every point with its shape, distance, inlier probability and patch, as .csv, .ply, .las or .laz.
        {name} stands for each file's name.
    report
        Save a page with the picture, shapes, measurements, verdicts and settings, as .html.
    json
        Print the result as JSON instead of tables.
    """
    from spheroid.cli.fit_batch import Batch
    from spheroid.core.io.clouds import find_clouds

    settings = from_flags(FitOptions, options)
    scans: dict[Path, Path] = {}
    for file in files:
        # An empty folder stays in the list, and fails in its turn.
        for scan in (find_clouds(file) if os.path.isdir(file) else []) or [file]:
            scans.setdefault(Path(os.path.realpath(scan)), scan)
    Batch(
        files=tuple(scans.values()),
        is_several=len(files) > 1 or os.path.isdir(files[0]),
        settings=settings,
        columns=split_columns(columns),
        unit="" if unit is None else parse_unit(unit),
        pairs=None if between is None else tuple(map(_parse_pair, between)),
        output=output,
        points=points,
        report=report,
        json=json,
    ).run()


def _parse_pair(text: str) -> tuple[int, int]:
    """Return the indices from 0 of two shapes, from their numbers."""
    try:
        first, second = (int(number) - 1 for number in text.split(","))
    except ValueError:
        first = second = -1
    if min(first, second) < 0 or first == second:
        raise InputError(f"--between takes the numbers of two different shapes, such as 1,3, not {text!r}.")
    return first, second
