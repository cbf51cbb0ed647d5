"""Writing fitted shapes and labelled points as files for other programs."""

import csv
import json
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from spheroid.core.errors import InputError
from spheroid.core.io.atomic import replacing
from spheroid.core.io.clouds.ply import write_ply
from spheroid.core.io.tables.writing import write_csv
from spheroid.core.progress import Progress, silent
from spheroid.core.records.arrays import Floats
from spheroid.core.records.fits import Segmentation
from spheroid.core.records.meshes import join_meshes, shape_meshes

_Writer = TypeVar("_Writer")
_Values = Mapping[str, NDArray[Any]]
_SCENE_VERTICES = 500_000


def write_shapes(path: Path | str, segmentation: Segmentation) -> None:
    """Write the shapes' parameters as JSON or CSV, or their surfaces as one mesh, by the suffix of `path`."""
    path = Path(path)
    write = _writer_for(path, _SHAPE_WRITERS, "shapes")
    if not segmentation and write not in (_write_shapes_json, _write_shapes_csv):
        raise InputError(f"{path}: no shape was found, so there is no mesh to write.")
    with replacing(path) as scratch:
        write(scratch, segmentation)


def write_points(
    path: Path | str, points: Floats, segmentation: Segmentation, progress: Progress = silent
) -> None:
    """Write `points` `(N, 3)` with each one's label, signed distance, inlier probability and patch.

    The file is CSV or PLY. A labelled point has the values of its own shape.
    """
    path = Path(path)
    write = _writer_for(path, _POINT_WRITERS, "points")
    labels = np.asarray(segmentation.labels, dtype=np.int32)
    if np.shape(points) != (len(labels), 3):
        raise InputError(f"{path}: the shapes were fitted to {len(labels):,} points, not to these.")
    values: _Values = {
        "label": labels,
        "distance": np.asarray(segmentation.distance, dtype=np.float64),
        "inlier_probability": np.asarray(segmentation.probability, dtype=np.float64),
        "patch": np.asarray(segmentation.patches, dtype=np.int32),
    }
    with replacing(path, progress) as scratch:
        write(scratch, np.asarray(points, dtype=np.float64), values, progress)


def _writer_for(path: Path, writers: Mapping[str, _Writer], what: str) -> _Writer:
    """Return the writer for the suffix of `path`, or raise an InputError that lists those for `what`."""
    if path.suffix.lower() not in writers:
        raise InputError(f"{path}: to hold {what}, the name must end in one of {', '.join(writers)}.")
    return writers[path.suffix.lower()]


def _write_shapes_json(path: Path, segmentation: Segmentation) -> None:
    path.write_text(json.dumps(segmentation.to_dict(), indent=2, allow_nan=False) + "\n", encoding="utf-8")


def _write_shapes_csv(path: Path, segmentation: Segmentation) -> None:
    rows = []
    counts = segmentation.point_counts
    for label, shape in enumerate(segmentation.to_dict()["shapes"]):
        values = shape | {"warnings": " ".join(shape["warnings"])}
        del values["correlation"]
        rows.append({"label": label, "points": counts[label], **dict(_flatten("", values))})
    names = dict.fromkeys(["label", "shape", "points", *(name for row in rows for name in row)])
    with path.open("w", encoding="utf-8", newline="") as stream:
        writer = csv.DictWriter(stream, list(names))
        writer.writeheader()
        writer.writerows(rows)


def _flatten(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    """Yield a column name and value for each leaf of nested lists and dicts: `center_x`, `axes_1_x`."""
    if isinstance(value, list):
        is_vector = len(value) == 3 and not name.endswith(("axes", "degrees"))
        value = dict(zip("xyz" if is_vector else map(str, range(1, len(value) + 1)), value, strict=True))
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _flatten(f"{name}_{key}" if name else key, item)
    else:
        yield name, value


def _write_shapes_ply(path: Path, segmentation: Segmentation) -> None:
    mesh, labels = join_meshes(shape_meshes(segmentation, _SCENE_VERTICES))
    write_ply(path, *mesh, label=labels)


def _write_shapes_obj(path: Path, segmentation: Segmentation) -> None:
    first_vertex = 1
    with path.open("w", encoding="utf-8") as stream:
        for label, (vertices, triangles) in enumerate(shape_meshes(segmentation, _SCENE_VERTICES)):
            stream.write(f"o {segmentation[label].shape.name}_{label}\n")
            np.savetxt(stream, vertices, "v %.17g %.17g %.17g")
            np.savetxt(stream, triangles + first_vertex, "f %d %d %d")
            first_vertex += len(vertices)


def _write_shapes_stl(path: Path, segmentation: Segmentation) -> None:
    import trimesh

    # As text, because binary STL is float32, which moves survey coordinates by decimetres.
    mesh = trimesh.Trimesh(*join_meshes(shape_meshes(segmentation, _SCENE_VERTICES))[0], process=False)
    path.write_text(trimesh.exchange.stl.export_stl_ascii(mesh), encoding="utf-8")


def _write_points_csv(path: Path, points: Floats, values: _Values, progress: Progress) -> None:
    write_csv(path, {**dict(zip("xyz", points.T, strict=True)), **values}, progress)


def _write_points_ply(path: Path, points: Floats, values: _Values, progress: Progress) -> None:
    write_ply(path, points, None, **values)


_SHAPE_WRITERS: dict[str, Callable[[Path, Segmentation], None]] = {
    ".json": _write_shapes_json,
    ".csv": _write_shapes_csv,
    ".ply": _write_shapes_ply,
    ".obj": _write_shapes_obj,
    ".stl": _write_shapes_stl,
}
_POINT_WRITERS: dict[str, Callable[[Path, Floats, _Values, Progress], None]] = {
    ".csv": _write_points_csv,
    ".ply": _write_points_ply,
}

SHAPE_SUFFIXES = tuple(_SHAPE_WRITERS)
POINT_SUFFIXES = tuple(_POINT_WRITERS)
