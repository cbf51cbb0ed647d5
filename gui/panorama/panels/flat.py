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
from spheroid.gui.panorama.document.projections import FlatLens, InsideLens
from spheroid.gui.panorama.panels.box_editor import Editor
from spheroid.gui.panorama.panels.projection_view import LensView, as_image, polygon, tint
from spheroid.gui.panorama.scene.flat import Trace, traces, turns
from spheroid.gui.panorama.scene.overlay import Sketch, corners_of, handle_sprites
from spheroid.gui.render.sprites import Sprite, legend_image
from spheroid.gui.widgets import theme
from spheroid.gui.widgets.view import ARROWS


class FlatView(LensView):
    clicked = pyqtSignal(object)
    """The direction of a click beside every box, or None beside the image."""
    zoomed = pyqtSignal()

    def __init__(self, document: PanoramaDocument, editor: Editor, main_view: QWidget) -> None:
        super().__init__(document, editor)
        self._main_view = main_view
        self._lens = FlatLens((1, 1))
        self._last: QPointF | None = None
        self._has_panned = False
        self._still: tuple[Sequence[Figure], list[Trace]] = (), []
        self._backdrop: tuple[object, QPixmap] = None, QPixmap()
        self._underlay: tuple[object, QPixmap] = None, QPixmap()
        self.setMinimumSize(160, 80)
        self.setAccessibleName("Flat panorama")

    @property
    def lens(self) -> FlatLens:
        return replace(self._lens, size=(self.width(), self.height())).panned(0, 0)

    def look_through(self, lens: FlatLens) -> None:
        self._lens = lens
        self.update()
        self.zoomed.emit()

    def sizeHint(self) -> QSize:
        return QSize(480, 240)

    def paintEvent(self, event: QPaintEvent | None) -> None:
        ratio, lens = self.devicePixelRatioF(), self.lens
        fine = replace(lens, size=(round(self.width() * ratio), round(self.height() * ratio)))
        sketch = Sketch.of(self._document, fine, ratio, hurried=self._has_panned)
        with QPainter(self) as painter:
            painter.drawPixmap(0, 0, self._painted_underlay(sketch.still.figures))
            self._look(painter)
            self._paint(painter, traces((*self._footprint(), *sketch.lively)))
            painter.setClipping(False)
            tags = [sprite for _, sprite in sketch.tags(fine, 0.9 * ratio)]
            if self._document.view == "flat" and (outcomes := self._document.outcomes):
                x, y = corners_of(fine)[0] + 8 * ratio
                tags.append(Sprite(legend_image(outcomes.key, ratio, theme.palette()), round(x), round(y)))
            self._paint_sprites(painter, tags + handle_sprites(sketch.handles, 0.85 * ratio))

    def mousePressEvent(self, event: QMouseEvent | None) -> None:
        super().mousePressEvent(event)
        self._last = event.position() if event and not self._is_editing else None

    def mouseMoveEvent(self, event: QMouseEvent | None) -> None:
        if event and self._last is not None:
            step = event.position() - self._last
            if self._has_panned or step.manhattanLength() >= 4:
                self._last, self._has_panned = event.position(), True
                self.look_through(self.lens.panned(step.x(), -step.y()))
        super().mouseMoveEvent(event)

    def mouseReleaseEvent(self, event: QMouseEvent | None) -> None:
        is_click = self._last is not None and not self._has_panned
        if event and is_click and event.button() == Qt.MouseButton.LeftButton:
            self.clicked.emit(self._touch(event).place)
        self._last, self._has_panned = None, False
        self.update()
        super().mouseReleaseEvent(event)

    def mouseDoubleClickEvent(self, event: QMouseEvent | None) -> None:
        if event and event.button() == Qt.MouseButton.LeftButton:
            self._editor.double_click(self._touch(event))

    def wheelEvent(self, event: QWheelEvent | None) -> None:
        if event:
            turn = event.angleDelta()
            lens = (
                self.lens.zoomed(1.2 ** (turn.y() / 120), self._touch(event).pixel) if turn.y() else self.lens
            )
            self.look_through(lens.panned(turn.x() / 4, 0))

    def keyPressEvent(self, event: QKeyEvent | None) -> None:
        for key, (right, up) in ARROWS.items():
            if event and event.key() == key:
                self.look_through(self.lens.panned(right * self.width() / 12, up * self.width() / 12))

    def _footprint(self) -> list[Figure]:
        """What the inside view sees, or a ring where the globe faces the viewer."""
        document = self._document
        if document.view == "flat":
            return []
        window = InsideLens.linked((self._main_view.width(), self._main_view.height()), document.gaze).window
        if document.view == "inside":
            loop = geometry.outlines([window], 24)
        else:
            side = 9 / self.lens.sharpness
            loop = geometry.ellipses([replace(window, fov_x=min(side, 30), fov_y=min(side, 30))], 16)
        return [Lines(loop, "#14181f", 2.6, 0.3), Lines(loop, "#ffffff", 1.0, 0.9)]

    def _look(self, painter: QPainter) -> None:
        """From here on the painter works in degrees."""
        lens, (across, up) = self.lens, self.lens.reach
        view = QTransform(lens.sharpness, 0, 0, -lens.sharpness, self.width() / 2, self.height() / 2)
        painter.setTransform(view.translate(-lens.lon, -lens.lat))
        painter.setClipRect(QRectF(lens.lon - across, lens.lat - up, 2 * across, 2 * up))

    def _painted_underlay(self, still: Sequence[Figure]) -> QPixmap:
        """The image with the boxes that are not selected, which a drag leaves as they are."""
        seen = self.lens, self.devicePixelRatioF(), self._document.picture
        if self._backdrop[0] != seen:
            self._backdrop = seen, self._painted_image()
        if self._still[0] is not still:
            self._still = still, list(traces(still))
        if self._underlay[0] != (seen, still):
            self._underlay = (seen, still), self._backdrop[1].copy()
            with QPainter(self._underlay[1]) as painter:
                self._look(painter)
                self._paint(painter, self._still[1])
        return self._underlay[1]

    def _painted_image(self) -> QPixmap:
        ratio, lens = self.devicePixelRatioF(), self.lens
        pixmap = QPixmap(self.size() * ratio)
        pixmap.setDevicePixelRatio(ratio)
        pixmap.fill(Qt.GlobalColor.transparent)
        image = as_image(self._document.picture.level(360 * lens.sharpness * ratio))
        with QPainter(pixmap) as painter:
            self._look(painter)
            painter.setRenderHint(QPainter.RenderHint.SmoothPixmapTransform)
            painter.scale(1, -1)
            for turn in turns(-180, 180, lens):
                painter.drawImage(QRectF(turn - 180, -90, 360, 180), image)
        return pixmap

    def _paint(self, painter: QPainter, drawn: Iterable[Trace]) -> None:
        lens, degrees = self.lens, painter.transform()
        for trace in drawn:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing, trace.kind != "fill")
            draws: dict[str, Callable[[QPolygonF], None]] = {
                "line": painter.drawPolyline,
                "fill": painter.drawPolygon,
                "dot": lambda place: painter.drawPoint(place.first()),
            }
            places, starts = polygon(trace.places), trace.starts.tolist()
            looks, last = list(zip(trace.colours, trace.opacities.tolist(), strict=True)), None
            for turn, indices in trace.copies(lens):
                painter.setTransform(QTransform.fromTranslate(turn, 0) * degrees)
                for index in sorted(indices, key=looks.__getitem__):
                    if looks[index] != last:
                        last = looks[index]
                        painter.setPen(
                            Qt.PenStyle.NoPen if trace.kind == "fill" else self._pen(*last, trace.width)
                        )
                        painter.setBrush(tint(*last))
                    draws[trace.kind](places.mid(starts[index], starts[index + 1] - starts[index]))
