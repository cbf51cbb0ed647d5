"""The window's end of the worker: a queue of jobs, in which a newer request replaces an older one."""

import pickle
from collections.abc import Callable, Hashable
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection
from pathlib import Path
from threading import Thread
from typing import Any

from PyQt6.QtCore import QObject, QTimer, pyqtSignal

from spheroid.core.io.atomic import remove_scratch
from spheroid.gui.jobs.process import Report, Task, start

_PATIENCE_MS = 3000
"""How long a cancelled task may ignore its cancellation, as inside a file reader, before it is killed."""
_QUIET_MS = 100
"""A job that ends sooner reports no progress, since each report costs the window a repaint."""
_FITS_THE_PIPE = 4096
"""Sending more waits for the process to read it, which a new one is slow to do."""


def _send(pipe: Connection, message: bytes) -> None:
    with suppress(OSError):  # The listener is about to report the exit.
        pipe.send_bytes(message)


def _ignore(outcome: object = None) -> None:
    pass


@dataclass(eq=False)
class Job:
    """Exactly one of the three callbacks runs, unless the job is replaced or withdrawn: then none does."""

    title: str
    """What the status bar says. A job without one is housekeeping, and cannot be cancelled."""
    task: Task
    on_done: Callable[[Any], object] = _ignore
    on_failed: Callable[[str], object] = _ignore
    on_cancelled: Callable[[], object] = _ignore
    channel: Hashable | None = None
    """A job replaces the earlier one on its channel."""
    follows: bool = False
    """It lets the one that is running on its channel finish, so that a stream of requests shows progress."""
    output_folder: Path | None = None
    """The folder that it saves in. The window waits for it before quitting, and tidies up after a kill."""


class Worker(QObject):
    progressed = pyqtSignal(object, str)
    """The share done, or None where it is not known yet, and what is going on."""
    idle = pyqtSignal()
    crashed = pyqtSignal(str)
    """The process ended between jobs."""
    _reported = pyqtSignal(object, object)

    def __init__(self, parent: QObject | None = None, *, idle_timeout_ms: int = 0) -> None:
        """With `idle_timeout_ms`, a process that has been idle for so long ends, to free its memory."""
        super().__init__(parent)
        self.device = "auto"
        self._waiting: list[Job] = []
        self._running: Job | None = None
        self._reported.connect(self._receive)
        self._patience = QTimer(self)
        self._patience.setSingleShot(True)
        self._patience.timeout.connect(lambda: self._process.kill())
        self._untold: tuple[float, str] | None = None
        self._quiet = QTimer(self)
        self._quiet.setSingleShot(True)
        self._quiet.timeout.connect(self._tell_progress)
        self._pipe: Connection | None = None
        self._written_in: Path | None = None
        self._retirement = QTimer(self)
        self._retirement.setSingleShot(True)
        self._retirement.setInterval(idle_timeout_ms)
        self._retirement.timeout.connect(self._stop_process)

    @property
    def jobs(self) -> list[Job]:
        """Those that are still wanted, the running one first."""
        running = [self._running] if self._running and not self._unwanted.value else []
        return running + self._waiting

    @property
    def is_idle(self) -> bool:
        return self._running is None and not self._waiting

    @property
    def process_id(self) -> int | None:
        return self._process.pid if self._pipe else None

    def submit(self, job: Job) -> None:
        if job.channel is not None:
            older = self._waiting if job.follows else self.jobs
            self._drop([each for each in older if each.channel == job.channel])
        self._waiting.append(job)
        self._advance()
        self._announce()

    def withdraw(self, channel: Hashable) -> None:
        self._drop([job for job in self.jobs if job.channel == channel])
        self._announce()

    def cancel(self) -> None:
        """Stop everything that the user is waiting for."""
        cancelled = [job for job in self.jobs if job.title]
        if self._running in cancelled:
            self._patience.start(_PATIENCE_MS)
        self._drop(cancelled)
        self._announce()
        for job in cancelled:
            job.on_cancelled()

    def shut_down(self) -> None:
        self._waiting, self._running = [], None
        self._patience.stop()
        self._stop_process()

    def _drop(self, jobs: list[Job]) -> None:
        self._waiting = [job for job in self._waiting if job not in jobs]
        if self._running in jobs:
            self._unwanted.value = True

    def _announce(self) -> None:
        titles = [job.title for job in self.jobs if job.title]
        if titles:
            self.progressed.emit(None, titles[0])
        else:
            self.idle.emit()

    def _tell_progress(self) -> None:
        if self._untold and self._running and self._running.title and not self._unwanted.value:
            self.progressed.emit(*self._untold)

    def _advance(self) -> None:
        if self._running is None and self._waiting:
            pipe, job = self._pipe or self._start_process(), self._waiting.pop(0)
            message = pickle.dumps((job.task, self.device))
            self._running, self._unwanted.value, self._written_in = job, False, job.output_folder
            self._retirement.stop()
            self._untold = None
            self._quiet.start(_QUIET_MS)
            if len(message) < _FITS_THE_PIPE:
                _send(pipe, message)
            else:
                Thread(target=_send, args=(pipe, message), daemon=True).start()
        elif self._running is None and self._retirement.interval():
            self._retirement.start()

    def _start_process(self) -> Connection:
        self._process, pipe, self._unwanted = start()
        self._listener = Thread(target=self._listen, args=(pipe,), daemon=True)
        self._listener.start()
        self._pipe = pipe
        return pipe

    def _stop_process(self) -> None:
        pipe, self._pipe = self._pipe, None
        if pipe:
            self._process.kill()
            self._process.join()
            self._listener.join()
            pipe.close()
            if self._written_in and self._process.pid:
                remove_scratch(self._written_in, self._process.pid)

    def _listen(self, pipe: Connection) -> None:
        with suppress(EOFError, OSError):
            while True:
                self._reported.emit(pipe, pipe.recv())
        self._reported.emit(pipe, ("exited", None))

    def _receive(self, pipe: Connection, report: Report) -> None:
        if pipe is not self._pipe:
            return
        kind, value = report
        if kind == "progress":
            self._untold = value
            if not self._quiet.isActive():
                self._tell_progress()
            return
        job = None if self._unwanted.value else self._running
        was_idle, self._running = self._running is None, None
        self._patience.stop()
        if kind == "exited":
            self._stop_process()
            value = (
                f"The worker process stopped unexpectedly (exit code {self._process.exitcode}). "
                "Your files are still open, and the next job starts a new one."
            )
        try:
            if job and kind == "done":
                job.on_done(value)
            elif job:
                job.on_failed(value)
            elif was_idle:
                self.crashed.emit(value)
        finally:
            self._advance()
            self._announce()
