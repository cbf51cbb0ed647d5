"""A real window for the benchmarks to drive. Run them under `xvfb-run -a -s "-screen 0 1280x800x24"`."""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

from PyQt6.QtCore import QEvent, QEventLoop, QPoint, Qt, QTimer
from PyQt6.QtTest import QTest
from PyQt6.QtWidgets import QApplication, QWidget

from spheroid.gui import app
from spheroid.gui.shell import torch_preload

if TYPE_CHECKING:
    from spheroid.gui.shell.window import MainWindow


@dataclass
class Stalls:
    """The gaps between the turns of the event loop, in milliseconds."""

    wall: list[float] = field(default_factory=list)
    cpu: list[float] = field(default_factory=list)
    """What the window's process spent in each, which a busy machine changes little."""

    def __str__(self) -> str:
        return f"{max(self.wall):.0f} ms ({max(self.cpu):.0f} ms of CPU)"


@dataclass
class Bench:
    """A running window, with the means to drive and time it."""

    window: "MainWindow"
    folder: Path
    """For scratch files."""

    def wait(self, until: Callable[[], object] | None = None) -> None:
        """Wait for `until`, by default until every job has ended.

        An error in the window ends the benchmark.
        """
        is_over = until or (lambda: self.window.is_idle)
        while not is_over():
            self.pause(2)
            if self.window.banner.has_error:
                raise SystemExit(self.window.banner.message.text())

    def pause(self, milliseconds: int) -> None:
        """Run the event loop for a while. Unlike `QTest.qWait`, it lets Python's other threads run."""
        loop = QEventLoop()
        QTimer.singleShot(milliseconds, Qt.TimerType.PreciseTimer, loop.quit)
        loop.exec()
        QApplication.sendPostedEvents(None, QEvent.Type.DeferredDelete)

    def open(self, *paths: Path) -> None:
        self.window.opener.open(paths)
        self.wait()
        self.pause(50)

    def time_to_frame(self, act: Callable[[], object], until: Callable[[], object] | None = None) -> float:
        """Return the milliseconds from `act` to the 3-D view's first frame at which `until` is true."""
        shown: list[float] = []

        def note() -> None:
            if until is None or until():
                shown.append(time.perf_counter())

        self.window.view.frameSwapped.connect(note)
        started = time.perf_counter()
        act()
        self.wait(lambda: shown)
        self.window.view.frameSwapped.disconnect(note)
        return 1000 * (shown[0] - started)

    def drag(self, start: QPoint, step: QPoint, count: int = 40, on: QWidget | None = None) -> list[float]:
        """Drag, by default on the 3-D view, and return the milliseconds from each step to its frame."""
        widget = on or self.window.view
        QTest.mousePress(widget, Qt.MouseButton.LeftButton, pos=start)
        places = [start + step * number for number in range(1, count + 1)]
        times = [self.time_to_frame(lambda place=place: QTest.mouseMove(widget, place)) for place in places]
        QTest.mouseRelease(widget, Qt.MouseButton.LeftButton, pos=places[-1])
        return times

    @contextmanager
    def stalls(self) -> Iterator[Stalls]:
        """Record the gaps between turns of the event loop during the block."""
        found, last = Stalls(), [time.perf_counter(), time.process_time()]

        def tick() -> None:
            now = [time.perf_counter(), time.process_time()]
            found.wall.append(1000 * (now[0] - last[0]))
            found.cpu.append(1000 * (now[1] - last[1]))
            last[:] = now

        timer = QTimer()
        timer.setTimerType(Qt.TimerType.PreciseTimer)
        timer.timeout.connect(tick)
        timer.start(2)
        yield found
        tick()
        timer.stop()

    def megabytes(self) -> tuple[float, float]:
        """Return the resident memory of the window and of its worker. Linux only."""
        window, worker = (
            int(Path(f"/proc/{process}/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 1e6
            for process in (os.getpid(), self.window.worker.process_id)
        )
        return window, worker


@contextmanager
def running(*files: Path, wait_until_idle: bool = True) -> Iterator[Bench]:
    """Start the app as `spheroid FILES` does, with settings of its own, and yield its bench."""
    with TemporaryDirectory() as folder:
        os.environ["SPHEROID_SETTINGS"] = folder
        with app.started(files) as window:
            bench = Bench(window, Path(folder))
            if wait_until_idle:
                bench.wait(lambda: window.is_idle and torch_preload.is_done.is_set())
                bench.pause(400)
            yield bench
            window.autosave.stop()
            window.manager.remove_all()
            window.view.close()
