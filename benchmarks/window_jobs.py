"""How a user does each feature in the window, from asking for a file to seeing the result."""

import resource
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from measuring import peak_megabytes

if TYPE_CHECKING:
    from window_harness import Bench

Step = Callable[["Bench", Any], float | None]
"""Acts on a workspace. If it ran a process of its own, it returns that one's peak megabytes."""


def in_window(name: str, *steps: Step) -> Callable[["Bench"], float]:
    """Opens a file, and does each of the steps."""

    def job(bench: "Bench") -> float:
        bench.window.opener.open([Path(name).absolute()])
        bench.wait()
        megabytes = 0.0
        for step in steps:
            megabytes += step(bench, bench.window.manager.current) or 0
            bench.wait()
        bench.time_to_frame(bench.window.view.repaint_scene)
        return megabytes

    return job


def setting(**options: object) -> Step:
    def step(_: "Bench", workspace: Any) -> None:
        state = workspace.document.state
        workspace.history.change("Options", replace(state, options=replace(state.options, **options)))

    return step


def detect(_: "Bench", workspace: Any) -> None:
    workspace.detect()


def compare_with_truth(bench: "Bench", workspace: Any) -> None:
    from spheroid.gui.widgets import dialogs

    dialogs.ask_to_open = lambda *_: [Path("truth.json").absolute()]
    workspace.open_truth()
    bench.wait(lambda: workspace.evaluation.result)


def export_as_pandora(bench: "Bench", workspace: Any) -> None:
    from spheroid.gui.widgets import dialogs

    def choose(dialog: Any) -> bool:
        dialog.choices.setCurrentIndex(dialog.choices.findData("pandora"))
        return True

    target = Path("exported.json").absolute()
    dialogs.run, dialogs.ask_to_save = choose, lambda *_: target
    workspace.box_files.export_boxes()
    bench.wait(target.exists)


def training(**options: object) -> Step:
    def step(bench: "Bench", workspace: Any) -> float:
        workspace.show_page("Train")
        page, trainer = workspace.training.page, workspace.training.trainer
        page.folder.edited.emit("window-model")
        for name, value in options.items():
            page.options.edited.emit(name, value)
        bench.wait(page.train.isEnabled)
        page.train.click()
        bench.wait(lambda: trainer.run and not trainer.is_running)
        if not trainer.run.summary:
            raise SystemExit(trainer.run.failure)
        return peak_megabytes(resource.getrusage(resource.RUSAGE_CHILDREN))

    return step
