"""Regenerates docs/images from the built-in examples and generated input.

xvfb-run -a -s "-screen 0 1600x1000x24" .venv/bin/python scripts/screenshots.py [NAME ...]
"""

import sys
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import Image
from PyQt6.QtCore import QTimer
from PyQt6.QtWidgets import QApplication, QWidget

from spheroid.core.fitting.synthetic import sample_surface
from spheroid.core.records.shapes import Cylinder, Plane
from spheroid.gui.widgets import theme
from spheroid.resources.lake_generator import generate_panorama

ROOT = Path(__file__).parents[1]
sys.path.append(str(ROOT / "benchmarks"))

import scene_clouds  # noqa: E402
from window_harness import Bench, running  # noqa: E402


def do(bench: Bench, command: str) -> None:
    """Run a command, and wait for its effects."""
    bench.window.commands[command].trigger()
    wait_until_still(bench)


def wait_until_still(bench: Bench) -> None:
    """Wait for debounced jobs to run, and for the camera to stop."""
    for _ in range(2):
        bench.wait()
        bench.pause(600)


def grab(bench: Bench, widget: QWidget | None = None) -> Image.Image:
    wait_until_still(bench)
    return Image.fromqpixmap((widget or bench.window).grab())


def point_cloud(bench: Bench) -> Image.Image:
    do(bench, "Example ellipsoid")
    return grab(bench)


def workbench(bench: Bench) -> Image.Image:
    """A block with a boss, in millimetres."""
    rng, axes, sides = np.random.default_rng(0), np.eye(3), np.array([120.0, 80, 24])
    faces = [
        Plane(side * sides * axes[axis] / 2, axes[axis], np.delete(axes, axis, 0), np.delete(sides, axis))
        for axis in range(3)
        for side in (1, -1)
    ]
    block = np.vstack([sample_surface(face, round(4 * face.size.prod()), rng) for face in faces])
    block = block[(np.hypot(block[:, 0] - 20, block[:, 1]) > 22) | (block[:, 2] < 11)]
    boss = sample_surface(Cylinder(np.array([20, 0, 27.0]), axes[2], 22, 30), 17_000, rng)
    top = sample_surface(Plane(np.array([20, 0, 42.0]), axes[2], axes[:2], np.full(2, 44)), 8000, rng)
    points = np.vstack([block, boss, top[np.hypot(top[:, 0] - 20, top[:, 1]) < 22]])
    np.save(path := bench.folder / "bracket.npy", points + rng.normal(0, 0.05, points.shape))
    bench.open(path)
    workspace = bench.window.manager.current
    workspace.measuring.set_unit("mm")
    workspace.set_option("display", "key", False)
    do(bench, "measure_all")
    workspace.document.select(*[i for i, each in enumerate(workspace.document.listed) if "Cyl" in each.title])
    return grab(bench)


def room(bench: Bench) -> Image.Image:
    np.save(path := bench.folder / "room.npy", scene_clouds.room(2_000_000, 0)[0])
    bench.open(path)
    workspace = bench.window.manager.current
    workspace.history.change("Set the Unit", replace(workspace.document.state, unit="m"))
    do(bench, "toggle_box")
    do(bench, "fit_to_view")
    workspace.document.select(
        *[i for i, fit in enumerate(workspace.document.result) if fit.shape.name == "sphere"][:2]
    )
    do(bench, "keep_measurements")
    workspace.document.select()
    return grab(bench)


def solid(bench: Bench) -> Image.Image:
    do(bench, "Example solid figure")
    return grab(bench)


def playground(bench: Bench) -> Image.Image:
    theme.choose("dark")
    do(bench, "Fitting playground")
    return grab(bench)


def calibration(bench: Bench) -> Image.Image:
    do(bench, "Example sensor log")
    return grab(bench)


def panorama(bench: Bench) -> Image.Image:
    do(bench, "Example lake")
    bench.window.manager.current.document.select(0)
    return grab(bench)


def lesson(bench: Bench) -> Image.Image:
    theme.choose("dark")
    panorama(bench)
    do(bench, "understand_gldl")
    page = bench.window.manager.current.lessons.page
    page.tabs["Losses"].click()
    page.add.click()
    return grab(bench)


def export(bench: Bench) -> Image.Image:
    do(bench, "Example ellipsoid")
    pictures = []

    def take() -> None:
        dialog = QApplication.activeModalWidget()
        pictures.append(grab(bench, dialog))
        dialog.reject()

    QTimer.singleShot(500, take)
    do(bench, "export_picture")
    return pictures[0]


def generated(bench: Bench) -> Image.Image:
    width, height, gap = 420, 210, 6
    sheet = Image.new("RGB", (3 * width + 2 * gap, 2 * height + gap), "white")
    for number in range(6):
        pixels, _ = generate_panorama(0, number, width)
        sheet.paste(Image.fromarray(pixels), (number % 3 * (width + gap), number // 3 * (height + gap)))
    return sheet


PICTURES: dict[str, Callable[[Bench], Image.Image]] = {
    take.__name__.replace("_", "-"): take
    for take in (
        point_cloud,
        workbench,
        solid,
        room,
        playground,
        calibration,
        panorama,
        lesson,
        export,
        generated,
    )
}


def main() -> None:
    with running() as bench:
        for name in sys.argv[1:] or PICTURES:
            bench.window.manager.remove_all()
            theme.choose("light")
            picture = PICTURES[name](bench).convert("RGB")
            picture.save(ROOT / "docs" / "images" / f"{name}.png", optimize=True)


if __name__ == "__main__":
    main()
