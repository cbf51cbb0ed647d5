"""The Point cloud workspace."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import lru_cache, partial

from spheroid.core.io.exports import POINT_SUFFIXES, SHAPE_SUFFIXES
from spheroid.core.records.fits import Fit
from spheroid.gui.cloud import tasks
from spheroid.gui.cloud.document import CloudDocument, FitRequest
from spheroid.gui.cloud.document.fitted import shape_title
from spheroid.gui.cloud.document.region import Region
from spheroid.gui.cloud.document.result import FitResult
from spheroid.gui.cloud.fitted_workspace import FittedWorkspace
from spheroid.gui.cloud.panels.lasso import Lasso
from spheroid.gui.cloud.panels.result import ResultPanel, fit_table
from spheroid.gui.cloud.scene.colours import SHAPE_COLOUR_COUNT, shape_colour
from spheroid.gui.cloud.scene.transform import SceneTransform
from spheroid.gui.cloud.stored import stored_fits
from spheroid.gui.jobs.background import BackgroundThread
from spheroid.gui.jobs.worker import Job
from spheroid.gui.shell.workspace import Shell
from spheroid.gui.widgets.layout import Section, button_for, plain_label, scrolling
from spheroid.gui.widgets.lists import Entry, EntryList
from spheroid.gui.widgets.rich_text import RichLabel, paragraph

_QUICK_FIT_POINTS = 50_000
"""Up to this many points times shapes, a refit during a drag is too quick to announce."""
_SEARCH_ROUND_MS = 60_000
"""The time allowed for one round of a scene's search, which stops only between rounds."""
_QUICKLY_STORED_FITS = 200
"""More fits are put in their stored form ahead of time, so that a save or autosave does not stall."""


