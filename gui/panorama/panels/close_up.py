"""The inset that shows the selected box upright and undistorted, where its edges are easiest to judge."""

from dataclasses import replace

import numpy as np
from PyQt6.QtCore import QRectF, QSize, Qt
from PyQt6.QtGui import QColor, QMouseEvent, QPainter, QPainterPath, QPaintEvent

from spheroid.core.records.boxes import Box
from spheroid.gui.panorama.document import BLANK, PanoramaDocument, Pixels, geometry
from spheroid.gui.panorama.document.handles import Handles
from spheroid.gui.panorama.document.projections import InsideProjection
from spheroid.gui.panorama.panels.box_editor import BoxEditor
from spheroid.gui.panorama.panels.projection_view import ProjectionView, as_image, polygon, tint
from spheroid.gui.panorama.scene.overlay import handle_sprites
from spheroid.gui.widgets.theme import COLOURS

_FILL = 0.68
_MAX_PIXELS = {True: 20_000, False: 250_000}
"""The resolution of the inset, by whether a box is being dragged in another view."""
_HINT = "Select a box to see it undistorted.\n\nTo draw one, press D and drag."


class CloseUp(ProjectionView):
    def __init__(self, document: PanoramaDocument, editor: BoxEditor) -> None:
        super().__init__(document, editor)
        self._frozen_projection: InsideProjection | None = None
        self._cached_view: tuple[object, Pixels] = None, BLANK.levels[0]
        self.setMinimumSize(90, 80)
        self.setAccessibleName("Selected box, undistorted")

    @property
    def projection(self) -> InsideProjection:
        """The projection fitted to the last selected box. It is frozen while the box is dragged here."""
        if self._is_editing and self._frozen_projection:
            return self._frozen_projection
        box = (self._document.state.selected_boxes or (Box(0, 0, 1, 1),))[-1]
        return InsideProjection.fitted_to((self.width(), self.height()), box, _FILL)

    def sizeHint(self) -> QSize:
        return QSize(220, 220)

    def mousePressEvent(self, event: QMouseEvent | None) -> None:
        if self._document.state.selection:
            self._frozen_projection = self.projection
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
            if not (selected_boxes := self._document.state.selected_boxes):
                painter.fillRect(area, QColor(COLOURS["hover"]))
                painter.setPen(QColor(COLOURS["muted"]))
                flags = Qt.AlignmentFlag.AlignCenter | Qt.TextFlag.TextWordWrap
                painter.drawText(area.adjusted(14, 0, -14, 0), flags, _HINT)
                return
            painter.drawImage(area, as_image(self._tangent_view()))
            self._paint_box(painter, selected_boxes[-1], has_handles=len(selected_boxes) == 1)

    def _paint_box(self, painter: QPainter, box: Box, *, has_handles: bool) -> None:
        """Outline the box, dim what lies outside it, and draw its handles if wanted."""
        projection, ratio = self.projection, self.devicePixelRatioF()
        painter.translate(0, self.height())
        painter.scale(1, -1)
        corners = projection.pixels(geometry.closed(geometry.corners([box]))[0])
        if np.isfinite(corners).all():
            surround = QPainterPath()
            surround.addRect(QRectF(self.rect()))
            surround.addPolygon(polygon(corners))
            painter.fillPath(surround, tint("#14181f", 0.35))
            painter.setPen(self._pen(self._document.colour_at(self._document.state.selection[-1]), 1, 1.8))
            painter.drawPolyline(polygon(corners))
        if has_handles:
            painter.setPen(self._pen("#ffffff", 1, 1))
            handles = Handles.of(box, projection)
            if np.isfinite(stem := projection.pixels(handles.stem[0])).all():
                painter.drawPolyline(polygon(stem))
            scaled = replace(handles, pixels={side: ratio * pixel for side, pixel in handles.pixels.items()})
            self._paint_sprites(painter, handle_sprites(scaled, ratio))

    def _tangent_view(self) -> Pixels:
        """Return the pixels that the inset shows, cached until the projection or the image changes."""
        projection, pyramid = self.projection, self._document.pyramid
        max_pixels = _MAX_PIXELS[self._document.is_dragging and not self._is_editing]
        zoom = min(self.devicePixelRatioF(), (max_pixels / (self.width() * self.height())) ** 0.5)
        if self._cached_view[0] != (projection, pyramid, zoom):
            width, height = (max(round(zoom * side), 1) for side in projection.size)
            level = pyramid.level(360 * projection.pixels_per_degree * zoom)
            self._cached_view = (
                (projection, pyramid, zoom),
                geometry.tangent_view(level, projection.view_box, width, height),
            )
        return self._cached_view[1]
