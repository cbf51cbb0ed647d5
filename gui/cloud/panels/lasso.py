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

_MIN_STEP = 3
_MIN_AREA = 30
"""In square pixels. A smaller outline is taken for an accidental drag."""


class CloudTool(Tool):
    """The default tool: a double click moves the camera's focus to a point, and Esc calls `on_cancel`.

    Drags are offered to the tool `handles`.
    """

    def __init__(self, on_cancel: Callable[[], bool], handles: Tool) -> None:
        self._on_cancel, self._handles = on_cancel, handles

    def cursor(self, pointer: Pointer) -> Qt.CursorShape | None:
        return self._handles.cursor(pointer)

    def press(self, pointer: Pointer) -> bool:
        return self._handles.press(pointer)

    def drag(self, pointer: Pointer) -> None:
        self._handles.drag(pointer)

    def release(self, pointer: Pointer) -> None:
        self._handles.release(pointer)

    def wheel(self, pointer: Pointer, steps: float) -> bool:
        return self._handles.wheel(pointer, steps)

    def cancel(self) -> bool:
        return self._on_cancel()

    def double_click(self, pointer: Pointer) -> None:
        if isinstance(scene := pointer.scene, CloudScene) and pointer.place:
            focus = vector(scene.transform.apply(np.array(pointer.place)))
            scene.document.set_camera(replace(pointer.camera, focus=focus))


class Lasso(Tool):
    """The tool that draws one outline with the left button. `on_done` gets its region, or None on Esc."""

    def __init__(self, view: QWidget, keep: bool, on_done: Callable[[Region | None], object]) -> None:
        self.keep = keep
        self._view, self._on_done = view, on_done
        self._overlay: _OutlineOverlay | None = None

    def cursor(self, pointer: Pointer) -> Qt.CursorShape:
        return Qt.CursorShape.CrossCursor

    def press(self, pointer: Pointer) -> bool:
        if pointer.button == Qt.MouseButton.LeftButton:
            self.remove_outline()
            self._overlay = _OutlineOverlay(self._view, "accent" if self.keep else "bad", pointer)
        return self._overlay is not None

    def drag(self, pointer: Pointer) -> None:
        if self._overlay:
            self._overlay.extend(pointer)

    def release(self, pointer: Pointer) -> None:
        if self._overlay and isinstance(scene := pointer.scene, CloudScene):
            pixels = np.array(self._overlay.pixels)
            self.remove_outline()
            (x, y), (next_x, next_y) = (pixels - pixels[0]).T, np.roll(pixels - pixels[0], 1, axis=0).T
            if np.abs(x * next_y - y * next_x).sum() / 2 >= _MIN_AREA:
                scene.document.set_camera(
                    pointer.camera
                )  # Fix the camera, so that the refit does not reframe.
                self._on_done(scene.region(pixels, pointer.size, keep=self.keep))

    def wheel(self, pointer: Pointer, steps: float) -> bool:
        return self._overlay is not None  # A zoom would move the points from under the outline.

    def cancel(self) -> bool:
        self._on_done(None)
        return True

    def remove_outline(self) -> None:
        if self._overlay:
            self._overlay.hide()
            self._overlay.deleteLater()
        self._overlay = None


class _OutlineOverlay(QWidget):
    """The outline being drawn. It is a widget over the view, so drawing it does not redraw the cloud."""

    def __init__(self, view: QWidget, colour: str, start: Pointer) -> None:
        super().__init__(view)
        self.pixels, self._colour = [(start.x, start.y)], colour
        self.setAttribute(Qt.WidgetAttribute.WA_TransparentForMouseEvents)
        self.setGeometry(view.rect())
        self.show()

    def extend(self, pointer: Pointer) -> None:
        x, y = self.pixels[-1]
        if np.hypot(pointer.x - x, pointer.y - y) >= _MIN_STEP:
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
