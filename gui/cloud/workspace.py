"""The Point cloud workspace: any change to the options or the regions, by hand or by undo, refits."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from spheroid.core.io.exports import POINT_SUFFIXES, SHAPE_SUFFIXES
from spheroid.gui.cloud import tasks
from spheroid.gui.cloud.document import CloudDocument, Request
from spheroid.gui.cloud.document.fitted import shape_title
from spheroid.gui.cloud.document.region import Region
from spheroid.gui.cloud.document.result import Found
from spheroid.gui.cloud.fitted_workspace import FittedWorkspace
from spheroid.gui.cloud.panels.lasso import Lasso
from spheroid.gui.cloud.panels.result import ResultPanel, fit_table
from spheroid.gui.cloud.scene.colours import shape_colour
from spheroid.gui.cloud.scene.stage import Stage
from spheroid.gui.jobs.worker import Job
from spheroid.gui.shell.workspace import Shell
from spheroid.gui.widgets.layout import Section, button_for, plain_label, scrolling
from spheroid.gui.widgets.lists import Entry, EntryList

_FITTED_IN_A_BLINK = 50_000


class CloudWorkspace(FittedWorkspace[CloudDocument]):
    table_use = "cloud"
    icon_name = "scatter-plot-outline"

    def __init__(self, document: CloudDocument, shell: Shell) -> None:
        super().__init__(document, shell, Stage.of(document).radius)
        self._usual_tool = self.tool
        self.shapes = EntryList()
        self.shapes.picked.connect(document.select)
        self.options = self._form_for("options", self._radius)
        self.options.dragging.connect(self._set_tuning)
        self._is_tuning = False
        self.result = ResultPanel()
        actions = tuple(shell.actions[name] for name in ("copy_results", "export_shapes", "export_points"))
        self._result_section = Section("Result", self.result, actions=actions)
        self.summary = plain_label("", "note", wraps=True)
        self._clear = button_for(shell.actions["clear_regions"], with_text=True)
        self._clear.setObjectName("framed")
        shapes = Section("Shapes", self.shapes, self.summary, self._clear, *self._columns_button())
        self.contents = self._above_probe(shapes)
        self.settings = scrolling(
            *self._use_switch(),
            Section("Fit", self.options),
            self._result_section,
            Section("Show", self.display),
        )
        self._requested = None if document.needs_fit else document.request
        document.subscribe(self.refresh)
        self.refresh()

    def refresh(self) -> None:
        document = self.document
        if document.request != self._requested:
            self._request_fit(afresh=False)  # It notifies, which refreshes.
            return
        super().refresh()
        fits, fit = document.result or (), document.fit
        entries = [
            Entry(
                shape_colour(index, len(fits)),
                shape_title(index, each),
                f"{'' if each.reliable else '⚠ '}{each.inlier_fraction:.0%}",
                f"{each.inlier_fraction:.1%} of the points{'' if each.reliable else '; not reliable'}",
            )
            for index, each in enumerate(fits)
        ]
        self.shapes.show_entries(entries, document.selected if fits else None)
        self.summary.setText(self._summary())
        self._clear.setHidden(not document.regions)
        estimates = (
            {"noise": fit.sigma, "outlier_share": 1 - sum(f.inlier_fraction for f in fits)} if fit else {}
        )
        self.options.show_options(document.state.options, estimates)
        title = shape_title(document.selected, fit) if fit else "Result"
        is_behind = fit and (document.needs_fit or self._is_tuning)
        self._result_section.heading.setText(f"{title} (refitting…)" if is_behind else title)
        if fit:
            self.result.show_fit(fit)
        else:
            self.result.show_message(
                "Fitting…" if document.needs_fit else document.problem or "No shape was found."
            )

    def is_lassoing(self, *, keep: bool) -> bool:
        """Return whether the active tool is the lasso that keeps points, or the one that leaves them out."""
        return isinstance(self.tool, Lasso) and self.tool.keep == keep

    def close(self) -> None:
        self._take_up(None)
        super().close()

    def fit(self) -> None:
        self._request_fit(afresh=True)

    def clear_regions(self) -> None:
        self.shell.banner.dismiss()
        self.history.change("Fit All Points", replace(self.document.state, regions=()))

    def export_shapes(self) -> None:
        self._export("Export Shapes", "-shapes", SHAPE_SUFFIXES, tasks.export_shapes)

    def export_points(self) -> None:
        self._export("Export Labelled Points", "-labelled", POINT_SUFFIXES, tasks.export_points)

    def _request_fit(self, *, afresh: bool) -> None:
        document = self.document
        earlier, request = self._requested, document.request
        self._requested = request
        follows = earlier is not None and earlier != request and earlier.untuned == request.untuned
        # A step of a drag that takes a blink goes unannounced: the status bar would flicker and cost a frame.
        is_small = document.sample.total * request.options.count <= _FITTED_IN_A_BLINK
        is_quick = follows and self._is_tuning and is_small and request.options.method == "surface"
        job = Job(
            "" if is_quick else f"Fitting {document.name}",
            partial(tasks.fit, document.source, request, afresh=afresh),
            on_done=partial(self._take_fit, request),
            on_failed=partial(self._fail, request),
            on_cancelled=partial(
                document.settle, request, None, "The fit was cancelled. Press Fit to start again."
            ),
            channel=document.source,
            follows=follows,
        )
        self.shell.worker.submit(job)
        document.expect_fit()

    def _take_fit(self, request: Request, found: Found) -> None:
        if (scene := self.shell.view.scene) and scene.document is self.document and scene.is_heavy:
            self.shell.view.lower_detail()  # New colours and a fine frame at once would hold up the window.
        self.document.settle(request, found)

    def _set_tuning(self, is_tuning: bool) -> None:
        """The heading would flicker if it followed each step of a drag."""
        self._is_tuning = is_tuning
        self.refresh()

    def _fail(self, request: Request, message: str) -> None:
        if request == self._requested:
            self.document.settle(request, None, message)
            self.shell.banner.show_error(message)

    def _export(self, title: str, ending: str, suffixes: Sequence[str], task: Callable[..., None]) -> None:
        document = self.document
        shown = document.source, document.request, tasks.bare(document.result or ())
        formats = {suffix[1:].upper(): [suffix] for suffix in suffixes}
        if path := self.ask_to_save(title, ending + suffixes[0], formats):
            self.shell.save_in_background(path, partial(task, *shown, path))

    def toggle_lasso(self, *, keep: bool) -> None:
        is_in_hand = self.is_lassoing(keep=keep)
        self._take_up(None if is_in_hand else Lasso(self.shell.view, keep, self._add_region))
        if not is_in_hand:
            self.shell.status.show_text(
                f"Drag around the points to {'fit' if keep else 'leave out'}. Esc gives up."
            )

    def _take_up(self, lasso: Lasso | None) -> None:
        if isinstance(self.tool, Lasso):
            self.tool.put_away()
            self.shell.view.unsetCursor()
        self.tool = lasso or self._usual_tool

    def _add_region(self, region: Region | None) -> None:
        self._take_up(None)
        if region:
            state = self.document.state
            self.shell.banner.dismiss()
            self.shell.view.lower_detail()  # Finding the points within it takes time enough for one frame.
            text = "Fit a Region" if region.keep else "Leave Out a Region"
            self.history.change(text, replace(state, regions=(*state.regions, region)))
        self.document.notify()

    def _results(self) -> list[list[str]]:
        return fit_table(self.document.result or ())

    def _summary(self) -> str:
        document = self.document
        sample, result = document.sample, document.result
        is_thinned = len(sample.points) < sample.total
        count = f"{sample.total:,} points"
        if not document.regions:
            count += ", all fitted" * is_thinned
        elif result is not None and not document.needs_fit:
            count += f", of which the lasso keeps {result.fitted:,}"
        count += f"; up to {len(sample.points):,} are drawn" * is_thinned
        notes = () if document.picked else sample.notes  # The clicked point needs their room.
        return "\n\n".join((f"{count}.", *notes))
