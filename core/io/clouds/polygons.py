"""Triangulation of polygons, concave ones included, through VTK and earcut."""

from collections.abc import Sequence
from typing import Any

import mapbox_earcut
import numpy as np
from vtkmodules.util import numpy_support
from vtkmodules.vtkCommonCore import vtkPoints
from vtkmodules.vtkCommonDataModel import vtkCellArray, vtkPolyData
from vtkmodules.vtkFiltersCore import vtkTriangleFilter

from spheroid.core.io.checks import check_vertex_indices
from spheroid.core.records.arrays import Floats, Integers

_arrays: Any = numpy_support  # It has no type annotations.
_MIN_KEYHOLE_VERTICES = 8
"""A triangle, a triangular hole, and the two ends of the cut between them again."""


def triangulate(vertices: Floats, polygons: Sequence[Sequence[int]] | Integers) -> Integers:
    """Return triangles `(T, 3)` that cover the polygons. Both are indices into `vertices` `(V, 3)`."""
    indices = np.concatenate(polygons).astype(np.int64)
    check_vertex_indices(indices, len(vertices))
    offsets = np.cumsum([0, *map(len, polygons)], dtype=np.int64)
    points, cells, mesh = vtkPoints(), vtkCellArray(), vtkPolyData()
    points.SetData(_arrays.numpy_to_vtk(vertices))
    cells.SetData(_arrays.numpy_to_vtkIdTypeArray(offsets), _arrays.numpy_to_vtkIdTypeArray(indices))
    mesh.SetPoints(points)
    mesh.SetPolys(cells)
    return triangulate_polydata(mesh)


def triangulate_polydata(mesh: vtkPolyData) -> Integers:
    """Return the vertex indices `(T, 3)` of triangles that cover a mesh's polygons and strips."""
    offsets = _arrays.vtk_to_numpy(mesh.GetPolys().GetOffsetsArray())
    indices = _arrays.vtk_to_numpy(mesh.GetPolys().GetConnectivityArray())
    vertices = _arrays.vtk_to_numpy(mesh.GetPoints().GetData())
    parts = []
    # vtkTriangleFilter fails on a keyhole polygon, in which a cut joins a hole to the outline.
    for number in np.flatnonzero(np.diff(offsets) >= _MIN_KEYHOLE_VERTICES).tolist():
        polygon = indices[offsets[number] : offsets[number + 1]]
        if len(set(map(tuple, vertices[polygon].tolist()))) <= len(polygon) - 2:
            parts.append(polygon[_triangulate_keyhole(vertices[polygon])])
            if mesh.NeedToBuildCells():
                mesh.BuildCells()
            mesh.DeleteCell(mesh.GetNumberOfVerts() + mesh.GetNumberOfLines() + number)
    if parts:
        mesh.RemoveDeletedCells()
    triangle_filter = vtkTriangleFilter()
    triangle_filter.PassVertsOff()
    triangle_filter.PassLinesOff()
    triangle_filter.SetInputData(mesh)
    triangle_filter.Update()
    parts.append(_arrays.vtk_to_numpy(triangle_filter.GetOutput().GetPolys().GetConnectivityArray()))
    return np.concatenate(parts).reshape(-1, 3)


def _triangulate_keyhole(corners: Floats) -> Integers:
    """Return the indices `(3 T,)` into `corners` `(N, 3)` of the triangles that cover that polygon."""
    offsets = corners.astype(np.float64) - corners[0]
    normal = np.cross(offsets, np.roll(offsets, -1, axis=0)).sum(axis=0)
    projected = np.delete(offsets, abs(normal).argmax(), axis=1)
    ring_ends = np.array([len(corners)], np.uint32)
    return mapbox_earcut.triangulate_float64(np.ascontiguousarray(projected), ring_ends).astype(np.int64)
