"""VTK actors that last as long as their scene, while their meshes are replaced."""

from typing import Any

import numpy as np
import pyvista as pv
from numpy.typing import NDArray
from vtkmodules.util.numpy_support import numpy_to_vtk
from vtkmodules.vtkCommonCore import vtkPoints
from vtkmodules.vtkCommonDataModel import vtkCellArray, vtkImageData, vtkPolyData
from vtkmodules.vtkRenderingCore import vtkPolyDataMapper, vtkRenderer

from spheroid.core.records.arrays import Floats, Integers


class Layer:
    """An actor with one replaceable mesh. Colours are RGB or RGBA from 0 to 255.

    Keyword arguments set properties of the actor, such as `lighting`.
    """

    def __init__(self, renderer: vtkRenderer, **style: Any) -> None:
        self._mesh = vtkPolyData()
        self._mapper = vtkPolyDataMapper()
        self._mapper.SetColorModeToDirectScalars()
        # Scenes lie about the origin. VTK would centre on the bounds, and a far outlier ruins those.
        self._mapper.SetVBOShiftScaleMethod(0)
        self.actor = pv.Actor()
        self.actor.SetMapper(self._mapper)
        for name, value in {"lighting": False, **style}.items():
            setattr(self.actor.prop, name, value)
        self.show(self._mesh)
        renderer.AddActor(self.actor)

    def show(self, mesh: vtkPolyData, colours: Floats | None = None) -> None:
        self._mesh = mesh
        self._mapper.SetInputData(mesh)
        self.actor.SetVisibility(mesh.GetNumberOfPoints() > 0)
        if colours is not None:
            self.recolour(colours)

    def hide(self) -> None:
        self.show(vtkPolyData())

    def recolour(self, colours: Floats) -> None:
        """Set the colour of each of the mesh's points."""
        if count := self._mesh.GetNumberOfPoints():
            scalars = vtk_array(colours.reshape(count, -1), np.uint8)
            scalars.SetName("colours")
            self._mesh.GetPointData().SetScalars(scalars)

    def show_points(self, points: Floats, colours: Floats) -> None:
        self.show(point_mesh(points), colours)

    def show_lines(self, lines: Floats, colours: Floats) -> None:
        """Show polylines `(N, M, 3)`, with a colour for each line or for each point."""
        count, length = lines.shape[:2]
        if not count:
            return self.hide()
        mesh = mesh_of(lines)
        mesh.SetLines(cell_array(np.arange(count * length).reshape(count, length)))
        return self.show(mesh, _for_each_point(colours, length))

    def show_patches(self, patches: Floats, faces: Integers, colours: Floats) -> None:
        """Show surfaces `(N, M, 3)` that share one table of `faces`, with colours as in `show_lines`."""
        count, length = patches.shape[:2]
        if not count:
            return self.hide()
        every_face = (faces + length * np.arange(count)[:, None, None]).reshape(-1, faces.shape[1])
        mesh = mesh_of(patches)
        mesh.SetPolys(cell_array(every_face))
        return self.show(mesh, _for_each_point(colours, length))


def surface(points: Floats, faces: Integers) -> pv.PolyData:
    """Return a mesh of `points` `(N, 3)` and `faces` `(F, corners)`."""
    return pv.PolyData(
        np.asarray(points, np.float32), faces=pv.CellArray.from_regular_cells(faces.astype(int))
    )


def quads(rows: int, columns: int) -> Integers:
    """Return the faces `(F, 4)` of a grid of points in row-major order."""
    grid = np.arange(rows * columns).reshape(rows, columns)
    return np.stack([grid[:-1, :-1], grid[:-1, 1:], grid[1:, 1:], grid[1:, :-1]], axis=-1).reshape(-1, 4)


def with_opacity(colours: Floats, opacity: Floats | float) -> Floats:
    """Return RGBA from RGB `(..., 3)` and opacities from 0 to 1, broadcast against each other."""
    alpha = 255 * np.asarray(opacity)[..., None]
    wide, alpha = np.broadcast_arrays(colours, alpha)
    return np.concatenate([wide, alpha[..., :1]], axis=-1)


def image_data(rows: NDArray[np.uint8]) -> vtkImageData:
    """Return a VTK image of the pixels `(H, W, C)`, whose first row is the bottom one."""
    height, width, channels = rows.shape
    image = vtkImageData()
    image.SetDimensions(width, height, 1)
    image.GetPointData().SetScalars(vtk_array(rows.reshape(-1, channels), np.uint8))
    return image


def vtk_array(values: NDArray[Any], kind: type) -> Any:
    """Return a copy as a VTK array of dtype `kind`. It avoids pyvista, whose checks take most of a frame."""
    return numpy_to_vtk(np.ascontiguousarray(values, dtype=kind), deep=True)  # type: ignore[no-untyped-call]


def mesh_of(points: Floats) -> vtkPolyData:
    mesh, vtk_points = vtkPolyData(), vtkPoints()
    vtk_points.SetData(vtk_array(points.reshape(-1, 3), np.float32))
    mesh.SetPoints(vtk_points)
    return mesh


def point_mesh(points: Floats) -> vtkPolyData:
    """Return a mesh that draws each of `points` `(N, 3)`."""
    mesh = mesh_of(points)
    mesh.SetVerts(cell_array(np.arange(len(points))[None]))
    return mesh


def cell_array(corners: Integers) -> vtkCellArray:
    cells, offsets = vtkCellArray(), np.arange(len(corners) + 1) * corners.shape[1]
    cells.SetData(vtk_array(offsets, np.int64), vtk_array(corners.ravel(), np.int64))
    return cells


def _for_each_point(colours: Floats, length: int) -> Floats:
    """Return colours `(N, length, C)`, repeating any that are given per line as `(N, C)`."""
    return colours if colours.ndim == 3 else np.repeat(colours[:, None], length, axis=1)
