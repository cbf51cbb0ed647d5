"""The Edit page, and the commands that change the selected boxes and their classes."""

import json
from dataclasses import replace
from functools import partial

from PyQt6.QtGui import QColor, QKeySequence, QShortcut
from PyQt6.QtWidgets import QApplication, QColorDialog, QWidget

from spheroid.core.errors import InputError
from spheroid.core.io.box_formats.entries import checked_box
from spheroid.core.records.boxes import folded
from spheroid.gui.panorama.controllers.views import Views
from spheroid.gui.panorama.document import PanoramaDocument, editing
from spheroid.gui.panorama.document.class_keys import KEY_COUNT
from spheroid.gui.panorama.document.state import PanoramaState
from spheroid.gui.panorama.panels.box_editor import Editor
from spheroid.gui.panorama.panels.box_form import BoxForm, checked
from spheroid.gui.panorama.panels.dialogs import NameDialog
from spheroid.gui.panorama.panels.lists import ClassList
from spheroid.gui.shell.history import History
from spheroid.gui.shell.workspace import Shell
from spheroid.gui.widgets import dialogs
from spheroid.gui.widgets.layout import Section, column, plain_label

_NUDGE_PIXELS = 2


class Editing:
    def __init__(
        self,
        document: PanoramaDocument,
        shell: Shell,
        history: History[PanoramaState],
        editor: Editor,
        views: Views,
    ) -> None:
        self._document, self._shell, self._history = document, shell, history
        self._editor, self._views = editor, views
        self.classes, self.form, self.page = ClassList(document), BoxForm(), QWidget()
        self.classes.setMinimumHeight(1)  # It gives way on a small screen.
        self.classes.picked.connect(self._take_pen)
        self.classes.opened.connect(lambda _: self.rename_class())
        self.form.edited.connect(self._edit_chosen)
        self.form.dragging.connect(self._hold)
        for number in range(KEY_COUNT):
            QShortcut(QKeySequence(str(number + 1)), views.strip, partial(self._give_class, number))
        self._listed: object = None
        actions = shell.actions
        self._no_classes = plain_label("Type a box's label to make a class.", "note", wraps=True)
        self._form_section = Section(
            "", self.form, actions=(actions["keep_boxes"], actions["duplicate_boxes"])
        )
        buttons = actions["rename_class"], actions["recolour_class"]
        classes = Section("Classes", self._no_classes, self.classes, actions=buttons)
        self.page.setLayout(column(self._form_section, classes, stretched=classes))

    def refresh(self) -> None:
        document, state = self._document, self._document.state
        listed = (
            state.sheets,
            state.current,
            state.boxes,
            state.colours,
            document.pen,
            [*document.class_keys.labels],
        )
        if listed != self._listed and not document.is_held:
            self._listed = listed
            self.classes.refresh()
        self._no_classes.setVisible(not self.classes.labels)
        count = len(state.selection)
        self._form_section.heading.setText(f"{count:,} selected boxes" if count > 1 else "Selected box")
        self.form.show_boxes(state.chosen, self.classes.labels)

    def back_out(self) -> bool:
        """Esc stops drawing; or else it clears the selection, if there is no job or message to end."""
        if self._editor.is_drawing:
            self.draw_boxes()
            return True
        if self._shell.banner.isHidden() and self._shell.worker.is_idle:
            self._document.select()
        return False

    def draw_boxes(self) -> None:
        self._editor.is_drawing = not self._editor.is_drawing
        hint = (
            "Drag from one corner to the opposite one. A right drag looks around, and D or Esc stops drawing."
        )
        self._shell.status.show_text(hint if self._editor.is_drawing else "Ready")

    def add_box(self) -> None:
        """In the middle of the view."""
        lens = self._views.lens
        self._editor.add_at(lens.toward((lens.size[0] / 2, lens.size[1] / 2)), lens)

    def duplicate_boxes(self) -> None:
        state, step = self._document.state, min(14 / self._views.lens.sharpness, 5)
        copies = map(editing.tidied, editing.nudged(state.chosen, step, -step), state.chosen)
        self._editor.add("Duplicate", *copies)

    def copy_boxes(self) -> None:
        if clipboard := QApplication.clipboard():
            clipboard.setText(json.dumps([vars(box) for box in self._document.state.chosen]))

    def paste_boxes(self) -> None:
        clipboard = QApplication.clipboard()
        try:
            boxes = [checked_box(entry, "") for entry in json.loads(clipboard.text() if clipboard else "")]
        except (ValueError, TypeError, RecursionError, InputError):
            boxes = []
        if not boxes:
            raise InputError("The clipboard holds no boxes.")
        self._editor.add("Paste", *boxes)
        self._views.keep_in_view()

    def keep_boxes(self) -> None:
        state = self._document.state
        kept = [replace(box, score=None) for box in state.chosen]
        self._editor.change_chosen("Keep", state.with_chosen(kept))

    def rename_class(self) -> None:
        old = self._document.pen
        question = "A new name for the class, in every panorama. Its boxes become yours."
        dialog = NameDialog(self._shell.window, "Rename Class", question, old)
        if dialogs.run(dialog) and (new := dialog.text.text().strip()) and new != old:
            self._document.palette.setdefault(new, self._document.colour_of(old))
            self._document.pen = new
            self._document.class_keys.note_renaming(old, new)
            self._editor.change("Rename Class", self._document.state.with_renamed(old, new))

    def recolour_class(self) -> None:
        document, label = self._document, self._document.pen
        dialog = QColorDialog(QColor(document.colour_of(label)), self._shell.window)
        if dialogs.run(dialog):
            spellings = [each for each in document.palette if folded(each) == folded(label)]
            colours = {**document.state.colours, **dict.fromkeys(spellings, dialog.selectedColor().name())}
            self._history.change("Change Colour", replace(document.state, colours=colours))

    def nudge(self, verb: str, right: int, up: int) -> None:
        """By a step that looks the same at any zoom."""
        chosen, step = self._document.state.chosen, min(_NUDGE_PIXELS / self._views.lens.sharpness, 1)
        if verb == "Move":
            boxes = editing.nudged(chosen, right * step, up * step)
        elif verb == "Resize":
            wider, taller = 2 * right * step, 2 * up * step
            boxes = [replace(box, fov_x=box.fov_x + wider, fov_y=box.fov_y + taller) for box in chosen]
        else:
            boxes = [replace(box, roll=box.roll - right) for box in chosen]
        tidy = list(map(editing.tidied, boxes, chosen))
        self._editor.change_chosen(verb, self._document.state.with_chosen(tidy))
        self._views.keep_in_view()

    def _take_pen(self, rows: list[int]) -> None:
        if rows:
            self._document.pen = self.classes.labels[rows[0]]
            self._document.notify()

    def _give_class(self, number: int) -> None:
        if number < len(labels := self._document.class_keys.labels):
            self._edit_chosen("label", labels[number])

    def _hold(self, is_held: bool) -> None:
        self._history.set_dragging(is_held)
        self._document.is_held = is_held
        if not is_held:
            self._document.notify()

    def _edit_chosen(self, name: str, typed: object) -> None:
        try:
            value = checked(name, typed)
        except InputError as error:
            self._shell.banner.show_error(str(error))
        else:
            if isinstance(value, str):
                self._document.pen = value
            boxes = [replace(box, **{name: value}) for box in self._document.state.chosen]  # type: ignore[arg-type]
            text = f"Change {self.form.fields[name].accessibleName()}"
            self._editor.change(text, self._document.state.with_chosen(boxes))
            self._views.keep_in_view()
        self.refresh()
