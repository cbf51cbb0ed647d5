"""The inset that shows the selected box upright and undistorted, where its edges are easiest to judge."""

from dataclasses import replace

import numpy as np
from PyQt6.QtCore import QRectF, QSize, Qt
from PyQt6.QtGui import QColor, QMouseEvent, QPainter, QPainterPath, QPaintEvent

from spheroid.core.records.boxes import Box
from spheroid.gui.panorama.document import BLANK, PanoramaDocument, Pixels, geometry
from spheroid.gui.panorama.document.handles import Handles
from spheroid.gui.panorama.document.projections import InsideLens
from spheroid.gui.panorama.panels.box_editor import Editor
from spheroid.gui.panorama.panels.projection_view import LensView, as_image, polygon, tint
from spheroid.gui.panorama.scene.overlay import handle_sprites
from spheroid.gui.widgets.theme import COLOURS

_FILL = 0.68
_MOST_PIXELS = {True: 20_000, False: 250_000}
"""During a drag, and otherwise."""
_HINT = "Select a box to see it undistorted.\n\nTo draw one, press D and drag."


class CloseUp(LensView):
    def __init__(self, document: PanoramaDocument, editor: Editor) -> None:
        super().__init__(document, editor)
        self._held: InsideLens | None = None
        self._seen: tuple[object, Pixels] = None, BLANK.levels[0]
        self.setMinimumSize(90, 80)
        self.setAccessibleName("Selected box, undistorted")

    @property
    def lens(self) -> InsideLens:
        """It stands still while the box is dragged in it."""
        if self._is_editing and self._held:
            return self._held
        box = (self._document.state.chosen or (Box(0, 0, 1, 1),))[-1]
        return InsideLens.through((self.width(), self.height()), box, _FILL)

    def sizeHint(self) -> QSize:
        return QSize(220, 220)

    def mousePressEvent(self, event: QMouseEvent | None) -> None:
        if self._document.state.selection:
            self._held = self.lens
            super().mousePressEvent(event)

    def mouseMoveEvent(self, event: QMouseEvent | None) -> None:
        if self._document.state.selection or self._is_editing:
            super().mouseMoveEvent(event)

    def paintEvent(self, event: QPaintEvent | None) -> None:
        area = QRectF(self.rect())
        with QPainter(self) as painter:
            painter.setRenderHints(
                QPainter.RenderHint.Antialiasing | QPainter.RenderHint.SmoothPixmapTransform
            )
            if not (chosen := self._document.state.chosen):
                painter.fillRect(area, QColor(COLOURS["hover"]))
                painter.setPen(QColor(COLOURS["muted"]))
                flags = Qt.AlignmentFlag.AlignCenter | Qt.TextFlag.TextWordWrap
                painter.drawText(area.adjusted(14, 0, -14, 0), flags, _HINT)
                return
            painter.drawImage(area, as_image(self._pixels()))
            self._paint_box(painter, chosen[-1], has_handles=len(chosen) == 1)

    def _paint_box(self, painter: QPainter, box: Box, *, has_handles: bool) -> None:
        lens, ratio = self.lens, self.devicePixelRatioF()
        painter.translate(0, self.height())
        painter.scale(1, -1)
        corners = lens.pixels(geometry.closed(geometry.corners([box]))[0])
        if np.isfinite(corners).all():
            around = QPainterPath()
            around.addRect(QRectF(self.rect()))
            around.addPolygon(polygon(corners))
            painter.fillPath(around, tint("#14181f", 0.35))
            painter.setPen(self._pen(self._document.colour_at(self._document.state.selection[-1]), 1, 1.8))
            painter.drawPolyline(polygon(corners))
        if has_handles:
            painter.setPen(self._pen("#ffffff", 1, 1))
            handles = Handles.of(box, lens)
            if np.isfinite(stem := lens.pixels(handles.stem[0])).all():
                painter.drawPolyline(polygon(stem))
            fine = replace(handles, pixels={side: ratio * pixel for side, pixel in handles.pixels.items()})
            self._paint_sprites(painter, handle_sprites(fine, ratio))

    def _pixels(self) -> Pixels:
        lens, picture = self.lens, self._document.picture
        most = _MOST_PIXELS[self._document.is_held and not self._is_editing]
        zoom = min(self.devicePixelRatioF(), (most / (self.width() * self.height())) ** 0.5)
        if self._seen[0] != (lens, picture, zoom):
            width, height = (max(round(zoom * side), 1) for side in lens.size)
            level = picture.level(360 * lens.sharpness * zoom)
            self._seen = (lens, picture, zoom), geometry.tangent_view(level, lens.window, width, height)
        return self._seen[1]
