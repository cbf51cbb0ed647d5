"""Detecting in one panorama or in all."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from spheroid.core.detection import DetectOptions
from spheroid.core.detection.options import DEFAULT_MODEL
from spheroid.core.errors import InputError
from spheroid.core.phrases import counted
from spheroid.core.records.boxes import folded
from spheroid.gui.jobs.worker import Job
from spheroid.gui.panorama import tasks
from spheroid.gui.panorama.document import PanoramaDocument
from spheroid.gui.panorama.document.annotations import Offer
from spheroid.gui.panorama.document.state import DetectionRun, PanoramaState
from spheroid.gui.panorama.panels.detection import DetectionPage
from spheroid.gui.shell.history import History
from spheroid.gui.shell.workspace import Shell
from spheroid.gui.widgets import dialogs
from spheroid.gui.widgets.forms import OptionsForm


@dataclass
class _Search:
    """One press of Detect. It is a job for each step, so that other work gets a turn between them."""

    steps: Sequence[tuple[int, str]]
    """A sheet and a quality."""
    options: DetectOptions
    is_for_all: bool
    run: DetectionRun = field(default_factory=DetectionRun)
    faults: list[str] = field(default_factory=list)


class Detecting:
    def __init__(
        self, document: PanoramaDocument, shell: Shell, history: History[PanoramaState], options: OptionsForm
    ) -> None:
        self._document, self._shell, self._history = document, shell, history
        self.page = DetectionPage(document, options, shell.actions)
        self.page.model.edited.connect(self.use_model)
        self.page.classes.ticked.connect(self._keep_class)

    def close(self) -> None:
        self._shell.worker.withdraw(self._document)

    def use_model(self, model: str) -> None:
        """A folder, or a name on the Hugging Face Hub. Each model has its own usual threshold."""
        state, folder = self._document.state, Path(model.strip("\"'")).expanduser()
        model = str(folder.absolute()) if model and folder.is_dir() else model or DEFAULT_MODEL
        if model != state.options.model:
            options = replace(state.options, model=model, min_score=None)
            self._history.change("Change Model", replace(state, options=options))
        self.page.model.show_value(model)

    def choose_model(self) -> None:
        if folder := dialogs.ask_for_folder(self._shell.window, "Choose a Model's Folder"):
            self.use_model(str(folder))

    def detect(self) -> None:
        """A quick preview comes first, unless this model's boxes are already there."""
        state = self._document.state
        earlier, wanted = state.offer(state.current), state.options.quality
        is_fresh = earlier is None or earlier.model != state.options.model
        qualities = dict.fromkeys(["preview", wanted] if is_fresh else [wanted])
        self._start(_Search([(state.current, quality) for quality in qualities], state.options, False))

    def detect_all(self) -> None:
        """From the current one onwards. After a cancelled run, only those that are left."""
        state, options = self._document.state, self._document.state.options
        order = [(state.current + step) % len(state.sheets) for step in range(len(state.sheets))]
        recipe = options.model, tasks.last_change(options.model), options.quality
        offers = map(state.offer, order)
        left = [
            i
            for i, offer in zip(order, offers, strict=True)
            if not offer or offer.recipe != recipe or state.is_outdated(i)
        ]
        self._start(_Search([(index, options.quality) for index in left or order], options, True))

    def _keep_class(self, row: int, is_kept: bool) -> None:
        state, label = self._document.state, self.page.classes.labels[row]
        others = frozenset(each for each in state.hidden if folded(each) != folded(label))
        hidden = others if is_kept else others | {label}
        self._history.change("Show Class" if is_kept else "Hide Class", replace(state, hidden=hidden))

    def _start(self, search: _Search) -> None:
        self._shell.banner.dismiss()
        self._submit(search, 0)

    def _submit(self, search: _Search, step: int) -> None:
        document, (index, quality) = self._document, search.steps[step]
        sheet, options = document.state.sheets[index].bare, replace(search.options, quality=quality)
        place = (step, len(search.steps)) if search.is_for_all else (0, 1)
        self._shell.worker.submit(
            Job(
                f"{'Refining' if step and not search.is_for_all else 'Detecting in'} {sheet.path.name}",
                partial(tasks.detect, document.source, sheet, options, place),
                on_done=partial(self._take, search, step),
                on_failed=self._shell.banner.show_error,
                on_cancelled=partial(self._stopped, search),
                channel=document if search.is_for_all else document.source,
            )
        )

    def _take(self, search: _Search, step: int, offer: Offer | InputError) -> None:
        document = self._document
        is_first = not search.run.by_image
        if not is_first and not document.state.has_run(search.run):
            self._shell.status.show_text("The detection was undone, so it has stopped.")
            return
        if isinstance(offer, InputError):
            search.faults.append(str(offer))
        else:
            search.run = search.run.with_result(search.steps[step][0], offer)
            if is_first:
                self._history.change(
                    "Detect", replace(document.state, runs=(search.run, *document.state.runs))
                )
            else:
                document.update_run(search.run)
        if step + 1 < len(search.steps) and (search.is_for_all or not search.faults):
            self._submit(search, step + 1)
        else:
            self._report(search)

    def _stopped(self, search: _Search) -> None:
        if search.is_for_all:
            done = f"{len(search.run.by_image):,} of {len(search.steps):,}"
            self._shell.status.show_text(
                f"Stopped with {done} panoramas done. Detect in All carries on from there."
            )

    def _report(self, search: _Search) -> None:
        state, banner = self._document.state, self._shell.banner
        results = search.run.by_image
        count = sum(box.score is not None for index in results for box in state.sifted(index).boxes)
        where = (
            counted(len(results), "panorama")
            if search.is_for_all
            else state.sheets[search.steps[0][0]].path.name
        )
        if results:
            lowest = next(iter(results.values())).lowest(state.sieve)
            self._shell.status.show_text(
                f"Found {counted(count, 'object')} in {where} with a score of {lowest:g} or more"
            )
        if search.faults:
            named, others = search.faults[:3], len(search.faults[3:])
            more = f"\nAnd {others:,} more could not be read." if others else ""
            banner.show_error("\n".join(named) + more)
        elif not count:
            banner.show_note("Nothing new was found. A lower score lets less certain boxes through.")
