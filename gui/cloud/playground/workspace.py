"""The playground: sliders make a cloud, and three methods try to find its shape."""

from dataclasses import replace
from functools import partial

from spheroid.gui.cloud.fitted_workspace import FittedWorkspace
from spheroid.gui.cloud.playground import tasks
from spheroid.gui.cloud.playground.document import METHODS, TITLES, Attempt, PlaygroundDocument, Recipe, Trial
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
        self.recipe, self.overlays = self._form_for("recipe"), self._form_for("overlays")
        self.recipe.dragging.connect(self._complete)
        self.display.hide_fields("up", "left_out", "shapes")
        self.methods = EntryList()
        self.methods.picked.connect(lambda index: document.follow(_EM_METHODS[index]))
        self.errors = RichLabel(
            "Lengths are shares of the true radius. Surface is the RMS gap between the two."
        )
        self._errors_section = Section("Errors", self.errors, actions=(shell.actions["copy_results"],))
        methods = Section("Methods", self.methods, plain_label(_ABOUT, "note", wraps=True))
        self.contents = self._above_probe(methods)
        self.settings = scrolling(
            Section("Scene", self.recipe), self._errors_section, Section("Show", self.overlays, self.display)
        )
        self._requested = document.trial.recipe
        self._slow_channel = document.source, "template"
        self._is_stopped = False
        document.subscribe(self.refresh)
        self._take(document.trial)

    def refresh(self) -> None:
        document = self.document
        if document.request != self._requested:
            self._start(document.request)
        super().refresh()
        self.recipe.show_options(document.state.recipe)
        self.overlays.show_options(document.state.overlays)
        self.overlays.fields["template"].setEnabled(document.request.suits_template)
        runs = {
            name: document.trial.attempts[name].run for name in _EM_METHODS if name in document.trial.attempts
        }
        entries = [
            Entry(
                METHOD_COLOURS[name], TITLES[name], "" if run[0].reliable else "⚠", " ".join(run[0].warnings)
            )
            for name, run in runs.items()
            if run
        ]
        self.methods.show_entries(entries, _EM_METHODS.index(document.method))
        behind = " (stopped)" if self._is_stopped else " (fitting…)"
        is_behind = document.needs_fit or not document.trial.is_complete
        self._errors_section.heading.setText("Errors" + behind * is_behind)
        self.errors.setText(_table(self._results()))

    def close(self) -> None:
        self.shell.worker.withdraw(self._slow_channel)
        super().close()

    def new_scene(self) -> None:
        state = self.document.state
        recipe = replace(state.recipe, seed=(state.recipe.seed + 1) % 2**31)
        self.history.change("New Scene", replace(state, recipe=recipe))

    def _start(self, recipe: Recipe) -> None:
        self._requested, self._is_stopped = recipe, False
        self.shell.worker.withdraw(self._slow_channel)
        task, source = partial(tasks.start_trial, recipe), self.document.source
        self.shell.worker.submit(
            Job("Fitting the playground", task, self._take, self._stop, self._stop, source, follows=True)
        )

    def _take(self, trial: Trial) -> None:
        self.document.show_trial(trial)
        self._complete()

    def _complete(self) -> None:
        """The template method takes seconds, so it starts only once the sliders have come to rest."""
        trial, worker = self.document.trial, self.shell.worker
        is_running = any(job.channel == self._slow_channel for job in worker.jobs)
        if not (self.document.needs_fit or trial.is_complete or self.history.is_dragging or is_running):
            task, done = (
                partial(tasks.run_em, trial, "template"),
                partial(self._add_template, trial),
            )
            self._is_stopped = False
            worker.submit(
                Job("Running the template method", task, done, self._stop, self._stop, self._slow_channel)
            )

    def _add_template(self, trial: Trial, attempt: Attempt) -> None:
        self.document.show_trial(trial.with_template(attempt))

    def _stop(self, problem: str = "") -> None:
        self._is_stopped = True
        if problem:
            self.shell.banner.show_error(problem)
        self.refresh()

    def _results(self) -> list[list[str]]:
        trial = self.document.trial
        methods = [name for name in METHODS if name != "template" or trial.recipe.suits_template]
        rows = [["", *(TITLES[name] for name in methods)]]
        for measure in trial.attempts["surface"].errors:
            errors = [
                trial.attempts[name].errors[measure] if name in trial.attempts else None for name in methods
            ]
            rows.append([measure.removesuffix(" °"), *(_worded(each, measure) for each in errors)])
        return rows


def _worded(error: float | None, measure: str) -> str:
    if error is None:
        return "…"
    number, unit = (error, "°") if measure.endswith("°") else (100 * error, "%")
    return f"{number:.{2 if number < 1 else 1 if number < 100 else 0}f}{unit}"


def _table(rows: list[list[str]]) -> str:
    colours = {title: METHOD_COLOURS[name] for name, title in TITLES.items()}
    heads = "".join(
        f'<td align="right" style="border-bottom: 3px solid {colours[title]}; padding-bottom: 2px">'
        f"{coloured(title, 'muted').replace(title, title.replace(' ', '<br>'))}</td>"
        for title in rows[0][1:]
    )
    body = "".join(
        f"<tr><td>{name}</td>{''.join(f'<td align=right>{cell}</td>' for cell in cells)}</tr>"
        for name, *cells in rows[1:]
    )
    return f'<table width="100%" cellspacing="3"><tr><td></td>{heads}</tr>{body}</table>'
