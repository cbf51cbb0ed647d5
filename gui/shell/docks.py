"""The window's layout: docks around the 3-D view and the strip below it, remembered between runs."""

from typing import Any

from PyQt6.QtCore import QByteArray, QEvent, QObject, QPointF, QSettings, QSize, Qt
from PyQt6.QtGui import QColor, QPainter, QPaintEvent, QPen
from PyQt6.QtWidgets import QApplication, QDockWidget, QMainWindow, QSplitter, QStackedWidget, QWidget

from spheroid.gui.jobs.timers import single_shot_timer
from spheroid.gui.shell.workspace import Workspace
from spheroid.gui.widgets.layout import as_widget, column, plain_label
from spheroid.gui.widgets.theme import COLOURS

_DEFAULT_SIZE = QSize(1280, 800)
_LEFT, _RIGHT = Qt.DockWidgetArea.LeftDockWidgetArea, Qt.DockWidgetArea.RightDockWidgetArea


class Docks(QObject):
    """The window's two docks, central view and strip. It restores their saved layout when it is made."""

    def __init__(self, window: QMainWindow, banner: QWidget, view: QWidget, files: QWidget) -> None:
        super().__init__(window)
        self._window, self._view = window, view
        self._contents, self._settings, self._strips, self._centre = (QStackedWidget() for _ in range(4))
        self._placeholder = plain_label(
            "Open or drop a point cloud, a mesh, a sensor log, a 360° panorama or a project.\n"
            "Or try something from the Examples menu.",
            "placeholder",
            wraps=True,
        )
        self._placeholder.setAlignment(Qt.AlignmentFlag.AlignCenter)
        self._centre.addWidget(self._placeholder)
        self._centre.addWidget(view)
        self.splitter = QSplitter(Qt.Orientation.Vertical)
        self.splitter.addWidget(self._centre)
        self.splitter.addWidget(self._strips)
        self.splitter.setChildrenCollapsible(False)
        self.splitter.setStretchFactor(0, 1)
        self.splitter.splitterMoved.connect(self._save_strip_height)
        self._shown: Workspace[Any] | None = None
        window.setCentralWidget(as_widget(column(banner, self.splitter, stretched=self.splitter)))
        left = as_widget(column(files, self._contents, stretched=self._contents))
        self.left, self.right = self._dock("Files", left), self._dock("Settings", self._settings)
        screen = QApplication.primaryScreen()
        window.resize(_DEFAULT_SIZE.boundedTo(screen.availableSize()) if screen else _DEFAULT_SIZE)
        self._place_docks()
        self.show(None)
        settings = QSettings()
        window.restoreGeometry(settings.value("layout/window", QByteArray(), QByteArray))
        window.restoreState(settings.value("layout/docks", QByteArray(), QByteArray))
        self._widths_at_press: dict[QDockWidget, int] = {}
        self._resized = single_shot_timer(self, self._size_panels)
        window.installEventFilter(self)

    def eventFilter(self, watched: QObject | None, event: QEvent | None) -> bool:
        """Save a dock's width when the user has dragged it, and resize the panels with the window."""
        if event and event.type() == QEvent.Type.MouseButtonPress:
            self._widths_at_press = {dock: dock.width() for dock in (self.left, self.right)}
        elif event and event.type() == QEvent.Type.MouseButtonRelease:
            for dock, width in self._widths_at_press.items():
                if dock.width() != width:
                    QSettings().setValue(f"layout/{dock.objectName()}", dock.width())
            self._widths_at_press = {}
        elif event and event.type() == QEvent.Type.Resize:
            self._resized.start(0)  # Once the window has laid itself out.
        return False

    def reset(self) -> None:
        """Forget the saved layout, and restore the default one."""
        QSettings().remove("layout")
        self._place_docks()
        self._size_strip()

    def _place_docks(self) -> None:
        for dock, area in ((self.left, _LEFT), (self.right, _RIGHT)):
            self._window.addDockWidget(area, dock)
            dock.setFloating(False)
            dock.show()
        self._size_docks()

    def _size_docks(self) -> None:
        """Give each dock its saved width, or a default that grows with the window."""
        digit_width = self._window.fontMetrics().horizontalAdvance("0")
        spare = max(self._window.width() - _DEFAULT_SIZE.width(), 0) // 8
        digits = (self._shown or Workspace).contents_width
        if self._window.width() < 0.9 * _DEFAULT_SIZE.width():  # The view needs the room more.
            digits = min(digits, Workspace.contents_width + 2)
        default = {
            self.left: min(digits * digit_width + spare, (digits + 12) * digit_width),
            self.right: 42 * digit_width,
        }
        docked = [dock for dock in default if not dock.isFloating()]
        widths = [QSettings().value(f"layout/{dock.objectName()}", default[dock], int) for dock in docked]
        self._window.resizeDocks(docked, widths, Qt.Orientation.Horizontal)

    def save_layout(self) -> None:
        settings = QSettings()
        settings.setValue("layout/window", self._window.saveGeometry())
        settings.setValue("layout/docks", self._window.saveState())

    def show(self, workspace: Workspace[Any] | None) -> None:
        """Show the workspace's panels. All others leave the layout, so that they cannot widen a dock."""
        panels = (workspace.contents, workspace.settings, workspace.strip) if workspace else (None,) * 3
        for stack, panel in zip((self._contents, self._settings, self._strips), panels, strict=True):
            if (earlier := stack.currentWidget()) is not panel:
                if earlier:
                    stack.removeWidget(earlier)
                if panel:
                    stack.addWidget(panel)
        self._centre.setCurrentWidget(self._view if workspace else self._placeholder)
        self._centre.setVisible(not (workspace and workspace.strip_fills))
        self._strips.setVisible(panels[2] is not None)
        if workspace is not self._shown:
            self._shown = workspace
            self._size_panels()

    def _size_panels(self) -> None:
        self._size_docks()
        self._size_strip()

    def _size_strip(self) -> None:
        """Give the strip its saved height for this class of workspace, or a default one."""
        if shown := self._shown:
            default = round(shown.strip_height * max(self._window.height() / _DEFAULT_SIZE.height(), 1))
            height = QSettings().value(f"layout/{type(shown).__name__}", default, int)
            self.splitter.setSizes([max(self.splitter.height() - height, 1), height])

    def _save_strip_height(self) -> None:
        QSettings().setValue(f"layout/{type(self._shown).__name__}", self._strips.height())

    def _dock(self, name: str, widget: QWidget) -> QDockWidget:
        dock = QDockWidget(name, self._window)
        dock.setObjectName(name)
        dock.setAllowedAreas(_LEFT | _RIGHT)
        dock.setTitleBarWidget(_Grip())
        dock.setWidget(widget)
        return dock


class _Grip(QWidget):
    """A dock's title bar, reduced to a row of dots to drag it by."""

    def __init__(self) -> None:
        super().__init__()
        self.setCursor(Qt.CursorShape.OpenHandCursor)
        self.setToolTip("Drag to move this panel; double-click to float it or put it back")

    def sizeHint(self) -> QSize:
        return QSize(40, 9)

    def minimumSizeHint(self) -> QSize:
        return self.sizeHint()

    def paintEvent(self, event: QPaintEvent | None) -> None:
        with QPainter(self) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            painter.setPen(QPen(QColor(COLOURS["faint"]), 2, cap=Qt.PenCapStyle.RoundCap))
            for step in range(-2, 3):
                painter.drawPoint(QPointF(self.width() // 2 + 5 * step, 6))
