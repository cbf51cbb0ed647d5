"""The main window: it lays out the current workspace's panels around the 3-D view."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from PyQt6.QtCore import QSettings, QSize, Qt, pyqtSignal
from PyQt6.QtGui import QCloseEvent, QDragEnterEvent, QDropEvent
from PyQt6.QtWidgets import (
    QApplication,
    QDockWidget,
    QLineEdit,
    QMainWindow,
    QSplitter,
    QStackedWidget,
    QWidget,
)

from spheroid.core.io.clouds import CLOUD_SUFFIXES
from spheroid.core.io.images import IMAGE_SUFFIXES
from spheroid.gui import bars, dialogs, theme
from spheroid.gui.catalogue import WORKSPACES
from spheroid.gui.desk import Desk
from spheroid.gui.jobs import tasks
from spheroid.gui.jobs.worker import Job, Worker
from spheroid.gui.panels.layout import Section, column, plain_label
from spheroid.gui.panels.lists import Entry, EntryList
from spheroid.gui.panels.status import Banner, StatusBar
from spheroid.gui.panels.tool import Tool
from spheroid.gui.panels.view import SceneView
from spheroid.gui.window_commands import COMMANDS
from spheroid.gui.workspace import Shell, Workspace

_FORMATS = {
    "Clouds, logs, panoramas and boxes": [*CLOUD_SUFFIXES, ".log", *IMAGE_SUFFIXES, ".json"],
    "Point clouds and meshes": CLOUD_SUFFIXES,
    "Panoramas": IMAGE_SUFFIXES,
}
_FILES_IN_SIGHT = 6
_USUAL_SIZE = QSize(1280, 800)


class MainWindow(QMainWindow):
    closed = pyqtSignal()

    def __init__(self, worker: Worker) -> None:
        super().__init__()
        self.setWindowTitle("Spheroid")
        self.setAcceptDrops(True)
        self.setContextMenuPolicy(Qt.ContextMenuPolicy.NoContextMenu)
        self.worker = worker
        self.view, self.banner, self.status = SceneView(self._tool), Banner(), StatusBar(worker)
        self._table = bars.every_command()
        self.commands = bars.make_actions(self, self._table, self._perform)
        self._shell = Shell(
            self, worker, self.view, self.banner, self.status, self.commands, lambda: self.desk
        )
        self.desk: Desk = Desk(self._shell)
        self.files = EntryList()
        self._contents, self._settings, self._strips = QStackedWidget(), QStackedWidget(), QStackedWidget()
        self._shown: Workspace[Any] | None = None
        self._is_leaving = False
        self._lay_out()

        self.desk.opened.connect(self._adopt)
        self.desk.changed.connect(self._refresh)
        self.files.picked.connect(lambda index: self.desk.show(self.desk.workspaces[index]))
        self.view.hovered.connect(lambda place: self._shown.point_at(place) if self._shown else None)
        self.view.clicked.connect(lambda place: self._shown.click_on(place) if self._shown else None)
        theme.changed.connect(self._recolour)
        worker.lost.connect(self.banner.show_error)
        worker.idle.connect(self._leave_if_saved)
        self._refresh()

    def start(self, paths: list[Path]) -> None:
        if paths:
            self.desk.open(paths)
        else:
            self.desk.show_kind("cloud")
        device = self.status.device
        self.worker.submit(
            Job("", tasks.name_device, lambda name: device.setText(f"Device: {name}"), device.setText)
        )

    def open_files(self) -> None:
        self.desk.open(dialogs.ask_to_open(self, "Open", _FORMATS))

    def open_logs(self) -> None:
        self.desk.open(dialogs.ask_to_open(self, "Open Sensor Log", {}), "log")

    def new_capture(self) -> None:
        self.desk.new_capture()

    def use_as_cloud(self) -> None:
        self.desk.use_current_as("cloud")

    def use_as_log(self) -> None:
        self.desk.use_current_as("log")

    def choose_columns(self) -> None:
        self.desk.choose_columns()

    def undo(self) -> None:
        if self.desk.current:
            self.desk.current.history.stack.undo()

    def redo(self) -> None:
        if self.desk.current:
            self.desk.current.history.stack.redo()

    def show_cloud(self) -> None:
        self.desk.show_kind("cloud")

    def show_panorama(self) -> None:
        self.desk.show_kind("panorama")

    def close_file(self) -> None:
        self.desk.close_current()

    def cancel(self) -> None:
        if not self._tool().cancel():
            self.worker.cancel()
            self.banner.dismiss()

    def dragEnterEvent(self, event: QDragEnterEvent | None) -> None:
        if event and _dropped_paths(event):
            event.acceptProposedAction()

    def dropEvent(self, event: QDropEvent | None) -> None:
        if event:
            event.acceptProposedAction()
            self.desk.open(_dropped_paths(event))

    def closeEvent(self, event: QCloseEvent | None) -> None:
        if not event:
            return
        _commit_typing()
        if any(job.writes for job in self.worker.jobs):
            self._is_leaving = True
            self.banner.show_note("Spheroid will quit when it has finished saving.")
            event.ignore()
        elif all(guard() for guard in self._shell.quit_guards) and self.desk.may_discard_all():
            QSettings().setValue("geometry", self.saveGeometry())
            self.closed.emit()
            self.desk.close_all()
            self.worker.shut_down()
            self.view.close()
            event.accept()
        else:
            event.ignore()

    def _leave_if_saved(self) -> None:
        is_leaving, self._is_leaving = self._is_leaving, False
        if is_leaving and not self.banner.has_error:
            self.banner.dismiss()
            self.close()

    def _perform(self, name: str) -> None:
        _commit_typing()
        self._shell.attempt(self._method(name))
        self._refresh_commands()

    def _method(self, name: str) -> Callable[[], object]:
        if example := bars.EXAMPLES.get(name):
            return partial(self.desk.open_example, example)
        if self._table[name].always:
            owner = next(kind for kind in WORKSPACES.values() if name in kind.commands)
            return partial(getattr(owner, name), self._shell)
        method: Callable[[], object] = getattr(
            self if hasattr(type(self), name) and name in COMMANDS else self.desk.current, name
        )
        return method

    def _tool(self) -> Tool:
        return self._shown.tool if self._shown else Tool()

    def _recolour(self) -> None:
        for workspace in self.desk.workspaces:
            workspace.refresh()
        self.view.repaint_scene()

    def _lay_out(self) -> None:
        self.menus = bars.MenuBar(self._table, self.commands)
        self.setMenuBar(self.menus)
        self.addToolBar(bars.make_toolbar(self._table, self.commands))
        self.setStatusBar(self.status)
        self._placeholder = plain_label(
            "Open or drop a point cloud, a mesh, a sensor log or a 360° panorama", "placeholder"
        )
        self._placeholder.setAlignment(Qt.AlignmentFlag.AlignCenter)
        self._stage = QStackedWidget()
        self._stage.addWidget(self._placeholder)
        self._stage.addWidget(self.view)
        splitter = QSplitter(Qt.Orientation.Vertical)
        splitter.addWidget(self._stage)
        splitter.addWidget(self._strips)
        splitter.setSizes([480, 260])
        splitter.setChildrenCollapsible(False)
        middle, left = QWidget(), QWidget()
        middle.setLayout(column(self.banner, splitter, stretched=splitter))
        self.setCentralWidget(middle)
        files = Section("Files", self.files, actions=(self.commands["close_file"],))
        left.setLayout(column(files, self._contents, stretched=self._contents))
        letter = self.fontMetrics().horizontalAdvance("0")
        for name, widget, area, width in (
            ("Contents", left, Qt.DockWidgetArea.LeftDockWidgetArea, 28 * letter),
            ("Settings", self._settings, Qt.DockWidgetArea.RightDockWidgetArea, 42 * letter),
        ):
            dock = QDockWidget(name, self)
            dock.setObjectName(name)
            dock.setTitleBarWidget(QWidget())
            dock.setWidget(widget)
            self.addDockWidget(area, dock)
            self.resizeDocks([dock], [width], Qt.Orientation.Horizontal)
        screen = QApplication.primaryScreen()
        self.resize(_USUAL_SIZE.boundedTo(screen.availableSize()) if screen else _USUAL_SIZE)
        if geometry := QSettings().value("geometry"):
            self.restoreGeometry(geometry)

    def _adopt(self, workspace: Workspace[Any]) -> None:
        workspace.history.stack.indexChanged.connect(self._refresh_commands)
        for stack, panel in self._places(workspace):
            stack.addWidget(panel)

    def _places(self, workspace: Workspace[Any]) -> list[tuple[QStackedWidget, QWidget]]:
        strip = [(self._strips, workspace.strip)] if workspace.strip else []
        return [(self._contents, workspace.contents), (self._settings, workspace.settings), *strip]

    def _refresh(self) -> None:
        current, workspaces = self.desk.current, self.desk.workspaces
        if current is not self._shown:
            self._shown = current
            self.view.show_document(current.document if current else None)
            self.status.pointer.clear()
            self.update()  # Or the toolbar keeps a sliver of the button that it has just hidden.
            for stack, panel in self._places(current) if current else []:
                stack.setCurrentWidget(panel)
        self._stage.setCurrentWidget(self.view if current else self._placeholder)
        self._stage.setVisible(not (current and current.strip_fills))
        self._strips.setVisible(bool(current and current.strip))
        entries = [
            Entry(
                each.icon_name,
                each.document.name,
                "●" * each.document.has_unsaved_work,
                str(each.document.source.path),
            )
            for each in workspaces
        ]
        self.files.show_entries(entries, workspaces.index(current) if current else None)
        line = max(self.files.sizeHintForRow(0), 24)
        self.files.setFixedHeight(line * min(max(len(entries), 2), _FILES_IN_SIGHT))
        self._refresh_commands()
        self.view.redraw()

    def _refresh_commands(self) -> None:
        current = self.desk.current
        off = (
            current.unavailable()
            if current
            else {
                "close_file",
                "use_as_cloud",
                "use_as_log",
                "choose_columns",
                "reset_view",
                "export_screenshot",
                "undo",
                "redo",
            }
        )
        on = current.checked() | {f"show_{current.kind}", f"use_as_{current.purpose}"} if current else set()
        if current:
            stack = current.history.stack
            off = off | {n for n, can in (("undo", stack.canUndo()), ("redo", stack.canRedo())) if not can}
        for name, command in self._table.items():
            applies = name in COMMANDS or command.always or bool(current and name in current.commands)
            self.commands[name].setVisible(applies)
            self.commands[name].setEnabled(applies and name not in off)
            self.commands[name].setChecked(name in on)
        self.menus.hide_empty_submenus()


def _dropped_paths(event: QDropEvent) -> list[Path]:
    data = event.mimeData()
    return [Path(url.toLocalFile()) for url in (data.urls() if data else []) if url.isLocalFile()]


def _commit_typing() -> None:
    """A shortcut or toolbar button takes no focus, so a half-typed value would be left out of a save."""
    if isinstance(typing_in := QApplication.focusWidget(), QLineEdit):
        typing_in.clearFocus()
