"""Detecting in one panorama or in all, and scoring the boxes against true ones."""

from collections.abc import Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from spheroid.core.detection import DetectOptions
from spheroid.core.detection.options import DEFAULT_MODEL
from spheroid.core.errors import InputError
from spheroid.core.io.box_entries import counted
from spheroid.gui import dialogs
from spheroid.gui.documents import scoring
from spheroid.gui.documents.exports import Chart, Export
from spheroid.gui.documents.panorama import PanoramaDocument
from spheroid.gui.documents.panorama_state import Run
from spheroid.gui.documents.sheets import Offer
from spheroid.gui.jobs import panorama_tasks
from spheroid.gui.jobs.aside import Aside
from spheroid.gui.jobs.worker import Job
from spheroid.gui.panels.detection import DetectionPage
from spheroid.gui.workspace import Shell, Workspace

if TYPE_CHECKING:
    from spheroid.core.sphere import Evaluation


@dataclass
class _Search:
    """One press of Detect. It is a job for each step, so that other work gets a turn between them."""

    steps: Sequence[tuple[int, str]]
    """A sheet and a quality."""
    options: DetectOptions
    is_for_all: bool
    run: Run = field(default_factory=dict)
    faults: list[str] = field(default_factory=list)


class PanoramaDetecting(Workspace[PanoramaDocument]):
    def __init__(self, document: PanoramaDocument, shell: Shell) -> None:
        super().__init__(document, shell)
        self.options = self._form_for("options")
        self.detection = DetectionPage(document, self.options, shell.actions)
        self.detection.model.edited.connect(self.use_model)
        self.detection.classes.ticked.connect(self._keep_class)
        self.evaluation: Evaluation | None = None
        self.scorer = Aside()
        self._scored: object = None
        self._is_scorable = False

    def unavailable(self) -> set[str]:
        off = super().unavailable() | (set() if len(self.document.state.sheets) > 1 else {"detect_all"})
        return off if self._is_scorable else off | {"close_truth"}

    def exports(self) -> list[Export]:
        curves = [Chart("Precision and recall", (scoring.curve(self.evaluation),))] if self.evaluation else []
        return [*super().exports(), *curves]

    def close(self) -> None:
        self.shell.worker.withdraw(self.document)
        self.scorer.close()
        super().close()

    def use_model(self, model: str) -> None:
        """A folder, or a name on the Hugging Face Hub. Each model has its own usual threshold."""
        state, folder = self.document.state, Path(model.strip("\"'")).expanduser()
        model = str(folder.absolute()) if model and folder.is_dir() else model or DEFAULT_MODEL
        if model != state.options.model:
            options = replace(state.options, model=model, min_score=None)
            self.history.change("Change Model", replace(state, options=options))
        self.refresh()

    def choose_model(self) -> None:
        if folder := dialogs.ask_for_folder(self.shell.window, "Choose a Model's Folder"):
            self.use_model(str(folder))

    def detect(self) -> None:
        """A quick preview comes first, unless this model's boxes are already there."""
        state = self.document.state
        earlier, wanted = state.offer(state.current), state.options.quality
        is_fresh = earlier is None or earlier.model != state.options.model
        qualities = dict.fromkeys(["preview", wanted] if is_fresh else [wanted])
        self._start(_Search([(state.current, quality) for quality in qualities], state.options, False))

    def detect_all(self) -> None:
        """From the current one onwards. After a cancelled run, only those that are left."""
        state, options = self.document.state, self.document.state.options
        order = [(state.current + step) % len(state.sheets) for step in range(len(state.sheets))]
        recipe = options.model, panorama_tasks.last_change(options.model), options.quality
        offers = map(state.offer, order)
        left = [i for i, offer in zip(order, offers, strict=True) if not offer or offer.recipe != recipe]
        self._start(_Search([(index, options.quality) for index in left or order], options, True))

    def close_truth(self) -> None:
        self.history.change("Stop Comparing", self.document.state.with_truth({}))

    def _show_detecting(self, *, is_in_front: bool) -> None:
        state = self.document.state
        if self.document.is_held:
            return
        if self._scored != (
            scored := (state.sheets, state.sieve, [*map(len, state.runs)], state.offer(state.current))
        ):
            self._scored = scored
            self._is_scorable = any(sheet.truth is not None for sheet in state.sheets)
            if self._is_scorable:
                self.scorer.submit(partial(scoring.evaluate, state), self._take_evaluation)
            else:
                self.evaluation = None
        if is_in_front:
            self.detection.refresh(self.evaluation)

    def _take_evaluation(self, done: "Future[Evaluation | None]") -> None:
        self.evaluation = done.result() if self._is_scorable else None
        self.detection.refresh(self.evaluation)

    def _keep_class(self, row: int, is_kept: bool) -> None:
        state, label = self.document.state, self.detection.classes.labels[row]
        hidden = state.hidden - {label} if is_kept else state.hidden | {label}
        self.history.change("Show Class" if is_kept else "Hide Class", replace(state, hidden=hidden))

    def _start(self, search: _Search) -> None:
        self.shell.banner.dismiss()
        self._submit(search, 0)

    def _submit(self, search: _Search, step: int) -> None:
        document, (index, quality) = self.document, search.steps[step]
        sheet, options = (
            panorama_tasks.bare(document.state.sheets[index]),
            replace(search.options, quality=quality),
        )
        place = (step, len(search.steps)) if search.is_for_all else (0, 1)
        self.shell.worker.submit(
            Job(
                f"{'Refining' if step and not search.is_for_all else 'Detecting in'} {sheet.path.name}",
                partial(panorama_tasks.detect, document.source, sheet, options, place),
                on_done=partial(self._take, search, step),
                on_failed=self.shell.banner.show_error,
                on_cancelled=partial(self._stopped, search),
                channel=document if search.is_for_all else document.source,
            )
        )

    def _take(self, search: _Search, step: int, offer: Offer | InputError) -> None:
        document = self.document
        if search.run and not document.state.has_run(search.run):
            self.shell.status.tell("The detection was undone, so it has stopped.")
            return
        if isinstance(offer, InputError):
            search.faults.append(str(offer))
        else:
            is_first = not search.run
            search.run[search.steps[step][0]] = offer
            if is_first:
                self.history.change(
                    "Detect", replace(document.state, runs=(search.run, *document.state.runs))
                )
            else:
                document.state = document.state
        if step + 1 < len(search.steps) and (search.is_for_all or not search.faults):
            self._submit(search, step + 1)
        else:
            self._report(search)

    def _stopped(self, search: _Search) -> None:
        if search.is_for_all:
            done = f"{len(search.run):,} of {len(search.steps):,}"
            self.shell.status.tell(
                f"Stopped with {done} panoramas done. Detect in All carries on from there."
            )

    def _report(self, search: _Search) -> None:
        state, banner = self.document.state, self.shell.banner
        count = sum(box.score is not None for index in search.run for box in state.sifted(index).boxes)
        where = (
            counted(len(search.run), "panorama")
            if search.is_for_all
            else state.sheets[search.steps[0][0]].path.name
        )
        if search.run:
            self.shell.status.tell(f"Found {counted(count, 'object')} in {where}")
        if search.faults:
            more = (
                [f"And {len(search.faults) - 3:,} more could not be read."] if len(search.faults) > 3 else []
            )
            banner.show_error("\n".join(search.faults[:3] + more))
        elif not count:
            banner.show_note("Nothing new was found. A lower score lets less certain boxes through.")
