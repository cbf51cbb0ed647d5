"""The 3-D view. It handles input itself and moves the document's camera; VTK's own bindings are off."""

from collections.abc import Callable
from typing import Any

from PyQt6.QtCore import QPointF, Qt, pyqtSignal
from PyQt6.QtGui import QKeyEvent, QMouseEvent, QSinglePointEvent, QWheelEvent
from PyQt6.QtWidgets import QApplication, QGestureEvent, QPinchGesture
from pyvistaqt import QtInteractor

from spheroid.gui.jobs.timers import single_shot_timer
from spheroid.gui.model.camera import Size
from spheroid.gui.render.scene import Frame, Scene
from spheroid.gui.widgets import theme
from spheroid.gui.widgets.tool import Pointer, Tool, modifier_keys

_FULL_DETAIL_DELAY_MS = 250
"""Frames have low detail during a drag or a zoom, and full detail after this long a pause."""
ARROWS = {
    Qt.Key.Key_Left: (1, 0),
    Qt.Key.Key_Right: (-1, 0),
    Qt.Key.Key_Up: (0, -1),
    Qt.Key.Key_Down: (0, 1),
}


class SceneView(QtInteractor):
    clicked = pyqtSignal(object)
    right_clicked = pyqtSignal(object)
    hovered = pyqtSignal(object)
    """These signals give what the scene has under the pointer, or None."""

    def __init__(self, tool: Callable[[], Tool]) -> None:
        super().__init__(multi_samples=0, auto_update=False)
        self.setAcceptDrops(False)  # It would add dropped meshes by itself; the window opens them instead.
        self.setMinimumSize(240, 160)
        self.scene: Scene[Any] | None = None
        self.last_click: Pointer | None = None
        self._tool = tool
        self._dragging_tool: Tool | None = None
        self._last_position: QPointF | None = None
        self._has_dragged = self._is_low_detail = self._was_pressed = False
        self._low_detail_timer = single_shot_timer(self, self._restore_detail)

    @property
    def extent(self) -> Size:
        """The view's width and height in logical pixels."""
        return self.width(), self.height()

    def show_scene(self, create: Callable[[QtInteractor], Scene[Any]] | None) -> None:
        """Replace the scene with the one that `create` builds on this view, or with none."""
        self.makeCurrent()  # The old scene's buffers are freed in this context.
        if self.scene:
            self.scene.close()
        self.scene = create(self) if create else None
        self.unsetCursor()
        self._dragging_tool = self._last_position = self.last_click = None
        self.lower_detail()  # The first frame has its shaders to compile.
        self.repaint_scene()

    def lower_detail(self) -> None:
        """Draw at low detail until there has been a pause."""
        self._low_detail_timer.start(_FULL_DETAIL_DELAY_MS)

    def redraw(self) -> None:
        """Schedule a frame if the scene is outdated. Qt merges these, so a burst of edits costs one."""
        if QApplication.mouseButtons() and self._was_pressed:
            self.lower_detail()
        self._was_pressed = bool(QApplication.mouseButtons())
        if self.scene and self.scene.is_outdated():
            self.repaint_scene()

    def paintGL(self) -> None:
        if self.scene and self.render_window:
            self._is_low_detail = self._low_detail_timer.isActive()
            # Multisampling triples a frame's cost on software OpenGL.
            self.render_window.SetMultiSamples(0 if self._is_low_detail or self.scene.is_heavy else 4)
            ratio = self.devicePixelRatioF()
            size = round(self.width() * ratio), round(self.height() * ratio)
            self.scene.prepare(Frame(size, ratio, self._is_low_detail, palette=theme.palette()))
        super().paintGL()  # type: ignore[no-untyped-call]

    def repaint_scene(self) -> None:
        self.update()  # type: ignore[no-untyped-call]

    def mousePressEvent(self, event: QMouseEvent | None) -> None:
        if event and self.scene and not self._dragging_tool:
            tool = self._tool()
            self._dragging_tool = tool if tool.press(self._pointer(event, self.scene)) else None
            self._last_position, self._has_dragged = event.position(), False

    def mouseDoubleClickEvent(self, event: QMouseEvent | None) -> None:
        if event and self.scene:
            self._tool().double_click(self._pointer(event, self.scene))
            self._last_position, self._has_dragged = event.position(), False

    def mouseMoveEvent(self, event: QMouseEvent | None) -> None:
        """Report a hover, pass a drag to the tool that took the press, or else orbit or pan."""
        if not event or not (scene := self.scene):
            return
        pointer = self._pointer(event, scene)
        if self._last_position is None or not event.buttons():
            self.setCursor(self._tool().cursor(pointer) or Qt.CursorShape.ArrowCursor)
            self.hovered.emit(pointer.place)
        elif self._dragging_tool:
            self._dragging_tool.drag(pointer)
        elif self._has_dragged or (event.position() - self._last_position).manhattanLength() >= 4:
            step = event.position() - self._last_position
            self._last_position, self._has_dragged = event.position(), True
            is_plain = event.buttons() == Qt.MouseButton.LeftButton and not event.modifiers()
            move = scene.orbited if is_plain else scene.panned
            scene.document.set_camera(move(pointer.camera, step.x(), -step.y(), self.extent))

    def mouseReleaseEvent(self, event: QMouseEvent | None) -> None:
        if not event or event.buttons():
            return
        tool, self._dragging_tool, self._last_position = self._dragging_tool, None, None
        if self.scene and tool:
            tool.release(self._pointer(event, self.scene))
        elif self.scene and not self._has_dragged and event.button() == Qt.MouseButton.LeftButton:
            self.last_click = self._pointer(event, self.scene)
            self.clicked.emit(self.last_click.place)
        elif self.scene and not self._has_dragged and event.button() == Qt.MouseButton.RightButton:
            self.last_click = self._pointer(event, self.scene)
            self.right_clicked.emit(self.last_click.place)

    def leaveEvent(self, event: object) -> None:
        self.hovered.emit(None)

    def wheelEvent(self, event: QWheelEvent | None) -> None:
        if event and self.scene:
            steps = event.angleDelta().y() / 120
            if not self._tool().wheel(self._pointer(event, self.scene), steps):
                self._zoom(1.15**steps)

    def gesture_event(self, event: QGestureEvent) -> bool:
        if isinstance(pinch := event.gesture(Qt.GestureType.PinchGesture), QPinchGesture):
            self._zoom(pinch.scaleFactor())
        return True

    def keyPressEvent(self, event: QKeyEvent | None) -> None:
        if not event or not (scene := self.scene):
            return
        for key, (right, up) in ARROWS.items():
            if event.key() == key:
                step = min(self.extent) / 20
                camera = scene.camera(self.extent)
                scene.document.set_camera(scene.orbited(camera, -step * right, -step * up, self.extent))

    def keyReleaseEvent(self, event: QKeyEvent | None) -> None:
        pass

    def _zoom(self, factor: float) -> None:
        if self.scene:
            self.lower_detail()
            self.scene.document.set_camera(self.scene.zoomed(self.scene.camera(self.extent), factor))

    def _pointer(self, event: QSinglePointEvent, scene: Scene[Any]) -> Pointer:
        at = event.position()
        return Pointer(
            at.x(), self.height() - at.y(), self.extent, scene, event.button(), *modifier_keys(event)
        )

    def _restore_detail(self) -> None:
        if self._is_low_detail:
            self.repaint_scene()
