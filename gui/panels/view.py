"""The 3-D view. It handles the mouse itself, so the camera is the document's and VTK's own keys are dead."""

from typing import Any

from PyQt6.QtCore import QPointF, Qt, QTimer, pyqtSignal
from PyQt6.QtGui import QKeyEvent, QMouseEvent, QWheelEvent
from PyQt6.QtWidgets import QApplication, QGestureEvent, QPinchGesture
from pyvistaqt import QtInteractor

from spheroid.gui.documents.base import Document
from spheroid.gui.documents.camera import Size
from spheroid.gui.scenes.base import Frame, Scene
from spheroid.gui.scenes.picture import SCENES

_SETTLING_MS = 250
"""Frames are hurried during a drag or a zoom; a fine one follows after this long a pause."""
_DEGREES_ACROSS = 200
_ARROWS = {
    Qt.Key.Key_Left: (1, 0),
    Qt.Key.Key_Right: (-1, 0),
    Qt.Key.Key_Up: (0, -1),
    Qt.Key.Key_Down: (0, 1),
}


class SceneView(QtInteractor):
    clicked = pyqtSignal(object)
    hovered = pyqtSignal(object)
    """Both give what the scene has under the pointer, or None."""

    def __init__(self) -> None:
        super().__init__(multi_samples=0, auto_update=False)
        self.setAcceptDrops(False)  # It would add dropped meshes by itself; the window opens them instead.
        self.setMinimumSize(240, 160)
        self.scene: Scene[Any] | None = None
        self._last: QPointF | None = None
        self._has_dragged = self._is_hurried = self._was_pressed = False
        self._settling = QTimer(self)
        self._settling.setSingleShot(True)
        self._settling.timeout.connect(self._settle)

    @property
    def extent(self) -> Size:
        return self.width(), self.height()

    def show_document(self, document: Document[Any] | None) -> None:
        self.makeCurrent()  # The old scene's buffers are freed in this context.
        self.renderer.RemoveAllViewProps()
        self.scene = SCENES[type(document)](self, document) if document else None
        self._repaint()

    def hurry(self) -> None:
        self._settling.start(_SETTLING_MS)

    def redraw(self) -> None:
        """Qt merges these, so a burst of edits costs one frame."""
        if QApplication.mouseButtons() and self._was_pressed:
            self.hurry()
        self._was_pressed = bool(QApplication.mouseButtons())
        if self.scene and self.scene.is_outdated():
            self._repaint()

    def paintGL(self) -> None:
        if self.scene and self.render_window:
            self._is_hurried = self._settling.isActive()
            # Multisampling triples a frame's cost on software OpenGL.
            self.render_window.SetMultiSamples(0 if self._is_hurried else 4)
            ratio = self.devicePixelRatioF()
            size = round(self.width() * ratio), round(self.height() * ratio)
            self.scene.prepare(Frame(size, ratio, self._is_hurried))
        super().paintGL()  # type: ignore[no-untyped-call]

    def mousePressEvent(self, event: QMouseEvent | None) -> None:
        self._last, self._has_dragged = event.position() if event else None, False

    def mouseMoveEvent(self, event: QMouseEvent | None) -> None:
        if not event or not self.scene:
            return
        if self._last is None or not event.buttons():
            self.hovered.emit(self._under(event))
            return
        step = event.position() - self._last
        if not self._has_dragged and step.manhattanLength() < 4:
            return
        self._last, self._has_dragged = event.position(), True
        if event.buttons() == Qt.MouseButton.LeftButton and not event.modifiers():
            rate = self.scene.orbit_rate(self.scene.camera(self.extent)) * _DEGREES_ACROSS / min(self.extent)
            self._orbit(-rate * step.x(), rate * step.y())
        else:
            self.scene.document.look(self.scene.camera(self.extent).panned(step.x(), -step.y(), self.extent))

    def mouseReleaseEvent(self, event: QMouseEvent | None) -> None:
        if event and not self._has_dragged and event.button() == Qt.MouseButton.LeftButton:
            self.clicked.emit(self._under(event))
        self._last = None

    def leaveEvent(self, event: object) -> None:
        self.hovered.emit(None)

    def wheelEvent(self, event: QWheelEvent | None) -> None:
        if event:
            self._zoom(1.15 ** (event.angleDelta().y() / 120))

    def gesture_event(self, event: QGestureEvent) -> bool:
        if isinstance(pinch := event.gesture(Qt.GestureType.PinchGesture), QPinchGesture):
            self._zoom(pinch.scaleFactor())
        return True

    def keyPressEvent(self, event: QKeyEvent | None) -> None:
        for key, (right, up) in _ARROWS.items():
            if event and event.key() == key:
                self._orbit(10 * right, 10 * up)

    def keyReleaseEvent(self, event: QKeyEvent | None) -> None:
        pass

    def _repaint(self) -> None:
        self.update()  # type: ignore[no-untyped-call]

    def _orbit(self, right: float, up: float) -> None:
        if self.scene:
            self.scene.document.look(self.scene.camera(self.extent).orbited(right, up))

    def _zoom(self, factor: float) -> None:
        if self.scene:
            self.hurry()
            self.scene.document.look(self.scene.camera(self.extent).zoomed(factor, self.scene.nearest))

    def _under(self, event: QMouseEvent) -> object:
        x, y = event.position().x(), self.height() - event.position().y()
        return self.scene.pointed_at(x, y, self.extent) if self.scene else None

    def _settle(self) -> None:
        if self._is_hurried:
            self._repaint()
