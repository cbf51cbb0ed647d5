"""Understand GLDL: keeps the selected lesson up to date with the copies of a panorama's boxes."""

from collections.abc import Callable, Hashable
from dataclasses import replace
from functools import partial
from typing import Any, Generic, TypeVar

import numpy as np

from spheroid.core.errors import InputError
from spheroid.core.records.boxes import Box
from spheroid.gui.jobs.timers import single_shot_timer
from spheroid.gui.model.exports import Animation, Chart, Export
from spheroid.gui.model.plot import Range
from spheroid.gui.panorama.document import PanoramaDocument
from spheroid.gui.panorama.document.state import PanoramaState
from spheroid.gui.panorama.lessons.document import anchors, descent, gaussian, losses
from spheroid.gui.panorama.lessons.document.content import ChartSequence, LessonContent, on_photograph
from spheroid.gui.panorama.lessons.document.pairing import Pair, far_miss, near_miss, overlap, paired
from spheroid.gui.panorama.lessons.panel import LessonsPage
from spheroid.gui.panorama.lessons.tasks import compute
from spheroid.gui.panorama.panels.box_editor import BoxEditor
from spheroid.gui.panorama.scene.box_figures import MANY_BOXES
from spheroid.gui.shell.history import History
from spheroid.gui.shell.workspace import Shell
from spheroid.gui.widgets.chart import ChartView

T = TypeVar("T")

_CHART_LAG_MS = 200
_MAX_ELEVATION = 65.0
"""The camera follows the Gaussian only up to this latitude, so that it sees a pole from the side."""


class _LatestResult(Generic[T]):
    """Runs a function in the worker, and keeps its result for the latest arguments only."""

    def __init__(self, shell: Shell, work: Callable[..., T], on_arrived: Callable[[], object]) -> None:
        self._shell, self._work, self._on_arrived = shell, work, on_arrived
        self._arguments: tuple[Hashable, ...] | None = None
        self._result: T | None = None

    def get(self, *arguments: Hashable) -> T | None:
        """Return the result for `arguments`, or None until it arrives. New arguments start a job."""
        if arguments != self._arguments:
            self._arguments, self._result = arguments, None
            task = partial(compute, partial(self._work, *arguments))
            self._shell.run_job("", task, self._on_done, channel=self)
        return self._result

    def withdraw(self) -> None:
        self._shell.worker.withdraw(self)

    def _on_done(self, result: T) -> None:
        self._result = result
        self._on_arrived()


