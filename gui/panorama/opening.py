"""Opening panoramas, and giving each the boxes that a file lists for it."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from spheroid.core.errors import InputError
from spheroid.core.io.images import IMAGE_SUFFIXES
from spheroid.core.phrases import counted, some
from spheroid.core.records.boxes import Dataset
from spheroid.gui.jobs.worker import Job
from spheroid.gui.panorama import tasks
from spheroid.gui.panorama.controllers.box_files import read_boxes
from spheroid.gui.panorama.document import PanoramaDocument
from spheroid.gui.panorama.document.box_files import listed_in, place_of
from spheroid.gui.panorama.tasks import is_boxes_file
from spheroid.gui.panorama.workspace import PanoramaWorkspace
from spheroid.gui.shell.workspace_manager import WorkspaceManager


def open_panoramas(manager: WorkspaceManager, paths: Sequence[Path]) -> None:
    """The images and folders among `paths` make one document. Boxes come last, to find it open."""
    boxes = [path for path in paths if is_boxes_file(path) or _holds_only_boxes(path)]
    images = [path for path in paths if path not in boxes]
    opened: list[PanoramaWorkspace] = []

    def hand_out(dataset: Dataset) -> None:
        if not opened or opened[0] in manager.workspaces:  # Otherwise the user has closed it meanwhile.
            _hand_out(manager, dataset, opened)

    if images:
        _read_images(manager, images, opened.append if boxes else lambda each: each.files.offer_saved_boxes())
    if boxes:
        read_boxes(manager.shell, boxes, hand_out)


def _holds_only_boxes(path: Path) -> bool:
    """As a folder of 360-Indoor's annotations does."""
    suffixes = {each.suffix.lower() for each in path.glob("[!.]*")}
    return ".json" in suffixes and suffixes.isdisjoint({"", *IMAGE_SUFFIXES})


def _read_images(
    manager: WorkspaceManager, paths: Sequence[Path], then: Callable[[PanoramaWorkspace], object]
) -> None:
    def place(opened: tuple[PanoramaDocument, list[str]]) -> None:
        document, faults = opened
        workspace = _showing(manager, document) or manager.open_document(document)
        if isinstance(workspace, PanoramaWorkspace):
            manager.shell.run_reporting_errors(partial(then, workspace))
        for fault in faults:
            manager.shell.banner.show_error(fault)

    task = partial(tasks.open_many, paths)
    manager.shell.worker.submit(Job(f"Reading {paths[0].name}", task, place, manager.shell.banner.show_error))


def _showing(manager: WorkspaceManager, document: PanoramaDocument) -> PanoramaWorkspace | None:
    """The workspace that has these panoramas already, turned to the first of them."""
    wanted = [sheet.path for sheet in document.state.sheets]
    for workspace in _panoramas(manager):
        held = [sheet.path for sheet in workspace.document.state.sheets]
        if set(held) >= set(wanted) and not (len(held) == 1 and workspace.document.source.has_changed):
            if len(wanted) < len(held):
                workspace.document.turn_to(held.index(wanted[0]))
            manager.show(workspace)
            return workspace
    return None


def _hand_out(manager: WorkspaceManager, dataset: Dataset, came_with: Sequence[PanoramaWorkspace]) -> None:
    """To the document that has the dataset's own images. If there is none, they are opened.

    Folders often repeat file names, so mere namesakes take the boxes only if they came with them, or if the
    images have moved.
    """
    images = [image for image in dataset.images if image.is_file()]
    places = {place_of(image) for image in images}
    for workspace in (*came_with, *_panoramas(manager)):
        state = workspace.document.state
        may_take = not images or workspace in came_with
        is_listed = (
            listed_in(dataset, state) if may_take else places & {place_of(each.path) for each in state.sheets}
        )
        if is_listed:
            manager.show(workspace)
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
    _read_images(manager, images, lambda each: each.files.take_boxes(dataset))


def _panoramas(manager: WorkspaceManager) -> list[PanoramaWorkspace]:
    return [each for each in reversed(manager.recent) if isinstance(each, PanoramaWorkspace)]
