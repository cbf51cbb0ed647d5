"""Editors for one value each. Only the user's edits emit `edited`; `show_value` does not."""

import math
import re
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from PyQt6.QtCore import QEvent, QSignalBlocker, Qt, pyqtSignal
from PyQt6.QtGui import QKeyEvent, QMouseEvent, QStandardItemModel, QWheelEvent
from PyQt6.QtWidgets import QCheckBox, QComboBox, QLineEdit, QSlider, QWidget

from spheroid.gui.model.options import typeset
from spheroid.gui.widgets.layout import row


@dataclass(frozen=True)
class Scale:
    """The mapping between a slider's positions and values. Typed values may lie beyond it."""

    low: float
    high: float
    steps: int = 200
    logarithmic: bool = False
    whole: bool = False

    def value_at(self, position: int) -> float:
        share = position / self.steps
        if self.logarithmic:
            return float(f"{self.low * (self.high / self.low) ** share:.3g}")
        value = self.low + share * (self.high - self.low)
        return round(value) if self.whole else round(value, 6)

    def position_of(self, value: float) -> int:
        value = min(max(value, self.low), self.high)
        if self.logarithmic:
            return round(self.steps * math.log(value / self.low) / math.log(self.high / self.low))
        return round(self.steps * (value - self.low) / (self.high - self.low))


@dataclass(frozen=True)
class Stops:
    """A slider's mapping with a position for each of some ascending whole `numbers`, and then of `words`."""

    numbers: tuple[int, ...]
    words: tuple[str, ...]
    whole = True

    @property
    def steps(self) -> int:
        return len(self.numbers) + len(self.words) - 1

    def value_at(self, position: int) -> int | str:
        stops: tuple[int | str, ...] = *self.numbers, *self.words
        return stops[position]

    def position_of(self, value: float | str) -> int:
        if isinstance(value, str):
            return len(self.numbers) + self.words.index(value)
        return bisect_left(self.numbers, value)


class Field(QWidget):
    edited = pyqtSignal(object)
    dragging = pyqtSignal(bool)

    def show_value(self, value: Any) -> None:
        raise NotImplementedError


class ChoiceField(Field):
    def __init__(self, choices: Sequence[str], *, optional: bool = False) -> None:
        super().__init__()
        self.box = _ComboBox()
        self.box.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        values = [None, *choices] if optional else choices
        self.box.addItems(typeset(value or "auto") for value in values)
        self.box.activated.connect(lambda index: self.edited.emit(values[index]))
        self.setLayout(row(self.box))

    def show_value(self, value: str | None) -> None:
        self.box.setCurrentText(typeset(value or "auto"))

    def offer_only(self, choices: Sequence[str]) -> None:
        """Grey out every choice but `choices` and automatic."""
        offered, model = {"auto", *map(typeset, choices)}, self.box.model()
        for index in range(self.box.count()):
            if isinstance(model, QStandardItemModel) and (item := model.item(index)):
                item.setEnabled(item.text() in offered)


class SwitchField(Field):
    def __init__(self, label: str) -> None:
        super().__init__()
        self.box = _CheckBox(label)
        self.box.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        self.box.clicked.connect(self.edited.emit)
        self.setLayout(row(self.box))

    def show_value(self, value: bool) -> None:
        self.box.setChecked(value)


class TextField(Field):
    def __init__(self) -> None:
        super().__init__()
        self.text = QLineEdit()
        self.text.editingFinished.connect(self._finish_typing)
        self.text.returnPressed.connect(self.text.clearFocus)  # So that Undo and Delete mean the document.
        self.setLayout(row(self.text))

    def show_value(self, value: Any) -> None:
        # A result that arrives meanwhile must not wipe out what is being typed.
        if not self.text.isModified():
            self.text.setText(value)
            self.text.setCursorPosition(0)

    def _finish_typing(self) -> None:
        if self.text.isModified():
            self.text.setModified(False)
            self.edited.emit(self._parsed(self.text.text().strip()))

    def _parsed(self, text: str) -> object:
        return text


class PointField(TextField):
    """Three coordinates. It emits None for automatic, and unparsable text unchanged."""

    def __init__(self) -> None:
        super().__init__()
        self.text.setAlignment(Qt.AlignmentFlag.AlignRight)
        self.text.setPlaceholderText("auto")

    def show_value(self, value: Sequence[float] | None) -> None:
        super().show_value(" ".join(f"{each:.12g}" for each in value or ()))

    def _parsed(self, text: str) -> object:
        if text.lower() in ("", "auto"):
            return None
        # A comma is a decimal mark if spaces or semicolons already separate three numbers.
        parts = re.split(r",?[\s;]+", text.strip("()[]").replace("−", "-"))
        try:
            return tuple(
                float(each.replace(",", ".")) for each in (parts if parts[1:] else parts[0].split(","))
            )
        except ValueError:
            return text


