"""Start-up time, stalls and memory of the window, as a Markdown table. Run it on a quiet machine.

xvfb-run -a -s "-screen 0 1280x800x24" python benchmarks/window.py
"""

import argparse
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from PIL import Image
from window_harness import Bench, running

Row = tuple[str, str, str]


def write_cloud(path: Path, count: int) -> Path:
    """Write `count` points of an ellipsoid with 30% outliers, and return `path`."""
    random = np.random.default_rng(0)
    points = random.normal(size=(count, 3))
    points *= (3, 2, 1) / np.linalg.norm(points, axis=1, keepdims=True)
    points += random.normal(0, 0.02, points.shape)
    points[: count * 3 // 10] = random.uniform(-4, 4, (count * 3 // 10, 3))
    np.save(path, points)
    return path


def report_start() -> None:
    """Print the times of the window's first frame and of the fitted example, and the longest stall."""
    import spheroid.main  # noqa: F401  # The command line is part of starting.

    with running(wait_until_idle=False) as bench:
        bench.wait(lambda: bench.window.windowHandle().isExposed())
        bench.pause(0)
        print(time.time())
        with bench.stalls() as stalls:
            bench.wait()
            bench.time_to_frame(bench.window.view.repaint_scene)
            print(time.time())
            bench.pause(2000)
        print(max(stalls.wall))


def start_up(runs: int) -> Iterator[Row]:
    results = []
    for _ in range(runs):
        started = time.time()
        lines = subprocess.check_output([sys.executable, __file__, "--report-start"], text=True).split()
        results.append([float(lines[0]) - started, float(lines[1]) - started, float(lines[2])])
    window, example, stall = map(statistics.median, zip(*results, strict=True))
    yield "Window up", f"{window:.2f} s", "2.5 s"
    yield "Example fitted and drawn", f"{example:.2f} s", ""
    yield "Longest stall from the window's first frame until 2 s after that", f"{stall:.0f} ms", ""


def stalls(bench: Bench, folder: Path) -> Iterator[Row]:
    from spheroid.gui.export import tasks as picture_tasks
    from spheroid.gui.export.document import ExportRequest
    from spheroid.gui.shell.projects.file import write_project

    window = bench.window
    small, large = (write_cloud(folder / f"{count}.npy", count) for count in (10_000, 5_000_000))
    noise = np.random.default_rng(0).integers(0, 256, (256, 512, 3), dtype=np.uint8)
    Image.fromarray(noise).resize((8192, 4096)).save(folder / "room.jpg")

    def export() -> None:
        request, path = (
            ExportRequest(window.manager.current.document.snapshot(), (7680, 4320)),
            folder / "8K.png",
        )
        window.shell.save_in_background(
            path, partial(picture_tasks.save, request, path), window.render_worker
        )

    def reopen() -> None:
        write_project(folder / "all.spheroid", window.project.contents())
        window.manager.remove_all()
        window.opener.open([folder / "all.spheroid"])

    steps: dict[str, Callable[[], object]] = {
        "opening and fitting 10,000 points": lambda: window.opener.open([small]),
        "opening and fitting 5 million points": lambda: window.opener.open([large]),
        "opening and calibrating a sensor log": window.commands["Example sensor log"].trigger,
        "opening an 8K panorama": lambda: window.opener.open([folder / "room.jpg"]),
        "exporting it at 8K": export,
        "saving and reopening them all as a project": reopen,
    }
    for title, act in steps.items():
        with bench.stalls() as found:
            act()
            bench.wait()
            bench.pause(600)
        yield f"Longest stall, {title}", str(found), "150 ms"
    window.manager.remove_all()


def memory(bench: Bench, folder: Path, rounds: int) -> Iterator[Row]:
    cloud, sizes = write_cloud(folder / "round.npy", 50_000), []
    for _ in range(rounds):
        bench.open(cloud)
        bench.wait(lambda: bench.window.manager.current.replay.plots)
        bench.pause(100)
        bench.window.commands["close_file"].trigger()
        bench.wait()
        bench.pause(400)
        sizes.append(bench.megabytes())
    for name, series in zip(("window", "worker"), np.transpose(sizes), strict=True):
        # Single rounds differ by 30 MB, in what malloc and software OpenGL keep for reuse.
        fifths = ", ".join(f"{np.median(part):.0f}" for part in np.array_split(series, 5))
        slope = np.polyfit(range(rounds // 2, rounds), series[rounds // 2 :], 1)[0]
        title = (
            f"Memory of the {name} in each fifth of {rounds} rounds of open, fit and close (50,000 points)"
        )
        yield title, f"{fifths} MB ({slope:+.2f} MB a round in the second half)", "flat"


def main() -> None:
    parts = ["start", "stalls", "memory"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=parts, nargs="+", default=parts)
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--rounds", type=int, default=150)
    parser.add_argument("--report-start", action="store_true", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.report_start:
        return report_start()

    def show(part: str, rows: Iterator[Row]) -> None:
        for row in rows if part in arguments.only else ():
            print(f"| {' | '.join(row)} |", flush=True)

    print("| Measure | Result | Target |\n|---|---|---|")
    show("start", start_up(arguments.runs))
    with TemporaryDirectory() as folder, running() as bench:
        show("stalls", stalls(bench, Path(folder)))
        show("memory", memory(bench, Path(folder), arguments.rounds))
    return None


if __name__ == "__main__":
    main()
