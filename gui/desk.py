"""The documents that are open, and opening and closing them."""

import gc
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any

from PyQt6.QtCore import QObject, QTimer, pyqtSignal

from spheroid.core.errors import InputError
from spheroid.gui import settings
from spheroid.gui.capture_workspace import CaptureWorkspace
from spheroid.gui.catalogue import WORKSPACES
from spheroid.gui.commands import Example
from spheroid.gui.documents.base import Document, Source, entry_for
from spheroid.gui.documents.log import CaptureDocument, Trace, capture_source
from spheroid.gui.documents.table import Columns, Preview
from spheroid.gui.files import Kind, Purpose, kind_of
from spheroid.gui.jobs import tasks
from spheroid.gui.jobs.process import Task
from spheroid.gui.jobs.worker import Job
from spheroid.gui.panels.columns import ColumnsDialog
from spheroid.gui.panorama_opening import open_panoramas
from spheroid.gui.session import Session
from spheroid.gui.workspace import Shell, Workspace

_SWEEP_MS = 300
"""A closed workspace and its panels refer to each other, so only a collection frees their arrays."""


class Desk(QObject):
    changed = pyqtSignal()
    """Another workspace is current, or something in a document has changed."""

    def __init__(self, shell: Shell) -> None:
        super().__init__(shell.window)
        self.shell = shell
        self.workspaces: list[Workspace[Any]] = []
        self.recent: list[Workspace[Any]] = []
        """The same, with the one last shown at the end."""
        self.session = Session(self)
        self._sweep = QTimer(self)
        self._sweep.setSingleShot(True)
        self._sweep.timeout.connect(gc.collect)

    @property
    def current(self) -> Workspace[Any] | None:
        return self.recent[-1] if self.recent else None

    def inputs(self) -> list[Path]:
        return [path for each in self.workspaces for path in each.inputs()]

    def open(self, paths: Iterable[Path], purpose: Purpose | None = None) -> None:
        paths, others = list(paths), []
        if paths:
            self.shell.banner.dismiss()
        if projects := [path for path in paths if kind_of(path) == "project"]:
            self.session.open(projects[0], [path for path in paths if path not in projects])
            if len(projects) > 1:
                self.shell.banner.show_note(f"A window holds one project, so only {projects[0].name} opens.")
            return
        for path in paths:
            if purpose or kind_of(path) == "cloud":
                self._read_points(purpose, Source.of(path))
            else:
                others.append(path)
        if others:
            open_panoramas(self, others)

    def open_example(self, example: Example) -> None:
        source = Source(Path(example.title), built_in=True)
        if held := self.holding(source):
            self.show(held)
        else:
            self.read(source, partial(example.task, source), self._place_example)

    def new_capture(self) -> None:
        names = {each.document.name for each in self.workspaces}
        name = next(name for number in count(1) if (name := f"Capture {number}") not in names)
        self.place(CaptureDocument(capture_source(name), Trace()))

    def use_current_as(self, purpose: Purpose) -> None:
        if (workspace := self.current) and workspace.purpose != purpose:
            self.shell.banner.dismiss()
            if workspace.columns and len(workspace.columns) < 3:
                raise InputError(f"{workspace.document.name}: has no z column, so it holds no shapes to fit.")
            self._read_points(purpose, Source.of(workspace.document.source.path, workspace.columns))

    def choose_columns(self) -> None:
        if workspace := self.current:
            source = replace(workspace.document.source, columns=workspace.columns)
            task, done = (
                partial(tasks.preview_table, source),
                partial(self._ask_for_columns, workspace.purpose),
            )
            self.shell.worker.submit(
                Job(f"Reading {source.path.name}", task, done, self.shell.banner.show_error)
            )

    def show_kind(self, kind: Kind) -> None:
        """The workspace of that kind that was last in use, or else its example."""
        if workspace := next((each for each in reversed(self.recent) if each.kind == kind), None):
            self.show(workspace)
        else:
            offers = (each.examples for each in WORKSPACES.values() if each.kind == kind and each.examples)
            self.open_example(next(offers)[0])

    def show(self, workspace: Workspace[Any]) -> None:
        self.recent = [*(each for each in self.recent if each is not workspace), workspace]
        self.changed.emit()

    def show_next(self) -> None:
        if self.current:
            self.show(self.workspaces[(self.workspaces.index(self.current) + 1) % len(self.workspaces)])

    def close_current(self) -> None:
        if (workspace := self.current) and workspace.may_discard():
            self._remove(workspace)

    def close_all(self) -> None:
        for workspace in list(self.recent):  # The current one last, so that no other is drawn.
            self._remove(workspace)

    def holder_of(self, document: Document[Any]) -> Workspace[Any] | None:
        return next((each for each in self.workspaces if each.document is document), None)

    def holding(self, source: Source) -> Workspace[Any] | None:
        """The workspace that has this very version of the file."""
        for workspace in self.workspaces:
            held = workspace.document.source
            if (held.path, held.built_in, held.stamp) == (source.path, source.built_in, source.stamp):
                return workspace
        return None

    def read(self, source: Source, task: Task, then: Callable[[Any], object] | None = None) -> None:
        """Have the worker make a document of the source, and by default place it."""
        worker = self.shell.worker
        if all(job.channel != source.path for job in worker.jobs):
            job = Job(
                f"Reading {source.path.name}",
                task,
                on_done=then or self.place,
                on_failed=self.shell.banner.show_error,
                on_cancelled=partial(worker.submit, Job("", partial(tasks.forget, source))),
                channel=source.path,
            )
            worker.submit(job)

    def _read_points(self, purpose: Purpose | None, source: Source) -> None:
        """With no `purpose`, a cloud or a log, as the file shows."""
        held = self.holding(source)
        if held and source.columns is None and purpose in (None, held.purpose):
            self.show(held)
        else:
            self.read(source, partial(tasks.open_points, purpose, source), partial(self._add, purpose))

    def _add(self, purpose: Purpose | None, read: Document[Any] | Preview) -> None:
        if isinstance(read, Preview):
            self._ask_for_columns(purpose, read)
        elif not (earlier := self.holding(read.source)) or self.session.may_replace(earlier):
            self.place(read)
        else:
            self.shell.worker.submit(Job("", partial(tasks.forget, read.source)))

    def _ask_for_columns(self, purpose: Purpose | None, preview: Preview) -> None:
        dialog = ColumnsDialog(self.shell.window, preview, purpose)
        dialog.chosen.connect(partial(self._use_columns, preview.source))
        dialog.open()  # Without waiting, so the worker carries on with other files.

    def _use_columns(self, source: Source, purpose: Purpose, columns: Columns) -> None:
        if not source.live:
            self._read_points(purpose, Source.of(source.path, columns))
        elif isinstance(capture := self.holding(source), CaptureWorkspace):
            capture.use_columns(columns)

    def place(self, document: Document[Any], *, shows: bool = True) -> Workspace[Any]:
        """An example that was only looked at makes way, as does the same file read in another way."""
        earlier = self.holding(document.source) if shows else None
        workspace = self.swap(earlier, document) if earlier else self._workspace_for(document)
        if earlier and self.session.holds(document.source.path):
            document.mark_unsaved()  # The project has it as it was read before.
        if not earlier:
            self.workspaces.append(workspace)
            self.recent.insert(0, workspace)
        if not shows:
            return workspace
        self.show(workspace)
        if document.source.is_users_file:
            settings.add_recent_file(document.source.path)
        for each in list(self.workspaces):
            is_untouched = (
                each.is_passing and not each.history.stack.count() and not each.document.has_unsaved_work
            )
            if is_untouched and (each.kind == workspace.kind or not document.source.built_in):
                self._remove(each)
        return workspace

    def swap(self, earlier: Workspace[Any], document: Document[Any]) -> Workspace[Any]:
        earlier.document.unsubscribe_all()
        workspace = self._workspace_for(document)
        for order in (self.workspaces, self.recent):
            order[order.index(earlier)] = workspace
        self.changed.emit()
        self._close(earlier)
        return workspace

    def _place_example(self, document: Document[Any]) -> None:
        self.place(document).is_passing = True

    def _workspace_for(self, document: Document[Any]) -> Workspace[Any]:
        document.mark_kept()
        workspace = entry_for(document, WORKSPACES)(document, self.shell)
        document.subscribe(self.changed.emit, to_camera_too=True)
        workspace.history.stack.indexChanged.connect(self.changed)
        return workspace

    def _remove(self, workspace: Workspace[Any]) -> None:
        self.workspaces.remove(workspace)
        self.recent.remove(workspace)
        if not self.workspaces:
            self.session.forget()
        self.changed.emit()
        self._close(workspace)

    def _close(self, workspace: Workspace[Any]) -> None:
        workspace.close()
        self._sweep.start(_SWEEP_MS)
