"""A painted view of the sphere, whose mouse works the editor."""

from collections.abc import Iterable

from PIL.ImageQt import ImageQt
from PyQt6.QtCore import QPointF, Qt, pyqtSignal
from PyQt6.QtGui import QColor, QImage, QMouseEvent, QPainter, QPen, QPolygonF, QSinglePointEvent
from PyQt6.QtWidgets import QWidget
from pyqtgraph.functions import create_qpolygonf, ndarray_from_qpolygonf

from spheroid.core.records.arrays import Floats
from spheroid.gui.panorama.document import PanoramaDocument, Pixels
from spheroid.gui.panorama.document.projections import Lens
from spheroid.gui.panorama.panels.box_editor import Editor, Touch
from spheroid.gui.render.sprites import Sprite


class LensView(QWidget):
    hovered = pyqtSignal(object)
    """The direction under the pointer, or None."""

    def __init__(self, document: PanoramaDocument, editor: Editor) -> None:
        super().__init__()
        self._document, self._editor = document, editor
        self._is_editing = False
        self.setMouseTracking(True)
        self.setFocusPolicy(Qt.FocusPolicy.ClickFocus)

    @property
    def lens(self) -> Lens:
        raise NotImplementedError

    def mousePressEvent(self, event: QMouseEvent | None) -> None:
        if event and event.button() == Qt.MouseButton.LeftButton:
            self._is_editing = self._editor.press(self._touch(event))

    def mouseMoveEvent(self, event: QMouseEvent | None) -> None:
        if not event:
            return
        touch = self._touch(event)
        if self._is_editing:
            self._editor.drag(touch)
        elif not event.buttons():
            self.setCursor(self._editor.cursor(touch) or Qt.CursorShape.ArrowCursor)
        self.hovered.emit(touch.place)

    def mouseReleaseEvent(self, event: QMouseEvent | None) -> None:
        if event and self._is_editing and event.button() == Qt.MouseButton.LeftButton:
            self._editor.release(self._touch(event))
            self._is_editing = False

    def leaveEvent(self, event: object) -> None:
        self.hovered.emit(None)

    def _touch(self, event: QSinglePointEvent) -> Touch:
        at, key = event.position(), Qt.KeyboardModifier
        held = (
            each in event.modifiers() for each in (key.ShiftModifier, key.ControlModifier, key.AltModifier)
        )
        return Touch(self.lens, (at.x(), self.height() - at.y()), *held)

    def _paint_sprites(self, painter: QPainter, sprites: Iterable[Sprite]) -> None:
        """They are in the screen's own pixels."""
        ratio = self.devicePixelRatioF()
        painter.resetTransform()
        painter.scale(1 / ratio, 1 / ratio)
        for each in sprites:
            top = round(self.height() * ratio) - each.y - each.image.height
            painter.drawImage(QPointF(each.x, top), ImageQt(each.image))

    def _pen(self, colour: str, opacity: float, width: float) -> QPen:
        ratio = self.devicePixelRatioF()
        # Qt draws a line of one pixel many times faster than any wider one.
        pen = QPen(tint(colour, opacity), 1 if width <= 1 and ratio < 2 else width * ratio)
        pen.setCosmetic(True)
        pen.setCapStyle(Qt.PenCapStyle.RoundCap if width > 1 else Qt.PenCapStyle.FlatCap)
        return pen


def tint(colour: str, opacity: float) -> QColor:
    made = QColor(colour)
    made.setAlphaF(opacity)
    return made


def polygon(points: Floats) -> QPolygonF:
    made: QPolygonF = create_qpolygonf(len(points))
    ndarray_from_qpolygonf(made)[:] = points
    return made


def as_image(pixels: Pixels) -> QImage:
    """It shares the pixels, which must outlive it."""
    height, width = pixels.shape[:2]
    image: QImage = QImage(pixels.data, width, height, 3 * width, QImage.Format.Format_RGB888)  # type: ignore[call-overload]
    return image
