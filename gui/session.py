"""The open documents as one project: saving it, opening it, and finding its files again."""

import os
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from spheroid.core.errors import InputError
from spheroid.core.io.atomic import check_target
from spheroid.gui import dialogs, settings
from spheroid.gui.documents.base import Document, Source
from spheroid.gui.files import PROJECT_SUFFIX
from spheroid.gui.jobs import project_tasks
from spheroid.gui.jobs.worker import Job
from spheroid.gui.projects.absent import AbsentDocument
from spheroid.gui.projects.file import Project, Recovery, entry_of, restore, write_project

if TYPE_CHECKING:
    from spheroid.gui.desk import Desk
    from spheroid.gui.workspace import Workspace


class Session:
    def __init__(self, desk: "Desk") -> None:
        self._desk, self._shell = desk, desk.shell
        self._file: Source | None = None
        self._members: set[Path] = set()
        """The paths of the documents that the project's file holds."""

    @property
    def path(self) -> Path | None:
        return self._file.path if self._file else None

    @property
    def has_unsaved_work(self) -> bool:
        return any(each.document.has_unsaved_work for each in self._desk.workspaces)

    def holds(self, path: Path) -> bool:
        """Whether the project, as it was saved, has that file."""
        return self._file is not None and path in self._members

    def project(self) -> Project:
        desk = self._desk
        current = desk.workspaces.index(desk.current) if desk.current else 0
        return Project(current=current, documents=tuple(entry_of(each.document) for each in desk.workspaces))

    def recovery(self) -> Recovery:
        documents = [each.document for each in self._desk.workspaces]
        return Recovery(
            project=self.path,
            stamp=self._file.stamp if self._file else None,
            unsaved=tuple(index for index, each in enumerate(documents) if each.has_unsaved_work),
            closed=tuple(self._members - self._paths()),
        )

    def save(self) -> bool:
        """Whether it was saved."""
        if not self._file:
            return self.save_as()
        path, window = self._file.path, self._shell.window
        if self._file.has_changed and os.path.exists(path):
            question, detail = (
                f"Save over {path.name}?",
                "It has been changed elsewhere since it was opened here.",
            )
            if not dialogs.confirm_saving(window, question, detail):
                return False
        elif closed := self._members - self._paths():
            question = f"Save {path.name} without {', '.join(sorted(each.name for each in closed))}?"
            detail = "What has been closed leaves the project, with its settings and results."
            if not dialogs.confirm_saving(window, question, detail):
                return False
        return self._save_to(path)

    def save_as(self) -> bool:
        current = self._desk.current
        source = current.document.source if current else None
        beside = source.path if source and source.is_users_file else Path("Untitled")
        suggestion = self.path or beside.parent / (beside.stem + PROJECT_SUFFIX)
        formats = {"Spheroid project": [PROJECT_SUFFIX]}
        path = dialogs.ask_to_save(self._shell.window, "Save Project", suggestion, formats)
        return path is not None and self._save_to(path)

    def may_discard(self, name: str = "") -> bool:
        """Ask about the unsaved work of the document called `name`, or else of all."""
        names = [each.document.name for each in self._desk.workspaces if each.document.has_unsaved_work]
        if not names:
            return True
        where = self.path.name if self.path else "a project"
        detail = f"The changes to {name or ', '.join(names)} will be lost otherwise."
        answer = dialogs.ask_about_unsaved(self._shell.window, f"Save your work in {where}?", detail)
        return self.save() if answer == dialogs.Answer.Save else answer == dialogs.Answer.Discard

    def may_replace(self, workspace: "Workspace[Any]") -> bool:
        """Ask before a file is read in another way, which starts it afresh."""
        document = workspace.document
        if not self.holds(document.source.path):
            return workspace.may_discard()
        question = f"Read {document.name} in another way?"
        detail = "Its settings and results will be lost, and will leave the project when it is next saved."
        answer = dialogs.ask(self._shell.window, question, detail, {dialogs.Answer.Yes: "&Read Again"})
        return answer == dialogs.Answer.Yes

    def close(self) -> bool:
        """Whether everything has been closed."""
        if may_close := self.may_discard():
            self._desk.close_all()
        return may_close

    def forget(self) -> None:
        self._file, self._members = None, set()

    def open(self, path: Path, others: list[Path]) -> None:
        """The project takes the place of what is open, and then `others` join it."""

        def take(project: Project) -> None:
            before = self._file
            if not self.may_discard():
                return
            was_saved = self._file is not before
            self._desk.close_all()
            if was_saved:  # Perhaps into that very file.
                self.open(path, others)
            else:
                self.take(project, file)
                settings.add_recent_file(file.path)
                self._desk.open(others)

        file, task = Source.of(path), partial(project_tasks.read, path)
        self._shell.worker.submit(Job(f"Reading {path.name}", task, take, self._shell.banner.show_error))

    def take(self, project: Project, file: Source | None = None) -> None:
        """Every entry is listed at once, so that saving too early, or cancelling, loses none."""
        listed = [self._desk.place(AbsentDocument(entry), shows=False) for entry in project.documents]
        recovery = project.recovery or Recovery()
        for index, workspace in enumerate(listed):
            if index in recovery.unsaved:
                workspace.document.mark_unsaved()
        if file is None and recovery.project:
            file = Source(recovery.project, stamp=recovery.stamp)
        self._file, self._members = file, self._paths() | set(recovery.closed)
        if listed:
            self._desk.show(listed[project.current % len(listed)])
        for workspace in reversed(self._desk.recent):
            self.load(workspace.document)

    def load(self, absent: AbsentDocument) -> None:
        entry, earlier = absent.state, absent.source
        source = entry.source() if entry.file else earlier

        def replace(document: Document[Any]) -> None:
            if holder := self._desk.holder_of(absent):
                if earlier.path in self._members:
                    self._members = self._members - {earlier.path} | {document.source.path}
                self._desk.swap(holder, document)
                if absent.has_unsaved_work:
                    document.mark_unsaved()

        absent.explain("")
        cancelled = partial(absent.explain, "Reading it was cancelled.")
        task = partial(restore, entry, source)
        self._shell.worker.submit(
            Job(f"Reading {entry.name}", task, replace, absent.explain, cancelled, absent)
        )

    def relink(self, absent: AbsentDocument, path: Path) -> None:
        """Other missing files are looked for as if they had moved with this one."""
        old_folder = absent.source.path.parent
        moves = {absent: path}
        for other in (each.document for each in self._desk.workspaces):
            if isinstance(other, AbsentDocument) and (file := other.state.file) and not os.path.exists(file):
                if file.anchor != old_folder.anchor:
                    continue
                guess = Path(os.path.normpath(path.parent / os.path.relpath(file, old_folder)))
                if os.path.exists(guess):
                    moves.setdefault(other, guess)
        for document, new in moves.items():
            document.state = document.state.relinked(new)
            self.load(document)

    def _paths(self) -> set[Path]:
        return {each.document.source.path for each in self._desk.workspaces}

    def _save_to(self, path: Path) -> bool:
        try:
            check_target(path, self._desk.inputs(), [PROJECT_SUFFIX])
            write_project(path, self.project())
        except InputError as error:
            self._shell.banner.show_error(str(error))
            return False
        self._file, self._members = Source.of(path), self._paths()
        for workspace in self._desk.workspaces:
            workspace.is_passing = False
            workspace.document.mark_kept()
        settings.add_recent_file(path)
        self._shell.banner.dismiss()
        self._shell.status.tell(f"Saved {path}")
        return True
