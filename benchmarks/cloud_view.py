"""Frame rates of a cloud's view: 500 shapes, a clipped room of 2 million points, and a mesh with solids.

xvfb-run -a -s "-screen 0 1280x800x24" python benchmarks/cloud_view.py [pile] [room] [solids]
"""

import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import scene_clouds
import trimesh
from cloud_window import timing
from PyQt6.QtCore import QPoint
from window_harness import Bench, running

from spheroid.core.fitting import FitOptions
from spheroid.gui.cloud.scene.handles import handles


def open_and_fit(bench: Bench, path: Path, options: FitOptions) -> int:
    """Open a file, fit it with these options in place of the automatic ones, and count the shapes."""
    bench.window.opener.open([path])
    bench.wait(lambda: bench.window.manager.current.document.source.path == path)
    workspace = bench.window.manager.current
    workspace.history.change("Set the Options", replace(workspace.document.state, options=options))
    bench.wait()
    return len(workspace.document.result)


def orbit(bench: Bench, title: str) -> None:
    bench.pause(800)
    bench.drag(QPoint(20, 20), QPoint(6, 1), 3)  # The first frames compile shaders.
    with timing(bench, f"Orbiting {title}") as times:
        times += bench.drag(QPoint(20, 20), QPoint(6, 1), 30)


def pile(bench: Bench) -> None:
    np.save(path := bench.folder / "pile.npy", scene_clouds.pile(500, 0, points_each=300)[0])
    count = open_and_fit(bench, path, FitOptions("ellipsoid", "all"))
    workspace = bench.window.manager.current
    orbit(bench, f"{count} shapes")
    workspace.document.select(0, 1)
    orbit(bench, f"{count} shapes, two of them selected")
    workspace.document.select()
    workspace.set_option("display", "points", False)
    orbit(bench, f"{count} shapes without their points")


def room(bench: Bench) -> None:
    np.save(path := bench.folder / "room.npy", scene_clouds.room(2_000_000, 0)[0])
    open_and_fit(bench, path, FitOptions("auto", "all"))
    bench.window.commands["toggle_box"].trigger()
    orbit(bench, "a clipped room")
    scene, size = bench.window.view.scene, bench.window.view.extent
    camera = scene.camera(size)
    top = handles(scene.document.state.display.clipping, scene.transform, camera, size)[2]
    x, y = camera.project(top.place[None], size)[0]
    with timing(bench, "Dragging the room's clipping box") as times:
        times += bench.drag(QPoint(round(x), round(size[1] - y)), QPoint(0, 2), 30)


def solids(bench: Bench) -> None:
    trimesh.creation.torus(1, 0.35, 128, 64).export(path := bench.folder / "ring.obj")
    count = open_and_fit(bench, path, FitOptions(count=16, method="solid"))
    orbit(bench, f"{count} solids in a mesh of 16,384 triangles")


def main() -> None:
    parts = {part.__name__: part for part in (pile, room, solids)}
    with running() as bench:
        print("| Step | Median ms | 90% within | A second | CPU ms, window + worker |\n|---|---|---|---|---|")
        for name in sys.argv[1:] or parts:
            parts[name](bench)


if __name__ == "__main__":
    main()
