"""The progress of one training: its latest report, its curves and how it ended."""

from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import numpy as np

from spheroid.core.detection.gldl import Report, Summary
from spheroid.gui.model.exports import Chart
from spheroid.gui.model.plot import Dots, Line, Plot, Series

_MAX_POINTS = 600


@dataclass
class TrainingRun:
    """A log that grows with each report. It belongs to no document's state, and undo does not touch it."""

    folder: Path
    latest: Report = field(default_factory=lambda: Report(0, "Starting"))
    notes: list[str] = field(default_factory=list)
    losses: list[tuple[int, float]] = field(default_factory=list)
    scores: list[tuple[int, float, float]] = field(default_factory=list)
    """The step, AP50 and AP of each validation."""
    summary: Summary | None = None
    failure: str = ""

    def add(self, report: Report) -> None:
        self.latest = report
        if report.note:
            self.notes.append(report.message)
        if report.loss is not None:
            self.losses.append((report.step, report.loss))
        if report.ap50 is not None and report.ap is not None:
            self.scores.append((report.step, report.ap50, report.ap))

    def resumed(self, step: int) -> "TrainingRun":
        """Return a new run with this one's curves up to the checkpoint's `step`."""
        return TrainingRun(
            self.folder,
            losses=[each for each in self.losses if each[0] <= step],
            scores=[each for each in self.scores if each[0] <= step],
        )

    def chart(self) -> Chart:
        """Return the plots of loss and of average precision by step."""
        losses, scores = np.reshape(self.losses, (-1, 2)), np.reshape(self.scores, (-1, 3))
        if len(losses) > _MAX_POINTS:
            losses = np.array([part.mean(axis=0) for part in np.array_split(losses, _MAX_POINTS)])
        precision: list[Series] = []
        for name, values, colour in (("AP50", scores[:, 1], "good"), ("AP", scores[:, 2], "muted")):
            precision += [Line(scores[:, 0], values, colour, name), Dots(scores[:, 0], values, colour)]
        steps = 0, 1.02 * max(self.latest.step, *losses[-1:, 0], 10)
        highest = 1.05 * losses[:, 1].max(initial=0) or 1
        loss = Line(losses[:, 0], losses[:, 1], width=2)
        plot = partial(Plot, x_label="step", x_range=steps, whole_x=True)
        plots = [
            plot("Loss", series=(loss,), y_range=(0, highest)),
            plot("Average precision", series=tuple(precision), y_range=(-0.03, 1.03)),
        ]
        caption = "The loss should fall and precision rise as training goes on. At 1, every box is right."
        return Chart("Training", plots, caption)
