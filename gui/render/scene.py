"""What every scene does: follow its document, and place the camera."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar, Generic, TypeVar

from pyvista.plotting import BasePlotter

from spheroid.gui.model.camera import Camera, Size
from spheroid.gui.model.document import Document
from spheroid.gui.model.palette import LIGHT, Palette
from spheroid.gui.render.layers import Overlay
from spheroid.gui.render.sprites import Sprite

DocumentT = TypeVar("DocumentT", bound=Document[Any])

_DEGREES_ACROSS = 200
"""How far a drag across the shorter side of the view turns the scene."""


@dataclass(frozen=True)
class Frame:
    """The picture that is about to be drawn."""

    size: Size
    scale: float = 1.0
    """Pixels to one pixel of an ordinary screen. Lines, points and letters grow with it."""
    low_detail: bool = False
    """The user is dragging, so speed comes before detail."""
    for_export: bool = False
    """Leave out what serves editing alone, such as the mark of the selection."""
    palette: Palette = LIGHT


class Scene(ABC, Generic[DocumentT]):
    """It takes over an empty plotter."""

    nearest: ClassVar[float] = 0.01
    """How near the camera may come to its focus."""

    def __init__(self, plotter: BasePlotter, document: DocumentT) -> None:
        self.document = document
        self._renderer = plotter.renderer
        self.palette = LIGHT
        # Layers blend in the order of their making, which looks the same with and without multisampling.
        self._renderer.SetUseOIT(False)
        self._overlay = Overlay(self._renderer)
        self._drawn: dict[str, object] = {}

    def camera(self, size: Size) -> Camera:
        return self.document.camera or self.home(size)

    @abstractmethod
    def home(self, size: Size, angles: tuple[float, float] | None = None) -> Camera:
        """The camera that frames what matters, from its best side or from an azimuth and elevation."""

    def orbited(self, camera: Camera, right: float, up: float, size: Size) -> Camera:
        """The camera after a plain drag by so many pixels."""
        rate = _DEGREES_ACROSS / min(size)
        return camera.orbited(-rate * right, -rate * up)

    def panned(self, camera: Camera, right: float, up: float, size: Size) -> Camera:
        return camera.panned(right, up, size)

    def zoomed(self, camera: Camera, factor: float) -> Camera:
        return camera.zoomed(factor, self.nearest)

    def pick(self, x: float, y: float, size: Size) -> object:
        """What lies under a pixel, in terms that the scene's workspace knows, or None."""
        return None

    @property
    def is_heavy(self) -> bool:
        """Whether even its still frames must do without multisampling."""
        return False

    def is_outdated(self) -> bool:
        """Whether the document's changes since the last time of asking can show in the picture."""
        return True

    def prepare(self, frame: Frame) -> None:
        """Bring the actors up to date. The caller renders."""
        if frame.palette != self.palette:
            self.palette = frame.palette
            self._drawn.clear()
        self._renderer.set_background(self.palette.background)
        camera = self.camera(frame.size)
        self._overlay.show(self._update(frame, camera))
        lens = self._renderer.GetActiveCamera()
        lens.SetPosition(*camera.position)
        lens.SetFocalPoint(*camera.focus)
        lens.SetViewUp(*camera.axes[1])
        slope = frame.size[1] / 2 / camera.focal_length(frame.size)
        lens.SetViewAngle(2 * math.degrees(math.atan(slope)))
        lens.SetParallelProjection(camera.orthographic)
        lens.SetParallelScale(slope * camera.distance)
        self._renderer.ResetCameraClippingRange()
        # A few stray points far away must not push the near plane into the subject.
        near, far = lens.GetClippingRange()
        lens.SetClippingRange(min(near, camera.distance / 20), far)

    @abstractmethod
    def _update(self, frame: Frame, camera: Camera) -> list[Sprite]:
        """Update the layers, and return the lettering."""

    def _is_new(self, part: str, *inputs: object) -> bool:
        """Whether what `part` is made from has changed since the last time of asking."""
        is_new = self._drawn.get(part) != inputs
        self._drawn[part] = inputs
        return is_new
