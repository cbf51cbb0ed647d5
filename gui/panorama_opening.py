"""Opening panoramas, and giving each the boxes that a file lists for it."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from spheroid.core.errors import InputError
from spheroid.core.io.images import IMAGE_SUFFIXES
from spheroid.core.phrases import counted, some
from spheroid.core.records.boxes import Dataset
from spheroid.gui.documents.box_files import listed_in, place_of
from spheroid.gui.documents.panorama import PanoramaDocument
from spheroid.gui.files import kind_of
from spheroid.gui.jobs import panorama_tasks
from spheroid.gui.jobs.worker import Job
from spheroid.gui.panorama_files import read_boxes
from spheroid.gui.panorama_workspace import PanoramaWorkspace

if TYPE_CHECKING:
    from spheroid.gui.desk import Desk


def open_panoramas(desk: "Desk", paths: Sequence[Path]) -> None:
    """The images and folders among `paths` make one document. Boxes come last, to find it open."""
    boxes = [path for path in paths if kind_of(path) == "boxes" or _holds_only_boxes(path)]
    images = [path for path in paths if path not in boxes]
    opened: list[PanoramaWorkspace] = []

    def hand_out(dataset: Dataset) -> None:
        if not opened or opened[0] in desk.workspaces:  # Otherwise the user has closed it meanwhile.
            _hand_out(desk, dataset, opened)

    if images:
        _read_images(desk, images, opened.append if boxes else lambda each: each.files.offer_saved_boxes())
    if boxes:
        read_boxes(desk.shell, boxes, hand_out)


def _holds_only_boxes(path: Path) -> bool:
    """As a folder of 360-Indoor's annotations does."""
    suffixes = {each.suffix.lower() for each in path.glob("[!.]*")}
    return ".json" in suffixes and suffixes.isdisjoint({"", *IMAGE_SUFFIXES})


def _read_images(desk: "Desk", paths: Sequence[Path], then: Callable[[PanoramaWorkspace], object]) -> None:
    def place(opened: tuple[PanoramaDocument, list[str]]) -> None:
        document, faults = opened
        workspace = _showing(desk, document) or desk.place(document)
        if isinstance(workspace, PanoramaWorkspace):
            desk.shell.attempt(partial(then, workspace))
        for fault in faults:
            desk.shell.banner.show_error(fault)

    task = partial(panorama_tasks.open_many, paths)
    desk.shell.worker.submit(Job(f"Reading {paths[0].name}", task, place, desk.shell.banner.show_error))


def _showing(desk: "Desk", document: PanoramaDocument) -> PanoramaWorkspace | None:
    """The workspace that has these panoramas already, turned to the first of them."""
    wanted = [sheet.path for sheet in document.state.sheets]
    for workspace in _panoramas(desk):
        held = [sheet.path for sheet in workspace.document.state.sheets]
        if set(held) >= set(wanted) and not (len(held) == 1 and workspace.document.source.has_changed):
            if len(wanted) < len(held):
                workspace.document.turn_to(held.index(wanted[0]))
            desk.show(workspace)
            return workspace
    return None


def _hand_out(desk: "Desk", dataset: Dataset, came_with: Sequence[PanoramaWorkspace]) -> None:
    """To the document that has the dataset's own images. If there is none, they are opened.

    Folders often repeat file names, so mere namesakes take the boxes only if they came with them, or if the
    images have moved.
    """
    images = [image for image in dataset.images if image.is_file()]
    places = {place_of(image) for image in images}
    for workspace in (*came_with, *_panoramas(desk)):
        state = workspace.document.state
        may_take = not images or workspace in came_with
        is_listed = (
            listed_in(dataset, state) if may_take else places & {place_of(each.path) for each in state.sheets}
        )
        if is_listed:
            desk.show(workspace)
            workspace.files.take_boxes(dataset)
            return
    if not images:
        listed = f" It lists {some(dataset.images)}." if dataset.images else ""
        raise InputError(
            f"{dataset.sources[0]}: lists no panorama that is open or can be found.{listed} "
            "Open the panorama first."
        )
    if missing := len(dataset.images) - len(images):
        warning = f"{counted(missing, 'image')} of the boxes file could not be found."
        dataset = replace(dataset, warnings=(*dataset.warnings, warning))
    _read_images(desk, images, lambda each: each.files.take_boxes(dataset))


def _panoramas(desk: "Desk") -> list[PanoramaWorkspace]:
    return [each for each in reversed(desk.recent) if isinstance(each, PanoramaWorkspace)]
