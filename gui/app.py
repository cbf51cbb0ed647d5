"""Starting the desktop app."""

import gc
import os
import signal
import sys
import traceback
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from types import TracebackType
from typing import TYPE_CHECKING

from PyQt6.QtCore import QMessageLogContext, QTimer, QtMsgType, qInstallMessageHandler
from PyQt6.QtWidgets import QApplication

from spheroid.core.errors import InputError
from spheroid.gui.jobs import tasks
from spheroid.gui.jobs.worker import Job, Worker
from spheroid.gui.shell import settings, torch_preload

if TYPE_CHECKING:
    from spheroid.gui.shell.window import MainWindow

_NO_DISPLAY = "The commands `spheroid fit`, `detect` and `render` need no display."


def run(files: Iterable[Path] = ()) -> int:
    """Open the window on `files`, or on a built-in example, and return the exit status when it closes."""
    with started(files):
        return QApplication.exec()


@contextmanager
def started(files: Iterable[Path]) -> "Iterator[MainWindow]":
    """Start the application and its worker, and yield the window opened on `files`."""
    app = _connect_to_display()
    settings.keep_in(Path(home) if (home := os.environ.get("SPHEROID_SETTINGS")) else None)
    worker = Worker(app)
    worker.submit(Job("", tasks.warm_up))  # It loads torch while this process loads VTK.
    gc.disable()  # Imports create many long-lived objects, and little garbage.
    from spheroid.gui.shell.window import MainWindow
    from spheroid.gui.widgets.theme import apply_theme

    apply_theme(app)
    window = MainWindow(worker)
    gc.freeze()
    gc.enable()

    def show_exception(kind: type[BaseException], error: BaseException, trace: TracebackType | None) -> None:
        if isinstance(error, InputError):
            window.banner.show_error(str(error))
        else:
            traceback.print_exception(kind, error, trace)
            window.banner.show_error(f"Unexpected {kind.__name__}: {error}")

    sys.excepthook = show_exception  # Without one, PyQt aborts on an exception in a slot.
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # Python cannot answer Ctrl+C while Qt waits for events.
    window.show()
    window.activateWindow()
    window.start(list(files))
    QTimer.singleShot(200, partial(torch_preload.start, window.preloads))
    try:
        yield window
    finally:
        worker.shut_down()
        window.render_worker.shut_down()


def _connect_to_display() -> QApplication:
    """Return the QApplication, or fail with a clear message if there is no display.

    Qt itself would abort, and blame a missing library.
    """
    if sys.platform == "linux" and not any(
        map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY", "QT_QPA_PLATFORM"))
    ):
        raise InputError(
            f"The window needs a display, and neither DISPLAY nor WAYLAND_DISPLAY is set. {_NO_DISPLAY}"
        )
    complaints: list[str] = []

    def collect(kind: QtMsgType, context: QMessageLogContext, message: str | None) -> None:
        if kind == QtMsgType.QtFatalMsg:
            cause = complaints[0] if complaints else message
            print(f"error: The window cannot open: {cause}. {_NO_DISPLAY}", file=sys.stderr, flush=True)
            os._exit(1)
        complaints.append((message or "").strip(" ."))

    previous = qInstallMessageHandler(collect)
    app = QApplication(["spheroid"])
    qInstallMessageHandler(previous)
    return app
