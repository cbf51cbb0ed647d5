"""The Point cloud workspace: any change to the options, by hand or by undo, refits."""

from functools import partial

from spheroid.core.fitting import FitOptions
from spheroid.core.io.exports import POINT_SUFFIXES, SHAPE_SUFFIXES
from spheroid.gui.documents.cloud import CloudDocument, is_small_change
from spheroid.gui.jobs import cloud_tasks
from spheroid.gui.jobs.worker import Job
from spheroid.gui.panels.layout import Section, plain_label, scrolling
from spheroid.gui.panels.lists import Entry, EntryList
from spheroid.gui.panels.result import ResultPanel
from spheroid.gui.scenes.cloud import shape_title
from spheroid.gui.scenes.colours import shape_colour
from spheroid.gui.scenes.stage import Stage
from spheroid.gui.workspace import Shell, Workspace


class CloudWorkspace(Workspace[CloudDocument]):
    kind = "cloud"
    purpose = "cloud"
    icon_name = "scatter-plot-outline"

    def __init__(self, document: CloudDocument, shell: Shell) -> None:
        super().__init__(document, shell)
        self.shapes = EntryList()
        self.shapes.picked.connect(document.select)
        self.options = self._form_for("options", Stage.of(document).radius)
        self.display = self._form_for("display")
        self.result = ResultPanel()
        exports = shell.actions["export_shapes"], shell.actions["export_points"]
        self._result_section = Section("Result", self.result, actions=exports)
        summary = plain_label(self._summary(), "note", wraps=True)
        self.contents = Section("Shapes", self.shapes, summary, *self._columns_button())
        self.settings = scrolling(
            *shell.purpose_switch(document.source),
            Section("Fit", self.options),
            self._result_section,
            Section("Show", self.display),
        )
        self._requested: FitOptions | None = None
        document.subscribe(self.refresh)
        self.refresh()

    def refresh(self) -> None:
        document = self.document
        if document.state.options != self._requested:
            self.fit()
        fits = document.result or ()
        fit = fits[document.selected] if fits else None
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
        estimates = (
            {"noise": fit.sigma, "outlier_share": 1 - sum(f.inlier_fraction for f in fits)} if fit else {}
        )
        self.options.show_options(document.state.options, estimates)
        self.display.show_options(document.state.display)
        title = shape_title(document.selected, fit) if fit else "Result"
        self._result_section.heading.setText(f"{title} (refitting…)" if fit and document.needs_fit else title)
        if fit:
            self.result.show_fit(fit)
        else:
            self.result.show_message(
                "Fitting…" if document.needs_fit else document.problem or "No shape was found."
            )

    def unavailable(self) -> set[str]:
        is_ready = bool(self.document.result) and not self.document.needs_fit
        return super().unavailable() | (set() if is_ready else {"export_shapes", "export_points"})

    def fit(self) -> None:
        document = self.document
        earlier, options = self._requested, document.state.options
        self._requested = options
        job = Job(
            f"Fitting {document.name}",
            partial(cloud_tasks.fit, document.source, options),
            on_done=partial(document.settle, options),
            on_failed=partial(self._fail, options),
            on_cancelled=partial(
                document.settle, options, None, "The fit was cancelled. Press Fit to start again."
            ),
            channel=document.source,
            follows=earlier is not None and is_small_change(earlier, options),
        )
        self.shell.worker.submit(job)
        document.expect_fit()

    def export_shapes(self) -> None:
        formats = {suffix[1:].upper(): [suffix] for suffix in SHAPE_SUFFIXES}
        if path := self._ask_to_save("Export Shapes", f"-shapes{SHAPE_SUFFIXES[0]}", formats):
            self._write(
                path,
                partial(cloud_tasks.export_shapes, self.document.source, self.document.state.options, path),
            )

    def export_points(self) -> None:
        formats = {suffix[1:].upper(): [suffix] for suffix in POINT_SUFFIXES}
        if path := self._ask_to_save("Export Labelled Points", f"-labelled{POINT_SUFFIXES[0]}", formats):
            self._write(
                path,
                partial(cloud_tasks.export_points, self.document.source, self.document.state.options, path),
            )

    def _fail(self, options: FitOptions, message: str) -> None:
        if options == self._requested:
            self.document.settle(options, None, message)
            self.shell.banner.show_error(message)

    def _summary(self) -> str:
        sample = self.document.sample
        count = f"{sample.total:,} points"
        if len(sample.points) < sample.total:
            count += f", all fitted; {len(sample.points):,} are drawn"
        return "\n\n".join((f"{count}.", *sample.notes))
