"""The Panorama workspace with an 8K panorama and 1,000 boxes: opening, dragging, and moving a threshold.

    xvfb-run -a -s "-screen 0 1280x800x24" python benchmarks/panorama_window.py [PHOTO]

With a panorama PHOTO, that is enlarged to 8K. Otherwise the example is, with grain, to be as slow to read.
Each row gives the time on the clock, and the CPU time of all the window's threads.
"""

import sys
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from statistics import median

import numpy as np
from PIL import Image
from PyQt6.QtCore import QPoint, Qt
from PyQt6.QtTest import QTest
from PyQt6.QtWidgets import QApplication, QWidget
from window_harness import Bench, running

from spheroid.core.records.boxes import Box

BOXES = 1000
LEFT = Qt.MouseButton.LeftButton


def write_panorama(path: Path, photo: str | None) -> None:
    from spheroid.resources.example_panorama import example_panorama

    image = Image.open(photo).convert("RGB") if photo else Image.fromarray(example_panorama())
    pixels = np.asarray(image.resize((8192, 4096), Image.Resampling.BILINEAR)).clip(0, 243)
    grain = np.random.default_rng(0).integers(0, 12, (4096, 8192, 1), dtype=np.uint8)
    Image.fromarray(pixels + grain).save(path, quality=92)


def scattered_boxes() -> list[Box]:
    """Evenly over the sphere, in 10 classes. The first faces the camera."""
    random = np.random.default_rng(0)
    lon, lat = random.uniform(-180, 180, BOXES), np.degrees(np.arcsin(random.uniform(-1, 1, BOXES)))
    sizes, roll = random.uniform(3, 14, (BOXES, 2)), random.uniform(-30, 30, BOXES)
    rows = np.column_stack([lon, lat, sizes, roll]).tolist()
    boxes = [Box(*row, label=f"class {n % 10}", score=1 - n / BOXES / 2) for n, row in enumerate(rows)]
    return [Box(0, 0, 30, 24, label="class 0"), *boxes[1:]]


def report(bench: Bench, title: str, acts: list[Callable[[], object]]) -> None:
    """Each act is timed until the window has drawn all that it changed."""
    wall, cpu = [], []
    with bench.stalls() as stalls:
        for act in acts:
            started = time.perf_counter(), time.process_time()
            act()
            for _ in range(2):  # A repaint may ask for another.
                QApplication.processEvents()
            wall.append(1000 * (time.perf_counter() - started[0]))
            cpu.append(1000 * (time.process_time() - started[1]))
        bench.pause(600)  # The fine frame that follows counts as a stall too.
    rate = f"{1000 / median(wall):.0f}" if len(acts) > 10 else ""
    print(f"| {title} | {median(wall):.0f} | {rate} | {median(cpu):.0f} | {stalls} |", flush=True)


def drag(widget: QWidget, start: QPoint, button: Qt.MouseButton = LEFT) -> list[Callable[[], object]]:
    places = [start + QPoint(2 * step, step) for step in range(3, 33)]
    return [
        partial(QTest.mousePress, widget, button, pos=start),
        *(partial(QTest.mouseMove, widget, place) for place in places),
        partial(QTest.mouseRelease, widget, button, pos=places[-1]),
    ]


def main() -> None:
    with running() as bench:
        from spheroid.gui.model.camera import Camera

        window, path = bench.window, bench.folder / "8k.jpg"
        write_panorama(path, next(iter(sys.argv[1:]), None))
        with bench.stalls() as stalls:
            opened = bench.time_to_frame(
                lambda: window.opener.open([path]), lambda: window.manager.current.document.name == path.name
            )
            bench.pause(600)
        size = path.stat().st_size / 1e6
        print(f"An 8K JPEG of {size:.0f} MB is on screen after {opened:.0f} ms. Longest stall: {stalls}\n")
        print("| Action | ms | Frames a second | CPU ms | Longest stall |\n|---|---|---|---|---|")

        workspace = window.manager.current
        document = workspace.document
        loaded = replace(document.state.with_imported({0: scattered_boxes()}), selection=(0,))
        for view in ("globe", "inside", "flat"):
            document.state, document.camera = loaded, Camera()
            report(bench, f"Switch to the {view} view", [window.commands[f"view_{view}"].trigger])
            widget = workspace.views.flat if view == "flat" else window.view
            middle = widget.rect().center()
            report(bench, f"Drag a box, {view}", drag(widget, middle))
            document.state = loaded
            report(bench, f"Look around, {view}", drag(widget, middle, Qt.MouseButton.RightButton))
            workspace.show_page("Detect")
            bench.pause(300)
            slider = workspace.options.fields["min_score"].slider
            steps = [partial(slider.setValue, position) for position in range(51, 61)]
            report(bench, f"Change the lowest score, {view}", steps)
            workspace.show_page("Edit")
            workspace.reset_view()
        document.state, document.camera = loaded, Camera()
        window.commands["view_inside"].trigger()
        bench.pause(300)
        report(
            bench,
            "Drag a box on the small flat view",
            drag(workspace.views.flat, workspace.views.flat.rect().center()),
        )
        report(
            bench,
            "Zoom in to full detail",
            [window.commands["zoom_in"].trigger] * 7
            + [lambda: bench.wait(lambda: workspace.images.reader.is_idle)],
        )
        report(bench, "Look around, zoomed in", drag(window.view, QPoint(60, 60), Qt.MouseButton.RightButton))


if __name__ == "__main__":
    main()
