"""The formats that VTK reads in double precision, and its triangulation of polygons.

VTK trusts the counts in a file and goes on after an error, so both are checked here.
"""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from vtkmodules.util.numpy_support import numpy_to_vtk, numpy_to_vtkIdTypeArray, vtk_to_numpy
from vtkmodules.vtkCommonCore import vtkLogger, vtkOutputWindow, vtkPoints, vtkStringOutputWindow
from vtkmodules.vtkCommonDataModel import vtkCellArray, vtkPolyData
from vtkmodules.vtkFiltersCore import vtkTriangleFilter
from vtkmodules.vtkFiltersGeometry import vtkDataSetSurfaceFilter
from vtkmodules.vtkIOGeometry import vtkOBJReader
from vtkmodules.vtkIOLegacy import vtkDataSetReader
from vtkmodules.vtkIOXML import vtkXMLPolyDataReader

from spheroid.core.io.faults import FileError, check_count, check_limit
from spheroid.core.io.meshes import check_corners, sample_mesh
from spheroid.core.records.arrays import Floats, Integers
from spheroid.core.records.clouds import Cloud


def read_obj(path: Path) -> Cloud:
    return _as_cloud(_run(vtkOBJReader(), path))


def read_vtk(path: Path) -> Cloud:
    content = path.read_bytes()
    for what, count in re.findall(rb"(?im)^(points|vertices|lines|polygons|cells) +(-?\d+) ", content):
        check_count(int(count), len(content) // 2, what.decode().lower())
    return _as_cloud(_run(vtkDataSetReader(), path))


def read_vtp(path: Path) -> Cloud:
    check_limit(sum(map(int, re.findall(rb'NumberOfPoints="\s*(\d+)', path.read_bytes()))))
    return _as_cloud(_run(vtkXMLPolyDataReader(), path))


def triangulate(vertices: Floats, polygons: Sequence[Sequence[float]]) -> Integers:
    """Triangles `(T, 3)` that cover the polygons, concave ones included."""
    corners = np.concatenate(polygons).astype(np.int64)
    check_corners(corners, len(vertices))
    offsets = np.cumsum([0, *map(len, polygons)], dtype=np.int64)
    points, cells, mesh = vtkPoints(), vtkCellArray(), vtkPolyData()
    points.SetData(numpy_to_vtk(vertices))
    cells.SetData(numpy_to_vtkIdTypeArray(offsets), numpy_to_vtkIdTypeArray(corners))
    mesh.SetPoints(points)
    mesh.SetPolys(cells)
    return _triangles(mesh)


def _run(reader: Any, path: Path) -> Any:
    reader.SetFileName(str(path))
    with _complaints_raised():
        reader.Update()
    return reader.GetOutput()


@contextmanager
def _complaints_raised() -> Iterator[None]:
    """Keep VTK's errors and warnings off the terminal, and raise the first as a ValueError."""
    earlier, log = vtkOutputWindow.GetInstance(), vtkStringOutputWindow()
    verbosity = vtkLogger.GetCurrentVerbosityCutoff()
    vtkOutputWindow.SetInstance(log)
    vtkLogger.SetStderrVerbosity(vtkLogger.VERBOSITY_OFF)
    try:
        yield
    finally:
        vtkOutputWindow.SetInstance(earlier)
        vtkLogger.SetStderrVerbosity(verbosity)
    if complaint := log.GetOutput():
        raise ValueError(re.sub(r"^.*, line \d+\s+(vtk\w+ \(\w+\): )?", "", str(complaint)))


def _as_cloud(data: Any) -> Cloud:
    if data is None or not data.GetNumberOfPoints():
        raise FileError("holds no points")
    if not data.IsA("vtkPointSet"):
        raise FileError("holds a voxel grid, not points or a surface")
    vertices = vtk_to_numpy(data.GetPoints().GetData())
    if data.IsA("vtkPolyData"):
        for cells in (data.GetPolys(), data.GetStrips()):
            check_corners(vtk_to_numpy(cells.GetConnectivityArray()), len(vertices))
    elif data.GetNumberOfCells():
        skin = vtkDataSetSurfaceFilter()
        skin.SetInputData(data)
        skin.Update()
        if skin.GetOutput().GetNumberOfPolys():
            return _as_cloud(skin.GetOutput())
    return sample_mesh(vertices, _triangles(data) if data.IsA("vtkPolyData") else np.empty((0, 3), int))


def _triangles(mesh: vtkPolyData) -> Integers:
    cutter = vtkTriangleFilter()
    cutter.PassVertsOff()
    cutter.PassLinesOff()
    cutter.SetInputData(mesh)
    cutter.Update()
    return np.array(vtk_to_numpy(cutter.GetOutput().GetPolys().GetConnectivityArray())).reshape(-1, 3)
