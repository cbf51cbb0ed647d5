"""Computing AP against the ground truth, on a thread, whenever the boxes or the truth change."""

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


class EvaluationController:
    def __init__(self, document: PanoramaDocument, on_updated: Callable[[], object]) -> None:
        self._document, self._on_updated, self._thread = document, on_updated, BackgroundThread()
        self.result: Evaluation | None = None
        self.has_truth = False
        self._scored_for: object = None

    def refresh(self) -> None:
        state = self._document.state
        subject = state.images, state.detection_filter, state.runs
        if subject != self._scored_for and not self._document.is_dragging:
            self._scored_for = subject
            self.has_truth = any(annotations.truth is not None for annotations in state.images)
            if self.has_truth:
                self._thread.submit(partial(evaluate, state), self._on_scored)
            else:
                self.result = None

    def exports(self) -> list[Export]:
        return [Chart("Precision and recall", (curve(self.result),))] if self.result else []

    def close(self) -> None:
        self._thread.close()

    def _on_scored(self, done: "Future[Evaluation | None]") -> None:
        self.result = done.result() if self.has_truth else None
        self._on_updated()
