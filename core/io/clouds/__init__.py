"""Point clouds from files, in every format that Spheroid reads."""

from collections.abc import Sequence
from importlib import import_module
from pathlib import Path

import numpy as np

from spheroid.core.errors import InputError
from spheroid.core.io.checks import FileError, check_count, reading
from spheroid.core.io.columns import choose_coordinates, describe, stack
from spheroid.core.io.tables import read_table
from spheroid.core.records.clouds import Cloud

# Each suffix's module and function. They are named, so that a library is imported only with its format.
_READERS = {
    ".ply": ("ply", "read_ply"),
    ".obj": ("vtk_files", "read_obj"),
    ".stl": ("meshes", "read_stl"),
    ".off": ("meshes", "read_off"),
    ".vtk": ("vtk_files", "read_vtk"),
    ".vtp": ("vtk_files", "read_vtp"),
    ".pcd": ("scans", "read_pcd"),
    ".las": ("scans", "read_las"),
    ".laz": ("scans", "read_las"),
    ".e57": ("scans", "read_e57"),
    ".npy": ("scans", "read_npy"),
}
_TEXT_SCANS = (".xyz", ".pts", ".asc")

CLOUD_SUFFIXES = (*_READERS, *_TEXT_SCANS, ".csv", ".tsv", ".txt")
"""In lower case. A file with any other suffix is read as a text table."""


def read_cloud(path: Path | str, columns: Sequence[str] | None = None) -> Cloud:
    """The points of a scan or a table, or points sampled from a mesh.

    `columns` names a table's x, y and z: three headers, or three numbers from 1.
    """
    path = Path(path)
    suffix = path.suffix.lower()
    # Missing and damaged values are dealt with below, so arithmetic on them needs no warning.
    with reading(path, suffix[1:].upper()), np.errstate(all="ignore"):
        if suffix not in _READERS:
            cloud = _read_text(path, columns)
        elif columns is not None:
            raise InputError(f"{path}: --columns applies only to text tables.")
        else:
            module, function = _READERS[suffix]
            cloud = getattr(import_module(f"{__package__}.{module}"), function)(path)
        # A reader may return a view of its library's buffer, in the file's own type.
        points = np.require(cloud.points, np.float64, ["ENSUREARRAY", "OWNDATA", "WRITEABLE"])
        x, y, z = np.isfinite(points).T
        missing = ~(x & y & z)  # Much faster than `all` along the short axis.
        if missing.all():
            raise FileError("holds no points with finite coordinates" if missing.size else "holds no points")
    points[missing] = np.nan
    return Cloud(points, cloud.notes)


def _read_text(path: Path, columns: Sequence[str] | None) -> Cloud:
    table = read_table(path)
    suffix = path.suffix.lower()
    chosen = choose_coordinates(table, columns, scan=suffix in _TEXT_SCANS)
    if suffix == ".pts":  # Each of its scans starts with a count of points.
        counts = [int(line.text) for line in table.first_skipped if line.text.strip().isdecimal()]
        check_count(sum(counts), len(table))
    return Cloud(stack(chosen), describe(table, chosen))
