"""What lies below the 3-D view: the flat panorama, the inset, and the bar that switches views."""

from collections.abc import Mapping

from PyQt6.QtGui import QAction, QResizeEvent
from PyQt6.QtWidgets import QWIDGETSIZE_MAX, QBoxLayout, QStackedWidget, QWidget

from spheroid.gui.panorama.panels.close_up import CloseUp
from spheroid.gui.panorama.panels.flat import FlatView
from spheroid.gui.widgets.layout import as_widget, button_for, column, framed_button, row, switch_for

_GAP = 8


class PanoramaStrip(QWidget):
    def __init__(self, flat: FlatView, close_up: CloseUp, actions: Mapping[str, QAction]) -> None:
        super().__init__()
        self._pictures, self._page_strips = QWidget(), QStackedWidget()
        self._pair = QBoxLayout(QBoxLayout.Direction.LeftToRight, self._pictures)
        self._pair.setContentsMargins(_GAP, _GAP, _GAP, 0)
        self._pair.setSpacing(_GAP)
        self._pair.addWidget(flat)
        self._pair.addWidget(close_up)
        views = switch_for(*(actions[f"view_{name}"] for name in ("globe", "inside", "flat")))
        draw, gap = framed_button(actions["draw_boxes"]), QWidget()
        zoom = button_for(actions["zoom_out"]), button_for(actions["zoom_in"])
        self._bar = as_widget(row(views, draw, gap, *zoom, stretched=gap, margins=(_GAP, 5, _GAP, 5)))
        whole = column(self._pictures, self._page_strips, self._bar)
        whole.setStretch(0, 1)
        whole.setStretch(1, 1)
        self.setLayout(whole)
        self._page_strips.hide()

    def add_page_strip(self, strip: QWidget) -> None:
        self._page_strips.addWidget(strip)

    def show_page_strip(self, strip: QWidget | None, *, keeps_pictures: bool) -> None:
        """Show a page's own strip, or none. It replaces the flat view and inset, unless `keeps_pictures`."""
        if strip:
            self._page_strips.setCurrentWidget(strip)
        self._page_strips.setVisible(strip is not None)
        self._pictures.setVisible(strip is None or keeps_pictures)
        self._arrange()

    def resizeEvent(self, event: QResizeEvent | None) -> None:
        self._arrange()

    def _arrange(self) -> None:
        """Lay out the inset beside the flat view, or below it if that leaves the flat view more room."""
        height = self.height() / (1 if self._page_strips.isHidden() else 2)
        # A page's strip with wrapped text would otherwise squeeze the flat view.
        self._page_strips.setMaximumHeight(QWIDGETSIZE_MAX if self._pictures.isHidden() else round(height))
        is_tall = height > 0.55 * self.width()
        direction = QBoxLayout.Direction.TopToBottom if is_tall else QBoxLayout.Direction.LeftToRight
        if direction != self._pair.direction():
            self._pair.setDirection(direction)
        # Side by side, the panorama takes no more width than it can fill.
        room = self.width() - 3 * _GAP
        wide = min(2 * round(height - self._bar.sizeHint().height() - _GAP), round(0.72 * room))
        for index, share in enumerate((2, 1) if is_tall else (max(wide, 1), max(room - wide, 1))):
            self._pair.setStretch(index, share)
        self._pair.activate()  # Now, or a frame would be drawn with the old shares.
