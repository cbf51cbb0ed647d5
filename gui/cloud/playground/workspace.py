"""The playground: sliders make a cloud, and three methods try to find its shape."""

from dataclasses import replace
from functools import partial

from spheroid.gui.cloud.fitted_workspace import FittedWorkspace
from spheroid.gui.cloud.playground import tasks
from spheroid.gui.cloud.playground.document import (
    METHODS,
    TITLES,
    Comparison,
    Estimate,
    GeneratorOptions,
    PlaygroundDocument,
)
from spheroid.gui.cloud.scene.colours import METHOD_COLOURS
from spheroid.gui.jobs.worker import Job
from spheroid.gui.shell.workspace import Shell
from spheroid.gui.widgets.layout import Section, plain_label, scrolling
from spheroid.gui.widgets.lists import Entry, EntryList
from spheroid.gui.widgets.rich_text import RichLabel, coloured

_EM_METHODS = ("surface", "template")
_ABOUT = (
    "Choose an EM method to colour the points by it and to play its run. Each is told only the kind of shape."
)


class PlaygroundWorkspace(FittedWorkspace[PlaygroundDocument]):
    icon_name = "flask-outline"

    def __init__(self, document: PlaygroundDocument, shell: Shell) -> None:
        super().__init__(document, shell, radius=1.0)
        self.options, self.overlays = self._form_for("options"), self._form_for("overlays")
        self.options.dragging.connect(self._start_template)
        self.display.hide_fields("up", "left_out", "shapes", "shape_opacity", "dimensions")
        self.methods = EntryList()
        self.methods.picked.connect(lambda index: document.follow(_EM_METHODS[index]))
        self.errors = RichLabel(
            "Lengths are shares of the true radius. Surface is the RMS gap between the two."
        )
        self._errors_section = Section("Errors", self.errors, actions=(shell.actions["copy_results"],))
        methods = Section("Methods", self.methods, plain_label(_ABOUT, "note", wraps=True))
        self.contents = self._with_probe_below(methods)
        self.settings = scrolling(
            Section("Scene", self.options), self._errors_section, Section("Show", self.overlays, self.display)
        )
        self._requested = document.comparison.options
        self._template_channel = document.source, "template"
        self._is_stopped = False
        document.subscribe(self.refresh)
        self._on_compared(document.comparison)

    def refresh(self) -> None:
        document = self.document
        if document.request != self._requested:
            self._start(document.request)
        super().refresh()
        self.options.show_options(document.state.options)
        self.options.fields["coverage"].setEnabled(document.request.noise_model == "round")
        self.overlays.show_options(document.state.overlays)
        self.overlays.fields["template"].setEnabled(document.request.suits_template)
        runs = {
            name: document.comparison.estimates[name].run
            for name in _EM_METHODS
            if name in document.comparison.estimates
        }
        entries = [
            Entry(
                METHOD_COLOURS[name], TITLES[name], "" if run[0].reliable else "⚠", " ".join(run[0].warnings)
            )
            for name, run in runs.items()
            if run
        ]
        self.methods.show_entries(entries, _EM_METHODS.index(document.method))
        status = "stopped" if self._is_stopped else "fitting…"
        is_outdated = document.needs_fit or not document.comparison.is_complete
        self._errors_section.heading.setText(f"Errors ({status})" if is_outdated else "Errors")
        self.errors.setText(_table(self._result_rows()))

    def close(self) -> None:
        self.shell.worker.withdraw(self._template_channel)
        super().close()

    def new_scene(self) -> None:
        state = self.document.state
        options = replace(state.options, seed=(state.options.seed + 1) % 2**31)
        self.history.change("New Scene", replace(state, options=options))

    def _start(self, options: GeneratorOptions) -> None:
        """Submit the generation and the quick fits for `options`."""
        self._requested, self._is_stopped = options, False
        self.shell.worker.withdraw(self._template_channel)
        task, source = partial(tasks.start_comparison, options), self.document.source
        done, stopped = self._on_compared, self._on_stopped
        job = Job("Fitting the playground", task, done, stopped, stopped, source, lets_running_finish=True)
        self.shell.worker.submit(job)

    def _on_compared(self, comparison: Comparison) -> None:
        self.document.set_comparison(comparison)
        self._start_template()

    def _start_template(self) -> None:
        """Submit the template method if it is still missing and no slider is being dragged."""
        comparison, worker = self.document.comparison, self.shell.worker
        is_running = any(job.channel == self._template_channel for job in worker.jobs)
        if not (self.document.needs_fit or comparison.is_complete or self.history.is_dragging or is_running):
            task = partial(tasks.run_em, comparison, "template")
            done = partial(self._add_template, comparison)
            self._is_stopped = False
            stopped, channel = self._on_stopped, self._template_channel
            worker.submit(Job("Running the template method", task, done, stopped, stopped, channel))

    def _add_template(self, comparison: Comparison, estimate: Estimate) -> None:
        self.document.set_comparison(comparison.with_template(estimate))

    def _on_stopped(self, error: str = "") -> None:
        """Record that a job was cancelled, or failed with `error`."""
        self._is_stopped = True
        if error:
            self.shell.banner.show_error(error)
        self.refresh()

    def _result_rows(self) -> list[list[str]]:
        comparison = self.document.comparison
        methods = [name for name in METHODS if name != "template" or comparison.options.suits_template]
        rows = [["", *(TITLES[name] for name in methods)]]
        for measure in comparison.estimates["surface"].errors:
            errors = [
                comparison.estimates[name].errors[measure] if name in comparison.estimates else None
                for name in methods
            ]
            rows.append([measure.removesuffix(" °"), *(_formatted(each, measure) for each in errors)])
        return rows


def _formatted(error: float | None, measure: str) -> str:
    """Format an error in degrees or percent, as its measure's name says, or "…" if it is pending."""
    if error is None:
        return "…"
    number, unit = (error, "°") if measure.endswith("°") else (100 * error, "%")
    return f"{number:.{2 if number < 1 else 1 if number < 100 else 0}f}{unit}"


def _table(rows: list[list[str]]) -> str:
    """Return the table of errors as HTML, with each method's colour under its title."""
    colours = {title: METHOD_COLOURS[name] for name, title in TITLES.items()}
    heads = "".join(
        f'<td align="right" style="border-bottom: 3px solid {colours[title]}; padding-bottom: 2px">'
        f"{'<br>'.join(coloured(word, 'muted') for word in title.split())}</td>"
        for title in rows[0][1:]
    )
    body = "".join(
        f"<tr><td>{name}</td>{''.join(f'<td align=right>{cell}</td>' for cell in cells)}</tr>"
        for name, *cells in rows[1:]
    )
    return f'<table width="100%" cellspacing="3"><tr><td></td>{heads}</tr>{body}</table>'
