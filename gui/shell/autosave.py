"""A copy of the unsaved work, from which it comes back after a crash.

Each window has a file of its own, and holds a lock on it. A file whose lock is free was left by a crash.
"""

import time
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from pathlib import Path
from uuid import uuid4

from PyQt6.QtCore import QLockFile, QObject, pyqtSignal

from spheroid.core.errors import InputError
from spheroid.gui.jobs.timers import single_shot_timer
from spheroid.gui.jobs.worker import Job
from spheroid.gui.shell import settings
from spheroid.gui.shell.projects.file import PROJECT_SUFFIX, Project, read_project_task, write_project
from spheroid.gui.shell.projects.manager import ProjectManager
from spheroid.gui.shell.workspace_manager import WorkspaceManager

_DELAY_SECONDS = 1.0
_DELAY_PER_COST = 20
"""The wait before an autosave, as a multiple of the CPU time that the last one took."""


class Autosave(QObject):
    """Writes the window's project to a recovery file while there is unsaved work."""

    _failed = pyqtSignal(str)

    def __init__(self, manager: WorkspaceManager, project: ProjectManager) -> None:
        super().__init__(manager)
        self._project, self._worker, self._banner = project, manager.shell.worker, manager.shell.banner
        self._folder = settings.recovery_folder()
        self.path = self._folder / f"{uuid4().hex}{PROJECT_SUFFIX}"
        self._lock = _lock_for(self.path)
        self._written: Project | None = None
        self._writer = ThreadPoolExecutor(1)
        self._writing = Future[None]()
        self._writing.set_result(None)
        self._cost = 0.0
        """The CPU seconds that the last autosave took."""
        self._has_failed = False
        self._timer = single_shot_timer(self, self._update)
        self._failed.connect(self._banner.show_error)
        manager.changed.connect(self._schedule)

    def abandoned_files(self) -> list[Path]:
        """Return the autosaves of windows that did not close properly, the latest first."""
        found = []
        for path in self._folder.glob(f"[!.]*{PROJECT_SUFFIX}"):
            if path != self.path and (lock := _lock_for(path)).tryLock(0):
                with suppress(FileNotFoundError):  # Its window has just closed.
                    found.append((path.stat().st_mtime, path))
                lock.unlock()
        return [path for _, path in sorted(found, reverse=True)]

    def recover(self) -> None:
        """Read the latest abandoned autosave in the worker, and open it in this window."""
        path = next(iter(self.abandoned_files()), None)
        if path is None or not (lock := _lock_for(path)).tryLock(0):
            raise InputError("There is no unsaved work to recover.")
        task, done = partial(read_project_task, path), partial(self._on_recovered, path, lock)
        failed = partial(self._on_unreadable, path, lock)
        self._worker.submit(Job("Recovering unsaved work", task, done, failed, lock.unlock))

    def stop(self) -> None:
        """Stop autosaving and delete the file, once the work has been saved or discarded."""
        self._timer.blockSignals(True)
        self._delete_file()
        self._writer.shutdown()

    def _on_recovered(self, path: Path, lock: QLockFile, project: Project) -> None:
        """Open the recovered `project` in place of the open one, and take over its file and lock."""
        if not self._project.close():
            lock.unlock()
            return
        self._delete_file()
        self.path, self._lock, self._written = path, lock, project
        self._project.load(project)
        more = " File > Recover Unsaved Work has more, from another window." if self.abandoned_files() else ""
        self._banner.show_note(f"Spheroid did not close properly. Your unsaved work has been restored.{more}")

    def _on_unreadable(self, path: Path, lock: QLockFile, message: str) -> None:
        """Rename an autosave that cannot be read, so that it is kept but not tried at every start."""
        kept = path.rename(path.with_suffix(".unread"))
        lock.unlock()
        self._banner.show_error(f"Unsaved work could not be restored, and is kept as {kept.name}. {message}")

    def _delete_file(self) -> None:
        """Delete this window's autosave, and release its lock."""
        self._writing.exception()  # Waits for a write in progress.
        if self._written:
            self.path.unlink(missing_ok=True)
        self._written = None
        self._lock.unlock()

    def _schedule(self) -> None:
        if not self._timer.isActive():
            self._timer.start(round(1000 * max(_DELAY_SECONDS, _DELAY_PER_COST * self._cost)))

    def _update(self) -> None:
        """Start writing the project if it has changed, or delete the autosave if nothing is unsaved."""
        if not self._writing.done():
            return self._schedule()
        started = time.thread_time()
        if not self._project.has_unsaved_work:
            return self._delete_file()
        project = self._project.contents().model_copy(update={"recovery": self._project.recovery()})
        if project != self._written or self._has_failed:
            with suppress(OSError):  # Writing will say what is wrong.
                self._folder.mkdir(parents=True, exist_ok=True, mode=0o700)
            self._lock.tryLock(0)
            self._written = project
            self._writing = self._writer.submit(self._write, project, time.thread_time() - started)
        return None

    def _write(self, project: Project, spent: float) -> None:
        """Write the autosave on the writer's thread. `spent` is the CPU time already taken to build it."""
        started = time.thread_time()
        try:
            write_project(self.path, project)
        except InputError as error:
            if not self._has_failed:
                self._failed.emit(f"Autosave is not working, so save your project often. {error}")
            self._has_failed = True
        else:
            self._has_failed = False
        self._cost = spent + time.thread_time() - started


def _lock_for(path: Path) -> QLockFile:
    return QLockFile(str(path.with_suffix(".lock")))
