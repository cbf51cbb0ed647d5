"""The Panorama workspace with two more pages: understanding GLDL, and training a detector with it."""

from typing import ClassVar

from PyQt6.QtCore import Qt

from spheroid.gui import lab_lessons, lab_training
from spheroid.gui.commands import Command
from spheroid.gui.documents.exports import Export
from spheroid.gui.documents.panorama import PanoramaDocument
from spheroid.gui.panels.layout import scrolling
from spheroid.gui.panorama_workspace import PanoramaWorkspace
from spheroid.gui.workspace import Shell


class LabWorkspace(PanoramaWorkspace):
    strip_height = 270
    commands: ClassVar = {
        **PanoramaWorkspace.commands,
        "understand_gldl": Command("Understand &GLDL", "school-outline", "Ctrl+G", "Help/learn", always=True),
        "train_detector": Command("&Train a Detector…", "brain", "Ctrl+T", "Run/train", always=True),
    }

    def __init__(self, document: PanoramaDocument, shell: Shell) -> None:
        super().__init__(document, shell)
        self.lessons, self.training = lab_lessons.Lessons(self), lab_training.Training(self)
        self.add_page(lab_lessons.TITLE, scrolling(self.lessons.page), self.lessons.chart)
        self.add_page(lab_training.TITLE, scrolling(self.training.page), self.training.chart)
        self.refresh()

    @classmethod
    def understand_gldl(cls, shell: Shell) -> None:
        cls._turn_to(shell, lab_lessons.TITLE)

    @classmethod
    def train_detector(cls, shell: Shell) -> None:
        cls._turn_to(shell, lab_training.TITLE)

    def refresh(self) -> None:
        super().refresh()
        if self.page_title == lab_lessons.TITLE:
            self.lessons.refresh()
        else:
            self.lessons.hide()
        if self.page_title == lab_training.TITLE:
            self.training.refresh()

    def exports(self) -> list[Export]:
        return [*self.lessons.exports(), *super().exports(), *self.training.exports()]

    def close(self) -> None:
        self.lessons.close()
        self.training.close()
        super().close()

    @classmethod
    def _turn_to(cls, shell: Shell, title: str) -> None:
        """In the panorama that was last in use, or else in the example, once that has opened."""

        def turn() -> None:
            if isinstance(workspace := shell.desk.current, cls):
                workspace.show_page(title)

        shell.desk.show_kind("panorama")
        if isinstance(shell.desk.current, cls):
            turn()
        else:
            shell.worker.idle.connect(turn, Qt.ConnectionType.SingleShotConnection)
