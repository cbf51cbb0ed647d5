"""Opening panoramas, and giving each the boxes that a file lists for it."""

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from spheroid.core.errors import InputError
from spheroid.core.io.boxes import matching_entry
from spheroid.core.records.boxes import Box
from spheroid.gui.documents.base import Source
from spheroid.gui.files import kind_of
from spheroid.gui.jobs import panorama_tasks
from spheroid.gui.jobs.worker import Job
from spheroid.gui.panorama_workspace import PanoramaWorkspace

if TYPE_CHECKING:
    from spheroid.gui.desk import Desk


def open_panoramas(desk: "Desk", paths: Sequence[Path]) -> None:
    """`paths` are images, folders and boxes files. Boxes come last, to find their panoramas open."""
    for path in sorted(paths, key=lambda path: kind_of(path) == "boxes"):
        if kind_of(path) == "boxes":
            _read_boxes(desk, path.absolute())
        else:
            _read_image(desk, path)


def _read_image(desk: "Desk", path: Path) -> None:
    source = Source.of(path)
    if held := desk.holding(source):
        desk.show(held)
    else:
        desk.read(source, partial(panorama_tasks.open_panorama, source))


def _read_boxes(desk: "Desk", path: Path, *, is_retry: bool = False) -> None:
    task, done = partial(panorama_tasks.open_boxes, path), partial(_hand_out, desk, path, is_retry)
    desk.shell.worker.submit(Job(f"Reading {path.name}", task, done, desk.shell.banner.show_error))


def _hand_out(desk: "Desk", path: Path, is_retry: bool, images: Mapping[Path, tuple[Box, ...]]) -> None:
    """To each open panorama that the file lists. If there is none, to the first that can be found."""
    panoramas = [each for each in desk.recent if isinstance(each, PanoramaWorkspace)]
    entries = {each: matching_entry(images, each.document.source.path) for each in panoramas}
    for workspace, entry in entries.items():
        if entry and workspace in desk.workspaces:
            desk.show(workspace)
            workspace.take_boxes(images[entry], path)
    if any(entries.values()) or is_retry:
        return
    image = next((image for image in images if image.is_file()), None)
    if image is None:
        raise InputError(f"{path}: lists no panorama that is open or can be found. Open the panorama first.")
    _read_image(desk, image)
    _read_boxes(desk, path, is_retry=True)