class CloudWorkspace(FittedWorkspace[CloudDocument]):
    """A cloud's workspace. It refits whenever the options or the regions change, by an edit or by undo."""

    table_use = "cloud"
    icon_name = "scatter-plot-outline"

    def __init__(self, document: CloudDocument, shell: Shell) -> None:
        super().__init__(document, shell, SceneTransform.of(document).radius)
        self._default_tool = self.tool
        self.shapes = EntryList()
        self.shapes.picked.connect(document.select)
        self.options = self._form_for("options", self._radius)
        self.options.dragging.connect(self._set_dragging)
        self._is_dragging = False
        self.result = ResultPanel()
        actions = tuple(shell.actions[name] for name in ("copy_results", "export_shapes", "export_points"))
        self._result_section = Section("Result", self.result, actions=actions)
        self.summary = plain_label("", "note", wraps=True)
        self._clear = button_for(shell.actions["clear_regions"], with_text=True)
        self._clear.setObjectName("framed")
        self.incomplete = RichLabel("Press Fit to search again.")
        shapes = Section(
            "Shapes", self.shapes, self.incomplete, self.summary, self._clear, *self._columns_button()
        )
        self.contents = self._with_probe_below(shapes)
        self.settings = scrolling(
            *self._use_switch(),
            Section("Fit", self.options),
            self._result_section,
            Section("Show", self.display),
        )
        self._background = BackgroundThread()
        self._store_ahead()
        self._requested = None if document.needs_fit else document.request
        document.subscribe(self.refresh)
        self.refresh()

    def refresh(self) -> None:
        document = self.document
        if document.request != self._requested:
            self._request_fit(from_scratch=False)  # It notifies, which refreshes.
            return
        super().refresh()
        fits, fit = document.result.fits if document.result else (), document.fit
        self.shapes.show_entries(_entries(fits), document.selected if fits else None)
        self.summary.setText(self._summary())
        self.incomplete.setText(paragraph("Incomplete: search cancelled.", "warning"))
        self.incomplete.setHidden(not (document.result and document.result.cancelled))
        self._clear.setHidden(not document.regions)
        estimates = (
            {"noise": fit.sigma, "outlier_share": 1 - sum(f.inlier_fraction for f in fits)} if fit else {}
        )
        self.options.show_options(document.state.options, estimates)
        title = shape_title(document.selected, fit) if fit else "Result"
        is_outdated = fit and (document.needs_fit or self._is_dragging)
        self._result_section.heading.setText(f"{title} (refitting…)" if is_outdated else title)
        if fit:
            self.result.show_fit(fit)
        else:
            self.result.show_message(
                "Fitting…" if document.needs_fit else document.error or "No shape was found."
            )

    def is_lassoing(self, *, keep: bool) -> bool:
        """Return whether the active tool is the lasso that keeps points, or the one that leaves them out."""
        return isinstance(self.tool, Lasso) and self.tool.keep == keep

    def close(self) -> None:
        self._set_lasso(None)
        self._background.close()
        super().close()

    def fit(self) -> None:
        """Fit again from scratch."""
        self._request_fit(from_scratch=True)

    def clear_regions(self) -> None:
        self.shell.banner.dismiss()
        self.history.change("Fit All Points", replace(self.document.state, regions=()))

    def export_shapes(self) -> None:
        self._export("Export Shapes", "-shapes", SHAPE_SUFFIXES, tasks.export_shapes)

    def export_points(self) -> None:
        self._export("Export Labelled Points", "-labelled", POINT_SUFFIXES, tasks.export_points)

    def _request_fit(self, *, from_scratch: bool) -> None:
        """Submit a fit for the document's present request, replacing any earlier one."""
        document = self.document
        earlier, request = self._requested, document.request
        self._requested = request
        is_warm_start = earlier is not None and earlier != request and earlier.automatic == request.automatic
        # A quick refit has no title, since the status bar would flicker and cost a frame.
        is_small = document.sample.total * request.options.max_shapes <= _QUICK_FIT_POINTS
        is_quick = is_warm_start and self._is_dragging and is_small and request.options.method == "surface"
        job = Job(
            "" if is_quick else f"Fitting {document.name}",
            partial(tasks.fit, document.source, request, from_scratch=from_scratch),
            on_done=partial(self._on_fitted, request),
            on_failed=partial(self._on_fit_failed, request),
            on_cancelled=partial(self._on_cancelled, request),
            channel=document.source,
            lets_running_finish=is_warm_start and (is_small or request.options.count == 1),
            extra_cancel_ms=0 if request.options.count == 1 else _SEARCH_ROUND_MS,
        )
        self.shell.worker.submit(job)
        document.invalidate_fit()

    def _on_fitted(self, request: FitRequest, found: FitResult) -> None:
        if (scene := self.shell.view.scene) and scene.document is self.document and scene.is_heavy:
            self.shell.view.lower_detail()  # Recolouring at full detail would stall the window.
        self.document.set_result(request, found)
        self._store_ahead()

    def _on_cancelled(self, request: FitRequest) -> None:
        """Say that the fit was cancelled, and ask for any shapes that a search for several had found."""
        source = self.document.source
        self.document.set_result(request, None, "The fit was cancelled. Press Fit to start again.")
        if request.options.count != 1:
            task = partial(tasks.fit, source, replace(request, cancelled=True))
            on_done = partial(self._on_fitted, request)
            self.shell.worker.submit(Job("Finishing the shapes found so far", task, on_done, channel=source))

    def _store_ahead(self) -> None:
        """Fill the cache of `stored_fits` on a thread, if the result has many shapes."""
        result = self.document.result
        if result and len(result) > _QUICKLY_STORED_FITS:
            self._background.submit(partial(stored_fits, result.fits), lambda _: None)

    def _set_dragging(self, is_dragging: bool) -> None:
        """Record whether a slider is being dragged. The heading says "refitting" throughout a drag."""
        self._is_dragging = is_dragging
        self.refresh()

    def _on_fit_failed(self, request: FitRequest, message: str) -> None:
        if request == self._requested:
            self.document.set_result(request, None, message)
            self.shell.banner.show_error(message)

    def _export(self, title: str, ending: str, suffixes: Sequence[str], task: Callable[..., None]) -> None:
        """Ask for a file with one of `suffixes`, and write the shown fits to it with `task`."""
        document = self.document
        result = document.result
        request = replace(document.request, cancelled=bool(result and result.cancelled))
        arguments = document.source, request, (result.fits if result else ())
        formats = {suffix[1:].upper(): [suffix] for suffix in suffixes}
        if path := self.ask_to_save(title, ending + suffixes[0], formats):
            self.shell.save_in_background(path, partial(task, *arguments, path))

    def toggle_lasso(self, *, keep: bool) -> None:
        """Switch on or off the lasso that keeps points, or the one that leaves them out."""
        is_active = self.is_lassoing(keep=keep)
        self._set_lasso(None if is_active else Lasso(self.shell.view, keep, self._add_region))
        if not is_active:
            self.shell.status.show_text(
                f"Drag around the points to {'fit' if keep else 'leave out'}. Esc gives up."
            )

    def _set_lasso(self, lasso: Lasso | None) -> None:
        """Make `lasso` the active tool, or with None the default tool."""
        if isinstance(self.tool, Lasso):
            self.tool.remove_outline()
            self.shell.view.unsetCursor()
        self.tool = lasso or self._default_tool

    def _add_region(self, region: Region | None) -> None:
        """End the lasso, and add its region, if any, as an undo step."""
        self._set_lasso(None)
        if region:
            state = self.document.state
            self.shell.banner.dismiss()
            self.shell.view.lower_detail()  # Applying the region already takes a frame's time.
            text = "Fit a Region" if region.keep else "Leave Out a Region"
            self.history.change(text, replace(state, regions=(*state.regions, region)))
        self.document.notify()

    def _result_rows(self) -> list[list[str]]:
        return fit_table(self.document.result or ())

    def _summary(self) -> str:
        """Return the text under the list of shapes: the counts of points, and any notes."""
        document = self.document
        sample, result = document.sample, document.result
        is_thinned = len(sample.points) < sample.total
        count = f"{sample.total:,} points"
        if is_thinned and not document.regions:
            count += ", all fitted"
        elif document.regions and result is not None and not document.needs_fit:
            count += f", of which the lasso keeps {result.fitted:,}"
        if is_thinned:
            count += f"; up to {len(sample.points):,} are drawn"
        if result is not None and len(result) > SHAPE_COLOUR_COUNT:
            count = f"{len(result):,} shapes in {count}"
        notes = () if document.picked else document.notes + sample.notes  # The Point panel needs the room.
        return "\n\n".join((f"{count}.", *notes))


@lru_cache(maxsize=1)
def _entries(fits: tuple[Fit, ...]) -> list[Entry]:
    """Return each fit's row in the list of shapes, with its share of the points."""
    entries = []
    for index, fit in enumerate(fits):
        percent = 100 * fit.inlier_fraction
        decimals = 0 if percent >= 10 else 1 if percent >= 0.1 else 3
        share = f"{percent:.{decimals}f}%"
        detail = share if fit.reliable else f"⚠ {share}"
        tip = f"{percent:.3g}% of the points{'' if fit.reliable else '; not reliable'}"
        entries.append(Entry(shape_colour(index, len(fits)), shape_title(index, fit), detail, tip))
    return entries
