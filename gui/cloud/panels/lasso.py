"""The mouse in a cloud's view: drawing a lasso, and choosing the point to turn about."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from PyQt6.QtCore import QPointF, Qt
from PyQt6.QtGui import QColor, QPainter, QPaintEvent, QPen, QPolygonF
from PyQt6.QtWidgets import QWidget

from spheroid.gui.cloud.document.region import Region, vector
from spheroid.gui.cloud.scene import CloudScene
from spheroid.gui.widgets.theme import COLOURS
from spheroid.gui.widgets.tool import Pointer, Tool

_LEAST_STEP = 3
_LEAST_AREA = 30
"""In pixels. Anything smaller was a slip of the hand."""


class CloudTool(Tool):
    def __init__(self, on_cancel: Callable[[], bool]) -> None:
        self._on_cancel = on_cancel

    def cancel(self) -> bool:
        return self._on_cancel()

    def double_click(self, pointer: Pointer) -> None:
        if isinstance(scene := pointer.scene, CloudScene) and pointer.place:
            focus = vector(scene.stage.place(np.array(pointer.place)))
            scene.document.set_camera(replace(pointer.camera, focus=focus))


class Lasso(Tool):
    """It draws one outline with the left button. `on_done` gets the region, or None if it was given up."""

    def __init__(self, view: QWidget, keep: bool, on_done: Callable[[Region | None], object]) -> None:
        self.keep = keep
        self._view, self._on_done = view, on_done
        self._band: _Band | None = None

    def cursor(self, pointer: Pointer) -> Qt.CursorShape:
        return Qt.CursorShape.CrossCursor

    def press(self, pointer: Pointer) -> bool:
        if pointer.button == Qt.MouseButton.LeftButton:
            self.put_away()
            self._band = _Band(self._view, "accent" if self.keep else "bad", pointer)
        return self._band is not None

    def drag(self, pointer: Pointer) -> None:
        if self._band:
            self._band.extend(pointer)

    def release(self, pointer: Pointer) -> None:
        if self._band and isinstance(scene := pointer.scene, CloudScene):
            pixels = np.array(self._band.pixels)
            self.put_away()
            (x, y), (next_x, next_y) = (pixels - pixels[0]).T, np.roll(pixels - pixels[0], 1, axis=0).T
            if np.abs(x * next_y - y * next_x).sum() / 2 >= _LEAST_AREA:
                scene.document.set_camera(pointer.camera)  # Or the view would jump to frame the new fit.
                self._on_done(scene.region(pixels, pointer.size, keep=self.keep))

    def wheel(self, pointer: Pointer, steps: float) -> bool:
        return self._band is not None  # A zoom would move the points from under the outline.

    def cancel(self) -> bool:
        self._on_done(None)
        return True

    def put_away(self) -> None:
        if self._band:
            self._band.hide()
            self._band.deleteLater()
        self._band = None


class _Band(QWidget):
    """It lies over the view, so that drawing it costs no frame of the cloud."""

    def __init__(self, view: QWidget, colour: str, start: Pointer) -> None:
        super().__init__(view)
        self.pixels, self._colour = [(start.x, start.y)], colour
        self.setAttribute(Qt.WidgetAttribute.WA_TransparentForMouseEvents)
        self.setGeometry(view.rect())
        self.show()

    def extend(self, pointer: Pointer) -> None:
        x, y = self.pixels[-1]
        if np.hypot(pointer.x - x, pointer.y - y) >= _LEAST_STEP:
            self.pixels.append((pointer.x, pointer.y))
            self.update()

    def paintEvent(self, event: QPaintEvent | None) -> None:
        colour = QColor(COLOURS[self._colour])
        with QPainter(self) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            painter.setPen(QPen(colour, 1.5))
            colour.setAlphaF(0.15)
            painter.setBrush(colour)
            outline = QPolygonF([QPointF(x, self.height() - y) for x, y in self.pixels])
            painter.drawPolygon(outline, Qt.FillRule.WindingFill)
