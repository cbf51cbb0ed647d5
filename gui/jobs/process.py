"""The worker process: it runs one task at a time, and reports on it down a pipe."""

import signal
import time
import traceback
from collections.abc import Callable
from contextlib import suppress
from ctypes import c_bool
from multiprocessing.connection import Connection
from typing import Any, Literal

from spheroid.core.errors import CancelledError, InputError
from spheroid.core.progress import Progress
from spheroid.gui.jobs.store import Store

Task = Callable[[Store, Progress], Any]
"""It is pickled on its way here, so it is a module's function or a `partial` of one."""

Report = tuple[Literal["progress", "done", "failed", "cancelled", "exited"], Any]

_REPORT_EVERY_SECONDS = 0.05


def serve(pipe: Connection, unwanted: c_bool) -> None:
    """Run tasks until the window closes its end. The window sets `unwanted` to stop the running one."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl+C in the terminal is for the window to answer.
    store = Store()
    reported = 0.0

    def progress(fraction: float, message: str) -> None:
        nonlocal reported
        if unwanted.value:
            raise CancelledError
        if time.monotonic() - reported > _REPORT_EVERY_SECONDS:
            reported = time.monotonic()
            pipe.send(("progress", (float(fraction), message)))

    with suppress(EOFError, ConnectionError):
        while True:
            pipe.send(_run(pipe.recv(), store, progress))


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
