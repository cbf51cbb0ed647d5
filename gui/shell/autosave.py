"""A copy of the unsaved work, from which it comes back after a crash.

Each window has a file of its own, and holds a lock on it. One whose lock is free has been left behind.
"""

import time
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from pathlib import Path
from uuid import uuid4

from PyQt6.QtCore import QLockFile, QObject, QTimer, pyqtSignal

from spheroid.core.errors import InputError
from spheroid.gui.jobs.worker import Job
from spheroid.gui.shell import settings
from spheroid.gui.shell.projects.file import PROJECT_SUFFIX, Project, read_project_task, write_project
from spheroid.gui.shell.projects.manager import ProjectManager
from spheroid.gui.shell.workspace_manager import WorkspaceManager

_DELAY_SECONDS = 1.0
_REST_PER_WORK = 20
"""A large project is written less often, so that this takes little of the time."""


class Autosave(QObject):
    _failed = pyqtSignal(str)

    def __init__(self, manager: WorkspaceManager, project: ProjectManager) -> None:
        super().__init__(manager)
        self._project, self._worker, self._banner = project, manager.shell.worker, manager.shell.banner
        self._folder = settings.recovery_folder()
        self.path = self._folder / f"{uuid4().hex}{PROJECT_SUFFIX}"
        self._lock = _lock_for(self.path)
        self._written: Project | None = None
        self._writer, self._writing = ThreadPoolExecutor(1), Future[None]()
        self._writing.set_result(None)
        self._cost, self._has_failed = 0.0, False
        self._timer = QTimer(self)
        self._timer.setSingleShot(True)
        self._timer.timeout.connect(self._update)
        self._failed.connect(self._banner.show_error)
        manager.changed.connect(self._schedule)

    def abandoned_files(self) -> list[Path]:
        """By windows that did not close properly, the latest first."""
        found = []
        for path in self._folder.glob(f"[!.]*{PROJECT_SUFFIX}"):
            if path != self.path and (lock := _lock_for(path)).tryLock(0):
                with suppress(FileNotFoundError):  # Its window has just closed.
                    found.append((path.stat().st_mtime, path))
                lock.unlock()
        return [path for _, path in sorted(found, reverse=True)]

    def recover(self) -> None:
        path = next(iter(self.abandoned_files()), None)
        if path is None or not (lock := _lock_for(path)).tryLock(0):
            raise InputError("There is no unsaved work to recover.")
        task, done = partial(read_project_task, path), partial(self._adopt, path, lock)
        failed = partial(self._set_aside, path, lock)
        self._worker.submit(Job("Recovering unsaved work", task, done, failed, lock.unlock))

    def stop(self) -> None:
        """The work has been saved or given up."""
        self._timer.blockSignals(True)
        self._discard()
        self._writer.shutdown()

    def _adopt(self, path: Path, lock: QLockFile, project: Project) -> None:
        if not self._project.close():
            lock.unlock()
            return
        self._discard()
        self.path, self._lock, self._written = path, lock, project
        self._project.load(project)
        more = " File > Recover Unsaved Work has more, from another window." * bool(self.abandoned_files())
        self._banner.show_note(f"Spheroid did not close properly. Your unsaved work has been restored.{more}")

    def _set_aside(self, path: Path, lock: QLockFile, message: str) -> None:
        """Or it would fail again at every start."""
        kept = path.rename(path.with_suffix(".unread"))
        lock.unlock()
        self._banner.show_error(f"Unsaved work could not be restored, and is kept as {kept.name}. {message}")

    def _discard(self) -> None:
        self._writing.exception()  # Waits for it.
        if self._written:
            self.path.unlink(missing_ok=True)
        self._written = None
        self._lock.unlock()

    def _schedule(self) -> None:
        if not self._timer.isActive():
            self._timer.start(round(1000 * max(_DELAY_SECONDS, _REST_PER_WORK * self._cost)))

    def _update(self) -> None:
        if not self._writing.done():
            return self._schedule()
        started = time.thread_time()
        if not self._project.has_unsaved_work:
            return self._discard()
        project = self._project.contents().model_copy(update={"recovery": self._project.recovery()})
        if project != self._written or self._has_failed:
            with suppress(OSError):  # Writing will say what is wrong.
                self._folder.mkdir(parents=True, exist_ok=True, mode=0o700)
            self._lock.tryLock(0)
            self._written = project
            self._writing = self._writer.submit(self._write, project, time.thread_time() - started)
        return None

    def _write(self, project: Project, spent: float) -> None:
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
