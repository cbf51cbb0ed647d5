"""Understand GLDL: keeps the chosen lesson in step with the boxes of a panorama."""

from collections.abc import Callable, Hashable
from dataclasses import replace
from functools import partial
from typing import Any, Generic, TypeVar

import numpy as np
from PyQt6.QtCore import QTimer

from spheroid.core.errors import InputError
from spheroid.core.records.boxes import Box
from spheroid.gui.jobs.worker import Job
from spheroid.gui.model.exports import Animation, Chart, Export
from spheroid.gui.model.plot import Range
from spheroid.gui.panorama.document import PanoramaDocument
from spheroid.gui.panorama.document.state import PanoramaState
from spheroid.gui.panorama.lessons.document import anchors, descent, gaussian, losses
from spheroid.gui.panorama.lessons.document.pairing import Pair, near_miss, paired
from spheroid.gui.panorama.lessons.document.slide import Frames, Slide, on_photograph
from spheroid.gui.panorama.lessons.panel import LessonsPage
from spheroid.gui.panorama.lessons.tasks import compute
from spheroid.gui.panorama.panels.box_editor import Editor
from spheroid.gui.panorama.scene.box_figures import CROWD
from spheroid.gui.shell.history import History
from spheroid.gui.shell.workspace import Shell
from spheroid.gui.widgets.chart import ChartView

T = TypeVar("T")

_CHART_LAG_MS = 200
_STEEPEST = 65.0
"""The camera follows the Gaussian, but sees a pole from aside."""


class _Answer(Generic[T]):
    """What the worker made of the latest question, and never of an earlier one."""

    def __init__(self, shell: Shell, work: Callable[..., T], arrived: Callable[[], object]) -> None:
        self._shell, self._work, self._arrived = shell, work, arrived
        self._question: tuple[Hashable, ...] | None = None
        self._answer: T | None = None

    def to(self, *question: Hashable) -> T | None:
        if question != self._question:
            self._question, self._answer = question, None
            task = partial(compute, partial(self._work, *question))
            self._shell.worker.submit(Job("", task, self._take, self._shell.banner.show_error, channel=self))
        return self._answer

    def withdraw(self) -> None:
        self._shell.worker.withdraw(self)

    def _take(self, answer: T) -> None:
        self._answer = answer
        self._arrived()


