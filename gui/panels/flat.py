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
_PIXELS_A_LABEL = 40
"""With less width than this for each box, labels would bury the image, so only the selected box has one."""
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
        self._outlines: dict[Box, QPolygonF] = {}
        self._ellipses: dict[Box, QPolygonF] = {}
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
        self._trace_new_boxes(state.boxes)
        colours = box_colours(state.boxes)
        with QPainter(self) as painter:
            painter.drawPixmap(area.topLeft(), self._scaled_image(area))
            painter.setClipRect(area)
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            for box, colour in zip(state.boxes, colours, strict=True):
                if state.display.gaussians:
                    self._stroke(painter, self._ellipses[box], QPen(QColor(colour), 0.8))
                if state.display.outlines:
                    self._stroke(painter, self._outlines[box], QPen(QColor(colour), 1.6))
            if state.box:
                self._stroke(painter, self._outlines[state.box], QPen(QColor("white"), 2.2))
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

    def _trace_new_boxes(self, boxes: tuple[Box, ...]) -> None:
        """A drag changes one box, so the others keep their lines, which are in degrees."""
        if new := [box for box in boxes if box not in self._outlines]:
            samples = 48 if len(new) <= 100 else 8
            self._outlines |= zip(new, _polygons(geometry.outlines(new, samples)), strict=True)
            self._ellipses |= zip(new, _polygons(geometry.ellipses(new, 4 * samples)), strict=True)
            for gone in self._outlines.keys() - set(boxes):
                del self._outlines[gone], self._ellipses[gone]

    def _stroke(self, painter: QPainter, loop: QPolygonF, pen: QPen) -> None:
        painter.setPen(pen)
        for turn in (-360, 0, 360):
            if (line := loop.translated(turn, 0)).boundingRect().intersects(_WHOLE_SPHERE):
                painter.drawPolyline(self._to_pixels().map(line))

    def _label(self, painter: QPainter, colours: list[str]) -> None:
        state, area, ratio = self._document.state, self.image_rect, self.devicePixelRatioF()

        def sprite(index: int) -> lettering.Sprite:
            image = lettering.tag(box_title(state.boxes[index]), colours[index], 0.9 * ratio)
            box = state.boxes[index]
            top = self._to_pixels().map(QPointF(box.lon, self._outlines[box].boundingRect().bottom())) * ratio
            x, y = top.x() - image.width / 2, top.y() - image.height - 2 * ratio
            x = min(max(x, area.left() * ratio), area.right() * ratio - image.width)
            return lettering.Sprite(image, round(x), round(max(y, area.top() * ratio)))

        painter.scale(1 / ratio, 1 / ratio)
        labelled = by_importance(state.boxes, state.selected)
        if len(labelled) > area.width() / _PIXELS_A_LABEL:
            labelled = [] if state.selected is None else [state.selected]
        for each in lettering.uncrowded(map(sprite, labelled)):
            painter.drawImage(QPointF(each.x, each.y), ImageQt(each.image))


def _polygons(loops: Floats) -> list[QPolygonF]:
    return [QPolygonF([QPointF(*place) for place in loop]) for loop in geometry.flat_loops(loops).tolist()]
