"""The place of a project's file while it is being read, or while it cannot be."""

from pathlib import Path

from PyQt6.QtCore import Qt
from PyQt6.QtWidgets import QFrame, QPushButton, QWidget

from spheroid.gui import dialogs
from spheroid.gui.panels.layout import column, plain_label, row
from spheroid.gui.projects.absent import AbsentDocument
from spheroid.gui.workspace import Shell, Workspace


class AbsentWorkspace(Workspace[AbsentDocument]):
    kind = "absent"
    icon_name = "file-question-outline"

    def __init__(self, document: AbsentDocument, shell: Shell) -> None:
        super().__init__(document, shell)
        self.contents, self.settings, self.strip = QWidget(), QWidget(), QFrame()
        self.heading, self.reason = (
            plain_label("", "heading", wraps=True),
            plain_label("", "note", wraps=True),
        )
        self.locate, self.retry = QPushButton("Locate…"), QPushButton("Try Again")
        self.locate.setObjectName("primary")
        self.locate.clicked.connect(self._locate)
        self.retry.clicked.connect(lambda: shell.desk.session.load(document))
        buttons = row(self.locate, self.retry)
        layout = column(self.heading, self.reason, spacing=10)
        layout.addLayout(buttons)
        for label in (self.heading, self.reason):
            label.setAlignment(Qt.AlignmentFlag.AlignCenter)
        for box in (buttons, layout):
            box.insertStretch(0)
            box.addStretch()
        layout.setContentsMargins(60, 20, 60, 20)
        self.strip.setObjectName("strip")
        self.strip.setLayout(layout)
        document.subscribe(self.refresh)
        self.refresh()

    @property
    def strip_fills(self) -> bool:
        return True

    def refresh(self) -> None:
        name, problem = self.document.name, self.document.problem
        self.heading.setText(f"{name} is not open" if problem else f"Reading {name}…")
        self.reason.setText(problem and f"{problem}\nIts settings and results stay in the project.")
        self.locate.setVisible(bool(problem and self.document.state.file))
        self.retry.setVisible(bool(problem))

    def unavailable(self) -> set[str]:
        return {
            "use_as_cloud",
            "use_as_log",
            "choose_columns",
            "reset_view",
            "export_picture",
            "copy_picture",
        }

    def inputs(self) -> list[Path]:
        return list(self.document.state.paths())

    def close(self) -> None:
        self.shell.worker.withdraw(self.document)
        self._delete_panels()  # What the worker holds is the successor's.

    def _locate(self) -> None:
        path = self.document.source.path
        title, window = f"Locate {path.name}", self.shell.window
        if self.document.state.is_folder:
            found = dialogs.ask_for_folder(window, title)
        else:
            found = next(iter(dialogs.ask_to_open(window, title, {}, several=False)), None)
        if found:
            self.shell.desk.session.relink(self.document, found)
