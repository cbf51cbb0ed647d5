"""What is drawn flat over a 3-D scene: a shade, then strokes, then sprites."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from vtkmodules.vtkRenderingCore import vtkActor2D, vtkImageMapper, vtkPolyDataMapper2D, vtkRenderer

from spheroid.gui.render.layers import cell_array, image_data, mesh_of, quads, vtk_array
from spheroid.gui.render.sprites import Sprite
from spheroid.gui.render.strokes import Stroke


@dataclass(frozen=True, eq=False)
class Marks:
    """The contents of an overlay."""

    sprites: Sequence[Sprite] = ()
    strokes: Sequence[Stroke] = ()
    shade: NDArray[np.uint8] | None = field(default=None, repr=False)
    """How much to darken the scene, from 0 to 255. It is stretched over the picture."""

    def __add__(self, other: "Marks") -> "Marks":
        shade = self.shade if other.shade is None else other.shade
        return Marks([*self.sprites, *other.sprites], [*self.strokes, *other.strokes], shade)


class Overlay:
    """A renderer in front of `scene`. It calls `on_scene_drawn` when the scene's depths can be read."""

    def __init__(self, scene: vtkRenderer, on_scene_drawn: Callable[[], object]) -> None:
        self._window, self._renderer = scene.GetRenderWindow(), vtkRenderer()
        self._renderer.SetLayer(1)
        self._renderer.InteractiveOff()
        self._renderer.PreserveDepthBufferOn()
        self._renderer.AddObserver("StartEvent", lambda *_: on_scene_drawn())  # type: ignore[arg-type]
        self._window.SetNumberOfLayers(max(self._window.GetNumberOfLayers(), 2))
        self._window.AddRenderer(self._renderer)
        self._shade, self._shade_mapper = self._add_image()
        self._strokes, self._stroke_mapper = vtkActor2D(), vtkPolyDataMapper2D()
        self._strokes.SetMapper(self._stroke_mapper)
        self._renderer.AddViewProp(self._strokes)
        self._slots: list[tuple[vtkActor2D, vtkImageMapper]] = []
        self._images: dict[int, object] = {}
        self.show(Marks())

    def close(self) -> None:
        self._renderer.RemoveAllObservers()
        self._renderer.RemoveAllViewProps()
        self._window.RemoveRenderer(self._renderer)

    def show(self, marks: Marks) -> None:
        self._shade.SetVisibility(marks.shade is not None)
        if marks.shade is not None:
            size = self._renderer.GetSize()
            black = Image.new("RGBA", size)
            black.putalpha(Image.fromarray(marks.shade).resize(size, Image.Resampling.BILINEAR))
            self._shade_mapper.SetInputData(image_data(np.asarray(black)))
        self._show_strokes(marks.strokes)
        self._show_sprites(marks.sprites)

    def _add_image(self) -> tuple[vtkActor2D, vtkImageMapper]:
        actor, mapper = vtkActor2D(), vtkImageMapper()
        mapper.SetColorWindow(255)
        mapper.SetColorLevel(127.5)
        actor.SetMapper(mapper)
        self._renderer.AddViewProp(actor)
        return actor, mapper

    def _show_strokes(self, strokes: Sequence[Stroke]) -> None:
        points, colours, faces, count = [], [], [], 0
        for grids, rgba in map(Stroke.patches, strokes):
            lines, length, across, _ = grids.shape
            starts = count + length * across * np.arange(lines)[:, None, None]
            faces.append((starts + quads(length, across)[:, [0, 1, 2, 0, 2, 3]]).reshape(-1, 3))
            points.append(grids.reshape(-1, 2))
            colours.append(rgba.reshape(-1, 4))
            count += len(points[-1])
        self._strokes.SetVisibility(count > 0)
        if count:
            mesh = mesh_of(np.pad(np.concatenate(points), ((0, 0), (0, 1))))
            mesh.SetPolys(cell_array(np.concatenate(faces)))
            mesh.GetPointData().SetScalars(vtk_array(np.concatenate(colours), np.uint8))
            self._stroke_mapper.SetInputData(mesh)

    def _show_sprites(self, sprites: Sequence[Sprite]) -> None:
        while len(self._slots) < len(sprites):
            self._slots.append(self._add_image())
        for index, (actor, _) in enumerate(self._slots):
            actor.SetVisibility(index < len(sprites))
        for index, ((actor, mapper), sprite) in enumerate(zip(self._slots, sprites, strict=False)):
            if self._images.get(index) is not sprite.image:
                self._images[index] = sprite.image
                mapper.SetInputData(image_data(np.asarray(sprite.image)[::-1]))
            actor.SetPosition(round(sprite.x), round(sprite.y))
