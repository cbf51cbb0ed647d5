"""Meshes as clouds: points spread evenly over the surface, however it is cut into faces."""

import re
from io import BytesIO, StringIO
from pathlib import Path

import numpy as np

from spheroid.core.io.checks import FileError, check_count, check_limit
from spheroid.core.records.arrays import Floats, Integers
from spheroid.core.records.clouds import Cloud

MIN_SAMPLES, MAX_SAMPLES = 20_000, 200_000
_BATCH = 500_000


def sample_mesh(vertices: Floats, triangles: Integers) -> Cloud:
    """Points drawn by area, the same each time; or the vertices themselves, where there is no surface."""
    check_limit(len(vertices))
    vertices = np.asarray(vertices, dtype=np.float64)
    if not len(triangles):
        return Cloud(vertices)
    check_corners(triangles, len(vertices))
    used = np.count_nonzero(np.bincount(triangles.ravel()))
    batches = np.split(triangles, range(_BATCH, len(triangles), _BATCH))
    areas = np.concatenate([_areas(vertices[batch]) for batch in batches])
    missing = ~np.isfinite(areas)
    covered = np.cumsum(np.where(missing, 0, areas))
    if covered[-1] == 0 or 2 * used < len(vertices):
        return Cloud(vertices, ("The faces leave out most of the vertices, so the vertices are used.",))

    # A mesh has about half as many distinct vertices as triangles.
    count = min(max(len(triangles) // 2, MIN_SAMPLES), MAX_SAMPLES)
    along, u, v = np.random.default_rng(0).random((3, count, 1))
    chosen = np.searchsorted(covered, (np.arange(count) + along[:, 0]) / count * covered[-1])
    a, b, c = vertices[triangles[chosen].T]
    notes = [f"Sampled {count:,} points by area from the mesh's {len(triangles):,} triangles."]
    if missing.any():
        notes.append(f"Triangles left out because a corner is missing: {missing.sum():,}.")
    return Cloud(a + np.sqrt(u) * ((1 - v) * (b - a) + v * (c - a)), tuple(notes))


def check_corners(corners: Integers, vertex_count: int) -> None:
    if corners.size and not 0 <= corners.min() <= corners.max() < vertex_count:
        raise FileError("is damaged: a face refers to a vertex that the file does not have")


def _areas(corners: Floats) -> Floats:
    normals = np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])
    areas: Floats = np.linalg.norm(normals, axis=1) / 2
    return areas


def read_stl(path: Path) -> Cloud:
    from trimesh.exchange import stl

    content = path.read_bytes()
    # Binary files may start with "solid" too, but their count of triangles always holds a zero byte.
    if b"\0" in content[:134] or b"solid" not in content[:80].lower():
        declared = int.from_bytes(content[80:84], "little")
        check_count(declared, (len(content) - 84) // 50, "triangles")
        end = 84 + 50 * declared
        if len(content) - end >= 50 and content[end:].strip(b"\0"):
            raise FileError("is damaged: it holds more triangles than its header declares")
        loaded = stl.load_stl_binary(BytesIO(content[:end]))
    else:
        if b"endsolid" not in content.rstrip(b"\0\x1a \t\r\n")[-300:].lower():
            raise FileError("is truncated: it does not end with 'endsolid'")
        loaded = stl.load_stl_ascii(BytesIO(_plain_lines(content)))
    solids = loaded["geometry"].values() if "geometry" in loaded else [loaded]
    vertices = np.concatenate([np.empty((0, 3)), *(solid["vertices"] for solid in solids)])
    return sample_mesh(vertices, np.arange(len(vertices)).reshape(-1, 3))


def read_off(path: Path) -> Cloud:
    from trimesh.exchange.off import load_off

    text = re.sub("#.*", "", path.read_text("utf-8-sig", "replace"))
    header = re.match(r"\s*(?:ST)?C?N?OFF\s*(\d+)\s+(\d+).*", text)
    if not header:
        raise FileError("has no OFF header with its counts of vertices and faces")
    vertices, faces = int(header[1]), int(header[2])
    rows = sum(1 for line in StringIO(text[header.end() :]) if line.strip())
    check_count(vertices + faces, rows, "vertices and faces")
    if rows > vertices + faces:
        raise FileError("is damaged: it holds more rows than its header declares")
    loaded = load_off(StringIO(text))
    return sample_mesh(loaded["vertices"], loaded["faces"])


def _plain_lines(content: bytes) -> bytes:
    """ASCII with Unix line ends, as trimesh expects. It is not shown the normals, which are often NaN."""
    return b"\n".join(content.splitlines()).decode("ascii", "ignore").lower().replace("normal", "").encode()
