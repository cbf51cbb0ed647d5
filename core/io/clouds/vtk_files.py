"""The formats that VTK reads in double precision, and its triangulation of polygons.

VTK trusts the counts in a file and goes on after an error, so both are checked here.
"""

import re
from codecs import BOM_UTF8
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from vtkmodules.util import numpy_support
from vtkmodules.vtkCommonCore import vtkLogger, vtkOutputWindow, vtkPoints, vtkStringOutputWindow
from vtkmodules.vtkCommonDataModel import vtkCellArray, vtkGenericCell, vtkPolyData
from vtkmodules.vtkFiltersCore import vtkTriangleFilter
from vtkmodules.vtkFiltersGeometry import vtkDataSetSurfaceFilter
from vtkmodules.vtkIOCore import vtkMemoryResourceStream
from vtkmodules.vtkIOGeometry import vtkOBJReader
from vtkmodules.vtkIOLegacy import vtkDataSetReader
from vtkmodules.vtkIOXML import vtkXMLPolyDataReader

from spheroid.core.io.checks import FileError, check_count, check_limit
from spheroid.core.io.clouds.meshes import check_corners, sample_mesh
from spheroid.core.records.arrays import Floats, Integers
from spheroid.core.records.clouds import Cloud

_arrays: Any = numpy_support  # It has no type annotations.
_MOST_ITEMS_A_BYTE = 50
"""Far more than the compression of a VTP file achieves on real points."""
_MOST_COMPONENTS = 1000


def read_obj(path: Path) -> Cloud:
    content = path.read_bytes().removeprefix(BOM_UTF8)
    if b"\0" in content:
        raise FileError("is damaged, or is not UTF-8 text")
    geometry = _obj_geometry(content)
    reader, stream = vtkOBJReader(), vtkMemoryResourceStream()
    stream.SetBuffer(geometry, len(geometry))
    reader.SetStream(stream)
    cloud = _as_cloud(_run(reader))
    if content.endswith((b"\n", b"\r")):
        return cloud
    # OBJ has no counts and no end mark, but many programs put the counts in a comment.
    if declared := re.search(rb"(?m)^# Faces: (\d+)", content[:2000]):
        check_count(int(declared[1]), len(re.findall(rb"[\r\n]f\s", content)), "faces")
    return Cloud(cloud.points, (*cloud.notes, "The last line has no line end, so the file may be cut short."))


def _obj_geometry(content: bytes) -> bytes:
    """Only positions and faces, each on its own line still. VTK crashes on a bad texture reference."""
    content = content.replace(b"\r\n", b"\n").replace(b"\r", b"\n").replace(b"\\\n", b" ")
    content = re.sub(rb"\n[ \t]*(?![vf][ \t])[a-z_]+\b.*", b"\n", b"\n" + content)
    content = re.sub(rb"#.*", b"", content)
    content = re.sub(rb"/\S*", b"", content).replace(b" +", b" ")
    return re.sub(rb"(v(?:[ \t]++\S++){3})[ \t].*", rb"\1", content)[1:] + b"\n"


def read_vtk(path: Path) -> Cloud:
    content = path.read_bytes()
    if not re.match(rb"# vtk DataFile Version \d+\.\d", content.removeprefix(BOM_UTF8)):
        raise FileError("has no VTK header")
    sections = rb"(?im)^(points|point_data|vertices|lines|polygons|triangle_strips|cell[a-z_]+) +(\d+) *(\d*)"
    for what, *counts in re.findall(sections, content):
        check_count(max(int(count or 0) for count in counts), len(content) // 2, what.decode().lower())
    reader = vtkDataSetReader()
    if re.search(rb"(?i)[\r\n]ascii\s", content[:400]):
        text = re.sub(r"(?im)^(points +\d+ +)float", r"\1double", path.read_text("utf-8-sig", "replace"))
        # VTK silently leaves an array unset from where the text ends, but objects to a word in it.
        reader.SetInputString(f"{text}\nFIELD end 0\n")
        reader.ReadFromInputStringOn()
    else:
        reader.SetFileName(str(path))
    return _as_cloud(_run(reader))


def read_vtp(path: Path) -> Cloud:
    content = path.read_bytes()
    for what, count in re.findall(rb"""NumberOf(\w+)=["']\s*(-?\d+)""", content):
        most = _MOST_COMPONENTS if what == b"Components" else _MOST_ITEMS_A_BYTE * len(content)
        check_count(int(count), most, what.decode().lower())
        check_limit(int(count) if what == b"Points" else 0)
    reader = vtkXMLPolyDataReader()
    reader.SetFileName(str(path))
    return _as_cloud(_run(reader))


def triangulate(vertices: Floats, polygons: Sequence[Sequence[float]]) -> Integers:
    """Triangles `(T, 3)` that cover the polygons, concave ones included."""
    corners = np.concatenate(polygons).astype(np.int64)
    check_corners(corners, len(vertices))
    offsets = np.cumsum([0, *map(len, polygons)], dtype=np.int64)
    points, cells, mesh = vtkPoints(), vtkCellArray(), vtkPolyData()
    points.SetData(_arrays.numpy_to_vtk(vertices))
    cells.SetData(_arrays.numpy_to_vtkIdTypeArray(offsets), _arrays.numpy_to_vtkIdTypeArray(corners))
    mesh.SetPoints(points)
    mesh.SetPolys(cells)
    return _triangles(mesh)


def _run(reader: Any) -> Any:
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
    vertices = _arrays.vtk_to_numpy(data.GetPoints().GetData())
    if data.IsA("vtkPolyData"):
        for cells in (data.GetVerts(), data.GetLines(), data.GetPolys(), data.GetStrips()):
            _cell_sizes(cells, len(vertices))
        return sample_mesh(vertices, _triangles(data))
    if data.IsA("vtkUnstructuredGrid") and data.GetNumberOfCells():
        _check_cell_types(data, _cell_sizes(data.GetCells(), len(vertices)))
        skin = vtkDataSetSurfaceFilter()
        skin.SetInputData(data)
        if _run(skin).GetNumberOfPolys():
            return _as_cloud(skin.GetOutput())
    return sample_mesh(vertices, np.empty((0, 3), int))


def _cell_sizes(cells: vtkCellArray, vertex_count: int) -> Integers:
    """How many corners each cell has, once it is sure that VTK can follow them all."""
    if not cells.IsValid():
        raise FileError("is damaged: its cells do not match their counts")
    check_corners(_arrays.vtk_to_numpy(cells.GetConnectivityArray()), vertex_count)
    sizes: Integers = np.diff(_arrays.vtk_to_numpy(cells.GetOffsetsArray()))
    return sizes


def _check_cell_types(grid: Any, sizes: Integers) -> None:
    cell = vtkGenericCell()
    for kind, size in set(zip(map(grid.GetCellType, range(len(sizes))), sizes.tolist(), strict=True)):
        with _complaints_raised():
            cell.SetCellType(kind)
        if cell.GetNumberOfPoints() not in (0, size):  # Types with any number of corners start with none.
            raise FileError("is damaged: its cells do not match their types")


def _triangles(mesh: vtkPolyData) -> Integers:
    cutter = vtkTriangleFilter()
    cutter.PassVertsOff()
    cutter.PassLinesOff()
    cutter.SetInputData(mesh)
    cutter.Update()
    return np.array(_arrays.vtk_to_numpy(cutter.GetOutput().GetPolys().GetConnectivityArray())).reshape(-1, 3)
