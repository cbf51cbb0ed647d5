"""The Point cloud workspace as a workbench: whole jobs, a click, a slider, a long table and reopening.

xvfb-run -a -s "-screen 0 1280x800x24" python benchmarks/workbench.py [jobs] [clicks] [slider] [table]
"""

import os
import sys
import time
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import workbench_jobs
from cloud_window import slide, timing
from PyQt6.QtCore import QPoint, Qt
from PyQt6.QtTest import QTest
from PyQt6.QtWidgets import QApplication
from scene_clouds import SURVEY_ORIGIN, pile, room
from window_harness import Bench, running
from workbench_jobs import LEFT, PLAIN, Hands

DATA = Path(os.environ.get("SPHEROID_TEST_DATA", Path(__file__).parents[2] / "shared" / "data"))
HEADER = "\n| Step | Median ms | 90% within | A second | CPU ms, window + worker |\n|---|---|---|---|---|"


def room_file(bench: Bench) -> Path:
    if not (path := bench.folder / "room.npy").exists():
        np.save(path, room(2e6, 0)[0])
    return path


def jobs(bench: Bench) -> None:
    scans = {name: DATA / "clouds" / f"ycb_{name}.ply" for name in ("can", "box", "mug")}
    scans |= {"pebbles": DATA / "faults" / "scenes" / "pebbles80.ply", "room": room_file(bench)}
    print("| Job | Actions | Seconds | Shapes | Kept |\n|---|---|---|---|---|")
    for name, scan in scans.items():
        if scan.exists():
            hands, started = Hands(bench.window, bench.wait), time.perf_counter()
            getattr(workbench_jobs, name)(hands, scan, bench.folder / f"{name}.html")
            seconds, document = time.perf_counter() - started, hands.workspace.document
            kept = "; ".join(f"{each.title} {each.text(document.unit)}" for each in hands.kept())
            print(f"| {name} | {hands.actions} | {seconds:.1f} | {len(document.listed)} | {kept} |")
            bench.window.manager.remove_all()


def clicks(bench: Bench) -> None:
    """Delete shapes of the room and click them back; then drag the noise, and reopen its project."""
    bench.open(room_file(bench))
    hands = Hands(bench.window, bench.wait)
    workspace, view = hands.workspace, bench.window.view
    document = workspace.document

    def click_back(title: str, index: int) -> None:
        pixel = hands.pixel_on(index)
        count, kind = len(document.listed), document.listed[index].fit.shape.name
        with timing(bench, f"Click to shape, 2,000,000 points: {title}") as times:
            for _ in range(5):
                document.select(index)
                hands.press("Del")
                QTest.mouseMove(view, pixel + QPoint(1, 0))
                QTest.mouseMove(view, pixel)
                bench.wait()
                bench.pause(700)
                click = partial(QTest.mouseClick, view, LEFT, PLAIN, pixel)
                times.append(bench.time_to_frame(click, lambda: len(document.listed) == count))
                assert document.fit.shape.name == kind
                bench.wait()
                hands.press("Ctrl+Z")
                hands.press("Ctrl+Z")

    hands.press("Z")
    planes = [index for index, each in enumerate(document.listed) if each.fit.shape.name == "plane"]
    click_back(
        "the ceiling", max(planes, key=lambda index: (document.result[index].shape.center - SURVEY_ORIGIN)[2])
    )
    document.select(*planes)
    hands.press("V")
    target = next(index for index, each in enumerate(document.listed) if each.fit.shape.name == "sphere")
    document.select(target)
    hands.press("Shift+V")
    focus = view.scene.transform.apply(document.fit.shape.center)
    document.set_camera(replace(view.scene.camera(view.extent), focus=tuple(focus), distance=1.5))
    click_back("a target", target)

    hands.press("Ctrl+Shift+V")
    hands.tool("save_project", bench.folder / "room.spheroid")
    bench.window.manager.remove_all()
    with timing(bench, "Reopening the room's project") as times:
        times.append(bench.time_to_frame(partial(bench.window.opener.open, [bench.folder / "room.spheroid"])))
    bench.window.manager.remove_all()


def slider(bench: Bench) -> None:
    np.save(path := bench.folder / "pile.npy", pile(20, 0, points_each=2500)[0])
    bench.open(path)
    workspace = bench.window.manager.current
    document, shown = workspace.document, []

    def is_new() -> bool:
        is_changed = document.result not in shown
        shown[:] = [document.result]
        return is_changed

    for name, step in (("noise", 1), ("outlier_share", 2)):
        is_new()
        title = (
            f"Slider to new picture, {len(document.listed)} shapes in 55,000 points: {name.replace('_', ' ')}"
        )
        with timing(bench, title) as times:
            times += slide(bench, workspace.options.fields[name].slider, step, 20, is_new)
        bench.wait()
    bench.window.manager.remove_all()


def table(bench: Bench) -> None:
    rng = np.random.default_rng(0)
    centres = 3.0 * np.column_stack(np.unravel_index(np.arange(1000), (10, 10, 10)))
    directions = rng.normal(size=(1000, 300, 3))
    radii = rng.uniform(0.7, 1.2, (1000, 1, 1)) + rng.normal(0, 0.005, (1000, 300, 1))
    balls = centres[:, None] + radii * directions / np.linalg.norm(directions, axis=2, keepdims=True)
    np.save(path := bench.folder / "balls.npy", balls.reshape(-1, 3))
    bench.open(path)
    hands = Hands(bench.window, bench.wait)
    shapes, count = hands.workspace.shapes, len(hands.workspace.document.listed)
    header = shapes.table.header
    steps = {
        "sorting by diameter": partial(
            QTest.mouseClick, header.viewport(), LEFT, pos=QPoint(header.sectionViewportPosition(2) + 20, 8)
        ),
        "a letter in the filter": partial(QTest.keyClicks, shapes.filter, "s"),
        "selecting all": partial(hands.press, "Ctrl+A"),
        "keeping all": partial(hands.press, "K"),
    }
    for title, step in steps.items():
        bench.pause(700)
        with timing(bench, f"Table of {count:,} shapes: {title}") as times:
            started = time.perf_counter()
            step()
            shapes.table.viewport().repaint()
            times.append(1000 * (time.perf_counter() - started))


def main() -> None:
    parts = {part.__name__: part for part in (jobs, clicks, slider, table)}
    QApplication.setAttribute(Qt.ApplicationAttribute.AA_DontUseNativeDialogs)
    with running() as bench:
        for name in sys.argv[1:] or parts:
            if name != "jobs":
                print(HEADER)
            parts[name](bench)


if __name__ == "__main__":
    main()
