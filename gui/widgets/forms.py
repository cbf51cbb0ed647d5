"""Rows of labelled fields, and the form that is generated from a dataclass of options."""

import math
from collections.abc import Mapping
from functools import partial
from typing import Any, cast

from PyQt6.QtCore import pyqtSignal
from PyQt6.QtWidgets import QGridLayout, QLayout, QToolButton, QWidget
from superqt import QCollapsible

from spheroid.core.options import Control, controls
from spheroid.gui.widgets.fields import ChoiceField, Field, NumberField, PointField, Scale, Stops, SwitchField
from spheroid.gui.widgets.layout import column, plain_label
from spheroid.gui.widgets.theme import icon

_MAX_SLIDER_STEPS = 10_000
_MORE = "More options"


class Rows(QWidget):
    """A grid of captions and fields. Captions have one width in every form, so that the fields line up."""

    def __init__(self) -> None:
        super().__init__()
        self.grid = QGridLayout(self)
        self.grid.setContentsMargins(0, 0, 0, 0)
        self.grid.setSpacing(5)
        self.grid.setColumnMinimumWidth(0, 13 * self.fontMetrics().horizontalAdvance("0"))
        self.grid.setColumnStretch(1, 1)


class Form(QWidget):
    """Named fields. `edited` gives a field's name and its new value."""

    edited = pyqtSignal(str, object)
    dragging = pyqtSignal(bool)

    def __init__(self) -> None:
        super().__init__()
        self.fields: dict[str, Field] = {}

    def _add(self, grid: QGridLayout, name: str, label: str, tip: str, field: Field) -> None:
        self.fields[name] = field
        field.setToolTip(tip)
        field.setAccessibleName(label)
        field.edited.connect(partial(self.edited.emit, name))
        field.dragging.connect(self.dragging)
        line = grid.rowCount()
        if isinstance(field, SwitchField):
            grid.addWidget(field, line, 0, 1, 2)
            return
        caption = plain_label(label)
        caption.setToolTip(tip)
        grid.addWidget(caption, line, 0)
        grid.addWidget(field, line, 1)


class OptionsForm(Form):
    """A field and a reset button for each control of `options`, the advanced ones in a collapsible group.

    `length` is a typical length, which sets the range of the sliders for lengths. With None they have no
    slider.
    """

    def __init__(self, options: type, length: float | None = 1.0) -> None:
        super().__init__()
        self.resets: dict[str, QToolButton] = {}
        common, advanced = Rows(), Rows()
        for name, control, default in controls(options):
            grid = (advanced if control.advanced else common).grid
            tip = control.help + (" In the file's own units." if control.kind == "length" else "")
            self._add(grid, name, control.label, tip, _field_for(control, default, length))
            if control.kind != "switch":
                self.resets[name] = reset = QToolButton()
                reset.setIcon(icon("restore", "muted"))
                reset.setToolTip(f"Reset to {'auto' if default is None else default}")
                reset.clicked.connect(lambda _, name=name, default=default: self.edited.emit(name, default))
                policy = reset.sizePolicy()
                policy.setRetainSizeWhenHidden(True)
                reset.setSizePolicy(policy)
                grid.addWidget(reset, grid.rowCount() - 1, 2)
        self.more = QCollapsible(_MORE, self, icon("chevron-down", "muted"), icon("chevron-right", "muted"))
        for layout in self.more.findChildren(QLayout):
            layout.setContentsMargins(0, 0, 0, 0)
        self.more.toggleButton().setStyleSheet("")
        self.more.addWidget(advanced)
        self.more.setVisible(advanced.grid.count() > 0)
        self._hidden: set[str] = set()
        self._column = column(common, self.more, spacing=4)
        self.setLayout(self._column)

    def add_above_more(self, widget: QWidget) -> None:
        """Put `widget` between the common options and the folded ones."""
        self._column.insertWidget(self._column.indexOf(self.more), widget)

    def use_as_caption(self, switch: str, name: str) -> None:
        """Move the field `switch` into the place of the caption of the field `name`."""
        grid, line = self._row_of(name)
        if (item := grid.itemAtPosition(line, 0)) and (caption := item.widget()):
            grid.removeWidget(caption)
            caption.hide()
        grid.removeWidget(self.fields[switch])
        grid.addWidget(self.fields[switch], line, 0)

    def hide_fields(self, *names: str) -> None:
        self._hidden.update(names)
        self.set_visible(*names, visible=False)
        for name in set(names) & set(self.resets):
            self.resets.pop(name).deleteLater()

    def set_visible(self, *names: str, visible: bool) -> None:
        """Show or hide the fields of these `names`, with their captions."""
        for grid, line in map(self._row_of, names):
            for place in range(2):
                if (item := grid.itemAtPosition(line, place)) and (widget := item.widget()):
                    widget.setVisible(visible)
        for reset in (self.resets[name] for name in names if name in self.resets):
            policy = reset.sizePolicy()
            policy.setRetainSizeWhenHidden(visible)
            reset.setSizePolicy(policy)

    def _row_of(self, name: str) -> tuple[QGridLayout, int]:
        field = self.fields[name]
        grid = cast("Rows", field.parent()).grid
        return grid, grid.getItemPosition(grid.indexOf(field))[0] or 0

    def show_options(self, options: Any, estimates: Mapping[str, float] | None = None) -> None:
        """Show the values of `options`. An automatic one's slider rests at its `estimates` entry."""
        folded = []
        for name, control, default in controls(options):
            field, value = self.fields[name], getattr(options, name)
            if control.advanced and value != default and name not in self._hidden:
                folded.append(control.label)
            field.show_value(value)
            if isinstance(field, NumberField):
                field.show_estimate((estimates or {}).get(name))
            if name in self.resets:
                self.resets[name].setVisible(value != default)
        self._show_set_options(folded)

    def _show_set_options(self, labels: list[str]) -> None:
        """Say on the group's button which of its options are set, since they may be folded away."""
        button, names = self.more.toggleButton(), ", ".join(labels)
        self.more.setText(f"{_MORE} ({len(labels)} changed)" if labels else _MORE)
        button.setToolTip(names and f"Changed: {names}")
        if bool(button.property("changed")) != bool(labels):
            button.setProperty("changed", bool(labels))
            button.setStyleSheet("/* restyle */")


def _field_for(control: Control, default: object, length: float | None) -> Field:
    """Return the editor for `control`. `length` sets the range of a length's slider."""
    low, high = control.limits
    match control.kind:
        case "choice":
            return ChoiceField(control.choices, optional=default is None)
        case "switch":
            return SwitchField(control.label)
        case "point":
            return PointField()
        case "integer" if control.choices:
            numbers = sorted(
                {*range(11), *(first * 10**power for first in (1, 2, 3, 5) for power in range(9))}
            )
            return NumberField(Stops(tuple(each for each in numbers if low <= each <= high), control.choices))
        case "integer":
            slides = high - low <= _MAX_SLIDER_STEPS
            return NumberField(Scale(low, high, int(high - low), whole=True) if slides else None)
        case "length":
            return NumberField(Scale(length / 5000, length * 4, logarithmic=True) if length else None)
        case "share":
            steps = round(100 * (high - low))
            return NumberField(Scale(low, high, steps if steps >= 50 else 4 * steps))
        case "number":
            is_bounded, is_wide = math.isfinite(high - low), 0 < 100 * low <= high
            return NumberField(Scale(low, high, logarithmic=is_wide) if is_bounded else None)
