"""Importing, saving and exporting boxes."""

import os
from collections.abc import Callable, Hashable, Mapping, Sequence
from concurrent.futures import Future
from dataclasses import replace
from functools import partial
from pathlib import Path

from PyQt6.QtGui import QAction

from spheroid.core.errors import InputError
from spheroid.core.io.atomic import check_target
from spheroid.core.phrases import counted, some
from spheroid.core.records.boxes import Box, Dataset
from spheroid.gui.jobs.background import BackgroundThread
from spheroid.gui.jobs.worker import Job
from spheroid.gui.panorama import tasks
from spheroid.gui.panorama.document import PanoramaDocument, box_files
from spheroid.gui.panorama.document.annotations import Sheet
from spheroid.gui.panorama.document.state import PanoramaState
from spheroid.gui.panorama.panels.dialogs import CROPS, ChoiceDialog
from spheroid.gui.shell.history import History
from spheroid.gui.shell.workspace import Shell
from spheroid.gui.widgets import dialogs

_JSON = {"Boxes": [".json"]}
_DIALECTS = {"sph2pob": "Degrees, as in Sph2Pob", "pandora": "Radians, as in PANDORA"}


def read_boxes(
    shell: Shell, paths: list[Path], then: Callable[[Dataset], object], channel: Hashable = None
) -> None:
    """Have the worker read files of any format, as one dataset."""

    def take(readings: list[Dataset]) -> None:
        if len(readings) > 1:
            text = f"The centres in {paths[0].name} could be in either unit. Which is it?"
            dialog = ChoiceDialog(shell.window, "Import Boxes", text, _DIALECTS)
            if not dialogs.run(dialog):
                return
            readings = [each for each in readings if each.format == dialog.choice]
        shell.run_reporting_errors(partial(then, readings[0]))

    task = partial(tasks.read_boxes, [path.absolute() for path in paths])
    shell.worker.submit(Job(f"Reading {paths[0].name}", task, take, shell.banner.show_error, channel=channel))


