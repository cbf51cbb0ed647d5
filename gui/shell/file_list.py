"""The list of open files, and the menu of recent ones."""

from collections.abc import Sequence
from typing import Any

from PyQt6.QtCore import Qt, pyqtSignal
from PyQt6.QtGui import QAction
from PyQt6.QtWidgets import QMenu, QWidget

from spheroid.gui.shell import settings
from spheroid.gui.shell.workspace import Workspace
from spheroid.gui.widgets.layout import Section
from spheroid.gui.widgets.lists import Entry, EntryList

_MAX_VISIBLE_ROWS = 5


class FileList(Section):
    """The list of open files, with a dot beside those that have unsaved work."""

    def __init__(self, close: QAction) -> None:
        entries = EntryList()
        super().__init__("Files", entries, actions=(close,))
        self.entries = entries

    def show_workspaces(self, workspaces: Sequence[Workspace[Any]], current: Workspace[Any] | None) -> None:
        entries = [
            Entry(
                each.icon_name,
                each.document.name,
                "●" if each.document.has_unsaved_work else "",
                str(each.document.source.path),
            )
            for each in workspaces
        ]
        self.entries.show_entries(entries, workspaces.index(current) if current else None)
        line = max(self.entries.sizeHintForRow(0), 24)
        self.entries.setFixedHeight(line * min(max(len(entries), 1), _MAX_VISIBLE_ROWS))


class RecentMenu(QMenu):
    picked = pyqtSignal(object)

    def __init__(self, parent: QWidget) -> None:
        super().__init__("Open &Recent", parent)
        self.aboutToShow.connect(self._fill)

    def _fill(self) -> None:
        self.clear()
        paths = settings.recent_files()
        for number, path in enumerate(paths, 1):
            folder = self.fontMetrics().elidedText(str(path.parent), Qt.TextElideMode.ElideLeft, 320)
            action = QAction(f"&{number % 10}  " + f"{path.name}\t{folder}".replace("&", "&&"), self)
            action.triggered.connect(lambda _, path=path: self.picked.emit(path))
            self.addAction(action)
        self.addSeparator()
        clear = QAction("&Clear the List" if paths else "No recent files", self)
        clear.setEnabled(bool(paths))
        clear.triggered.connect(settings.clear_recent_files)
        self.addAction(clear)
