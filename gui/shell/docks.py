"""The window's layout: docks around the 3-D view and the strip below it, remembered between runs."""

from typing import Any

from PyQt6.QtCore import QByteArray, QEvent, QObject, QPointF, QSettings, QSize, Qt, QTimer
from PyQt6.QtGui import QColor, QPainter, QPaintEvent, QPen
from PyQt6.QtWidgets import QApplication, QDockWidget, QMainWindow, QSplitter, QStackedWidget, QWidget

from spheroid.gui.shell.workspace import Workspace
from spheroid.gui.widgets.layout import column, plain_label
from spheroid.gui.widgets.theme import COLOURS

_USUAL_SIZE = QSize(1280, 800)
_LEFT, _RIGHT = Qt.DockWidgetArea.LeftDockWidgetArea, Qt.DockWidgetArea.RightDockWidgetArea


class Docks(QObject):
    def __init__(self, window: QMainWindow, banner: QWidget, view: QWidget, files: QWidget) -> None:
        super().__init__(window)
        self._window, self._view = window, view
        self._contents, self._settings, self._strips, self._stage = (QStackedWidget() for _ in range(4))
        self._placeholder = plain_label(
            "Open or drop a point cloud, a mesh, a sensor log, a 360° panorama or a project.\n"
            "Or try something from the Examples menu.",
            "placeholder",
            wraps=True,
        )
        self._placeholder.setAlignment(Qt.AlignmentFlag.AlignCenter)
        self._stage.addWidget(self._placeholder)
        self._stage.addWidget(view)
        self.splitter = QSplitter(Qt.Orientation.Vertical)
        self.splitter.addWidget(self._stage)
        self.splitter.addWidget(self._strips)
        self.splitter.setChildrenCollapsible(False)
        self.splitter.setStretchFactor(0, 1)
        self.splitter.splitterMoved.connect(self._note_strip_height)
        self._shown: Workspace[Any] | None = None
        middle, left = QWidget(), QWidget()
        middle.setLayout(column(banner, self.splitter, stretched=self.splitter))
        window.setCentralWidget(middle)
        left.setLayout(column(files, self._contents, stretched=self._contents))
        self.left, self.right = self._dock("Files", left), self._dock("Settings", self._settings)
        screen = QApplication.primaryScreen()
        window.resize(_USUAL_SIZE.boundedTo(screen.availableSize()) if screen else _USUAL_SIZE)
        self._place_docks()
        self.show(None)
        settings = QSettings()
        window.restoreGeometry(settings.value("layout/window", QByteArray(), QByteArray))
        window.restoreState(settings.value("layout/docks", QByteArray(), QByteArray))
        self._widths_at_press: dict[QDockWidget, int] = {}
        self._resized = QTimer(self)
        self._resized.setSingleShot(True)
        self._resized.timeout.connect(self._size_panels)
        window.installEventFilter(self)

    def eventFilter(self, watched: QObject | None, event: QEvent | None) -> bool:
        """A width is the user's choice only if it was dragged, since a wide panel may force one."""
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
        letter = self._window.fontMetrics().horizontalAdvance("0")
        spare = max(self._window.width() - _USUAL_SIZE.width(), 0) // 8
        usual = {self.left: min(28 * letter + spare, 40 * letter), self.right: 42 * letter}
        docked = [dock for dock in usual if not dock.isFloating()]
        widths = [QSettings().value(f"layout/{dock.objectName()}", usual[dock], int) for dock in docked]
        self._window.resizeDocks(docked, widths, Qt.Orientation.Horizontal)

    def save_layout(self) -> None:
        settings = QSettings()
        settings.setValue("layout/window", self._window.saveGeometry())
        settings.setValue("layout/docks", self._window.saveState())

    def show(self, workspace: Workspace[Any] | None) -> None:
        """Only the panels on show are in the layout, so that no other workspace's can widen a dock."""
        panels = (workspace.contents, workspace.settings, workspace.strip) if workspace else (None,) * 3
        for stack, panel in zip((self._contents, self._settings, self._strips), panels, strict=True):
            if (earlier := stack.currentWidget()) is not panel:
                if earlier:
                    stack.removeWidget(earlier)
                if panel:
                    stack.addWidget(panel)
        self._stage.setCurrentWidget(self._view if workspace else self._placeholder)
        self._stage.setVisible(not (workspace and workspace.strip_fills))
        self._strips.setVisible(panels[2] is not None)
        if workspace is not self._shown:
            self._shown = workspace
            self._size_panels()

    def _size_panels(self) -> None:
        """Those that the user has not sized grow with the window."""
        self._size_docks()
        self._size_strip()

    def _size_strip(self) -> None:
        if shown := self._shown:
            usual = round(shown.strip_height * max(self._window.height() / _USUAL_SIZE.height(), 1))
            height = QSettings().value(f"layout/{type(shown).__name__}", usual, int)
            self.splitter.setSizes([max(self.splitter.height() - height, 1), height])

    def _note_strip_height(self) -> None:
        QSettings().setValue(f"layout/{type(self._shown).__name__}", self._strips.height())

    def _dock(self, name: str, widget: QWidget) -> QDockWidget:
        dock = QDockWidget(name, self._window)
        dock.setObjectName(name)
        dock.setAllowedAreas(_LEFT | _RIGHT)
        dock.setTitleBarWidget(_Grip())
        dock.setWidget(widget)
        return dock


class _Grip(QWidget):
    """A title bar that takes almost no room. It leaves the mouse to its dock."""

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
