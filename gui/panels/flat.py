"""The flat panorama, on which boxes curve, and wrap over the seam and the poles."""

import numpy as np
from PIL.ImageQt import ImageQt
from PyQt6.QtCore import QPointF, QRectF, QSize, Qt, pyqtSignal
from PyQt6.QtGui import (
    QColor,
    QImage,
    QMouseEvent,
    QPainter,
    QPaintEvent,
    QPen,
    QPixmap,
    QPolygonF,
    QTransform,
)
from PyQt6.QtWidgets import QWidget

from spheroid.core.records.arrays import Floats
from spheroid.core.records.boxes import Box
from spheroid.gui.documents import geometry
from spheroid.gui.documents.panorama import PanoramaDocument
from spheroid.gui.scenes import lettering
from spheroid.gui.scenes.colours import box_colours
from spheroid.gui.scenes.panorama import box_title, by_importance

_MARGIN = 8
_WHOLE_SPHERE = QRectF(-180, -90, 360, 180)
Place = tuple[float, float]


class FlatView(QWidget):
    """Its signals give a longitude and latitude, or None beside the image."""

    pressed = pyqtSignal(object)
    dragged = pyqtSignal(object)
    released = pyqtSignal()
    double_clicked = pyqtSignal(object)
    hovered = pyqtSignal(object)

    def __init__(self, document: PanoramaDocument) -> None:
        super().__init__()
        self._document = document
        self._backdrop = QPixmap()
        self._traced: tuple[Box, ...] | None = None
        self._pressed_at: QPointF | None = None
        self.setMouseTracking(True)
        self.setFocusPolicy(Qt.FocusPolicy.ClickFocus)
        self.setMinimumHeight(100)

    def sizeHint(self) -> QSize:
        return QSize(600, 280)

    @property
    def image_rect(self) -> QRectF:
        height = max(min(self.height() - 2 * _MARGIN, self.width() // 2 - _MARGIN), 1)
        return QRectF(self.width() // 2 - height, (self.height() - height) // 2, 2 * height, height)

    def paintEvent(self, event: QPaintEvent | None) -> None:
        state, area = self._document.state, self.image_rect
        if self._traced != state.boxes:
            self._traced = state.boxes
            samples = 48 if len(state.boxes) <= 100 else 8
            loops = geometry.flat_loops(geometry.outlines(state.boxes, samples))
            self._tops = loops[..., 1].max(axis=1)
            self._outlines = _polygons(loops)
            self._ellipses = _polygons(geometry.flat_loops(geometry.ellipses(state.boxes, 4 * samples)))
        colours = box_colours(state.boxes)
        with QPainter(self) as painter:
            painter.drawPixmap(area.topLeft(), self._scaled_image(area))
            painter.setClipRect(area)
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            for index, colour in enumerate(colours):
                if state.display.gaussians:
                    self._trace(painter, self._ellipses[index], QPen(QColor(colour), 0.8))
                if state.display.outlines:
                    self._trace(painter, self._outlines[index], QPen(QColor(colour), 1.6))
            if state.selected is not None:
                self._trace(painter, self._outlines[state.selected], QPen(QColor("white"), 2.2))
            if state.display.labels:
                self._label(painter, colours)

    def mousePressEvent(self, event: QMouseEvent | None) -> None:
        if event and event.button() == Qt.MouseButton.LeftButton:
            self._pressed_at = event.position()
            self.pressed.emit(self._place_if_inside(event))

    def mouseMoveEvent(self, event: QMouseEvent | None) -> None:
        if not event:
            return
        self.hovered.emit(self._place_if_inside(event))
        if self._pressed_at is not None and (event.position() - self._pressed_at).manhattanLength() < 4:
            return  # A click with an unsteady hand selects, and moves nothing.
        self._pressed_at = None
        if event.buttons() & Qt.MouseButton.LeftButton:
            self.dragged.emit(self._place(event))

    def mouseReleaseEvent(self, event: QMouseEvent | None) -> None:
        self._pressed_at = None
        self.released.emit()

    def mouseDoubleClickEvent(self, event: QMouseEvent | None) -> None:
        if event and event.button() == Qt.MouseButton.LeftButton:
            self.double_clicked.emit(self._place_if_inside(event))

    def leaveEvent(self, event: object) -> None:
        self.hovered.emit(None)

    def _place(self, event: QMouseEvent) -> Place:
        place = self._to_pixels().inverted()[0].map(event.position())
        return place.x(), place.y()

    def _place_if_inside(self, event: QMouseEvent) -> Place | None:
        return self._place(event) if self.image_rect.contains(event.position()) else None

    def _to_pixels(self) -> QTransform:
        area = self.image_rect
        return QTransform(
            area.width() / 360, 0, 0, -area.height() / 180, area.center().x(), area.center().y()
        )

    def _scaled_image(self, area: QRectF) -> QPixmap:
        ratio = self.devicePixelRatioF()
        size = (area.size() * ratio).toSize()
        if self._backdrop.size() != size:
            pixels = np.ascontiguousarray(self._document.image)
            height, width = pixels.shape[:2]
            image = QImage(pixels.tobytes(), width, height, 3 * width, QImage.Format.Format_RGB888)
            smooth = Qt.TransformationMode.SmoothTransformation
            self._backdrop = QPixmap.fromImage(image.scaled(size, transformMode=smooth))
            self._backdrop.setDevicePixelRatio(ratio)
        return self._backdrop

    def _trace(self, painter: QPainter, loop: QPolygonF, pen: QPen) -> None:
        painter.setPen(pen)
        for turn in (-360, 0, 360):
            if (line := loop.translated(turn, 0)).boundingRect().intersects(_WHOLE_SPHERE):
                painter.drawPolyline(self._to_pixels().map(line))

    def _label(self, painter: QPainter, colours: list[str]) -> None:
        state, area, ratio = self._document.state, self.image_rect, self.devicePixelRatioF()

        def sprite(index: int) -> lettering.Sprite:
            image = lettering.tag(box_title(state.boxes[index]), colours[index], 0.9 * ratio)
            top = self._to_pixels().map(QPointF(state.boxes[index].lon, self._tops[index])) * ratio
            x, y = top.x() - image.width / 2, top.y() - image.height - 2 * ratio
            x = min(max(x, area.left() * ratio), area.right() * ratio - image.width)
            return lettering.Sprite(image, round(x), round(max(y, area.top() * ratio)))

        painter.scale(1 / ratio, 1 / ratio)
        for each in lettering.uncrowded(map(sprite, by_importance(state.boxes, state.selected))):
            painter.drawImage(QPointF(each.x, each.y), ImageQt(each.image))


def _polygons(loops: Floats) -> list[QPolygonF]:
    return [QPolygonF([QPointF(*place) for place in loop]) for loop in loops.tolist()]
