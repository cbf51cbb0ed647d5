"""The panels of the selection's measurements, and of the kept ones."""

from collections.abc import Collection, Sequence

from PyQt6.QtCore import Qt, pyqtSignal
from PyQt6.QtWidgets import QGridLayout, QLabel, QSizePolicy, QToolButton, QWidget

from spheroid.core.records.measurements import Measurement
from spheroid.core.records.quantities import LENGTH_UNITS, Quantity
from spheroid.gui.cloud.controllers.measuring import MeasuringController
from spheroid.gui.cloud.document import CloudDocument
from spheroid.gui.cloud.document.measurements import KeptValue, kept_values, short_text
from spheroid.gui.cloud.document.state import KeptMeasurement
from spheroid.gui.widgets.fields import ChoiceField
from spheroid.gui.widgets.layout import Section, column, plain_label
from spheroid.gui.widgets.table import ItemColumn, ItemTable
from spheroid.gui.widgets.theme import COLOURS, icon

_MAX_KEPT_ROWS = 7


class MeasurementRows(QWidget):
    """A row for each measurement of the selection, with a pin that keeps it. `toggled` gives its name."""

    toggled = pyqtSignal(str)

    def __init__(self) -> None:
        super().__init__()
        self.hint = plain_label("", "note", wraps=True)
        self.rows: list[tuple[QLabel, QLabel, QLabel, QToolButton]] = []
        self._names: list[str] = []
        self._shown: object = None
        self._grid = QGridLayout()
        self._grid.setHorizontalSpacing(5)
        self._grid.setVerticalSpacing(1)
        self._grid.setColumnStretch(0, 1)
        self.setLayout(column(self.hint, self._grid))

    def show_measurements(
        self, found: Sequence[Measurement], kept: Collection[str], unit: str, hint: str
    ) -> None:
        """Show `found`, of which those named in `kept` are pinned; or with none, the `hint`."""
        if (shown := (found, kept, unit, hint, COLOURS["accent"])) == self._shown:
            return
        self._shown, self._names = shown, [each.name for each in found]
        self.hint.setText(hint)
        self.hint.setHidden(bool(found))
        while len(self.rows) < len(found):
            self._add_row()
        for (title, value, error, pin), each in zip(self.rows, found, strict=False):
            texts = each.row(unit)
            for label, text in (title, texts[0]), (value, texts[2]), (error, texts[3]):
                label.setText(text)
            pin.setIcon(icon("pin", "accent") if each.name in kept else icon("pin-outline", "faint"))
            pin.setToolTip(
                "Stop keeping it" if each.name in kept else "Keep it on the view and in the report"
            )
            pin.setAccessibleName(f"Keep {each.title}")
        for index, widgets in enumerate(self.rows):
            for widget in widgets:
                widget.setVisible(index < len(found))

    def _add_row(self) -> None:
        index, pin = len(self.rows), QToolButton()
        title, value, error = plain_label(), plain_label(), plain_label("", "note")
        title.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Preferred)
        value.setAlignment(Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter)
        value.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
        pin.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        pin.clicked.connect(lambda: self.toggled.emit(self._names[index]))
        self.rows.append((title, value, error, pin))
        for place, widget in enumerate(self.rows[-1]):
            self._grid.addWidget(widget, index, place)


class MeasurePanel(Section):
    """The measurements of the one or two selected shapes, under a heading with the file's unit."""

    def __init__(self, document: CloudDocument, controller: MeasuringController) -> None:
        self.rows, self.unit = MeasurementRows(), ChoiceField(LENGTH_UNITS, optional=True)
        super().__init__("Measure", self.rows)
        self._document, self._controller = document, controller
        self.unit.box.setItemText(0, f"{document.file_unit} (file)" if document.file_unit else "no unit")
        self.unit.setToolTip("The unit of the file's coordinates. It names them, and converts nothing.")
        self.unit.setAccessibleName("Unit")
        self.unit.edited.connect(controller.set_unit)
        self.top.addWidget(self.unit)
        self.heading.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Preferred)
        self.rows.toggled.connect(controller.toggle)

    def refresh(self) -> None:
        document, numbers = self._document, self._controller.numbers
        titles = [document.listed[index].title for index in document.acted_on[:3]]
        self.heading.setText(" to ".join(titles) if len(titles) == 2 else "Measure")
        self.unit.show_value(document.state.unit)
        kept = {each.name for each in document.state.measurements if each.numbers == numbers}
        hint = "Click a shape to measure it. Ctrl+click a second to measure between the two."
        if len(titles) > 2:
            hint = f"{len(numbers):,} shapes are selected. Select one or two to measure."
        self.rows.show_measurements(self._controller.offered, kept, document.unit, hint)


class KeptPanel(Section):
    """The list of kept measurements. Choosing one selects its shapes."""

    def __init__(self, document: CloudDocument, controller: MeasuringController) -> None:
        name = ItemColumn("Measurement", self._caption, tip=self._tip)
        value = ItemColumn("Value", self._value, self._widest, tip=self._tip)
        self.table = ItemTable("Kept measurements", name, value, several=True)
        super().__init__("Kept measurements", self.table)
        self._document = document
        self._values: list[KeptValue] = []
        self.selected: list[KeptMeasurement] = []
        self.table.picked.connect(self._select)
        self.table.setContextMenuPolicy(Qt.ContextMenuPolicy.ActionsContextMenu)
        self.table.addAction("&Remove", lambda: controller.remove(self.selected))

    def refresh(self) -> None:
        document = self._document
        self._values = kept_values(
            document.result, document.listed, document.state.measurements, document.measured
        )
        selected = [item for item, each in enumerate(self._values) if each.kept in self.selected]
        self.setHidden(not self._values)
        self.table.show_items(len(self._values), selected)
        self.table.fit_rows(_MAX_KEPT_ROWS)
        self.table.fit_names([])

    def _select(self, items: list[int]) -> None:
        self.selected = [self._values[item].kept for item in items]
        self._document.select_numbers(
            *dict.fromkeys(number for each in self.selected for number in each.numbers)
        )

    def _caption(self, item: int) -> str:
        kept, shapes, _ = self._values[item]
        title = Quantity().title(kept.name)
        return (
            f"{title}, {shapes[0].title}"
            if len(shapes) == 1
            else f"{title}, {' to '.join(each.name or str(each.number) for each in shapes)}"
        )

    def _widest(self) -> str:
        return max(map(self._value, range(len(self._values))), key=len, default="") + "0"

    def _value(self, item: int) -> str:
        value = self._values[item].value
        return short_text(value, self._document.unit) if value else "—"

    def _tip(self, item: int) -> str:
        _, shapes, value = self._values[item]
        text = (
            f"{value.title} {value.text(self._document.unit)}"
            if value
            else "It does not apply to these kinds"
        )
        return f"{' to '.join(each.title for each in shapes)}: {text}"
