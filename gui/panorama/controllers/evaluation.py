"""Scoring the boxes against true ones, on a thread, whenever either have changed."""

from collections.abc import Callable
from concurrent.futures import Future
from functools import partial
from typing import TYPE_CHECKING

from spheroid.gui.jobs.background import BackgroundThread
from spheroid.gui.model.exports import Chart, Export
from spheroid.gui.panorama.document import PanoramaDocument
from spheroid.gui.panorama.document.evaluation import curve, evaluate

if TYPE_CHECKING:
    from spheroid.core.sphere import Evaluation


class Scoring:
    def __init__(self, document: PanoramaDocument, arrived: Callable[[], object]) -> None:
        self._document, self._arrived, self._thread = document, arrived, BackgroundThread()
        self.evaluation: Evaluation | None = None
        self.has_truth = False
        self._scored: object = None

    def refresh(self) -> None:
        state = self._document.state
        scored = state.sheets, state.sieve, state.runs
        if scored != self._scored and not self._document.is_held:
            self._scored = scored
            self.has_truth = any(sheet.truth is not None for sheet in state.sheets)
            if self.has_truth:
                self._thread.submit(partial(evaluate, state), self._take)
            else:
                self.evaluation = None

    def exports(self) -> list[Export]:
        return [Chart("Precision and recall", (curve(self.evaluation),))] if self.evaluation else []

    def close(self) -> None:
        self._thread.close()

    def _take(self, done: "Future[Evaluation | None]") -> None:
        self.evaluation = done.result() if self.has_truth else None
        self._arrived()
