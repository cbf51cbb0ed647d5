"""Saving the open documents as a project, opening one, and finding its moved files."""

import os
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from spheroid.core.errors import InputError
from spheroid.core.io.atomic import check_target
from spheroid.gui.jobs.worker import Job
from spheroid.gui.model.document import Document, Source
from spheroid.gui.shell import settings
from spheroid.gui.shell.overwrite import may_overwrite
from spheroid.gui.shell.projects.file import (
    PROJECT_SUFFIX,
    Project,
    Recovery,
    entry_of,
    read_project_task,
    restore,
    write_project,
)
from spheroid.gui.shell.projects.placeholder import PlaceholderDocument
from spheroid.gui.shell.projects.placeholder_workspace import PlaceholderWorkspace
from spheroid.gui.shell.workspace import Workspace
from spheroid.gui.shell.workspace_manager import WorkspaceManager
from spheroid.gui.widgets import dialogs


class ProjectManager:
    """The window's project. Whatever could lose unsaved work goes through it, and it asks first."""

    def __init__(self, manager: WorkspaceManager) -> None:
        self._manager, self._shell = manager, manager.shell
        self._file: Source | None = None
        self._members: set[Path] = set()
        """The paths of the documents in the project's file."""
        manager.emptied.connect(self._detach)
        manager.reopened.connect(self._on_reopened)

    @property
    def path(self) -> Path | None:
        return self._file.path if self._file else None

    @property
    def has_unsaved_work(self) -> bool:
        return any(each.has_unsaved_work for each in self._manager.documents())

    def contents(self) -> Project:
        """Return the open documents in their stored form."""
        manager = self._manager
        current = manager.workspaces.index(manager.current) if manager.current else 0
        return Project(current=current, documents=tuple(map(entry_of, manager.documents())))

    def recovery(self) -> Recovery:
        """Return how the open documents differ from the saved project, for an autosave."""
        documents = self._manager.documents()
        return Recovery(
            project=self.path,
            stamp=self._file.stamp if self._file else None,
            unsaved=tuple(index for index, each in enumerate(documents) if each.has_unsaved_work),
            closed=tuple(self._members - self._open_paths()),
        )

    def save(self) -> bool:
        """Save the project, asking first if that would drop anything. Return whether it was saved."""
        if not self._file:
            return self.save_as()
        path, window = self._file.path, self._shell.window
        if not may_overwrite(window, self._file):
            return False
        has_asked = self._file.has_changed and os.path.exists(path)
        if not has_asked and (closed := self._members - self._open_paths()):
            question = f"Save {path.name} without {', '.join(sorted(each.name for each in closed))}?"
            detail = "What has been closed leaves the project, with its settings and results."
            if not dialogs.confirm_saving(window, question, detail):
                return False
        return self._save_to(path)

    def save_as(self) -> bool:
        """Ask for a file and save the project there. Return whether it was saved."""
        current = self._manager.current
        source = current.document.source if current else None
        beside = source.path if source and source.is_users_file else Path("Untitled")
        suggestion = self.path or beside.parent / (beside.stem + PROJECT_SUFFIX)
        filters = {"Spheroid project": [PROJECT_SUFFIX]}
        path = dialogs.ask_to_save(self._shell.window, "Save Project", suggestion, filters)
        if path is None:
            return False
        own = self._file
        if own and path.resolve() == own.path.resolve() and not may_overwrite(self._shell.window, own):
            return False
        return self._save_to(path)

    def may_discard(self, name: str = "") -> bool:
        """Offer to save any unsaved work, and return whether closing may go on.

        The question names the document `name`, or by default every unsaved one.
        """
        names = [each.name for each in self._manager.documents() if each.has_unsaved_work]
        if not names:
            return True
        where = self.path.name if self.path else "a project"
        detail = f"The changes to {name or ', '.join(names)} will be lost otherwise."
        answer = dialogs.ask_about_unsaved(self._shell.window, f"Save your work in {where}?", detail)
        return self.save() if answer == dialogs.Answer.Save else answer == dialogs.Answer.Discard

    def may_replace(self, workspace: Workspace[Any]) -> bool:
        """Return whether the workspace's file may be read again, which loses its settings and results."""
        document = workspace.document
        if not self._is_member(document):
            return self._may_close(workspace)
        question = f"Read {document.name} in another way?"
        detail = "Its settings and results will be lost, and will leave the project when it is next saved."
        return dialogs.confirm(self._shell.window, question, detail, "&Read Again")

    def close_current(self) -> None:
        """Close the current workspace, unless the user cancels."""
        if (workspace := self._manager.current) and self._may_close(workspace):
            self._manager.remove(workspace)

    def close(self) -> bool:
        """Close every workspace, unless the user cancels. Return whether they were closed."""
        if may_close := self.may_discard():
            self._manager.remove_all()
        return may_close

    def open(self, path: Path, on_opened: Callable[[], object]) -> None:
        """Read a project in the worker, open it in place of the open documents, and call `on_opened`."""

        def on_read(project: Project) -> None:
            before = self._file
            if not self.may_discard():
                return
            was_saved = self._file is not before
            self._manager.remove_all()
            if was_saved:  # The user may have saved into `path`, so it is read again.
                self.open(path, on_opened)
            else:
                self.load(project, file)
                settings.add_recent_file(file.path)
                on_opened()

        file, task = Source.of(path), partial(read_project_task, path)
        self._shell.run_job(f"Reading {path.name}", task, on_read)

    def load(self, project: Project, file: Source | None = None) -> None:
        """Open the documents of `project`, which was read from `file` or is an autosave.

        Each gets a placeholder at once, so that an early save or a cancelled read loses none.
        """
        recovery = project.recovery or Recovery()
        listed = []
        for index, document in enumerate(map(PlaceholderDocument, project.documents)):
            if index in recovery.unsaved:
                document.mark_unsaved()
            else:
                document.mark_saved()
            retry, relink = partial(self._restore, document), partial(self._relink, document)
            listed.append(PlaceholderWorkspace(document, self._shell, retry, relink))
            self._manager.add(listed[-1])
        if file is None and recovery.project:
            file = Source(recovery.project, stamp=recovery.stamp)
        self._file, self._members = file, self._open_paths() | set(recovery.closed)
        if listed:
            self._manager.show(listed[project.current % len(listed)])
        for workspace in reversed(self._manager.recent):
            self._restore(workspace.document)

    def _restore(self, placeholder: PlaceholderDocument) -> None:
        """Read a placeholder's entry in the worker, and replace the placeholder with the document."""
        entry, earlier = placeholder.state, placeholder.source
        source = entry.source() if entry.file else earlier

        def on_read(document: Document[Any]) -> None:
            if workspace := self._manager.find_document(placeholder):
                if earlier.path in self._members:
                    self._members = self._members - {earlier.path} | {document.source.path}
                self._manager.replace(workspace, document)
                if placeholder.has_unsaved_work:
                    document.mark_unsaved()

        placeholder.set_error("")
        cancelled = partial(placeholder.set_error, "Reading it was cancelled.")
        task = partial(restore, entry, source)
        self._shell.worker.submit(
            Job(f"Reading {entry.name}", task, on_read, placeholder.set_error, cancelled, placeholder)
        )

    def _relink(self, placeholder: PlaceholderDocument, path: Path) -> None:
        """Restore a missing file from `path`, and any others that have moved in the same way."""
        old_folder = placeholder.source.path.parent
        moves = {placeholder: path}
        for other in self._manager.documents():
            file = other.state.file if isinstance(other, PlaceholderDocument) else None
            if file and not os.path.exists(file) and file.anchor == old_folder.anchor:
                guess = Path(os.path.normpath(path.parent / os.path.relpath(file, old_folder)))
                if isinstance(other, PlaceholderDocument) and os.path.exists(guess):
                    moves.setdefault(other, guess)
        for document, new in moves.items():
            document.state = document.state.relinked(new)
            self._restore(document)

    def _may_close(self, workspace: Workspace[Any]) -> bool:
        return workspace.may_discard(partial(self.may_discard, workspace.document.name))

    def _is_member(self, document: Document[Any]) -> bool:
        """Return whether the saved project has the document's file."""
        return self._file is not None and document.source.path in self._members

    def _on_reopened(self, document: Document[Any]) -> None:
        if self._is_member(document):
            document.mark_unsaved()  # The saved project still has the earlier reading.

    def _detach(self) -> None:
        """Forget the project's file, so that what is opened next starts a new project."""
        self._file, self._members = None, set()

    def _open_paths(self) -> set[Path]:
        return {each.source.path for each in self._manager.documents()}

    def _save_to(self, path: Path) -> bool:
        """Write the project to `path`, and mark every document saved. Return whether it was written."""
        project = self.contents()
        if omitted := [name for entry in project.documents for name in entry.omitted]:
            question = f"Save {path.name} without {', '.join(omitted)}?"
            detail = "A project cannot hold these results. Everything else will be saved."
            if not dialogs.confirm_saving(self._shell.window, question, detail):
                return False
        try:
            check_target(path, self._manager.input_paths(), [PROJECT_SUFFIX])
            write_project(path, project)
        except InputError as error:
            self._shell.banner.show_error(str(error))
            return False
        self._file, self._members = Source.of(path), self._open_paths()
        for workspace in self._manager.workspaces:
            workspace.is_transient = False
            workspace.document.mark_saved()
        settings.add_recent_file(path)
        self._shell.banner.dismiss()
        if notes := [entry.note for entry in project.documents if entry.note]:
            self._shell.banner.show_note("\n".join(notes))
        self._shell.status.show_text(f"Saved {path}")
        return True
