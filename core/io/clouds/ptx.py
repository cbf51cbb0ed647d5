"""PTX, Leica's text format for gridded scans.

Each scan starts with ten lines: its numbers of columns and of rows, the scanner's position and three axes,
and a 4 x 4 matrix that registers the points as row vectors. One line follows for each cell of the grid.
"""

from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import numpy as np

from spheroid.core.io.checks import FileError, check_count, check_limit
from spheroid.core.io.clouds.attributes import scaled_colours, varying
from spheroid.core.io.clouds.scans import join_scans
from spheroid.core.io.streams import data_lines, load_rows, open_text, take_lines
from spheroid.core.records.arrays import Floats
from spheroid.core.records.clouds import Cloud

_HEADER_WIDTHS = [1, 1, 3, 3, 3, 3, 4, 4, 4, 4]
"""How many numbers each line of a scan's header has."""
_BATCH = 500_000


def read_ptx(path: Path) -> Cloud:
    """Read every scan, moved by its matrix. Cells with no return, which are stored as `0 0 0`, become NaN."""
    scans: list[Cloud] = []
    total = 0
    with open_text(path) as stream:
        lines = data_lines(stream)
        while header := [line.split() for line in islice(lines, len(_HEADER_WIDTHS))]:
            count, matrix = _parse_header(header, len(scans) + 1)
            check_count(count, path.stat().st_size // 6)
            check_limit(total := total + count)
            scans.append(_read_scan(lines, count, matrix))
    return join_scans(scans)


def _read_scan(lines: Iterator[str], count: int, matrix: Floats) -> Cloud:
    """Read `count` lines of x, y and z, each maybe followed by intensity, red, green and blue."""
    padded = (line + " nan nan nan nan" for line in take_lines(lines, count, "points"))
    points, attributes = np.empty((count, 3)), np.empty((4, count), np.float32)
    for start in range(0, count, _BATCH):
        rows = load_rows(padded, min(_BATCH, count - start), "points", columns=range(7))
        rows[~rows[:, :3].any(axis=1)] = np.nan
        points[start : start + _BATCH] = rows[:, :3] @ matrix[:3, :3] + matrix[3, :3]
        attributes[:, start : start + _BATCH] = rows[:, 3:].T
    colours, intensity = scaled_colours([*attributes[1:]]), varying(attributes[0].copy())
    # The header's own position of the scanner is in another frame if a user coordinate system was set.
    return Cloud(points, (), colours, intensity, scanners=matrix[3:, :3])


def _parse_header(header: list[list[str]], number: int) -> tuple[int, Floats]:
    """Return the count of points and the matrix `(4, 4)` of scan `number`, from its header's words."""
    if [*map(len, header)] != _HEADER_WIDTHS:
        raise FileError(f"is truncated or damaged: scan {number} has no PTX header of ten lines")
    matrix = np.array(header[6:], dtype=np.float64)
    if not (np.allclose(matrix[:3, 3], 0, atol=1e-6) and abs(np.linalg.det(matrix[:3, :3])) > 0):
        raise FileError(f"the matrix of scan {number} is not a pose with the translation in its last row")
    return int(header[0][0]) * int(header[1][0]), matrix
