"""The worker process, which runs one task at a time and sends progress and results through a pipe."""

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
"""A function for the worker. It is pickled, so it must be a module's function or a `partial` of one."""

WorkerMessage = tuple[Literal["progress", "partial", "done", "failed", "cancelled", "exited"], Any]

_REPORT_EVERY_SECONDS = 0.2
"""Each report repaints the window, which on software OpenGL takes a core from the task."""


def start(
    serve: Callable[[Connection, c_bool], None] | None = None,
) -> tuple[BaseProcess, Connection, c_bool]:
    """Start a process that runs `serve`. Return it, its pipe, and the flag that cancels its task."""
    context = multiprocessing.get_context("spawn")  # Neither Qt nor CUDA survives a fork.
    pipe, child_end = context.Pipe()
    cancelled = context.RawValue(c_bool, False)
    process = context.Process(target=serve or _serve, args=(child_end, cancelled), daemon=True)
    handler = signal.signal(signal.SIGINT, signal.SIG_IGN)  # Inherited, so it holds during the imports too.
    try:
        process.start()
    finally:
        signal.signal(signal.SIGINT, handler)
    child_end.close()
    return process, pipe, cancelled


def run_in_subprocess(task: Task, device: str, progress: Progress, meanwhile: Callable[[], object]) -> Any:
    """Run `task` in a new process while this one calls `meanwhile`, and return its result."""
    process, pipe, _ = start()
    try:
        pipe.send((task, device))
        meanwhile()
        while (report := pipe.recv())[0] in ("progress", "partial"):
            if report[0] == "progress":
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


def _serve(pipe: Connection, cancelled: c_bool) -> None:
    """Run tasks until the window closes its end. The window sets `cancelled` to stop the running one."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl+C in the terminal is for the window to answer.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))  # So a save cleans up.
    Thread(target=_end_with_parent, daemon=True).start()
    multiprocessing.current_process().daemon = False  # A daemon may start no process of its own.
    gc.set_threshold(30_000)  # Collect rarely, since imports create many long-lived objects.
    store = Store()
    store.publish = lambda value: pipe.send(("partial", value))
    reported = 0.0

    def progress(fraction: float, message: str) -> None:
        nonlocal reported
        if cancelled.value:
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
    """Wait for the parent process to end, even by a kill, and then terminate this one."""
    if parent := multiprocessing.parent_process():
        parent.join()
        os.kill(os.getpid(), signal.SIGTERM)


def _run(task: Task, store: Store, progress: Progress) -> WorkerMessage:
    """Run `task`, and return the message that says how it ended."""
    try:
        return "done", task(store, progress)
    except CancelledError:
        return "cancelled", None
    except InputError as error:
        return "failed", str(error)
    except Exception as error:
        traceback.print_exc()
        return "failed", f"Unexpected {type(error).__name__}: {error}"
