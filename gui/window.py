"""The main window: it shows the current workspace, and answers the commands that all of them share."""

from collections.abc import Callable
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

from PyQt6.QtCore import Qt, pyqtSignal
from PyQt6.QtGui import QCloseEvent, QDragEnterEvent, QDropEvent
from PyQt6.QtWidgets import QApplication, QLineEdit, QMainWindow

from spheroid.gui import bars, dialogs, theme
from spheroid.gui.autosave import Autosave
from spheroid.gui.catalogue import WORKSPACES
from spheroid.gui.desk import Desk
from spheroid.gui.docks import Docks
from spheroid.gui.exporter import Exporter
from spheroid.gui.files import OPENABLE, PURPOSES
from spheroid.gui.jobs.worker import Worker
from spheroid.gui.panels.files import FileList, RecentMenu
from spheroid.gui.panels.shortcuts import ShortcutSheet
from spheroid.gui.panels.status import Banner, StatusBar
from spheroid.gui.panels.tool import Tool
from spheroid.gui.panels.view import SceneView
from spheroid.gui.presenter import Presenter
from spheroid.gui.window_commands import COMMANDS, GESTURES, NEEDING_A_FILE
from spheroid.gui.workspace import Shell

_STUDIO_RESTS_MS = 120_000


class MainWindow(QMainWindow):
    closed = pyqtSignal()

    def __init__(self, worker: Worker, studio: Worker | None = None) -> None:
        super().__init__()
        self.setAcceptDrops(True)
        self.setContextMenuPolicy(Qt.ContextMenuPolicy.NoContextMenu)
        self.worker, self.studio = worker, studio or Worker(self, retires_after_ms=_STUDIO_RESTS_MS)
        self.view, self.banner, self.status = SceneView(self._tool), Banner(), StatusBar(worker, self.studio)
        self._table = bars.every_command()
        self.commands = bars.make_actions(self, self._table, self._perform)
        self._shell = Shell(
            self, worker, self.studio, self.view, self.banner, self.status, self.commands, lambda: self.desk
        )
        self.desk: Desk = Desk(self._shell)
        self.autosave = Autosave(self.desk)
        self.files, self.recent = FileList(self.commands["close_file"]), RecentMenu(self)
        submenus = {"File/recent": self.recent, "Run/device": self.status.device.choices}
        self.menus = bars.MenuBar(self._table, self.commands, submenus)
        self.setMenuBar(self.menus)
        self.addToolBar(bars.make_toolbar(self._table, self.commands))
        self.setStatusBar(self.status)
        self.docks = Docks(self, self.banner, self.view, self.files)
        self.presenter = Presenter(self.docks, self.view, self.status)
        self._is_leaving = self._can_recover = False
        self._offered: object = None

        self.desk.changed.connect(self._refresh)
        self.files.entries.picked.connect(lambda index: self.desk.show(self.desk.workspaces[index]))
        self.recent.picked.connect(lambda path: self.desk.open([path]))
        self.menus.menus["File"].aboutToShow.connect(self._look_for_lost_work)
        for dock in (self.docks.left, self.docks.right):
            dock.visibilityChanged.connect(self._refresh_commands)
        theme.changed.connect(self._recolour)
        worker.lost.connect(self.banner.show_error)
        for each in (worker, self.studio):
            each.idle.connect(self._leave_if_saved)
        self._refresh()

    @property
    def is_idle(self) -> bool:
        return self.worker.is_idle and self.studio.is_idle and self.presenter.is_done

    def start(self, paths: list[Path]) -> None:
        self._look_for_lost_work()
        if paths:
            self.desk.open(paths)
            if self._can_recover:
                note = "Spheroid did not close properly, and left unsaved work."
                self.banner.show_note(note, self.commands["recover"])
        elif self._can_recover:
            self._shell.attempt(self.recover)
        else:
            self.show_cloud()

    def open_files(self) -> None:
        self.desk.open(dialogs.ask_to_open(self, "Open", OPENABLE))

    def open_logs(self) -> None:
        self.desk.open(dialogs.ask_to_open(self, "Open Sensor Log", {}), "log")

    def recover(self) -> None:
        self.banner.dismiss()
        self.autosave.recover()
        self._look_for_lost_work()

    def show_cloud(self) -> None:
        self.desk.show_kind("cloud")

    def show_panorama(self) -> None:
        self.desk.show_kind("panorama")

    def cancel(self) -> None:
        if not self._tool().cancel():
            self.status.cancel_jobs()
            self.banner.dismiss()

    def show_shortcuts(self) -> None:
        current = self.desk.current
        shared = [each for name, each in self._table.items() if name in COMMANDS or each.always]
        own = [each for each in current.commands.values() if each not in shared] if current else []
        columns = {
            "Everywhere": bars.shortcuts(shared),
            "In this workspace": bars.shortcuts(own),
            "Mouse": list({**GESTURES, **(current.gestures if current else {})}.items()),
        }
        dialogs.run(ShortcutSheet(self, columns))

    def about(self) -> None:
        summary = "Robust shape fitting in point clouds, and spherical boxes in 360° panoramas."
        licence = "Free software under the GNU General Public License, version 3 or later."
        dialogs.tell(self, f"Spheroid {version('spheroid')}", f"{summary}\n\n{licence}")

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
        if any(job.writes for job in (*self.worker.jobs, *self.studio.jobs)):
            self._is_leaving = True
            self.banner.show_note("Spheroid will quit when it has finished saving.")
            event.ignore()
        elif all(guard() for guard in self._shell.quit_guards) and self.desk.session.may_discard():
            self.docks.remember()
            self.closed.emit()
            self.autosave.stop()
            self.desk.close_all()
            for each in (self.worker, self.studio):
                each.shut_down()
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
        self.presenter.finish()
        self._shell.attempt(self._method(name))
        self.presenter.finish()
        self._offered = None  # An action ticks itself, whatever came of it.
        self._refresh_commands()

    def _method(self, name: str) -> Callable[[], object]:
        desk, docks = self.desk, self.docks
        if example := bars.EXAMPLES.get(name):
            return partial(desk.open_example, example)
        if self._table[name].always:
            owner = next(kind for kind in WORKSPACES.values() if name in kind.commands)
            return partial(getattr(owner, name), self._shell)
        current: Any = desk.current  # Commands that need one are disabled without it.
        passed_on: dict[str, Callable[[], object]] = {
            "new_project": desk.session.close,
            "save_project": desk.session.save,
            "save_project_as": desk.session.save_as,
            "new_capture": desk.new_capture,
            "close_file": desk.close_current,
            "next_file": desk.show_next,
            "choose_columns": desk.choose_columns,
            **{f"use_as_{each}": partial(desk.use_current_as, each) for each in PURPOSES},
            "undo": lambda: current.history.stack.undo(),
            "redo": lambda: current.history.stack.redo(),
            "reset_view": lambda: current.reset_view(),
            "export_picture": lambda: Exporter(current).ask(),
            "copy_picture": lambda: Exporter(current).copy(),
            "toggle_files": lambda: docks.left.setVisible(docks.left.isHidden()),
            "toggle_settings": lambda: docks.right.setVisible(docks.right.isHidden()),
            "reset_layout": docks.reset,
            **{f"theme_{each}": partial(theme.choose, each) for each in ("system", "light", "dark")},
            "switch_theme": lambda: theme.choose("light" if theme.palette().is_dark else "dark"),
        }
        return passed_on.get(name) or (getattr(self, name) if name in COMMANDS else current.method_for(name))

    def _tool(self) -> Tool:
        return self.presenter.tool

    def _look_for_lost_work(self) -> None:
        self._can_recover = bool(self.autosave.left_behind())
        self._refresh_commands()

    def _recolour(self) -> None:
        for workspace in self.desk.workspaces:
            workspace.refresh()
        self.view.repaint_scene()

    def _refresh(self) -> None:
        current, session = self.desk.current, self.desk.session
        self.presenter.present(current)
        self.files.show_workspaces(self.desk.workspaces, current)
        project = f"{session.path.stem}{'*' * session.has_unsaved_work} – " if session.path else ""
        self.setWindowTitle(f"{project}Spheroid")
        self._refresh_commands()

    def _refresh_commands(self) -> None:
        current, docks = self.desk.current, self.docks
        on = {f"theme_{theme.choice()}"}
        on |= {
            name
            for name, dock in (("toggle_files", docks.left), ("toggle_settings", docks.right))
            if not dock.isHidden()
        }
        off = set(current.unavailable() if current else NEEDING_A_FILE)
        possible = {"recover": self._can_recover, "next_file": len(self.desk.workspaces) > 1}
        steps = {"undo": "", "redo": ""}
        if current:
            stack = current.history.stack
            on |= current.checked() | {f"show_{current.kind}", f"use_as_{current.purpose}"}
            possible |= {"undo": stack.canUndo(), "redo": stack.canRedo()}
            steps = {"undo": stack.undoText(), "redo": stack.redoText()}
        if (offered := (type(current), on, off, possible, steps)) == self._offered:
            return  # Each step of a drag comes here.
        self._offered = offered
        for name, step in steps.items():
            self.commands[name].setText(f"{COMMANDS[name].text} {step.replace('&', '&&')}".strip())
        for name, command in self._table.items():
            applies = name in COMMANDS or command.always or bool(current and name in current.commands)
            self.commands[name].setVisible(applies)
            self.commands[name].setEnabled(applies and name not in off and possible.get(name, True))
            self.commands[name].setChecked(name in on)
        self.menus.hide_empty_submenus()


def _dropped_paths(event: QDropEvent) -> list[Path]:
    data = event.mimeData()
    return [Path(url.toLocalFile()) for url in (data.urls() if data else []) if url.isLocalFile()]


def _commit_typing() -> None:
    """A shortcut or toolbar button takes no focus, so a half-typed value would be left out of a save."""
    if isinstance(typing_in := QApplication.focusWidget(), QLineEdit):
        typing_in.clearFocus()