class NumberField(TextField):
    """A number's text field and slider. It emits None for automatic, and unparsable text unchanged."""

    def __init__(self, scale: Scale | Stops | None, unit: str = "") -> None:
        super().__init__()
        self.scale, self._unit = scale, unit
        self._is_automatic = False
        self.text.setAlignment(Qt.AlignmentFlag.AlignRight)
        self.text.setPlaceholderText("auto")
        self.slider = _Slider(Qt.Orientation.Horizontal)
        if scale and (layout := self.layout()):
            self.text.setFixedWidth(self.fontMetrics().horizontalAdvance("0.000000") + 14)
            self.set_scale(scale)
            self.slider.valueChanged.connect(self._slide_to)
            self.slider.held.connect(self.dragging)
            layout.addWidget(self.slider)
            layout.addWidget(self.text)

    def show_value(self, value: float | str | None) -> None:
        digits = "" if value is None else str(value) if isinstance(value, int | str) else f"{value:.5g}"
        super().show_value(digits and digits + self._unit)
        if self._is_automatic != (value is None):
            self._is_automatic = value is None
            self.slider.setProperty("automatic", self._is_automatic)
            self.slider.setStyleSheet("/* restyle */")
        self._place_handle(value)

    def set_scale(self, scale: Scale | Stops) -> None:
        """Give the slider another `scale`. The next `show_value` places its handle."""
        self.scale = scale
        with QSignalBlocker(self.slider):
            self.slider.setRange(0, scale.steps)
        self.slider.setPageStep(max(scale.steps // 20, 1))

    def show_estimate(self, estimate: float | None) -> None:
        """If the value is automatic, put the handle at `estimate`, where a drag will start."""
        if self._is_automatic:
            self._place_handle(estimate)

    def _slide_to(self, position: int) -> None:
        if self.scale:
            self.edited.emit(self.scale.value_at(position))

    def _place_handle(self, value: Any) -> None:
        if self.scale and not self.slider.isSliderDown():
            with QSignalBlocker(self.slider):
                self.slider.setValue(0 if value is None else self.scale.position_of(value))

    def _parsed(self, text: str) -> object:
        """Return typed text as a number, allowing a decimal comma, a percent sign and the unit."""
        if text.lower() in ("", "auto"):
            return None
        if isinstance(self.scale, Stops) and text.lower() in self.scale.words:
            return text.lower()
        if self.scale and self.scale.whole and re.fullmatch(r"\d{1,3}([,. ]\d{3})+", text):
            return int(re.sub(r"\D", "", text))
        try:
            number = float(
                text.removesuffix(self._unit).removesuffix("%").replace(",", ".").replace("−", "-")
            )
        except ValueError:
            return text
        number /= 100 if text.endswith("%") else 1
        return int(number) if number.is_integer() and abs(number) < 1e15 else number


class _Slider(QSlider):
    held = pyqtSignal(bool)
    """Whether the mouse is down. Unlike `sliderPressed`, it precedes the jump of a press on the groove."""

    def mousePressEvent(self, event: QMouseEvent | None) -> None:
        self.held.emit(True)
        super().mousePressEvent(event)

    def mouseReleaseEvent(self, event: QMouseEvent | None) -> None:
        super().mouseReleaseEvent(event)
        self.held.emit(False)

    def wheelEvent(self, event: QWheelEvent | None) -> None:
        if event:  # The wheel scrolls the panel; it must not change whatever passes under the pointer.
            event.ignore()


def _overrides_shortcut(event: QEvent | None) -> bool:
    """Accept a ShortcutOverride for a plain printable key, and return whether `event` was one.

    The focused widget then gets the key instead of the window's shortcut.
    """
    if not isinstance(event, QKeyEvent) or event.type() != QEvent.Type.ShortcutOverride:
        return False
    event.setAccepted(not event.modifiers() and bool(event.text()) and event.text().isprintable())
    return event.isAccepted()


class _CheckBox(QCheckBox):
    def event(self, event: QEvent | None) -> bool:
        return _overrides_shortcut(event) or super().event(event)


class _ComboBox(QComboBox):
    def event(self, event: QEvent | None) -> bool:
        return _overrides_shortcut(event) or super().event(event)

    def wheelEvent(self, event: QWheelEvent | None) -> None:
        if event:
            event.ignore()
