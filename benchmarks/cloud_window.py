"""How quickly the Point cloud workspace answers: a slider at 10,000 points, and an orbit at 5 million.

xvfb-run -a -s "-screen 0 1280x800x24" python benchmarks/cloud_window.py [slider] [large] [playground]
"""

import os
import statistics
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import numpy as np
from PyQt6.QtCore import QPoint, Qt
from PyQt6.QtTest import QTest
from PyQt6.QtWidgets import QSlider
from window_harness import Bench, running

from spheroid.core.fitting.synthetic import make_cloud

LEFT = Qt.MouseButton.LeftButton


def cloud_file(bench: Bench, count: int) -> Path:
    path = bench.folder / f"{count}.npy"
    np.save(path, make_cloud(count=count, noise=0.02, outlier_share=0.3, axis_ratio=2).points)
    return path


def cpu_seconds(bench: Bench) -> np.ndarray:
    """Return the CPU time of the window, with software OpenGL's threads, and of its worker. Linux only."""
    ticks = Path(f"/proc/{bench.window.worker.process_id}/stat").read_text().rpartition(")")[2].split()[11:13]
    return np.array([time.process_time(), sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK")])


@contextmanager
def timing(bench: Bench, title: str) -> Iterator[list[float]]:
    """Yield a list for times in milliseconds, and then print their row of the table."""
    times: list[float] = []
    before = cpu_seconds(bench)
    yield times
    window, worker = 1000 * (cpu_seconds(bench) - before) / len(times)
    median, slow = statistics.median(times), np.quantile(times, 0.9)
    print(f"| {title} | {median:.0f} | {slow:.0f} | {1000 / median:.0f} | {window:.0f} + {worker:.0f} |")


def slide(
    bench: Bench, slider: QSlider, step: int, count: int, until: Callable[[], object] | None = None
) -> list[float]:
    """Drag a slider out and back.

    Return the ms from each move to the first frame at which `until` is true.
    """
    start = QPoint(7 + round((slider.width() - 14) * slider.value() / slider.maximum()), slider.height() // 2)
    places = [start + QPoint(step * min(number, count - number), 0) for number in range(1, count)]

    def move(place: QPoint) -> None:
        before = slider.value()
        QTest.mouseMove(slider, place)
        if slider.value() == before:
            raise SystemExit("The handle did not move, so no frame would come.")

    QTest.mousePress(slider, LEFT, pos=start)
    bench.pause(500)
    times = [bench.time_to_frame(partial(move, place), until) for place in places]
    QTest.mouseRelease(slider, LEFT, pos=places[-1])
    return times


def slider(bench: Bench) -> None:
    bench.open(cloud_file(bench, 10_000))
    workspace = bench.window.manager.current
    for name, step in (("noise", 1), ("outlier_share", 2)):
        with timing(bench, f"Slider to refitted picture, 10,000 points: {name.replace('_', ' ')}") as times:
            field = workspace.options.fields[name]
            times += slide(bench, field.slider, step, 30, lambda: not workspace.document.needs_fit)
        bench.window.commands["undo"].trigger()
        bench.wait()
        bench.pause(500)
    with timing(bench, "Scrubbing the EM run, 10,000 points") as times:
        handle = workspace.replay.player.slider
        times += slide(bench, handle, -handle.width() // handle.maximum(), 2 * (handle.maximum() - 2))


def large(bench: Bench) -> list[str]:
    path, window = cloud_file(bench, 5_000_000), bench.window
    with bench.stalls() as loading:
        bench.open(path)
        bench.pause(600)
    with timing(bench, "Orbiting, 5,000,000 points") as times:
        times += bench.drag(QPoint(40, 40), QPoint(6, 1), 60)
    bench.pause(600)
    with bench.stalls() as lassoing:
        window.commands["lasso_to_leave_out"].trigger()
        middle, turns = window.view.rect().center(), np.linspace(0, 2 * np.pi, 100)
        outline = [middle + QPoint(round(90 * np.cos(each)), round(90 * np.sin(each))) for each in turns]
        QTest.mousePress(window.view, LEFT, pos=outline[0])
        for place in outline:
            QTest.mouseMove(window.view, place)
            bench.pause(3)
        QTest.mouseRelease(window.view, LEFT, pos=outline[-1])
        bench.wait()
        bench.pause(600)
    return [f"opening and fitting 5,000,000 points: {loading}", f"a lasso on them and its refit: {lassoing}"]


def playground(bench: Bench) -> None:

    bench.window.commands["Fitting playground"].trigger()
    bench.wait()
    workspace = bench.window.manager.current
    with timing(bench, "Playground slider to new points and two fits, 1,500 points") as times:
        field = workspace.options.fields["outlier_share"]
        times += slide(bench, field.slider, 2, 20, lambda: not workspace.document.needs_fit)
    bench.wait()


def main() -> None:
    parts = {part.__name__: part for part in (slider, large, playground)}
    with running() as bench:
        print("| Step | Median ms | 90% within | A second | CPU ms, window + worker |\n|---|---|---|---|---|")
        stalls = [line for name in sys.argv[1:] or parts for line in parts[name](bench) or ()]
    for line in stalls:
        print(f"Longest stall in {line}")


if __name__ == "__main__":
    main()
