"""Playing and scrubbing the steps of a fit, above its plots."""

from collections.abc import Mapping
from typing import Any

from PyQt6.QtCore import QSignalBlocker, Qt
from PyQt6.QtGui import QAction, QResizeEvent
from PyQt6.QtWidgets import QFrame

from spheroid.gui.cloud.document import plots
from spheroid.gui.cloud.document.fitted import FittedDocument
from spheroid.gui.jobs.timers import single_shot_timer
from spheroid.gui.widgets.layout import button_for, column, plain_label, row
from spheroid.gui.widgets.player import Player
from spheroid.gui.widgets.plot import PlotView

_PLOT_DELAY_MS = 150
_LEAST_PLOT_WIDTH = 180
_WIDTHS = 3, 3, 4


class ReplayStrip(QFrame):
    """The strip below a cloud: the player of the run, and its plots."""

    def __init__(self, document: FittedDocument[Any], actions: Mapping[str, QAction]) -> None:
        super().__init__()
        self.setObjectName("strip")
        self._document = document
        self._played: object = None
        self._plotted: tuple[object, ...] = (None,)
        self.player = Player(plots.REPLAY_SECONDS)
        self.player.slider.setToolTip("Drag to go through the steps of the fit.")
        self.player.moved.connect(document.go_to)
        self.place = plain_label("", "note")
        self.place.setMinimumWidth(self.fontMetrics().horizontalAdvance("Step 000 of 000"))
        self.place.setAlignment(Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter)
        self.plots: list[PlotView] = []
        self._pending_plots: list[PlotView] = []
        self._plot_timer = single_shot_timer(self, self._show_plots)

        back, on = button_for(actions["previous_step"]), button_for(actions["next_step"])
        self._plot_row = row()
        self._plot_row.setSpacing(14)
        layout = column(spacing=2)
        layout.addLayout(row(self.player, back, on, self.place, stretched=self.player))
        layout.addLayout(self._plot_row, stretch=1)
        layout.addStretch()
        layout.setContentsMargins(10, 4, 10, 2)
        self.setLayout(layout)

    @property
    def step(self) -> int:
        """The index of the iteration on show. The result is the last."""
        return len(self._document.history) - 1 if self._document.step is None else self._document.step

    def go_to(self, step: int | None) -> None:
        """Pause, and show iteration `step`."""
        self.player.pause()
        self._document.go_to(step)

    def refresh(self, *, is_dragging: bool) -> None:
        document, count = self._document, len(self._document.history)
        if document.fit is not self._played:
            self._played = document.fit
            self.player.set_last(max(count - 1, 0))
        with QSignalBlocker(self.player.slider):
            self.player.slider.setValue(self.step)
        self.player.setEnabled(count > 1)
        self.place.setText(
            f"Step {self.step + 1} of {count}" if count > 1 else "No steps" if document.fit else ""
        )
        # Delay a new fit's plots until the 3-D view is drawn, and during a drag until a pause.
        if self.plots and self._plotted[0] is document.result:
            self._show_plots()
        elif self.plots or document.result:
            self._plot_timer.start(_PLOT_DELAY_MS if is_dragging or not self.plots else 30)

    def _add_plot(self) -> None:
        """Create one plot widget. Each takes a turn of the event loop, so that the window does not stall."""
        self._pending_plots.append(PlotView())
        if len(self._pending_plots) == len(_WIDTHS):
            self.plots = self._pending_plots
            for view, share in zip(self.plots, _WIDTHS, strict=True):
                self._plot_row.addWidget(view, stretch=share)
            for curve in self.plots[:2]:
                curve.picked.connect(lambda step: self.go_to(round(step) - 1))
        self._plot_timer.start(5)

    def _show_plots(self) -> None:
        if not self.plots:
            self._add_plot()
            return
        now = self._document.result, self._document.selected, self._document.step
        if now != self._plotted:
            self._plotted = now
            for view, plot in zip(self.plots, plots.plots(self._document), strict=True):
                view.show_plot(plot)
            is_em = any(each.iou is None for each in self._document.history[:1])
            self.plots[0].setToolTip(plots.ABOUT_LIKELIHOOD if is_em else "")
            self._hide_spare_plots()

    def resizeEvent(self, event: QResizeEvent | None) -> None:
        super().resizeEvent(event)
        self._hide_spare_plots()

    def _hide_spare_plots(self) -> None:
        """Hide the curves if there is no run, and otherwise those for which the strip is too narrow."""
        has_no_run = bool(self._document.result) and len(self._document.history) < 2
        for needed, curve in enumerate(self.plots[:2], 2):
            curve.setHidden(has_no_run or self.width() < needed * _LEAST_PLOT_WIDTH)
