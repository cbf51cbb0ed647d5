"""The flat panorama, which zooms, and scrolls round past the seam."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

from PyQt6.QtCore import QPointF, QRectF, QSize, Qt, pyqtSignal
from PyQt6.QtGui import (
    QKeyEvent,
    QMouseEvent,
    QPainter,
    QPaintEvent,
    QPixmap,
    QPolygonF,
    QTransform,
    QWheelEvent,
)
from PyQt6.QtWidgets import QWidget

from spheroid.gui.panorama.document import PanoramaDocument, geometry
from spheroid.gui.panorama.document.figures import Figure, Lines
from spheroid.gui.panorama.document.projections import FlatProjection, InsideProjection
from spheroid.gui.panorama.panels.box_editor import BoxEditor
from spheroid.gui.panorama.panels.projection_view import ProjectionView, as_image, polygon, tint
from spheroid.gui.panorama.scene.flat import FlatShapes, flat_shapes, seam_offsets
from spheroid.gui.panorama.scene.overlay import BoxOverlay, handle_sprites, image_bounds
from spheroid.gui.render.sprites import Sprite, legend_image
from spheroid.gui.widgets import theme
from spheroid.gui.widgets.view import ARROWS


class FlatView(ProjectionView):
    clicked = pyqtSignal(object)
    """Emitted for a click outside every box, with its direction, or None outside the image."""
    zoomed = pyqtSignal()

    def __init__(self, document: PanoramaDocument, editor: BoxEditor, main_view: QWidget) -> None:
        super().__init__(document, editor)
        self._main_view = main_view
        self._projection = FlatProjection((1, 1))
        self._pan_from: QPointF | None = None
        self._has_panned = False
        self._static_cache: tuple[Sequence[Figure], list[FlatShapes]] = (), []
        self._image_cache: tuple[object, QPixmap] = None, QPixmap()
        self._underlay_cache: tuple[object, QPixmap] = None, QPixmap()
        self.setMinimumSize(160, 80)
        self.setAccessibleName("Flat panorama")

    @property
    def projection(self) -> FlatProjection:
        return replace(self._projection, size=(self.width(), self.height())).panned(0, 0)

    def set_projection(self, projection: FlatProjection) -> None:
        self._projection = projection
        self.update()
        self.zoomed.emit()

    def sizeHint(self) -> QSize:
        return QSize(480, 240)

    def paintEvent(self, event: QPaintEvent | None) -> None:
        ratio, projection = self.devicePixelRatioF(), self.projection
        physical = replace(projection, size=(round(self.width() * ratio), round(self.height() * ratio)))
        overlay = BoxOverlay.of(self._document, physical, ratio, low_detail=self._has_panned)
        with QPainter(self) as painter:
            painter.drawPixmap(0, 0, self._underlay(overlay.static.figures))
            self._use_degrees(painter)
            self._paint(painter, flat_shapes((*self._footprint(), *overlay.dynamic)))
            painter.setClipping(False)
            tags = [sprite for _, sprite in overlay.tags(physical, 0.9 * ratio)]
            if self._document.view == "flat" and (matches := self._document.matches):
                x, y = image_bounds(physical)[0] + 8 * ratio
                tags.append(Sprite(legend_image(matches.legend, ratio, theme.palette()), round(x), round(y)))
            self._paint_sprites(painter, tags + handle_sprites(overlay.handles, 0.85 * ratio))

    def mousePressEvent(self, event: QMouseEvent | None) -> None:
        super().mousePressEvent(event)
        self._pan_from = event.position() if event and not self._is_editing else None

    def mouseMoveEvent(self, event: QMouseEvent | None) -> None:
        if event and self._pan_from is not None:
            step = event.position() - self._pan_from
            if self._has_panned or step.manhattanLength() >= 4:
                self._pan_from, self._has_panned = event.position(), True
                self.set_projection(self.projection.panned(step.x(), -step.y()))
        super().mouseMoveEvent(event)

    def mouseReleaseEvent(self, event: QMouseEvent | None) -> None:
        is_click = self._pan_from is not None and not self._has_panned
        if event and is_click and event.button() == Qt.MouseButton.LeftButton:
            self.clicked.emit(self._pointer(event).hit)
        self._pan_from, self._has_panned = None, False
        self.update()
        super().mouseReleaseEvent(event)

    def mouseDoubleClickEvent(self, event: QMouseEvent | None) -> None:
        if event and event.button() == Qt.MouseButton.LeftButton:
            self._editor.double_click(self._pointer(event))

    def wheelEvent(self, event: QWheelEvent | None) -> None:
        if event:
            wheel = event.angleDelta()
            projection = (
                self.projection.zoomed(1.2 ** (wheel.y() / 120), self._pointer(event).pixel)
                if wheel.y()
                else self.projection
            )
            self.set_projection(projection.panned(wheel.x() / 4, 0))

    def keyPressEvent(self, event: QKeyEvent | None) -> None:
        for key, (right, up) in ARROWS.items():
            if event and event.key() == key:
                self.set_projection(self.projection.panned(right * self.width() / 12, up * self.width() / 12))

    def _footprint(self) -> list[Figure]:
        """Return the outline of the inside view's field, or a ring where the globe faces the viewer."""
        document = self._document
        if document.view == "flat":
            return []
        window = InsideProjection.from_camera(
            (self._main_view.width(), self._main_view.height()), document.view_camera
        ).view_box
        if document.view == "inside":
            loop = geometry.outlines([window], 24)
        else:
            side = 9 / self.projection.pixels_per_degree
            loop = geometry.ellipses([replace(window, fov_x=min(side, 30), fov_y=min(side, 30))], 16)
        return [Lines(loop, "#14181f", 2.6, 0.3), Lines(loop, "#ffffff", 1.0, 0.9)]

    def _use_degrees(self, painter: QPainter) -> None:
        """Set the painter's coordinates to longitude and latitude, clipped to the image."""
        projection = self.projection
        across, up = self.projection.half_span
        view = QTransform(
            projection.pixels_per_degree,
            0,
            0,
            -projection.pixels_per_degree,
            self.width() / 2,
            self.height() / 2,
        )
        painter.setTransform(view.translate(-projection.lon, -projection.lat))
        painter.setClipRect(QRectF(projection.lon - across, projection.lat - up, 2 * across, 2 * up))

    def _underlay(self, static: Sequence[Figure]) -> QPixmap:
        """Return the image with the unselected boxes, cached because a drag does not change them."""
        key = self.projection, self.devicePixelRatioF(), self._document.pyramid
        if self._image_cache[0] != key:
            self._image_cache = key, self._image_pixmap()
        if self._static_cache[0] is not static:
            self._static_cache = static, list(flat_shapes(static))
        if self._underlay_cache[0] != (key, static):
            self._underlay_cache = (key, static), self._image_cache[1].copy()
            with QPainter(self._underlay_cache[1]) as painter:
                self._use_degrees(painter)
                self._paint(painter, self._static_cache[1])
        return self._underlay_cache[1]

    def _image_pixmap(self) -> QPixmap:
        ratio, projection = self.devicePixelRatioF(), self.projection
        pixmap = QPixmap(self.size() * ratio)
        pixmap.setDevicePixelRatio(ratio)
        pixmap.fill(Qt.GlobalColor.transparent)
        image = as_image(self._document.pyramid.level(360 * projection.pixels_per_degree * ratio))
        with QPainter(pixmap) as painter:
            self._use_degrees(painter)
            painter.setRenderHint(QPainter.RenderHint.SmoothPixmapTransform)
            painter.scale(1, -1)
            for offset in seam_offsets(-180, 180, projection):
                painter.drawImage(QRectF(offset - 180, -90, 360, 180), image)
        return pixmap

    def _paint(self, painter: QPainter, all_shapes: Iterable[FlatShapes]) -> None:
        """Paint shapes given in degrees, repeated on each side of the seam where they are in view."""
        projection, degrees = self.projection, painter.transform()
        for shapes in all_shapes:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing, shapes.kind != "fill")
            draw: dict[str, Callable[[QPolygonF], None]] = {
                "line": painter.drawPolyline,
                "fill": painter.drawPolygon,
                "dot": lambda place: painter.drawPoint(place.first()),
            }
            places, starts = polygon(shapes.places), shapes.starts.tolist()
            styles, last = list(zip(shapes.colours, shapes.opacities.tolist(), strict=True)), None
            for offset, indices in shapes.visible_copies(projection):
                painter.setTransform(QTransform.fromTranslate(offset, 0) * degrees)
                for index in sorted(indices, key=styles.__getitem__):
                    if styles[index] != last:
                        last = styles[index]
                        painter.setPen(
                            Qt.PenStyle.NoPen if shapes.kind == "fill" else self._pen(*last, shapes.width)
                        )
                        painter.setBrush(tint(*last))
                    draw[shapes.kind](places.mid(starts[index], starts[index + 1] - starts[index]))
