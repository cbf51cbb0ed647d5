"""The Panorama workspace: its parts put together, around pages to which others can be added."""

from typing import ClassVar

from PyQt6.QtWidgets import QWidget

from spheroid.core.records.boxes import Dataset
from spheroid.gui import dialogs
from spheroid.gui.commands import Example
from spheroid.gui.documents.panorama import PanoramaDocument
from spheroid.gui.jobs import panorama_tasks
from spheroid.gui.panels.layout import Section, column, scrolling
from spheroid.gui.panels.pages import Pages
from spheroid.gui.panorama_commands import COMMANDS, GESTURES
from spheroid.gui.panorama_detecting import PanoramaDetecting
from spheroid.gui.panorama_editing import PanoramaEditing
from spheroid.gui.panorama_files import PanoramaFiles
from spheroid.gui.panorama_folder import PanoramaFolder
from spheroid.gui.workspace import Shell


class PanoramaWorkspace(PanoramaEditing, PanoramaFolder, PanoramaDetecting, PanoramaFiles):
    kind = "panorama"
    icon_name = "panorama-sphere-outline"
    commands: ClassVar = COMMANDS
    gestures: ClassVar = GESTURES
    examples = (Example("Example lake", panorama_tasks.open_panorama),)

    def __init__(self, document: PanoramaDocument, shell: Shell) -> None:
        super().__init__(document, shell)
        self.contents = QWidget()
        self.contents.setLayout(column(self._sheet_section, self._box_section, stretched=self._box_section))
        self._sheet_section.setVisible(len(document.state.sheets) > 1)
        self.settings = self.pages = Pages()
        self.display = self._form_for("display")
        self._strips: dict[str, QWidget] = {}
        self.add_page("Edit", self._edit_page)
        self.add_page("Detect", scrolling(self.detection))
        self.add_page("Show", scrolling(Section("Show", self.display)))
        self.pages.turned.connect(self.refresh)
        document.subscribe(self.refresh)
        self._show()

    @property
    def page_title(self) -> str:
        return self.pages.title

    @classmethod
    def open_folder(cls, shell: Shell) -> None:
        if folder := dialogs.ask_for_folder(shell.window, "Open a Folder of Panoramas"):
            shell.desk.open([folder])

    def add_page(self, title: str, page: QWidget, strip: QWidget | None = None) -> None:
        """While the page is in front, `strip` takes the place of the flat panorama."""
        self.pages.add(title, page)
        if strip:
            self._strips[title] = strip
            self.strip.add_guest(strip)

    def show_page(self, title: str) -> None:
        self.pages.turn_to(title)

    def refresh(self) -> None:
        self._show()

    def detect(self) -> None:
        super().detect()
        self.show_page("Detect")

    def detect_all(self) -> None:
        super().detect_all()
        self.show_page("Detect")

    def take_truth(self, dataset: Dataset) -> None:
        super().take_truth(dataset)
        self.show_page("Detect")

    def relabel(self) -> None:
        self.show_page("Edit")
        self.box_form.start_typing_label()

    def _show(self) -> None:
        document = self.document
        if document.state.boxes:
            document.camera = document.gaze  # It faces the first boxes that come, and then holds still.
        self._show_folder()
        self._show_editing()
        self._show_detecting(is_in_front=self.page_title == "Detect")
        if self.page_title == "Show":
            self.display.show_options(document.state.display)
        self.strip.show_guest(self._strips.get(self.page_title), keeps_pictures=self.strip_fills)
