"""The base of every 3-D scene."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar, Generic, TypeVar

from pyvista.plotting import BasePlotter

from spheroid.gui.model.camera import Camera, Size
from spheroid.gui.model.document import Document
from spheroid.gui.model.palette import LIGHT, Palette
from spheroid.gui.render.overlay import Marks, Overlay
from spheroid.gui.render.sprites import Sprite

DocumentT = TypeVar("DocumentT", bound=Document[Any])

_DEGREES_PER_SIDE = 200
"""How far a drag across the shorter side of the view turns the scene."""


@dataclass(frozen=True)
class Frame:
    """The size, scale and style of the picture that is about to be drawn."""

    size: Size
    scale: float = 1.0
    """Pixels per logical pixel. Lines, points and text grow with it."""
    low_detail: bool = False
    """Whether speed comes before detail, as during a drag."""
    for_export: bool = False
    """Whether to leave out editing aids, such as the selection's highlight."""
    palette: Palette = LIGHT


class Scene(ABC, Generic[DocumentT]):
    """The actors that draw one document in an empty plotter."""

    nearest: ClassVar[float] = 0.01
    """How near the camera may come to its focus."""

    def __init__(self, plotter: BasePlotter, document: DocumentT) -> None:
        self.document = document
        self._renderer = plotter.renderer
        self.palette = LIGHT
        self.is_exported = False
        """Whether it is drawn for a picture of its own, which need not match the window's."""
        # Blend layers in creation order, which looks the same with and without multisampling.
        self._renderer.SetUseOIT(False)
        self._overlay = Overlay(self._renderer, self._finish)
        self._unfinished: tuple[Frame, Camera, list[Sprite]] | None = None
        self._drawn: dict[str, object] = {}

    def close(self) -> None:
        """Take the scene out of its plotter, which can then be given another."""
        self._renderer.RemoveAllViewProps()
        self._overlay.close()

    def camera(self, size: Size) -> Camera:
        """Return the user's camera, or else the default one."""
        return self.document.camera or self.home(size)

    @abstractmethod
    def home(self, size: Size, angles: tuple[float, float] | None = None) -> Camera:
        """Return the default camera, or one that frames the same content from an azimuth and elevation."""

    def orbited(self, camera: Camera, right: float, up: float, size: Size) -> Camera:
        """Return `camera` after a plain drag by `right` and `up` pixels."""
        rate = _DEGREES_PER_SIDE / min(size)
        return camera.orbited(-rate * right, -rate * up)

    def panned(self, camera: Camera, right: float, up: float, size: Size) -> Camera:
        return camera.panned(right, up, size)

    def zoomed(self, camera: Camera, factor: float) -> Camera:
        return camera.zoomed(factor, self.nearest)

    def pick(self, x: float, y: float, size: Size) -> object:
        """Return what lies under a pixel, in a form that the scene's workspace knows, or None."""
        return None

    @property
    def is_heavy(self) -> bool:
        """Whether it is too slow to draw with multisampling, even when still."""
        return False

    @property
    def is_finished(self) -> bool:
        """Whether the last prepared frame has its overlay. VTK only prints an error in making that."""
        return self._unfinished is None

    def is_outdated(self) -> bool:
        """Return whether the document has changed visibly since the last call."""
        return True

    def prepare(self, frame: Frame) -> None:
        """Bring the actors up to date. The caller renders."""
        if frame.palette != self.palette:
            self.palette = frame.palette
            self._drawn.clear()
        self._renderer.set_background(self.palette.background)
        camera = self.camera(frame.size)
        self._unfinished = frame, camera, self._update(frame, camera)
        vtk_camera = self._renderer.GetActiveCamera()
        vtk_camera.SetPosition(*camera.position)
        vtk_camera.SetFocalPoint(*camera.focus)
        vtk_camera.SetViewUp(*camera.axes[1])
        slope = frame.size[1] / 2 / camera.focal_length(frame.size)
        vtk_camera.SetViewAngle(2 * math.degrees(math.atan(slope)))
        vtk_camera.SetParallelProjection(camera.orthographic)
        vtk_camera.SetParallelScale(slope * camera.distance)
        self._renderer.ResetCameraClippingRange()
        # A few stray points far away must not push the near plane into the subject.
        near, far = vtk_camera.GetClippingRange()
        vtk_camera.SetClippingRange(min(near, camera.distance / 20), far)

    @abstractmethod
    def _update(self, frame: Frame, camera: Camera) -> list[Sprite]:
        """Update the layers, and return the sprites to draw over them."""

    def _annotate(self, frame: Frame, camera: Camera) -> Marks:
        """Return marks to go beneath the sprites. The layers are drawn by now, and have depths."""
        return Marks()

    def _finish(self) -> None:
        if self._unfinished:
            frame, camera, sprites = self._unfinished
            self._overlay.show(self._annotate(frame, camera) + Marks(sprites))
            self._unfinished = None

    def _is_new(self, part: str, *inputs: object) -> bool:
        """Return whether `inputs` differ from those of the last call for `part`, and remember them."""
        is_new = self._drawn.get(part) != inputs
        self._drawn[part] = inputs
        return is_new