class LessonsController:
    def __init__(
        self,
        document: PanoramaDocument,
        shell: Shell,
        history: History[PanoramaState],
        editor: BoxEditor,
    ) -> None:
        self._document, self._shell, self._history = document, shell, history
        self._editor = editor
        self.page = page = LessonsPage()
        self.chart = chart = ChartView()
        self.content: LessonContent | None = None
        """What is shown, or None while the page is hidden."""
        self.pair: Pair | None = None
        self._example: Pair | None = None
        """The pair that a lesson set up by itself. The next lesson may replace it, unless it was changed."""
        self._started = ""
        """The lesson that was last given its starting pair."""
        self._frozen_x_range: Range | None = None
        self._shown_for: object = None
        self._chart_timer = single_shot_timer(chart, self._show_chart)
        self._descent = _LatestResult(shell, descent.run_descent, self._play_descent)
        self._counts = _LatestResult(shell, anchors.count_by_size, self._draw)

        page.gaussian_player.set_last(gaussian.MOVED)
        page.descent_player.set_last(descent.STEPS)
        page.lesson_changed.connect(self.refresh)
        page.gaussian_player.moved.connect(self._follow_gaussian)
        page.descent_player.moved.connect(self._draw)
        for button, frame in zip(page.stages, (0, gaussian.TURNED, gaussian.MOVED), strict=True):
            button.clicked.connect(lambda _, frame=frame: page.gaussian_player.play(frame))
        page.swap.clicked.connect(self._swap)
        page.add.clicked.connect(self._add_prediction)
        for part, form in (("gldl", page.gldl), ("sweep", page.sweep)):
            form.edited.connect(partial(self._set_option, part))
            form.dragging.connect(history.set_dragging)
        chart.prepare(4)
        chart.picked.connect(self._scrub)
        chart.dragging.connect(self._set_chart_dragging)

    @property
    def _box(self) -> Box | None:
        """The last selected box."""
        return next(reversed(self._document.state.selected_boxes), None)

    def refresh(self) -> None:
        """Select the boxes that the lesson needs, update its controls, and redraw it if it has changed."""
        state, page = self._document.state, self.page
        if self.content is None and state.boxes and not state.selection:  # The page has just been opened.
            self._document.select(0)
            return
        is_new, self._started = self._started != page.lesson, page.lesson
        if page.lesson in ("Losses", "Descent"):
            if is_new and self._start_pair():
                return
            self.pair = paired(self.pair, state.boxes, state.selection)
            if len(state.selection) == 2:  # Or a drag would move both, and nothing would change.
                self._document.select(state.selection[0])
                return
        if self._document.is_dragging and page.descent_player.is_playing:
            page.descent_player.pause()  # There is no descent until the drag ends.
        page.gldl.show_options(state.lesson_options.gldl)
        page.sweep.show_options(state.lesson_options.sweep)
        page.swap.setEnabled(self.pair is not None)
        page.add.setEnabled(self._box is not None)
        subject = page.lesson, self._box, self.pair, state.lesson_options, self._document.is_dragging
        if self.content is None or subject != self._shown_for:
            self._shown_for = subject
            self._draw()

    def _start_pair(self) -> bool:
        """Give the selected box a prediction that shows the lesson's point, unless it has one already.

        Return whether that changed the document, which then refreshes the lesson.
        """
        state, miss = self._document.state, far_miss if self.page.lesson == "Descent" else near_miss
        pair = paired(self.pair, state.boxes, state.selection)
        if pair and pair == self._example:
            self.pair = self._example = Pair(miss(pair.target), pair.target)
            index = state.boxes.index(pair.predicted)
            self._history.change("Change Box", state.with_changed({index: self.pair.predicted}))
        elif (
            (box := self._box)
            and len(state.selection) == 1
            and not (pair and (pair == self.pair or overlap(pair)))
        ):
            self.pair = self._example = Pair(miss(box), box)
            if not self._editor.add("Add", self.pair.predicted):
                self.pair = None
        return self._document.state is not state

    def hide(self) -> None:
        self._started, self._example = "", None
        if self.content:
            self.content = self.pair = None
            self._document.show_figures([])

    def close(self) -> None:
        self._chart_timer.stop()
        self._descent.withdraw()
        self._counts.withdraw()

    def exports(self) -> list[Export]:
        if not (self.content and self.content.readings):
            return []
        chart, lesson = self.content.chart, self.page.lesson
        if lesson == "Losses" and self.pair:
            return [losses.with_globe(chart, *self.pair)]
        if lesson == "Gaussian" and self._box:
            return [chart, _animation(chart, partial(gaussian.gaussian_content, self._box), gaussian.MOVED)]
        if lesson == "Descent" and (result := self._current_descent()):
            return [chart, _animation(chart, partial(descent.descent_content, result), descent.STEPS)]
        return [chart]

    def _draw(self) -> None:
        if self._document.state.is_in_lesson:
            if self.page.gaussian_player.is_playing or self.page.descent_player.is_playing:
                self._shell.view.lower_detail()
            self.content = self._make_content()
            self.page.show_content(self.content)
            if not self._chart_may_lag():
                self._show_chart()
            elif not self._chart_timer.isActive():
                self._chart_timer.start(_CHART_LAG_MS)
            self._document.show_figures(on_photograph(self.content.figures))

    def _chart_may_lag(self) -> bool:
        """Return whether to throttle the chart: during a drag, except in Losses with few boxes."""
        has_many_boxes = len(self._document.state.boxes) > MANY_BOXES and not self._frozen_x_range
        return self._document.is_dragging and (self.page.lesson != "Losses" or has_many_boxes)

    def _show_chart(self) -> None:
        self._chart_timer.stop()
        if self.content:
            self.chart.show_chart(self.content.chart)

    def _make_content(self) -> LessonContent:
        """Return the selected lesson's figures and readings, or a hint if it lacks its boxes."""
        page, box, lesson_options = self.page, self._box, self._document.state.lesson_options
        match page.lesson:
            case "Gaussian" if box:
                return gaussian.gaussian_content(box, page.gaussian_player.frame)
            case "Anchors" if box:  # The counts do not depend on tau, so it is fixed in their key.
                return anchors.anchors_content(
                    box, lesson_options.gldl, self._counts.get(replace(lesson_options.gldl, tau=1))
                )
            case "Losses" if self.pair:
                return losses.losses_content(*self.pair, lesson_options, self._frozen_x_range)
            case "Descent" if self.pair:
                if result := self._current_descent():
                    return descent.descent_content(result, page.descent_player.frame)
                return descent.waiting(*self.pair)
        hint = (
            "It takes two boxes. Draw another, or press Add a Prediction." if box else "Select or draw a box."
        )
        return LessonContent(lambda: Chart("", [], hint), remark=hint)

    def _current_descent(self) -> descent.Descent | None:
        """Return the pair's descent, or None during a drag and until the worker has computed it."""
        if self.pair is None or self._document.is_dragging:
            return None
        return self._descent.get(*self.pair, self._document.state.lesson_options.gldl)

    def _play_descent(self) -> None:
        if self.content and self.page.lesson == "Descent":
            self.page.descent_player.slider.setValue(0)
            self.page.descent_player.play()
            self._draw()

    def _follow_gaussian(self, frame: int) -> None:
        """Turn the camera to where the Gaussian is at an animation frame, and draw it."""
        if box := self._box:
            placed = gaussian.placed_box(box, frame)
            elevation = min(max(placed.lat, -_MAX_ELEVATION), _MAX_ELEVATION)
            self._document.set_camera(
                replace(self._document.view_camera, azimuth=placed.lon, elevation=elevation)
            )
        self._draw()

    def _set_option(self, part: str, name: str, value: Any) -> None:
        state, banner = self._document.state, self._shell.banner
        banner.dismiss()
        try:
            lesson_options = replace(
                state.lesson_options, **{part: replace(getattr(state.lesson_options, part), **{name: value})}
            )
        except InputError as error:
            banner.show_error(str(error))
        else:
            label = getattr(self.page, part).fields[name].accessibleName()
            self._history.change(f"Change {label}", replace(state, lesson_options=lesson_options))
        self.refresh()

    def _swap(self) -> None:
        if self.pair:
            self.pair = Pair(self.pair.target, self.pair.predicted)
            self._document.select(self._document.state.boxes.index(self.pair.predicted))
            self.refresh()

    def _add_prediction(self) -> None:
        if self.pair and self.pair == self._example and self._box == self.pair.predicted:
            self._shell.status.show_text(
                "The selected box is a new prediction. Select another to add one to."
            )
        elif self.content and (box := self._box):
            self.pair = Pair(near_miss(box), box)
            if not self._editor.add("Add", self.pair.predicted):
                self.pair = None
                self.refresh()

    def _set_chart_dragging(self, is_dragging: bool) -> None:
        """Freeze the plots' x range during a drag in them, so that they do not stretch under the pointer."""
        is_frozen = is_dragging and self.content and self.content.readings and self.page.lesson == "Losses"
        self._frozen_x_range = self.chart.views[0].plot.x_range if is_frozen else None
        self._history.set_dragging(is_dragging)

    def _scrub(self, x: float) -> None:
        """Apply a drag to `x` in a plot: set the descent's step, or the prediction's swept parameter."""
        if self.page.lesson == "Descent":
            self.page.descent_player.pause()
            self.page.descent_player.slider.setValue(round(x))
        elif self.pair and self._frozen_x_range:
            index = self._document.state.boxes.index(self.pair.predicted)
            self._document.select(index)
            state = self._document.state
            box = losses.with_value(
                self.pair.predicted, state.lesson_options.sweep, float(np.clip(x, *self._frozen_x_range))
            )
            self._history.change("Change Box", state.with_changed({index: box}))


def _animation(chart: Chart, content_at: Callable[[int], LessonContent], last: int) -> Animation:
    frames = partial(ChartSequence, content_at, range(last + 1))
    return Animation(f"{chart.title}, animated", frames, 0.08, chart.aspect)
