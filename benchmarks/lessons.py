"""Dragging a box in each lesson of Understand GLDL, with an 8K panorama and 1,000 boxes.

xvfb-run -a -s "-screen 0 1280x800x24" python benchmarks/lessons.py
"""

from functools import partial

from panorama_window import drag, report, scattered_boxes, write_panorama
from window_harness import running

from spheroid.core.io.boxes import write_boxes


def main() -> None:
    with running() as bench:
        image, boxes = bench.folder / "room.jpg", bench.folder / "room.json"
        write_panorama(image, None)
        write_boxes(boxes, {image: scattered_boxes()})
        bench.open(image, boxes)
        workspace, view = bench.window.manager.current, bench.window.view
        page = workspace.lessons.page
        workspace.document.select(0)
        workspace.views.fly_to(0, 0)
        bench.pause(800)

        def drag_box(title: str) -> None:
            before = workspace.document.state.boxes
            report(bench, title, drag(view, view.rect().center()))
            assert workspace.document.state.boxes != before
            workspace.history.stack.undo()

        print("| Action | ms | A second | CPU ms | Longest stall |\n|---|--:|--:|--:|---|")
        drag_box("Drag a box, with no lesson")
        report(bench, "Turn to the lessons", [bench.window.commands["understand_gldl"].trigger])
        for lesson, tab in page.tabs.items():
            report(bench, f"Turn to {lesson}", [tab.click])
            bench.wait()
            drag_box(f"Drag a box in {lesson}")
            bench.wait()
            if player := {"Gaussian": page.gaussian_player, "Descent": page.descent_player}.get(lesson):
                player.pause()
                frames = [partial(player.slider.setValue, frame) for frame in range(0, 61, 2)]
                report(bench, f"Step through {lesson}", frames)
                workspace.views.fly_to(0, 0)
                bench.pause(800)
        report(bench, "Turn to training", [bench.window.commands["train_detector"].trigger])


if __name__ == "__main__":
    main()
