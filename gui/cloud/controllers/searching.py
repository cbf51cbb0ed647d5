"""Keeping a cloud's shapes up to date with its options: by a search, or by tuning the known ones."""

from dataclasses import replace
from functools import partial

from spheroid.core.fitting import FitOptions
from spheroid.gui.cloud import shape_tasks, tasks
from spheroid.gui.cloud.document import CloudDocument, CloudState, FitRequest
from spheroid.gui.cloud.document.result import FitResult
from spheroid.gui.cloud.document.segments import PackedSegment
from spheroid.gui.jobs.worker import Job
from spheroid.gui.shell.history import History
from spheroid.gui.shell.workspace import Shell

_QUICK_FIT_POINTS = 50_000
"""Up to this many points times shapes, a refit during a drag is too quick to announce."""
_SEARCH_ROUND_MS = 60_000
"""The time allowed for one round of a scene's search, which stops only between rounds."""


class SearchController:
    """Submits the job that the document's state needs, after an edit or an undo."""

    def __init__(self, document: CloudDocument, shell: Shell, history: History[CloudState]) -> None:
        self._document, self._shell, self._history = document, shell, history
        self._requested = None if document.needs_search else document.request
        self._tuning: object = None
        self.is_dragging = False
        """Whether a slider of the fit's options is being dragged."""

    def update(self) -> bool:
        """Submit any job that is due. Return whether that has notified the document's listeners."""
        document = self._document
        request = document.request
        if document.state.is_edited:
            if self._requested is not None:
                self._requested = None
                self._shell.worker.withdraw(document.source)
        elif self._requested is None or request.key != self._requested.key:
            known = document.finished.get(request.key)
            # A single fit is repeated, so that a drag does not pass through the results of an earlier one.
            if known is None or (request.options.count == 1 and self._requested is not None):
                self.search(from_scratch=False)
            else:
                self._requested = request
                self._shell.worker.withdraw(document.source)
                document.set_result(request, known)
            return True
        self._tune()
        return False

    def search(self, *, from_scratch: bool) -> None:
        """Submit a search for the document's present request, replacing any earlier one."""
        document = self._document
        earlier, request = self._requested, document.request
        self._requested = request
        is_warm_start = earlier is not None and earlier != request and earlier.automatic == request.automatic
        # A quick refit has no title, since the status bar would flicker and cost a frame.
        is_small = document.sample.total * request.options.max_shapes <= _QUICK_FIT_POINTS
        is_quick = is_warm_start and self.is_dragging and is_small and request.options.method == "surface"
        # Each count that a drag passes is shown, and is the warm start of the next.
        is_sliding_solids = self.is_dragging and request.options.method == "solid"
        job = Job(
            "" if is_quick else f"Fitting {document.name}",
            partial(tasks.fit, document.source, request, from_scratch=from_scratch),
            on_done=partial(self._on_found, request),
            on_failed=partial(self._on_failed, request),
            on_cancelled=partial(self._on_cancelled, request),
            on_partial=partial(self._on_partial, request),
            channel=document.source,
            lets_running_finish=is_sliding_solids
            or (is_warm_start and (is_small or request.options.count == 1)),
            extra_cancel_ms=0 if request.options.count == 1 else _SEARCH_ROUND_MS,
        )
        if document.is_new and request == FitRequest():
            task, cancelled = partial(tasks.suggest, document.source), partial(self._show_cancelled, request)
            job = replace(job, task=task, on_done=self._on_suggested, on_cancelled=cancelled)
        document.is_new = False
        self._shell.worker.submit(job)
        document.invalidate_fit()

    def close(self) -> None:
        self._shell.worker.withdraw((self._document.source, "tuning"))

    def _on_suggested(self, options: FitOptions) -> None:
        """Search with the options that suit a new cloud. Choosing them is no edit, unless one came before."""
        document, self._requested = self._document, None
        state = replace(document.state, options=options)
        if self._history.stack.count():
            self._history.change("Find Every Shape", state)
        else:
            document.state = state
            document.mark_saved()
        document.notify()

    def _on_found(self, request: FitRequest, found: FitResult) -> None:
        self._lower_detail()
        self._document.set_result(request, found)

    def _on_partial(self, request: FitRequest, found: FitResult) -> None:
        self._lower_detail()
        self._document.set_partial_result(request, found)

    def _on_failed(self, request: FitRequest, message: str) -> None:
        if request == self._requested:
            self._document.set_result(request, None, message)
            self._shell.banner.show_error(message)

    def _show_cancelled(self, request: FitRequest) -> None:
        self._document.set_result(request, None, "The fit was cancelled. Press Fit to start again.")

    def _on_cancelled(self, request: FitRequest) -> None:
        """Say that the fit was cancelled, and ask for any shapes that a search for several had found."""
        if request.options.count == 1 or request.options.method != "surface":
            self._show_cancelled(request)
            return
        source, done, give_up = (
            self._document.source,
            partial(self._on_found, request),
            partial(self._show_cancelled, request),
        )
        task = partial(tasks.fit, source, replace(request, cancelled=True))
        self._shell.worker.submit(
            Job("Finishing the shapes found so far", task, done, lambda _: give_up(), give_up, source)
        )

    def _tune(self) -> None:
        """Refit the shapes under the present noise and outlier share: roughly during a drag, then in full."""
        document, channel = self._document, (self._document.source, "tuning")
        is_due = document.needs_tuning and not document.needs_search
        wanted = (document.request.tuning, document.to_tune, self.is_dragging) if is_due else None
        if wanted == self._tuning:
            return
        self._tuning = wanted
        if wanted is None:
            self._shell.worker.withdraw(channel)
            return
        request, bases, is_preview = replace(document.request, without=()), wanted[1], self.is_dragging
        tuned = set(bases)
        others = [each.segment.for_worker() for each in document.entries if each.segment not in tuned]
        sent = [each.for_worker() for each in bases]
        task = partial(shape_tasks.tune, document.source, request, sent, others, is_preview=is_preview)
        done = partial(self._on_previewed, bases) if is_preview else partial(self._on_tuned, bases, request)
        title = "" if is_preview else f"Refitting the shapes of {document.name}"
        self._shell.worker.submit(
            Job(title, task, done, self._shell.banner.show_error, self._undo_tuning, channel, is_preview)
        )

    def _undo_tuning(self) -> None:
        """Put the noise and the outlier share back to those that the shapes were fitted under."""
        state, (noise, outlier_share) = self._document.state, self._document.to_tune[0].tuning
        options = replace(state.options, noise=noise, outlier_share=outlier_share)
        self._history.change("Cancel Refit", replace(state, options=options))

    def _on_previewed(self, bases: tuple[PackedSegment, ...], preview: FitResult) -> None:
        moved = [
            replace(base, fit=fit, covered=base.surface.moved_onto(fit.shape))
            for base, fit in zip(bases, preview, strict=True)
        ]
        self._shell.view.lower_detail()
        self._document.set_tuned(bases, preview.with_segments(moved), None)

    def _on_tuned(self, bases: tuple[PackedSegment, ...], request: FitRequest, tuned: FitResult) -> None:
        self._lower_detail()
        self._document.set_tuned(bases, tuned, request.tuning)

    def _lower_detail(self) -> None:
        """Draw the next frame roughly. Recolouring a large cloud at full detail would stall the window."""
        if (scene := self._shell.view.scene) and scene.document is self._document and scene.is_heavy:
            self._shell.view.lower_detail()
