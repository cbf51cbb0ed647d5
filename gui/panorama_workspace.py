"""The Panorama workspace: editing, detecting, loading and saving boxes."""

import math
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from spheroid.core.errors import InputError
from spheroid.core.io.box_formats import foreign_format, read_dataset
from spheroid.core.io.boxes import matching_entry, write_boxes
from spheroid.core.records.boxes import Box, Dataset
from spheroid.gui.documents import geometry
from spheroid.gui.documents.camera import Camera
from spheroid.gui.documents.panorama import PanoramaDocument
from spheroid.gui.jobs import panorama_tasks
from spheroid.gui.jobs.worker import Job
from spheroid.gui.panels.box_form import BoxForm, checked
from spheroid.gui.panels.flat import FlatView, Place
from spheroid.gui.panels.layout import Section, plain_label, scrolling
from spheroid.gui.panels.lists import Entry, EntryList
from spheroid.gui.scenes.colours import box_colours
from spheroid.gui.scenes.panorama import globe_camera
from spheroid.gui.workspace import Shell, Workspace

BOX_FORMATS = {"Boxes": [".json"]}
_NEW_BOX_DEGREES = 20.0
_WELL_IN_VIEW = math.cos(math.radians(55))


class PanoramaWorkspace(Workspace[PanoramaDocument]):
    kind = "panorama"
    icon_name = "panorama-sphere-outline"

    def __init__(self, document: PanoramaDocument, shell: Shell) -> None:
        super().__init__(document, shell)
        self.boxes = EntryList()
        self.boxes.picked.connect(self._select)
        self.box_form = BoxForm()
        self.box_form.edited.connect(self._edit_box)
        self.box_form.dragging.connect(self.history.set_dragging)
        self.options, self.display = self._form_for("options"), self._form_for("display")
        self.strip = self.flat = FlatView(document)
        self.flat.hovered.connect(self.point_at)
        self.flat.pressed.connect(self._grab)
        self.flat.dragged.connect(self._drag)
        self.flat.released.connect(self._release)
        self.flat.double_clicked.connect(self._add_if_free)
        self._grip: Place | None = None
        self._hint = plain_label(
            "Press Detect, or double-click the flat panorama to add a box.", "note", wraps=True
        )
        actions = shell.actions["add_box"], shell.actions["delete_box"]
        self.contents = Section("Boxes", self._hint, self.boxes, actions=actions)
        self.settings = scrolling(
            Section("Selected box", self.box_form),
            Section("Detection", self.options),
            Section("Show", self.display),
        )
        document.subscribe(self.refresh)
        self.refresh()

    def refresh(self) -> None:
        state = self.document.state
        entries = [
            Entry(colour, box.label, "" if box.score is None else f"{box.score:.2f}")
            for box, colour in zip(state.boxes, box_colours(state.boxes), strict=True)
        ]
        self.boxes.show_entries(entries, state.selected)
        self._hint.setVisible(not entries)
        self.box_form.show_box(state.box)
        self.options.show_options(state.options)
        self.display.show_options(state.display)
        self.flat.update()

    def unavailable(self) -> set[str]:
        return super().unavailable() | ({"delete_box"} if self.document.state.box is None else set())

    def point_at(self, place: Place | None) -> None:
        self.shell.status.pointer.setText(f"lon {place[0]:z.1f}°   lat {place[1]:z.1f}°" if place else "")

    def click_on(self, place: Place | None) -> None:
        self._select(geometry.box_at(self.document.state.boxes, *place) if place else None)

    def add_box(self, place: Place | None = None) -> None:
        """By default in the middle of the view."""
        state, camera = self.document.state, self._camera()
        lon, lat = place or (camera.azimuth, camera.elevation)
        label = state.box.label if state.box else Box.label
        box = Box(round(lon, 1), round(lat, 1), _NEW_BOX_DEGREES, _NEW_BOX_DEGREES, label=label)
        self._hold_camera()
        self.history.change("Add Box", state.with_added(box))
        self._keep_in_view()

    def delete_box(self) -> None:
        self._hold_camera()
        self.history.change("Delete Box", self.document.state.without_selected())

    def detect(self) -> None:
        source, banner = self.document.source, self.shell.banner
        banner.dismiss()
        task = partial(panorama_tasks.detect, source, self.document.state.options)
        title = f"Detecting in {self.document.name}"
        self.shell.worker.submit(Job(title, task, self._take_detections, banner.show_error, channel=source))

    def take_boxes(self, boxes: Sequence[Box], path: Path) -> None:
        """Replace the boxes with those read from `path`."""
        document = self.document
        was_edited = document.has_unsaved_work
        if not self.may_discard():
            return
        if was_edited and not document.has_unsaved_work and document.boxes_path == path:
            return  # The edits have just been saved into that very file, so `boxes` are out of date.
        document.look(None)
        self.history.change("Open Boxes", document.state.with_boxes(boxes))
        document.mark_saved(document.state.boxes, path)

    def save(self) -> bool:
        path = self.document.boxes_path
        return self._save_to(path) if path and not foreign_format(path) else self.save_as()

    def save_as(self) -> bool:
        path = self._ask_to_save("Save Boxes", ".json", BOX_FORMATS)
        return path is not None and self._save_to(path, may_replace=True)

    def may_discard(self) -> bool:
        question = f"Save the boxes of {self.document.name}?"
        return self._offer_to_save(question, "They have changed since they were last saved.", self.save)

    def _save_to(self, path: Path, *, may_replace: bool = False) -> bool:
        """The file's other images keep their boxes. `may_replace` is for a file that holds no boxes."""
        image, boxes = self.document.source.path, self.document.state.boxes
        stored = Dataset({})
        if path.exists():
            try:
                stored = read_dataset(path)
            except InputError:
                if not may_replace:
                    raise
        images = dict(stored.images)
        entry = matching_entry(images, image)
        # A namesake in another folder is this image's entry only if the boxes were read from it.
        if entry is None or (path != self.document.boxes_path and entry.resolve() != image.resolve()):
            entry = image
        images[entry] = boxes
        write_boxes(path, images, ids_from=stored)
        self.document.mark_saved(boxes, path)
        self.shell.status.tell(f"Saved {path}")
        return True

    def _take_detections(self, found: Sequence[Box]) -> None:
        self.history.change("Detect", self.document.state.with_detections(found))
        self.shell.status.tell(f"Found {len(found)} object{'s' * (len(found) != 1)} in {self.document.name}")
        if not found:
            self.shell.banner.show_note("Nothing was found. A lower score lets less certain boxes through.")

    def _select(self, index: int | None) -> None:
        self.document.select(index)
        self._keep_in_view()

    def _edit_box(self, name: str, value: object) -> None:
        try:
            self._change_box(
                f"Change {self.box_form.fields[name].accessibleName()}", **{name: checked(name, value)}
            )
        except InputError as error:
            self.shell.banner.show_error(str(error))
        self.refresh()

    def _change_box(self, text: str, **changes: object) -> None:
        self._hold_camera()
        self.history.change(text, self.document.state.with_selected_changed(**changes))
        self._keep_in_view()

    def _grab(self, place: Place | None) -> None:
        self.click_on(place)
        if place and (box := self.document.state.box):
            self._grip = box.lon - place[0], box.lat - place[1]
            self.history.set_dragging(True)

    def _drag(self, place: Place) -> None:
        if self._grip:
            lon, lat = math.remainder(place[0] + self._grip[0], 360), place[1] + self._grip[1]
            self._change_box("Move Box", lon=round(lon, 1), lat=round(min(max(lat, -90.0), 90.0), 1))

    def _release(self) -> None:
        self._grip = None
        self.history.set_dragging(False)

    def _add_if_free(self, place: Place | None) -> None:
        if place and self.document.state.box is None:
            self.add_box(place)

    def _camera(self) -> Camera:
        return self.document.camera or globe_camera(self.document.state.boxes)

    def _hold_camera(self) -> None:
        """Left to itself the camera faces the boxes, and so would move with the one being edited."""
        if self.document.camera is None:
            self.document.look(self._camera())

    def _keep_in_view(self) -> None:
        box, camera = self.document.state.box, self._camera()
        if box and geometry.direction(box.lon, box.lat) @ camera.axes[2] < _WELL_IN_VIEW:
            self.document.look(Camera(box.lon, box.lat, camera.distance))
