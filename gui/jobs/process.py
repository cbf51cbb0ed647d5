"""The worker process: it runs one task at a time, and reports on it down a pipe."""

import gc
import multiprocessing
import os
import signal
import sys
import time
import traceback
from collections.abc import Callable
from contextlib import suppress
from ctypes import c_bool
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from threading import Thread
from typing import Any, Literal

from spheroid.core.errors import CancelledError, InputError
from spheroid.core.progress import Progress
from spheroid.gui.jobs.store import Store

Task = Callable[[Store, Progress], Any]
"""It is pickled on its way here, so it is a module's function or a `partial` of one."""

Report = tuple[Literal["progress", "done", "failed", "cancelled", "exited"], Any]

_REPORT_EVERY_SECONDS = 0.2
"""Each report has the window composed anew, which on software OpenGL takes a core from the task."""


def start(
    serve: Callable[[Connection, c_bool], None] | None = None,
) -> tuple[BaseProcess, Connection, c_bool]:
    """A new process, the pipe to it, and the flag that stops its running task."""
    context = multiprocessing.get_context("spawn")  # Neither Qt nor CUDA survives a fork.
    pipe, theirs = context.Pipe()
    unwanted = context.RawValue(c_bool, False)
    process = context.Process(target=serve or _serve, args=(theirs, unwanted), daemon=True)
    handler = signal.signal(signal.SIGINT, signal.SIG_IGN)  # Inherited, so it holds during the imports too.
    try:
        process.start()
    finally:
        signal.signal(signal.SIGINT, handler)
    theirs.close()
    return process, pipe, unwanted


def run_in_subprocess(task: Task, device: str, progress: Progress, meanwhile: Callable[[], object]) -> Any:
    """The task's result, from a process of its own, while this one does something else."""
    process, pipe, _ = start()
    try:
        pipe.send((task, device))
        meanwhile()
        while (report := pipe.recv())[0] == "progress":
            progress(*report[1])
    except (EOFError, ConnectionError) as error:
        process.join()
        raise InputError(
            f"The worker process stopped unexpectedly (exit code {process.exitcode})."
        ) from error
    finally:
        process.kill()
    if report[0] != "done":
        raise InputError(report[1])
    return report[1]


def _serve(pipe: Connection, unwanted: c_bool) -> None:
    """Run tasks until the window closes its end. The window sets `unwanted` to stop the running one."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl+C in the terminal is for the window to answer.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))  # A save then tidies up.
    Thread(target=_end_with_parent, daemon=True).start()
    multiprocessing.current_process().daemon = False  # A daemon may start no process of its own.
    gc.set_threshold(30_000)  # Imports make much that lasts, and each collection would walk it again.
    store = Store()
    reported = 0.0

    def progress(fraction: float, message: str) -> None:
        nonlocal reported
        if unwanted.value:
            raise CancelledError
        if fraction < 1 and time.monotonic() - reported > _REPORT_EVERY_SECONDS:
            reported = time.monotonic()
            pipe.send(("progress", (float(fraction), message)))

    with suppress(EOFError, ConnectionError):
        while True:
            task, store.device = pipe.recv()
            pipe.send(_run(task, store, progress))
            del task  # It may hold a whole document.


def _end_with_parent() -> None:
    """One that is killed cannot stop this process, and a task may go a long time without reporting."""
    if parent := multiprocessing.parent_process():
        parent.join()
        os.kill(os.getpid(), signal.SIGTERM)


def _run(task: Task, store: Store, progress: Progress) -> Report:
    try:
        return "done", task(store, progress)
    except CancelledError:
        return "cancelled", None
    except InputError as error:
        return "failed", str(error)
    except Exception as error:
        traceback.print_exc()
        return "failed", f"Unexpected {type(error).__name__}: {error}"