class BoxFiles:
    def __init__(self, document: PanoramaDocument, shell: Shell, history: History[PanoramaState]) -> None:
        self._document, self._shell, self._history = document, shell, history
        self._numbering = Dataset({})
        """The last import, whose ids an export keeps."""
        self.writer = BackgroundThread()
        self._written: dict[Path, set[Path]] = {}
        """The images that have been saved in each file. If their labelling is undone, they leave it again."""
        self._readings: list[Hashable] = []
        """The channel of each job that reads a file for this document."""

    def close(self) -> None:
        self.writer.close()
        for channel in self._readings:
            self._shell.worker.withdraw(channel)

    def input_paths(self) -> list[Path]:
        document = self._document
        images = [] if document.source.built_in else [sheet.path for sheet in document.state.sheets]
        return [*images, *document.imported]

    def import_boxes(self) -> None:
        self._ask_to_read("Import Boxes", self.take_boxes)

    def offer_saved_boxes(self) -> None:
        """Otherwise whoever reopens the images would find no boxes, and might save over them."""
        path, document = self._usual_path(".json"), self._document
        is_new = path not in (document.boxes_path, *document.imported)
        if is_new and os.path.isfile(path) and not self._shell.banner.has_error:
            offer = QAction("Import")
            offer.triggered.connect(lambda: self._shell.open_files([path]))
            self._shell.banner.show_note(f"{path.name} may hold boxes for {document.name}.", offer)

    def open_truth(self, then: Callable[[], object]) -> None:
        self._ask_to_read("Open True Boxes", partial(self._take_truth, then))

    def close_truth(self) -> None:
        self._history.change("Stop Comparing", self._document.state.with_truth({}))

    def take_boxes(self, dataset: Dataset) -> None:
        """They replace the boxes of the panoramas that the dataset lists."""
        document, listed = self._document, self._listed(dataset)
        state, was_unsaved = document.state, document.has_unsaved_work
        imported, count = state.with_imported(listed), sum(map(len, listed.values()))
        replaced = sum(len(set(state.sheets[index].own) - set(boxes)) for index, boxes in listed.items())
        unshown = count - sum(len(imported.sifted(index).boxes) for index in listed)
        is_ours = dataset.format == "spheroid" and len(dataset.sources) == 1
        # Saving into it must neither drop boxes that the user never saw, nor mix with true ones.
        if is_ours and not unshown and all(sheet.truth is None for sheet in state.sheets):
            document.adopt(dataset.sources[0], imported.runs[0])
        self._protect(dataset)
        self._numbering = replace(dataset, images=dict.fromkeys(dataset.images, ()))
        document.camera = None
        self._history.change("Import Boxes", imported)
        if not was_unsaved and not self._shell.project_path():
            document.mark_saved()
        where = counted(len(listed), "panorama")
        self._shell.status.show_text(f"Read {counted(count, 'box')} for {where} as {dataset.format}")
        notes = list(dataset.warnings)
        if unshown:
            notes.append(f"The lowest score and the classes to keep hide {unshown:,} of the {count:,} boxes.")
        if replaced:
            notes.append(f"They replace {counted(replaced, 'box')} of yours, which Undo brings back.")
        self._warn(notes)

    def save(self) -> None:
        if path := self._document.boxes_path:
            self._save_to(path)
        else:
            self.save_as()

    def save_as(self) -> None:
        box_files.check_labelled(self._document.state)
        if path := self._ask_where("Save Boxes", ".json"):
            self._save_to(path)

    def export_boxes(self) -> None:
        window = self._shell.window
        box_files.check_labelled(self._document.state)
        dialog = ChoiceDialog.for_export(window, len(self._document.state.sheets))
        if not dialogs.run(dialog):
            return
        format = dialog.choice
        only_current = not dialog.for_all.isChecked()
        images, warnings = box_files.to_write(self._document.state, only_current=only_current)
        self._warn(warnings)
        if format not in (CROPS, "360indoor"):
            if path := self._ask_where("Export Boxes", f"-{format}.json"):
                self._export(images, path, format, warnings)
        elif folder := dialogs.ask_for_folder(window, "Export into a Folder"):
            if format == CROPS:
                self._export_crops(images, folder)
            elif self._may_replace([folder / f"{each.stem}.json" for each in images]):
                self._export(images, folder, format, warnings)

    def _ask_to_read(self, title: str, then: Callable[[Dataset], object]) -> None:
        if paths := dialogs.ask_to_open(self._shell.window, title, _JSON):
            self._readings.append(channel := object())
            read_boxes(self._shell, paths, then, channel)

    def _take_truth(self, then: Callable[[], object], dataset: Dataset) -> None:
        listed = self._listed(dataset)
        self._protect(dataset)
        if self._document.boxes_path in dataset.sources:
            self._document.boxes_path = None  # Saving must not put these boxes among the true ones.
        self._history.change("Compare with True Boxes", self._document.state.with_truth(listed))
        self._warn(dataset.warnings)
        then()

    def _warn(self, warnings: Sequence[str]) -> None:
        if warnings:
            self._shell.banner.show_note("\n".join(warnings))

    def _listed(self, dataset: Dataset) -> dict[int, Sequence[Box]]:
        if not (listed := box_files.listed_in(dataset, self._document.state)):
            name, others = self._document.name, some(dataset.images) or "no image"
            raise InputError(f"{dataset.sources[0]}: has no boxes for {name}. It lists {others}.")
        return listed

    def _protect(self, dataset: Dataset) -> None:
        self._document.imported = tuple(dict.fromkeys((*self._document.imported, *dataset.sources)))

    def _usual_path(self, ending: str) -> Path:
        """Beside a panorama, or inside a folder of them."""
        path, is_folder = self._document.source.path, len(self._document.state.sheets) > 1
        return path / f"boxes{ending}" if is_folder else path.with_name(path.stem + ending)

    def _ask_where(self, title: str, ending: str) -> Path | None:
        path = dialogs.ask_to_save(self._shell.window, title, self._usual_path(ending), _JSON)
        if path and (path != self._document.boxes_path or ending != ".json"):
            check_target(path, self._shell.protected_paths(), [".json"])
        return path

    def _may_replace(self, files: list[Path]) -> bool:
        present = [file for file in files if file.exists()]
        for file in present:
            check_target(file, self._document.imported)
        question = f"Replace {counted(len(present), 'file')} in that folder?"
        return not present or dialogs.confirm_saving(self._shell.window, question, some(present))

    def _save_to(self, path: Path) -> None:
        """On a thread, since a folder's boxes take too long for the window to wait."""
        document = self._document
        state, work, is_origin = document.state, document.work, path == document.boxes_path
        numbering, earlier = replace(self._numbering, sources=()), self._written.setdefault(path, set())

        def write() -> list[str]:
            images, warnings = box_files.to_write(state)
            withdrawn = earlier - images.keys()
            box_files.write_into(
                path, images, "spheroid", numbering=numbering, is_origin=is_origin, withdrawn=withdrawn
            )
            earlier.clear()
            earlier.update(images)
            return warnings

        def finish(written: Future[list[str]]) -> None:
            self._warn(written.result())
            if document.state.runs is state.runs or not is_origin:  # An import meanwhile has its own file.
                document.boxes_path = path
            if not self._shell.project_path():  # Otherwise the project is still behind.
                (document.mark_saved if document.work == work else document.mark_unsaved)()
            self._shell.status.show_text(f"Saved {path}")

        self.writer.submit(write, lambda written: self._shell.run_reporting_errors(partial(finish, written)))

    def _export(
        self, images: Mapping[Path, Sequence[Box]], path: Path, format: str, earlier: list[str]
    ) -> None:
        numbering = replace(self._numbering, sources=tuple(self._shell.protected_paths()))
        warnings = box_files.write_into(path, images, format, numbering=numbering)
        self._shell.status.show_text(f"Saved {path}")
        self._warn(earlier + warnings)

    def _export_crops(self, images: Mapping[Path, Sequence[Box]], folder: Path) -> None:
        document, shell = self._document, self._shell
        sheets = [
            Sheet(sheet.path, sheet.fov, tuple(images[sheet.path]))
            for sheet in document.state.sheets
            if images.get(sheet.path)
        ]

        def done(count: int) -> None:
            shell.status.show_text(f"Saved {counted(count, 'picture')} in {folder}")

        task = partial(tasks.write_crops, document.source, sheets, folder)
        shell.worker.submit(
            Job("Saving the boxes' pictures", task, done, shell.banner.show_error, output_folder=folder)
        )
