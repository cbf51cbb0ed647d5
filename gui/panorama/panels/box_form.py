"""The label and the five numbers of the selected boxes."""

import math
from collections.abc import Sequence

from PyQt6.QtCore import QStringListModel, Qt
from PyQt6.QtWidgets import QCompleter

from spheroid.core.errors import InputError
from spheroid.core.records.boxes import Box
from spheroid.gui.widgets.fields import NumberField, Scale, TextField
from spheroid.gui.widgets.forms import Form, Rows
from spheroid.gui.widgets.layout import column

ANGLES = {
    "lon": ("Longitude", "0 at the middle of the image, growing to the right.", Scale(-180, 180, 720)),
    "lat": ("Latitude", "0 at the horizon, growing upwards.", Scale(-90, 90, 360)),
    "fov_x": ("Width", "The field of view across the box.", Scale(1, 179, 356)),
    "fov_y": ("Height", "The field of view up the box.", Scale(1, 179, 356)),
    "roll": ("Roll", "Turns the box anticlockwise about its centre.", Scale(-180, 180, 720)),
}


class BoxForm(Form):
    def __init__(self) -> None:
        super().__init__()
        rows = Rows()
        self._label, self._classes = TextField(), QStringListModel(self)
        completer = QCompleter(self._classes, self)
        completer.setCaseSensitivity(Qt.CaseSensitivity.CaseInsensitive)
        completer.activated.connect(self._complete)
        self._label.text.setCompleter(completer)
        self._add(rows.grid, "label", "Label", "What the box holds. F2 starts typing it.", self._label)
        for name, (label, tip, scale) in ANGLES.items():
            self._add(rows.grid, name, label, f"{tip} In degrees.", NumberField(scale, "°"))
        self.setLayout(column(rows))

    def show_boxes(self, boxes: Sequence[Box], classes: Sequence[str]) -> None:
        """Show the boxes' values, with `classes` as completions. A field in which they differ is empty."""
        self.setEnabled(bool(boxes))
        if self._classes.stringList() != classes:
            self._classes.setStringList(classes)
        for name, field in self.fields.items():
            values = {getattr(box, name) for box in boxes}
            shared = next(iter(values)) if len(values) == 1 else None
            if isinstance(field, TextField):
                field.text.setPlaceholderText("mixed" if len(values) > 1 else "")
            field.show_value(
                (shared or "") if name == "label" else None if shared is None else round(shared, 2)
            )

    def start_typing_label(self) -> None:
        self._label.text.setFocus()
        self._label.text.selectAll()

    def _complete(self, label: str) -> None:
        """Apply a chosen completion, which Qt does not report as an edit."""
        self._label.text.setText(label)
        self._label.text.clearFocus()
        self.edited.emit("label", label)


def validated(name: str, value: object) -> str | float:
    """Return an entered value as the box's field `name` takes it, or raise InputError."""
    if name == "label":
        return str(value) or Box.label
    label = ANGLES[name][0]
    if not isinstance(value, int | float) or not math.isfinite(value):
        raise InputError(f"{label} must be a number of degrees.")
    if name == "lat" and abs(value) > 90:
        raise InputError(f"{label} must be from -90 to 90 degrees, not {value:g}.")
    if name.startswith("fov") and not 0 < value < 180:
        raise InputError(f"{label} must be above 0 and below 180 degrees, not {value:g}.")
    return math.remainder(value, 360)
