"""One open document with its panels, its undo history and its jobs."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Generic, TypeVar

from PyQt6.QtGui import QAction
from PyQt6.QtWidgets import QSizePolicy, QToolButton, QWidget

from spheroid.core.errors import InputError
from spheroid.core.io.atomic import check_target
from spheroid.core.options import controls
from spheroid.gui import dialogs
from spheroid.gui.commands import Command, Example
from spheroid.gui.documents.base import Document, Source
from spheroid.gui.documents.exports import Export
from spheroid.gui.documents.options import revised
from spheroid.gui.documents.table import Columns
from spheroid.gui.files import Kind, Purpose, is_table
from spheroid.gui.history import History
from spheroid.gui.jobs import tasks
from spheroid.gui.jobs.process import Task
from spheroid.gui.jobs.worker import Job, Worker
from spheroid.gui.panels.forms import OptionsForm
from spheroid.gui.panels.layout import button_for, row, switch_for
from spheroid.gui.panels.status import Banner, StatusBar
from spheroid.gui.panels.tool import Tool
from spheroid.gui.panels.view import SceneView

if TYPE_CHECKING:
    from spheroid.gui.desk import Desk

Shown = TypeVar("Shown", bound=Document[Any])


@dataclass(frozen=True)
class Shell:
    """What the window lends to every workspace."""

    window: QWidget
    worker: Worker
    studio: Worker
    """The worker that draws pictures."""
    view: SceneView
    banner: Banner
    status: StatusBar
    actions: Mapping[str, QAction]
    find_desk: "Callable[[], Desk]"
    quit_guards: list[Callable[[], bool]] = field(default_factory=list)
    """Each is asked before the window closes, and may say no."""

    @property
    def desk(self) -> "Desk":
        return self.find_desk()

    def inputs(self) -> list[Path]:
        """The files that are open, which nothing may overwrite."""
        project = self.desk.session.path
        return self.desk.inputs() + ([project] if project else [])

    def write(self, path: Path, task: Task, worker: Worker | None = None) -> None:
        done, folder = partial(self.status.tell, f"Saved {path}"), path.resolve().parent
        job = Job(f"Saving {path.name}", task, lambda _: done(), self.banner.show_error, writes=folder)
        (worker or self.worker).submit(job)

    def attempt(self, act: Callable[[], object]) -> None:
        try:
            act()
        except InputError as error:
            self.banner.show_error(str(error))

    def purpose_switch(self, source: Source) -> list[QWidget]:
        """For a table, the buttons that switch between fitting shapes and calibrating."""
        if not (source.is_users_file and is_table(source.path)):
            return []
        switch, holder = switch_for(self.actions["use_as_cloud"], self.actions["use_as_log"]), QWidget()
        for button in switch.findChildren(QToolButton):
            button.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Fixed)
        layout = row(switch)
        layout.setContentsMargins(12, 10, 10, 0)
        holder.setLayout(layout)
        return [holder]


class Workspace(Generic[Shown]):
    kind: ClassVar[Kind]
    purpose: ClassVar[Purpose | None] = None
    icon_name: ClassVar[str]
    commands: ClassVar[Mapping[str, Command]] = {}
    examples: ClassVar[Sequence[Example]] = ()
    gestures: ClassVar[Mapping[str, str]] = {}
    """For the sheet of shortcuts: what the mouse does here."""

    contents: QWidget
    """For the left of the window: the shapes or boxes."""
    settings: QWidget
    """For the right: parameters and results."""
    strip: QWidget | None = None
    """For below the 3-D view."""
    strip_height = 240
    """In a window of the usual height, until the user drags it to another."""

    def __init__(self, document: Shown, shell: Shell) -> None:
        self.document, self.shell = document, shell
        self.history = History(document)
        self.tool = Tool()
        self.is_passing = False
        """It is an example that makes way for the next file, unless it has been changed."""

    @property
    def columns(self) -> Columns | None:
        """A table's x, y and z, where they are known."""
        return self.document.source.columns

    @property
    def strip_fills(self) -> bool:
        """Whether the strip takes the place of the 3-D view."""
        return False

    def refresh(self) -> None:
        """Make the panels show the document."""
        raise NotImplementedError

    def method_for(self, command: str) -> Callable[[], object]:
        """What answers one of `commands`: by default, the method of that name."""
        method: Callable[[], object] = getattr(self, command)
        return method

    def unavailable(self) -> set[str]:
        """The names of the window's actions that would do nothing just now."""
        source = self.document.source
        if source.is_users_file and is_table(source.path):
            return set()
        return {"use_as_cloud", "use_as_log"} | (set() if source.live else {"choose_columns"})

    def checked(self) -> set[str]:
        """The names of the checkable actions that are on."""
        return set()

    def exports(self) -> list[Export]:
        """What the export dialog offers beside the 3-D view, its orbit and the window."""
        return []

    def inputs(self) -> list[Path]:
        source = self.document.source
        return [] if source.built_in else [source.path]

    def point_at(self, place: Any) -> None:
        """The pointer is over what the scene's `pointed_at` returned."""

    def click_on(self, place: Any) -> None:
        """As `point_at`, for a click."""

    def may_discard(self) -> bool:
        """Ask about unsaved work, if there is any."""
        return not self.document.has_unsaved_work or self.shell.desk.session.may_discard(self.document.name)

    def close(self) -> None:
        self.shell.worker.withdraw(self.document.source)
        self.shell.worker.submit(Job("", partial(tasks.forget, self.document.source)))
        self._delete_panels()

    def _delete_panels(self) -> None:
        self.document.unsubscribe_all()
        self.history.stack.blockSignals(True)
        self.history.stack.clear()
        for panel in (self.contents, self.settings, self.strip):
            if panel:
                panel.setParent(None)
                panel.deleteLater()

    def reset_view(self) -> None:
        self.document.look(None)

    def _columns_button(self) -> list[QWidget]:
        source = self.document.source
        if source.built_in or not is_table(source.path):
            return []
        button = button_for(self.shell.actions["choose_columns"], with_text=True)
        button.setObjectName("framed")
        return [button]

    def ask_to_save(self, title: str, ending: str, formats: dialogs.Formats) -> Path | None:
        source = self.document.source
        name = source.path.stem + ending
        suggestion = source.path.with_name(name) if source.is_users_file else Path(name)
        path = dialogs.ask_to_save(self.shell.window, title, suggestion, formats)
        if path:
            check_target(path, self.shell.inputs())
        return path

    def _form_for(self, part: str, length: float | None = 1.0) -> OptionsForm:
        """A form that edits the options in the field of the document's state that is called `part`."""
        form = OptionsForm(type(getattr(self.document.state, part)), length)
        form.edited.connect(partial(self._set_option, part))
        form.dragging.connect(self.history.set_dragging)
        return form

    def _set_option(self, part: str, name: str, value: object) -> None:
        state = self.document.state
        label = next(control.label for key, control, _ in controls(getattr(state, part)) if key == name)
        self.shell.banner.dismiss()
        try:
            options, reset = revised(getattr(state, part), name, value)
        except InputError as error:
            self.shell.banner.show_error(str(error))
        else:
            self.history.change(f"Change {label}", replace(state, **{part: options}))
            if reset:
                self.shell.banner.show_note(
                    f"Reset {' and '.join(reset)}, which ruled out this {label.lower()}."
                )
        self.refresh()
