"""The commands and panels that change boxes and their classes."""

import json
from collections.abc import Sequence
from dataclasses import replace
from functools import partial, partialmethod

from PyQt6.QtGui import QColor, QKeySequence, QShortcut
from PyQt6.QtWidgets import QApplication, QColorDialog, QWidget

from spheroid.core.errors import InputError
from spheroid.core.io.box_entries import checked_box
from spheroid.core.records.boxes import Box
from spheroid.gui import dialogs
from spheroid.gui.documents import editing
from spheroid.gui.documents.panorama import PanoramaDocument
from spheroid.gui.documents.sheets import check_count
from spheroid.gui.panels.box_form import BoxForm, checked
from spheroid.gui.panels.layout import Section, plain_label, scrolling
from spheroid.gui.panels.panorama_dialogs import NameDialog
from spheroid.gui.panels.panorama_lists import BoxTable, ClassList
from spheroid.gui.panorama_editor import EditingTool
from spheroid.gui.panorama_views import PanoramaViews
from spheroid.gui.workspace import Shell

_NUDGE_PIXELS = 2
_NEEDING_A_SELECTION = {
    *("duplicate_boxes", "copy_boxes", "delete_box", "relabel", "keep_boxes", "zoom_to_box"),
    *("move_left", "move_right", "move_up", "move_down", "roll_left", "roll_right"),
    *("make_narrower", "make_wider", "make_taller", "make_shorter"),
}


