"""The base of the views that QPainter draws, which pass their mouse events to the box editor."""

from collections.abc import Iterable

from PIL.ImageQt import ImageQt
from PyQt6.QtCore import QPointF, Qt, pyqtSignal
from PyQt6.QtGui import QColor, QImage, QMouseEvent, QPainter, QPen, QPolygonF, QSinglePointEvent
from PyQt6.QtWidgets import QWidget
from pyqtgraph.functions import create_qpolygonf, ndarray_from_qpolygonf

from spheroid.core.records.arrays import Floats
from spheroid.gui.panorama.document import PanoramaDocument, Pixels
from spheroid.gui.panorama.document.projections import Projection
from spheroid.gui.panorama.panels.box_editor import BoxEditor, ViewPointer
from spheroid.gui.render.sprites import Sprite
from spheroid.gui.widgets.tool import modifier_keys


class ProjectionView(QWidget):
    hovered = pyqtSignal(object)
    """Emitted with the direction under the pointer, or None."""

    def __init__(self, document: PanoramaDocument, editor: BoxEditor) -> None:
        super().__init__()
        self._document, self._editor = document, editor
        self._is_editing = False
        self.setMouseTracking(True)
        self.setFocusPolicy(Qt.FocusPolicy.ClickFocus)

    @property
    def projection(self) -> Projection:
        raise NotImplementedError

    def mousePressEvent(self, event: QMouseEvent | None) -> None:
        if event and event.button() == Qt.MouseButton.LeftButton:
            self._is_editing = self._editor.press(self._pointer(event))

    def mouseMoveEvent(self, event: QMouseEvent | None) -> None:
        if not event:
            return
        pointer = self._pointer(event)
        if self._is_editing:
            self._editor.drag(pointer)
        elif not event.buttons():
            self.setCursor(self._editor.cursor(pointer) or Qt.CursorShape.ArrowCursor)
        self.hovered.emit(pointer.hit)

    def mouseReleaseEvent(self, event: QMouseEvent | None) -> None:
        if event and self._is_editing and event.button() == Qt.MouseButton.LeftButton:
            self._editor.release(self._pointer(event))
            self._is_editing = False

    def leaveEvent(self, event: object) -> None:
        self.hovered.emit(None)

    def _pointer(self, event: QSinglePointEvent) -> ViewPointer:
        at = event.position()
        return ViewPointer(self.projection, (at.x(), self.height() - at.y()), *modifier_keys(event))

    def _paint_sprites(self, painter: QPainter, sprites: Iterable[Sprite]) -> None:
        """Paint sprites, whose positions are in device pixels from the lower left."""
        ratio = self.devicePixelRatioF()
        painter.resetTransform()
        painter.scale(1 / ratio, 1 / ratio)
        for each in sprites:
            top = round(self.height() * ratio) - each.y - each.image.height
            painter.drawImage(QPointF(each.x, top), ImageQt(each.image))

    def _pen(self, colour: str, opacity: float, width: float) -> QPen:
        """Return a pen whose width is in logical pixels, whatever the painter's transform."""
        ratio = self.devicePixelRatioF()
        # Qt draws a line of one pixel many times faster than any wider one.
        pen = QPen(tint(colour, opacity), 1 if width <= 1 and ratio < 2 else width * ratio)
        pen.setCosmetic(True)
        pen.setCapStyle(Qt.PenCapStyle.RoundCap if width > 1 else Qt.PenCapStyle.FlatCap)
        return pen


def tint(colour: str, opacity: float) -> QColor:
    """Return a colour with an opacity from 0 to 1."""
    result = QColor(colour)
    result.setAlphaF(opacity)
    return result


def polygon(points: Floats) -> QPolygonF:
    """Return points `(N, 2)` as a Qt polygon."""
    result: QPolygonF = create_qpolygonf(len(points))
    ndarray_from_qpolygonf(result)[:] = points
    return result


def as_image(pixels: Pixels) -> QImage:
    """Return a QImage that shares the memory of `pixels`, which must outlive it."""
    height, width = pixels.shape[:2]
    image: QImage = QImage(pixels.data, width, height, 3 * width, QImage.Format.Format_RGB888)  # type: ignore[call-overload]
    return image
