"""The workspace shown for a project's entry while it is being read, or if it cannot be."""

from collections.abc import Callable
from pathlib import Path

from PyQt6.QtCore import Qt
from PyQt6.QtWidgets import QFrame, QPushButton, QWidget

from spheroid.gui.shell.projects.placeholder import PlaceholderDocument
from spheroid.gui.shell.workspace import Shell, Workspace
from spheroid.gui.widgets import dialogs
from spheroid.gui.widgets.layout import column, plain_label, row


class PlaceholderWorkspace(Workspace[PlaceholderDocument]):
    has_scene = False
    icon_name = "file-question-outline"

    def __init__(
        self,
        document: PlaceholderDocument,
        shell: Shell,
        retry: Callable[[], object],
        relink: Callable[[Path], object],
    ) -> None:
        super().__init__(document, shell)
        self._relink = relink
        self.contents, self.settings, self.strip = QWidget(), QWidget(), QFrame()
        self.heading = plain_label("", "heading", wraps=True)
        self.reason = plain_label("", "note", wraps=True)
        self.locate, self.retry = QPushButton("Locate…"), QPushButton("Try Again")
        self.locate.setObjectName("primary")
        self.locate.clicked.connect(self._locate)
        self.retry.clicked.connect(lambda: retry())
        buttons = row(self.locate, self.retry)
        layout = column(self.heading, self.reason, buttons, spacing=10, margins=(60, 20, 60, 20))
        for label in (self.heading, self.reason):
            label.setAlignment(Qt.AlignmentFlag.AlignCenter)
        for box in (buttons, layout):
            box.insertStretch(0)
            box.addStretch()
        self.strip.setObjectName("strip")
        self.strip.setLayout(layout)
        document.subscribe(self.refresh)
        self.refresh()

    @property
    def strip_fills(self) -> bool:
        return True

    def refresh(self) -> None:
        name, error = self.document.name, self.document.error
        self.heading.setText(f"{name} is not open" if error else f"Reading {name}…")
        self.reason.setText(error and f"{error}\nIts settings and results stay in the project.")
        self.locate.setVisible(bool(error and self.document.state.file))
        self.retry.setVisible(bool(error))

    def input_paths(self) -> list[Path]:
        return list(self.document.state.paths())

    def close(self) -> None:
        self.shell.worker.withdraw(self.document)
        self._delete_panels()  # The worker's cache now belongs to the restored document.

    def _locate(self) -> None:
        path = self.document.source.path
        title, window = f"Locate {path.name}", self.shell.window
        if self.document.state.is_folder:
            found = dialogs.ask_for_folder(window, title)
        else:
            found = next(iter(dialogs.ask_to_open(window, title, {}, several=False)), None)
        if found:
            self._relink(found)