class PanoramaEditing(PanoramaViews):
    def __init__(self, document: PanoramaDocument, shell: Shell) -> None:
        super().__init__(document, shell)
        self.tool = EditingTool(self.editor, self._back_out)
        self.boxes, self.classes, self.box_form = BoxTable(document), ClassList(document), BoxForm()
        self.boxes.picked.connect(self._pick)
        self.boxes.opened.connect(lambda _: self.zoom_to_box() if document.state.selection else None)
        self.classes.picked.connect(self._take_pen)
        self.classes.opened.connect(lambda _: self.rename_class())
        self.box_form.edited.connect(self._edit_chosen)
        self.box_form.dragging.connect(self._hold)
        for number in range(9):
            QShortcut(QKeySequence(str(number + 1)), self.strip, partial(self._give_class, number))
        self._resume_at: int | None = None
        self._tabled: object = None
        actions = shell.actions
        self._no_boxes = plain_label("Press Detect, or press D and drag to draw a box.", "note", wraps=True)
        self._no_classes = plain_label("Type a box's label to make a class.", "note", wraps=True)
        self._box_section = Section(
            "Boxes", self._no_boxes, self.boxes, actions=(actions["add_box"], actions["delete_box"])
        )
        self._form_section = Section(
            "", self.box_form, actions=(actions["keep_boxes"], actions["duplicate_boxes"])
        )
        self._edit_page: QWidget = scrolling(
            self._form_section,
            Section(
                "Classes",
                self._no_classes,
                self.classes,
                actions=(actions["rename_class"], actions["recolour_class"]),
            ),
        )

    def unavailable(self) -> set[str]:
        state, off = self.document.state, super().unavailable()
        if not state.selection:
            off |= _NEEDING_A_SELECTION
        if all(box.score is None for box in state.chosen):
            off.add("keep_boxes")
        if not state.boxes:
            off |= {"select_all_boxes", "next_box", "previous_box"}
        return off if self.document.pen in self.classes.labels else off | {"rename_class", "recolour_class"}

    def checked(self) -> set[str]:
        return super().checked() | ({"draw_boxes"} if self.editor.is_drawing else set())

    def draw_boxes(self) -> None:
        self.editor.is_drawing = not self.editor.is_drawing
        hint = (
            "Drag from one corner to the opposite one. A right drag looks around, and D or Esc stops drawing."
        )
        self.shell.status.tell(hint if self.editor.is_drawing else "Ready")

    def add_box(self) -> None:
        """In the middle of the view."""
        lens = self.lens
        self.editor.add(lens.toward((lens.size[0] / 2, lens.size[1] / 2)), lens)

    def duplicate_boxes(self) -> None:
        state, step = self.document.state, min(14 / self.lens.sharpness, 5)
        copies = map(editing.tidied, editing.nudged(state.chosen, step, -step), state.chosen)
        self._add(self._text("Duplicate"), list(copies))

    def copy_boxes(self) -> None:
        if clipboard := QApplication.clipboard():
            clipboard.setText(json.dumps([vars(box) for box in self.document.state.chosen]))

    def paste_boxes(self) -> None:
        clipboard = QApplication.clipboard()
        try:
            boxes = [checked_box(entry, "") for entry in json.loads(clipboard.text() if clipboard else "")]
        except (ValueError, TypeError, RecursionError, InputError):
            boxes = []
        if not boxes:
            raise InputError("The clipboard holds no boxes.")
        self._add("Paste", boxes)
        self.keep_in_view()

    def delete_box(self) -> None:
        state, order = self.document.state, self.boxes.order
        row = order.index(state.selection[0])
        self.editor.change(self._text("Delete"), state.without_chosen())
        self._resume_at = row

    def keep_boxes(self) -> None:
        state = self.document.state
        self.editor.change(
            self._text("Keep"), state.with_chosen([replace(box, score=None) for box in state.chosen])
        )

    def select_all_boxes(self) -> None:
        self.document.select(*self.boxes.order)

    def next_box(self) -> None:
        self._step(1)

    def previous_box(self) -> None:
        self._step(-1)

    def rename_class(self) -> None:
        old = self.document.pen
        question = "A new name for the class, in every panorama. Its boxes become yours."
        dialog = NameDialog(self.shell.window, "Rename Class", question, old)
        if dialogs.run(dialog) and (new := dialog.text.text().strip()) and new != old:
            self.document.palette.setdefault(new, self.document.colour_of(old))
            self.document.pen = new
            self.editor.change("Rename Class", self.document.state.with_renamed(old, new))

    def recolour_class(self) -> None:
        document, label = self.document, self.document.pen
        dialog = QColorDialog(QColor(document.colour_of(label)), self.shell.window)
        if dialogs.run(dialog):
            colours = {**document.state.colours, label: dialog.selectedColor().name()}
            self.history.change("Change Colour", replace(document.state, colours=colours))

    def _add(self, text: str, boxes: Sequence[Box]) -> None:
        state = self.document.state
        check_count(len(state.boxes) + len(boxes), state.sheet.path.name)
        self.editor.change(text, state.with_added(*boxes))

    def _nudge(self, verb: str, right: int, up: int) -> None:
        """By a step that looks the same at any zoom."""
        chosen, step = self.document.state.chosen, min(_NUDGE_PIXELS / self.lens.sharpness, 1)
        if verb == "Move":
            boxes = editing.nudged(chosen, right * step, up * step)
        elif verb == "Resize":
            wider, taller = 2 * right * step, 2 * up * step
            boxes = [replace(box, fov_x=box.fov_x + wider, fov_y=box.fov_y + taller) for box in chosen]
        else:
            boxes = [replace(box, roll=box.roll - right) for box in chosen]
        self._change_chosen(self._text(verb), list(map(editing.tidied, boxes, chosen)))

    move_left = partialmethod(_nudge, "Move", -1, 0)
    move_right = partialmethod(_nudge, "Move", 1, 0)
    move_up = partialmethod(_nudge, "Move", 0, 1)
    move_down = partialmethod(_nudge, "Move", 0, -1)
    make_narrower = partialmethod(_nudge, "Resize", -1, 0)
    make_wider = partialmethod(_nudge, "Resize", 1, 0)
    make_taller = partialmethod(_nudge, "Resize", 0, 1)
    make_shorter = partialmethod(_nudge, "Resize", 0, -1)
    roll_left = partialmethod(_nudge, "Roll", -1, 0)
    roll_right = partialmethod(_nudge, "Roll", 1, 0)

    def _show_editing(self) -> None:
        document, state = self.document, self.document.state
        if state.selection:
            self._resume_at = None
        if self._tabled != (
            listed := (
                state.sheets,
                state.current,
                state.selection,
                state.colours,
                document.pen,
                document.is_held,
            )
        ):
            self._tabled = listed
            self.boxes.refresh(is_dragging=document.is_held)
            if not document.is_held:
                self.classes.refresh()
        self._box_section.heading.setText(f"Boxes ({len(state.boxes):,})" if state.boxes else "Boxes")
        self._no_boxes.setVisible(not state.boxes)
        self.boxes.header.setVisible(bool(state.boxes))
        self._no_classes.setVisible(not self.classes.labels)
        count = len(state.selection)
        self._form_section.heading.setText(f"{count:,} selected boxes" if count > 1 else "Selected box")
        self.box_form.show_boxes(state.chosen, self.classes.labels)

    def _back_out(self) -> bool:
        """Esc stops drawing; or else it clears the selection, if there is no job or message to end."""
        if self.editor.is_drawing:
            self.draw_boxes()
            return True
        if self.shell.banner.isHidden() and self.shell.worker.is_idle:
            self.document.select()
        return False

    def _step(self, by: int) -> None:
        """Through the table's order. After a deletion it carries on from there."""
        order, selection = self.boxes.order, self.document.state.selection
        row = order.index(selection[-1]) + by if selection else (self._resume_at or 0) + min(by, 0)
        self._pick([order[row % len(order)]])

    def _pick(self, indices: list[int]) -> None:
        self.document.select(*indices)
        if len(indices) == 1:
            box = self.document.state.chosen[0]
            self.fly_to(box.lon, box.lat)

    def _take_pen(self, rows: list[int]) -> None:
        if rows:
            self.document.pen = self.classes.labels[rows[0]]
            self.document.notify()

    def _give_class(self, number: int) -> None:
        if number < len(self.classes.labels):
            self._edit_chosen("label", self.classes.labels[number])

    def _hold(self, is_held: bool) -> None:
        self.history.set_dragging(is_held)
        self.document.is_held = is_held
        if not is_held:
            self.document.notify()

    def _edit_chosen(self, name: str, typed: object) -> None:
        try:
            value = checked(name, typed)
        except InputError as error:
            self.shell.banner.show_error(str(error))
        else:
            if isinstance(value, str):
                self.document.pen = value
            boxes = [replace(box, **{name: value}) for box in self.document.state.chosen]  # type: ignore[arg-type]
            self._change_chosen(f"Change {self.box_form.fields[name].accessibleName()}", boxes)
        self.refresh()

    def _change_chosen(self, text: str, boxes: Sequence[Box]) -> None:
        self.editor.change(text, self.document.state.with_chosen(boxes))
        self.keep_in_view()

    def _text(self, verb: str) -> str:
        return f"{verb} {'Boxes' if len(self.document.state.selection) > 1 else 'Box'}"
