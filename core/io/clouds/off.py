"""OFF, the Object File Format: points alone, or a mesh of any polygons."""

import re
from pathlib import Path

from spheroid.core.io.checks import FileError, check_count, check_limit
from spheroid.core.io.clouds.meshes import sample_polygons
from spheroid.core.io.streams import data_lines, load_rows, open_text, take_lines
from spheroid.core.records.clouds import Cloud


def read_off(path: Path) -> Cloud:
    """Read an OFF file's points, or points sampled from its faces. Colours and normals are ignored."""
    with open_text(path) as stream:
        lines = data_lines(stream)
        # The counts follow the keyword on its line, at times with no space, or stand on the next.
        keyword = re.fullmatch(r"\s*(?:ST)?C?N?OFF(.*)", next(lines, ""), re.IGNORECASE)
        counts = keyword and re.match(r"\s*(\d+)\s+(\d+)", keyword[1].strip() or next(lines, ""))
        if not counts:
            raise FileError("has no OFF header with its counts of vertices and faces")
        vertex_count, face_count = int(counts[1]), int(counts[2])
        check_count(vertex_count + face_count, path.stat().st_size // 2, "vertices and faces")
        check_limit(vertex_count)
        vertices = load_rows(lines, vertex_count, "points", columns=(0, 1, 2))
        faces = [_vertex_indices(line) for line in take_lines(lines, face_count, "faces")]
        if next(lines, None):
            raise FileError("is damaged: it holds more rows than its header declares")
    return sample_polygons(vertices, faces)


def _vertex_indices(line: str) -> list[int]:
    """Return the indices on a face's line, which come after their count and before any colour."""
    count, *rest = line.split()
    check_count(int(count), len(rest), "corners of a face")
    return [*map(int, rest[: int(count)])]
