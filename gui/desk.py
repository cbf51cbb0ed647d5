"""The documents that are open, and opening and closing them."""

from collections.abc import Iterable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

from PyQt6.QtCore import QObject, pyqtSignal

from spheroid.core.errors import InputError
from spheroid.core.io.boxes import matching_entry
from spheroid.core.records.boxes import Box
from spheroid.gui.cloud_workspace import CloudWorkspace
from spheroid.gui.documents.base import Document, Source
from spheroid.gui.files import Kind, kind_of
from spheroid.gui.jobs import tasks
from spheroid.gui.jobs.worker import Job
from spheroid.gui.panorama_workspace import PanoramaWorkspace
from spheroid.gui.workspace import Shell, Workspace

_KINDS: dict[Kind, tuple[Any, type[Workspace[Any]], str]] = {
    "cloud": (tasks.open_cloud, CloudWorkspace, "Example ellipsoid"),
    "panorama": (tasks.open_panorama, PanoramaWorkspace, "Example lake"),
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

    @property
    def current(self) -> Workspace[Any] | None:
        return self._recent[-1] if self._recent else None

    @property
    def paths(self) -> list[Path]:
        return [each.document.source.path for each in self.workspaces if not each.document.source.built_in]

    def open(self, paths: Iterable[Path]) -> None:
        self._shell.banner.dismiss()
        # Boxes come last, to find their panoramas open.
        for path in sorted(paths, key=lambda path: kind_of(path) == "boxes"):
            if (kind := kind_of(path)) == "boxes":
                task, done = partial(tasks.open_boxes, path), partial(self._hand_out_boxes, path.absolute())
                self._shell.worker.submit(
                    Job(f"Reading {path.name}", task, done, self._shell.banner.show_error)
                )
            else:
                self._read(kind, Source.of(path))

    def open_example(self, kind: Kind) -> None:
        self._read(kind, Source(Path(_KINDS[kind][2]), built_in=True))

    def show_kind(self, kind: Kind) -> None:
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

    def may_discard_all(self) -> bool:
        for workspace in self.workspaces:
            if workspace.document.has_unsaved_work:
                self.show(workspace)
                if not workspace.may_discard():
                    return False
        return True

    def _read(self, kind: Kind, source: Source) -> None:
        for workspace in self.workspaces:
            held = workspace.document.source
            if (held.path, held.built_in, held.stamp) == (source.path, source.built_in, source.stamp):
                self.show(workspace)
                return
        worker = self._shell.worker
        if all(job.channel != source.path for job in worker.jobs):
            job = Job(
                f"Reading {source.path.name}",
                partial(_KINDS[kind][0], source),
                on_done=partial(self._add, kind),
                on_failed=self._shell.banner.show_error,
                on_cancelled=partial(worker.submit, Job("", partial(tasks.forget, source))),
                channel=source.path,
            )
            worker.submit(job)

    def _add(self, kind: Kind, document: Document[Any]) -> None:
        # An example that was only looked at makes way for the user's file.
        idle = [
            each
            for each in self.workspaces
            if each.kind == kind and each.document.source.built_in and not each.history.stack.count()
        ]
        workspace = _KINDS[kind][1](document, self._shell)
        self.workspaces.append(workspace)
        document.subscribe(self.changed.emit, to_camera_too=True)
        self.opened.emit(workspace)
        self.show(workspace)
        for example in idle:
            self._remove(example)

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
            Job(f"Reading {path.name}", partial(tasks.open_boxes, path), retry, self._shell.banner.show_error)
        )
