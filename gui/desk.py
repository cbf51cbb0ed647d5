"""The documents that are open, and opening and closing them."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Literal

from PyQt6.QtCore import QObject, pyqtSignal

from spheroid.core.errors import InputError
from spheroid.core.io.boxes import matching_entry
from spheroid.core.records.boxes import Box
from spheroid.gui.capture_workspace import CaptureWorkspace
from spheroid.gui.cloud_workspace import CloudWorkspace
from spheroid.gui.documents.base import Document, Source
from spheroid.gui.documents.cloud import CloudDocument
from spheroid.gui.documents.log import LogDocument
from spheroid.gui.documents.panorama import PanoramaDocument
from spheroid.gui.documents.table import Columns, Preview
from spheroid.gui.files import Purpose, kind_of
from spheroid.gui.jobs import panorama_tasks, tasks
from spheroid.gui.jobs.worker import Job
from spheroid.gui.log_workspace import LogWorkspace
from spheroid.gui.panels.columns import ColumnsDialog
from spheroid.gui.panorama_workspace import PanoramaWorkspace
from spheroid.gui.workspace import Shell, Workspace

Reading = Purpose | Literal["panorama"]

_EXAMPLES: dict[Reading, str] = {
    "cloud": "Example ellipsoid",
    "log": "Example sensor log",
    "panorama": "Example lake",
}
_WORKSPACES: dict[type[Document[Any]], type[Workspace[Any]]] = {
    CloudDocument: CloudWorkspace,
    LogDocument: LogWorkspace,
    PanoramaDocument: PanoramaWorkspace,
}


class Desk(QObject):
    opened = pyqtSignal(object)
    changed = pyqtSignal()
    """Another workspace is current, or something in a document has changed."""

    def __init__(self, shell: Shell) -> None:
        super().__init__(shell.window)
        self._shell = shell
        self.workspaces: list[Workspace[Any]] = []
        self._recent: list[Workspace[Any]] = []
        self._captures = 0

    @property
    def current(self) -> Workspace[Any] | None:
        return self._recent[-1] if self._recent else None

    @property
    def paths(self) -> list[Path]:
        return [each.document.source.path for each in self.workspaces if not each.document.source.built_in]

    def open(self, paths: Iterable[Path], purpose: Purpose | None = None) -> None:
        self._shell.banner.dismiss()
        # Boxes come last, to find their panoramas open.
        for path in sorted(paths, key=lambda path: kind_of(path) == "boxes"):
            if (kind := kind_of(path)) == "boxes" and not purpose:
                task, done = (
                    partial(panorama_tasks.open_boxes, path),
                    partial(self._hand_out_boxes, path.absolute()),
                )
                self._shell.worker.submit(
                    Job(f"Reading {path.name}", task, done, self._shell.banner.show_error)
                )
            else:
                self._read(purpose or ("panorama" if kind == "panorama" else None), Source.of(path))

    def open_example(self, kind: Reading) -> None:
        self._read(kind, Source(Path(_EXAMPLES[kind]), built_in=True))

    def new_capture(self) -> None:
        self._captures += 1
        self._place(CaptureWorkspace(f"Capture {self._captures}", self._shell))

    def use_current_as(self, purpose: Purpose) -> None:
        if (workspace := self.current) and workspace.purpose != purpose:
            self._shell.banner.dismiss()
            if workspace.columns and len(workspace.columns) < 3:
                raise InputError(f"{workspace.document.name}: has no z column, so it holds no shapes to fit.")
            self._read(purpose, Source.of(workspace.document.source.path, workspace.columns))

    def choose_columns(self) -> None:
        if workspace := self.current:
            source = replace(workspace.document.source, columns=workspace.columns)
            task, done = (
                partial(tasks.preview_table, source),
                partial(self._ask_for_columns, workspace.purpose),
            )
            self._shell.worker.submit(
                Job(f"Reading {source.path.name}", task, done, self._shell.banner.show_error)
            )

    def show_kind(self, kind: Reading) -> None:
        """The workspace of that kind that was last in use, or else its example."""
        if workspace := next((each for each in reversed(self._recent) if each.kind == kind), None):
            self.show(workspace)
        else:
            self.open_example(kind)

    def show(self, workspace: Workspace[Any]) -> None:
        self._recent = [*(each for each in self._recent if each is not workspace), workspace]
        self.changed.emit()

    def close_current(self) -> None:
        if (workspace := self.current) and workspace.may_discard():
            self._remove(workspace)

    def close_all(self) -> None:
        for workspace in list(self._recent):  # The current one last, so that no other is drawn.
            self._remove(workspace)

    def may_discard_all(self) -> bool:
        for workspace in list(self.workspaces):
            if workspace.document.has_unsaved_work:
                self.show(workspace)
            if not workspace.may_discard():
                return False
        return True

    def _holding(self, source: Source) -> Workspace[Any] | None:
        """The workspace that has this very version of the file."""
        for workspace in self.workspaces:
            held = workspace.document.source
            if (held.path, held.built_in, held.stamp) == (source.path, source.built_in, source.stamp):
                return workspace
        return None

    def _read(self, kind: Reading | None, source: Source) -> None:
        """With no `kind`, a cloud or a log, as the file shows."""
        held = self._holding(source)
        if held and source.columns is None and held.purpose in (None, kind or held.purpose):
            self.show(held)
            return
        worker = self._shell.worker
        if all(job.channel != source.path for job in worker.jobs):
            job = Job(
                f"Reading {source.path.name}",
                partial(panorama_tasks.open_panorama, source)
                if kind == "panorama"
                else partial(tasks.open_points, kind, source),
                on_done=partial(self._add, None if kind == "panorama" else kind),
                on_failed=self._shell.banner.show_error,
                on_cancelled=partial(worker.submit, Job("", partial(tasks.forget, source))),
                channel=source.path,
            )
            worker.submit(job)

    def _add(self, purpose: Purpose | None, read: Document[Any] | Preview) -> None:
        if isinstance(read, Preview):
            self._ask_for_columns(purpose, read)
        else:
            self._place(_WORKSPACES[type(read)](read, self._shell))

    def _ask_for_columns(self, purpose: Purpose | None, preview: Preview) -> None:
        dialog = ColumnsDialog(self._shell.window, preview, purpose)
        dialog.chosen.connect(partial(self._use_columns, preview.source))
        dialog.open()  # Without waiting, so the worker carries on with other files.

    def _use_columns(self, source: Source, purpose: Purpose, columns: Columns) -> None:
        if not source.live:
            self._read(purpose, Source.of(source.path, columns))
        elif isinstance(capture := self._holding(source), CaptureWorkspace):
            capture.use_columns(columns)

    def _place(self, workspace: Workspace[Any]) -> None:
        # An example that was only looked at makes way, as does the same table read in another way.
        earlier = self._holding(workspace.document.source)
        leaving = [
            each
            for each in self.workspaces
            if each is earlier
            or (
                each.kind == workspace.kind
                and each.document.source.built_in
                and not each.history.stack.count()
            )
        ]
        self.workspaces.insert(self.workspaces.index(earlier) if earlier else len(self.workspaces), workspace)
        workspace.document.subscribe(self.changed.emit, to_camera_too=True)
        self.opened.emit(workspace)
        self.show(workspace)
        for each in leaving:
            self._remove(each)

    def _remove(self, workspace: Workspace[Any]) -> None:
        self.workspaces.remove(workspace)
        self._recent.remove(workspace)
        self.changed.emit()
        workspace.close()

    def _hand_out_boxes(
        self, path: Path, images: Mapping[Path, tuple[Box, ...]], is_retry: bool = False
    ) -> None:
        """To each open panorama that the file lists. If there is none, to the first that can be found."""
        panoramas = [each for each in self._recent if isinstance(each, PanoramaWorkspace)]
        entries = {each: matching_entry(images, each.document.source.path) for each in panoramas}
        for workspace, entry in entries.items():
            if entry and workspace in self.workspaces:
                self.show(workspace)
                workspace.take_boxes(images[entry], path)
        if any(entries.values()) or is_retry:
            return
        image = next((image for image in images if image.is_file()), None)
        if image is None:
            raise InputError(
                f"{path}: lists no panorama that is open or can be found. Open the panorama first."
            )
        self._read("panorama", Source.of(image))
        retry = partial(self._hand_out_boxes, path, is_retry=True)
        self._shell.worker.submit(
            Job(
                f"Reading {path.name}",
                partial(panorama_tasks.open_boxes, path),
                retry,
                self._shell.banner.show_error,
            )
        )