class Lessons:
    def __init__(
        self,
        document: PanoramaDocument,
        shell: Shell,
        history: History[PanoramaState],
        editor: Editor,
    ) -> None:
        self._document, self._shell, self._history = document, shell, history
        self._editor = editor
        self.page, self.chart = page, chart = LessonsPage(), ChartView()
        self.slide: Slide | None = None
        """None while the page is hidden."""
        self.pair: Pair | None = None
        self._held_ends: Range | None = None
        self._shown_for: object = None
        self._lag = QTimer(chart)
        self._lag.setSingleShot(True)
        self._lag.timeout.connect(self._show_chart)
        self._descent = _Answer(shell, descent.run_descent, self._play_descent)
        self._counts = _Answer(shell, anchors.count_by_size, self._draw)

        page.placing.set_last(gaussian.MOVED)
        page.descending.set_last(descent.STEPS)
        page.chosen.connect(self.refresh)
        page.placing.moved.connect(self._follow_gaussian)
        page.descending.moved.connect(self._draw)
        for button, frame in zip(page.stages, (0, gaussian.TURNED, gaussian.MOVED), strict=True):
            button.clicked.connect(lambda _, frame=frame: page.placing.play(frame))
        page.swap.clicked.connect(self._swap)
        page.add.clicked.connect(self._add_prediction)
        for part, form in (("gldl", page.gldl), ("sweep", page.sweep)):
            form.edited.connect(partial(self._set_option, part))
            form.dragging.connect(history.set_dragging)
        chart.prepare(4)
        chart.picked.connect(self._scrub)
        chart.dragging.connect(self._hold_ends)

    @property
    def _box(self) -> Box | None:
        return next(reversed(self._document.state.chosen), None)

    def refresh(self) -> None:
        state, page = self._document.state, self.page
        if self.slide is None and state.boxes and not state.selection:  # The page has just been turned to.
            self._document.select(0)
            return
        if page.lesson in ("Losses", "Descent"):
            self.pair = paired(self.pair, state.boxes, state.selection)
            if len(state.selection) == 2:  # Or a drag would move both, and nothing would change.
                self._document.select(state.selection[0])
                return
        if self._document.is_held and page.descending.is_playing:
            page.descending.pause()  # It has nothing to show until the box is let go.
        page.gldl.show_options(state.lab.gldl)
        page.sweep.show_options(state.lab.sweep)
        page.swap.setEnabled(self.pair is not None)
        page.add.setEnabled(self._box is not None)
        subject = page.lesson, self._box, self.pair, state.lab, self._document.is_held
        if self.slide is None or subject != self._shown_for:
            self._shown_for = subject
            self._draw()

    def hide(self) -> None:
        if self.slide:
            self.slide = self.pair = None
            self._document.show_figures([])

    def close(self) -> None:
        self._lag.stop()
        self._descent.withdraw()
        self._counts.withdraw()

    def exports(self) -> list[Export]:
        if not (self.slide and self.slide.readings):
            return []
        chart, lesson = self.slide.chart, self.page.lesson
        if lesson == "Losses" and self.pair:
            return [losses.with_globe(chart, *self.pair)]
        if lesson == "Gaussian" and self._box:
            return [chart, _animation(chart, partial(gaussian.gaussian_slide, self._box), gaussian.MOVED)]
        if lesson == "Descent" and (run := self._run()):
            return [chart, _animation(chart, partial(descent.descent_slide, run), descent.STEPS)]
        return [chart]

    def _draw(self) -> None:
        if self._document.state.is_in_lesson:
            if self.page.placing.is_playing or self.page.descending.is_playing:
                self._shell.view.lower_detail()
            self.slide = self._slide()
            self.page.show_slide(self.slide)
            if not self._chart_may_lag():
                self._show_chart()
            elif not self._lag.isActive():
                self._lag.start(_CHART_LAG_MS)
            self._document.show_figures(on_photograph(self.slide.figures))

    def _chart_may_lag(self) -> bool:
        """A dragged box comes first. The losses' plots are its purpose, and wait only among many boxes."""
        is_crowded = len(self._document.state.boxes) > CROWD and not self._held_ends
        return self._document.is_held and (self.page.lesson != "Losses" or is_crowded)

    def _show_chart(self) -> None:
        self._lag.stop()
        if self.slide:
            self.chart.show_chart(self.slide.chart)

    def _slide(self) -> Slide:
        page, box, lab = self.page, self._box, self._document.state.lab
        match page.lesson:
            case "Gaussian" if box:
                return gaussian.gaussian_slide(box, page.placing.frame)
            case "Anchors" if box:  # The loss's tau is no reason to count again.
                return anchors.anchors_slide(box, lab.gldl, self._counts.to(replace(lab.gldl, tau=1)))
            case "Losses" if self.pair:
                return losses.losses_slide(*self.pair, lab, self._held_ends)
            case "Descent" if self.pair:
                run = self._run()
                return (
                    descent.descent_slide(run, page.descending.frame) if run else descent.waiting(*self.pair)
                )
        hint = (
            "It takes two boxes. Draw another, or press Add a Prediction." if box else "Select or draw a box."
        )
        return Slide(lambda: Chart("", [], hint), remark=hint)

    def _run(self) -> descent.Descent | None:
        if self.pair is None or self._document.is_held:
            return None
        return self._descent.to(*self.pair, self._document.state.lab.gldl)

    def _play_descent(self) -> None:
        if self.slide and self.page.lesson == "Descent":
            self.page.descending.slider.setValue(0)
            self.page.descending.play()
            self._draw()

    def _follow_gaussian(self, frame: int) -> None:
        if box := self._box:
            placed = gaussian.placed_box(box, frame)
            elevation = min(max(placed.lat, -_STEEPEST), _STEEPEST)
            self._document.set_camera(replace(self._document.gaze, azimuth=placed.lon, elevation=elevation))
        self._draw()

    def _set_option(self, part: str, name: str, value: Any) -> None:
        state, banner = self._document.state, self._shell.banner
        banner.dismiss()
        try:
            lab = replace(state.lab, **{part: replace(getattr(state.lab, part), **{name: value})})
        except InputError as error:
            banner.show_error(str(error))
        else:
            label = getattr(self.page, part).fields[name].accessibleName()
            self._history.change(f"Change {label}", replace(state, lab=lab))
        self.refresh()

    def _swap(self) -> None:
        if self.pair:
            self.pair = Pair(self.pair.target, self.pair.predicted)
            self._document.select(self._document.state.boxes.index(self.pair.predicted))
            self.refresh()

    def _add_prediction(self) -> None:
        if self.slide and (box := self._box):
            self.pair = Pair(near_miss(box), box)
            if not self._editor.add("Add", self.pair.predicted):
                self.pair = None
                self.refresh()

    def _hold_ends(self, is_dragging: bool) -> None:
        """The plots must not stretch under the pointer that drags in them."""
        is_held = is_dragging and self.slide and self.slide.readings and self.page.lesson == "Losses"
        self._held_ends = self.chart.views[0].plot.x_range if is_held else None
        self._history.set_dragging(is_dragging)

    def _scrub(self, x: float) -> None:
        if self.page.lesson == "Descent":
            self.page.descending.pause()
            self.page.descending.slider.setValue(round(x))
        elif self.pair and self._held_ends:
            index = self._document.state.boxes.index(self.pair.predicted)
            self._document.select(index)
            state = self._document.state
            box = losses.with_value(self.pair.predicted, state.lab.sweep, float(np.clip(x, *self._held_ends)))
            self._history.change("Change Box", state.with_changed({index: box}))


def _animation(chart: Chart, slide_at: Callable[[int], Slide], last: int) -> Animation:
    frames = partial(Frames, slide_at, range(last + 1))
    return Animation(f"{chart.title}, animated", frames, 0.08, chart.aspect)
