"""Writing fitted shapes and labelled points as files for other programs."""

import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from spheroid.core.errors import InputError
from spheroid.core.io import shape_tables
from spheroid.core.io.atomic import replacing
from spheroid.core.io.clouds.ply import write_ply
from spheroid.core.io.tables.writing import write_csv
from spheroid.core.progress import Progress, silent
from spheroid.core.records.arrays import Floats
from spheroid.core.records.clouds import Cloud
from spheroid.core.records.fits import Segmentation
from spheroid.core.records.inspections import Inspection, files_to_dict
from spheroid.core.records.meshes import join_meshes, shape_meshes

_Writer = TypeVar("_Writer")
_SCENE_VERTICES = 500_000


class _LabelledPoints(NamedTuple):
    """The arguments of `write_points`, with each point's `values` by their column's name."""

    points: Floats
    values: Mapping[str, NDArray[Any]]
    source: Cloud | None
    kept: NDArray[np.bool_] | None


def write_shapes(path: Path | str, segmentation: Segmentation, inspection: Inspection | None = None) -> None:
    """Write the shapes' parameters as JSON or CSV, or their surfaces as one mesh, by the suffix of `path`.

    An `inspection` of the same shapes supplies their numbers, names and measurements.
    """
    path = Path(path)
    write = _writer_for(path, _SHAPE_WRITERS, "shapes")
    if not segmentation and path.suffix.lower() not in TABLE_SUFFIXES:
        raise InputError(f"{path}: no shape was found, so there is no mesh to write.")
    with replacing(path) as scratch:
        write(scratch, segmentation, inspection or Inspection.of(segmentation))


def write_table(path: Path | str, inspections: Sequence[Inspection]) -> None:
    """Write the shapes of several files as one JSON or CSV table."""
    path = Path(path)
    write = _writer_for(path, _TABLE_WRITERS, "the shapes of several files")
    with replacing(path) as scratch:
        write(scratch, inspections)


def write_points(
    path: Path | str,
    points: Floats,
    segmentation: Segmentation,
    progress: Progress = silent,
    *,
    numbers: Sequence[int] | None = None,
    source: Cloud | None = None,
    kept: NDArray[np.bool_] | None = None,
) -> None:
    """Write `points` `(N, 3)` with each one's label, signed distance, inlier probability, patch and number.

    The file is CSV, PLY, LAS or LAZ. `numbers` are those that users see for the shapes: by default, from 1.
    LAS and LAZ keep the attributes of the `source`, of whose rows `points` are all, or those that are `kept`.
    """
    path = Path(path)
    write = _writer_for(path, _POINT_WRITERS, "points")
    labels = np.asarray(segmentation.labels, dtype=np.int32)
    if np.shape(points) != (len(labels), 3):
        raise InputError(f"{path}: the shapes were fitted to {len(labels):,} points, not to these.")
    if source and len(labels) != (len(source.points) if kept is None else np.count_nonzero(kept)):
        raise InputError(f"{path}: the shapes were fitted to {len(labels):,} points, not to the source's.")
    values: dict[str, NDArray[Any]] = {
        "label": labels,
        "distance": np.asarray(segmentation.distance, dtype=np.float64),
        "inlier_probability": np.asarray(segmentation.probability, dtype=np.float64),
        "patch": np.asarray(segmentation.patches, dtype=np.int32),
        "number": labels + 1 if numbers is None else np.array([*numbers, 0], np.int32)[labels],
    }
    with replacing(path, progress) as scratch:
        write(scratch, _LabelledPoints(np.asarray(points, dtype=np.float64), values, source, kept), progress)


def _writer_for(path: Path, writers: Mapping[str, _Writer], what: str) -> _Writer:
    """Return the writer for the suffix of `path`, or raise an InputError that lists those for `what`."""
    if path.suffix.lower() not in writers:
        raise InputError(f"{path}: to hold {what}, the name must end in one of {', '.join(writers)}.")
    return writers[path.suffix.lower()]


def _write_shapes_ply(path: Path, segmentation: Segmentation, inspection: Inspection) -> None:
    mesh, labels = join_meshes(shape_meshes(segmentation, _SCENE_VERTICES))
    numbers = np.array([each.number for each in inspection.shapes], np.int32)
    write_ply(path, *mesh, label=labels, number=numbers[labels])


def _write_shapes_obj(path: Path, segmentation: Segmentation, inspection: Inspection) -> None:
    first_vertex, meshes = 1, shape_meshes(segmentation, _SCENE_VERTICES)
    with path.open("w", encoding="utf-8") as stream:
        for shape, (vertices, triangles) in zip(inspection.shapes, meshes, strict=True):
            stream.write("o " + re.sub(r"[^\w.-]+", "_", shape.name) + "\n")
            np.savetxt(stream, vertices, "v %.17g %.17g %.17g")
            np.savetxt(stream, triangles + first_vertex, "f %d %d %d")
            first_vertex += len(vertices)


def _write_shapes_stl(path: Path, segmentation: Segmentation, inspection: Inspection) -> None:
    import trimesh

    # As text, because binary STL is float32, which moves survey coordinates by decimetres.
    mesh = trimesh.Trimesh(*join_meshes(shape_meshes(segmentation, _SCENE_VERTICES))[0], process=False)
    path.write_text(trimesh.exchange.stl.export_stl_ascii(mesh), encoding="utf-8")


def _write_points_csv(path: Path, labelled: _LabelledPoints, progress: Progress) -> None:
    write_csv(path, {**dict(zip("xyz", labelled.points.T, strict=True)), **labelled.values}, progress)


def _write_points_ply(path: Path, labelled: _LabelledPoints, progress: Progress) -> None:
    write_ply(path, labelled.points, None, **labelled.values)


def _write_points_las(path: Path, labelled: _LabelledPoints, progress: Progress) -> None:
    from spheroid.core.io.clouds.las_writing import write_las

    write_las(path, *labelled, progress)


_SHAPE_WRITERS: dict[str, Callable[[Path, Segmentation, Inspection], None]] = {
    ".json": lambda path, _, inspection: shape_tables.write_json(path, inspection.to_dict()),
    ".csv": lambda path, _, inspection: shape_tables.write_csv(path, [inspection], with_files=False),
    ".ply": _write_shapes_ply,
    ".obj": _write_shapes_obj,
    ".stl": _write_shapes_stl,
}
_TABLE_WRITERS: dict[str, Callable[[Path, Sequence[Inspection]], None]] = {
    ".json": lambda path, inspections: shape_tables.write_json(path, files_to_dict(inspections)),
    ".csv": lambda path, inspections: shape_tables.write_csv(path, inspections, with_files=True),
}
_POINT_WRITERS: dict[str, Callable[[Path, _LabelledPoints, Progress], None]] = {
    ".csv": _write_points_csv,
    ".ply": _write_points_ply,
    ".las": _write_points_las,
    ".laz": _write_points_las,
}

SHAPE_SUFFIXES = tuple(_SHAPE_WRITERS)
TABLE_SUFFIXES = tuple(_TABLE_WRITERS)
POINT_SUFFIXES = tuple(_POINT_WRITERS)
