"""The Panorama workspace. It holds the parts, which share a document, and lays out their panels."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import ClassVar

from PyQt6.QtWidgets import QWidget

from spheroid.core.records.arrays import Floats
from spheroid.gui import dialogs
from spheroid.gui.commands import Example
from spheroid.gui.documents.exports import Export
from spheroid.gui.documents.panorama import PanoramaDocument
from spheroid.gui.jobs import panorama_tasks
from spheroid.gui.panels.box_editor import EditingTool, Editor
from spheroid.gui.panels.layout import Section, column, scrolling
from spheroid.gui.panels.pages import Pages
from spheroid.gui.panorama_commands import COMMANDS, GESTURES
from spheroid.gui.panorama_detecting import Detecting
from spheroid.gui.panorama_editing import Editing
from spheroid.gui.panorama_files import BoxFiles
from spheroid.gui.panorama_folder import Folder
from spheroid.gui.panorama_listing import Listing
from spheroid.gui.panorama_scoring import Scoring
from spheroid.gui.panorama_views import Views
from spheroid.gui.workspace import Shell, Workspace


class PanoramaWorkspace(Workspace[PanoramaDocument]):
    kind = "panorama"
    icon_name = "panorama-sphere-outline"
    commands: ClassVar = COMMANDS
    gestures: ClassVar = GESTURES
    examples = (Example("Example lake", panorama_tasks.open_panorama),)

    def __init__(self, document: PanoramaDocument, shell: Shell) -> None:
        super().__init__(document, shell)
        self.options, self.display = self._form_for("options"), self._form_for("display")
        self.editor = Editor(document, self.history)
        self.editor.refused.connect(shell.banner.show_error)
        self.views = Views(document, shell, self.editor)
        self.listing = Listing(document, shell, self.editor, self.views)
        self.editing = Editing(document, shell, self.history, self.editor, self.views)
        self.folder = Folder(document, shell, self.history, self.views)
        self.detecting = Detecting(document, shell, self.history, self.options)
        self.scoring = Scoring(document, self._show)
        self.files = BoxFiles(document, shell, self.history)

        self.tool = EditingTool(self.editor, self.editing.back_out)
        self.strip, self.contents = self.views.strip, QWidget()
        self.contents.setLayout(
            column(self.folder.section, self.listing.section, stretched=self.listing.section)
        )
        self.folder.section.setVisible(len(document.state.sheets) > 1)
        self.settings = self.pages = Pages()
        self._strips: dict[str, QWidget] = {}
        self.add_page("Edit", self.editing.page)
        self.add_page("Detect", scrolling(self.detecting.page))
        self.add_page("Show", scrolling(Section("Show", self.display)))
        self.pages.turned.connect(self.refresh)
        self.options.dragging.connect(self.folder.refresh)  # Its counts wait for a slider to be let go.
        document.subscribe(self.refresh)
        self._show()
        if document.notice:
            shell.banner.show_note(document.notice)

    @property
    def page_title(self) -> str:
        return self.pages.title

    @property
    def strip_fills(self) -> bool:
        return self.views.is_flat

    @classmethod
    def open_folder(cls, shell: Shell) -> None:
        if folder := dialogs.ask_for_folder(shell.window, "Open a Folder of Panoramas"):
            shell.desk.open([folder])

    def add_page(self, title: str, page: QWidget, strip: QWidget | None = None) -> None:
        """While the page is in front, `strip` takes the place of the flat panorama."""
        self.pages.add(title, page)
        if strip:
            self._strips[title] = strip
            self.views.strip.add_guest(strip)

    def show_page(self, title: str) -> None:
        self.pages.turn_to(title)

    def method_for(self, command: str) -> Callable[[], object]:
        """The commands that also turn a page are here, and each of the others is in its part."""
        parts = self, self.views, self.listing, self.editing, self.folder, self.detecting, self.files
        method: Callable[[], object] = next(
            getattr(each, command) for each in parts if hasattr(each, command)
        )
        return method

    def detect(self) -> None:
        self.detecting.detect()
        self.show_page("Detect")

    def detect_all(self) -> None:
        self.detecting.detect_all()
        self.show_page("Detect")

    def open_truth(self) -> None:
        self.files.open_truth(then=partial(self.show_page, "Detect"))

    def relabel(self) -> None:
        self.show_page("Edit")
        self.editing.form.start_typing_label()

    def use_model(self, model: str) -> None:
        self.detecting.use_model(model)

    def unavailable(self) -> set[str]:
        off = super().unavailable() | (set() if self.scoring.has_truth else {"close_truth"})
        return off.union(
            *(each.unavailable() for each in (self.listing, self.editing, self.folder, self.detecting))
        )

    def checked(self) -> set[str]:
        return {f"view_{self.document.view}"} | ({"draw_boxes"} if self.editor.is_drawing else set())

    def exports(self) -> list[Export]:
        return self.views.exports() + self.scoring.exports()

    def inputs(self) -> list[Path]:
        return self.files.inputs()

    def point_at(self, place: Floats | None) -> None:
        self.views.point_at(place)

    def click_on(self, place: Floats | None) -> None:
        self.editor.click(place)

    def reset_view(self) -> None:
        self.views.reset_view()

    def close(self) -> None:
        for part in (self.folder, self.detecting, self.scoring, self.files):
            part.close()
        super().close()

    def refresh(self) -> None:
        self._show()

    def _show(self) -> None:
        """Unlike `refresh`, it is safe to call before a subclass has made its own pages."""
        document = self.document
        if document.state.boxes:
            document.camera = document.gaze  # It faces the first boxes that come, and then holds still.
        for part in (self.folder, self.listing, self.editing, self.scoring):
            part.refresh()
        if self.page_title == "Detect" and not document.is_held:
            self.detecting.page.refresh(self.scoring.evaluation)
        if self.page_title == "Show":
            self.display.show_options(document.state.display)
        self.views.strip.show_guest(self._strips.get(self.page_title), keeps_pictures=self.strip_fills)
