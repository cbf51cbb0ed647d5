"""The label and the five numbers of the selected box."""

import math

from spheroid.core.errors import InputError
from spheroid.core.records.boxes import Box
from spheroid.gui.panels.fields import NumberField, Scale, TextField
from spheroid.gui.panels.forms import Form, Rows
from spheroid.gui.panels.layout import column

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
        self._add(rows.grid, "label", "Label", "What the box holds.", TextField())
        for name, (label, tip, scale) in ANGLES.items():
            self._add(rows.grid, name, label, f"{tip} In degrees.", NumberField(scale, "°"))
        self.setLayout(column(rows))

    def show_box(self, box: Box | None) -> None:
        self.setEnabled(box is not None)
        for name, field in self.fields.items():
            if isinstance(field, NumberField):
                field.text.setPlaceholderText("")
                field.show_value(round(getattr(box, name), 2) if box else None)
            else:
                field.show_value(box.label if box else "")


def checked(name: str, value: object) -> str | float:
    """What was typed or slid, as a box can hold it."""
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
