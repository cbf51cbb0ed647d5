"""The dialog in which the user picks a table's x, y and z, from a picture of each likely set."""

from collections.abc import Sequence
from functools import partial

import numpy as np
from PyQt6.QtCore import QPointF, QSize, Qt, pyqtSignal
from PyQt6.QtGui import QColor, QIcon, QPainter, QPen, QPixmap, QPolygonF
from PyQt6.QtWidgets import (
    QComboBox,
    QDialog,
    QDialogButtonBox,
    QGridLayout,
    QHeaderView,
    QPushButton,
    QTableWidget,
    QTableWidgetItem,
    QToolButton,
    QWidget,
)

from spheroid.core.records.arrays import Floats
from spheroid.gui.model.camera import Camera
from spheroid.gui.model.document import Columns
from spheroid.gui.shell.tables.tasks import TablePreview, TableUse
from spheroid.gui.widgets.layout import column, plain_label, row
from spheroid.gui.widgets.theme import COLOURS

_CARD_SIDE = 150
_CARDS_PER_ROW, _MAX_CARDS = 4, 8


class ColumnsDialog(QDialog):
    chosen = pyqtSignal(object, object)
    """The `TableUse`, and the columns."""

    def __init__(
        self, parent: QWidget, preview: TablePreview, uses: Sequence[TableUse], default: TableUse
    ) -> None:
        super().__init__(parent)
        self.setWindowTitle("Choose Columns")
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self._preview, self._uses = preview, uses
        self.cards = {columns: self._card(columns) for columns in preview.candidates[:_MAX_CARDS]}
        self.axes = [self._axis(letter) for letter in "xyz"]
        self._table = self._first_rows()
        self.buttons = {use.name: QPushButton(use.text.replace("&", "").title()) for use in uses}
        self._lay_out()
        self.buttons[default.name].setDefault(True)
        self._choose(preview.source.columns or next(iter(self.cards), tuple(preview.titles)[:3]))

    @property
    def columns(self) -> Columns:
        return tuple(box.currentData() for box in self.axes if box.currentData())

    def _lay_out(self) -> None:
        question = f"Which columns of {self._preview.source.path.name} are x, y and z?"
        hint = self._preview.reason or "A sensor that was turned every way draws a ball or an egg."
        texts = plain_label(question, "heading", wraps=True), plain_label(hint, "note", wraps=True)
        cards = QGridLayout()
        for index, card in enumerate(self.cards.values()):
            cards.addWidget(card, *divmod(index, _CARDS_PER_ROW))
        axes = row()
        for letter, box in zip("xyz", self.axes, strict=True):
            axes.addWidget(plain_label(letter))
            axes.addWidget(box, stretch=1)
        buttons = QDialogButtonBox(QDialogButtonBox.StandardButton.Cancel)
        buttons.rejected.connect(self.reject)
        for use, button in zip(self._uses, self.buttons.values(), strict=True):
            buttons.addButton(button, QDialogButtonBox.ButtonRole.AcceptRole)
            button.clicked.connect(partial(self._finish, use))
        self.setLayout(
            column(*texts, cards, self._table, axes, buttons, spacing=10, margins=(16, 14, 16, 14))
        )
        self.setMinimumWidth(720)

    def _card(self, columns: Columns) -> QToolButton:
        """Return a button that shows a scatter plot of `columns`, and chooses them."""
        card = QToolButton()
        card.setObjectName("card")
        card.setCheckable(True)
        card.setToolButtonStyle(Qt.ToolButtonStyle.ToolButtonTextUnderIcon)
        card.setIcon(_scatter_icon(self._preview.values(columns), self.devicePixelRatioF()))
        card.setIconSize(QSize(_CARD_SIDE, _CARD_SIDE))
        name = self.fontMetrics().elidedText(
            self._preview.titles[columns[0]], Qt.TextElideMode.ElideMiddle, _CARD_SIDE - 20
        )
        card.setText(f"Columns {', '.join(columns)}" + (f"\n{name.replace('&', '&&')}, …" if name else ""))
        card.clicked.connect(lambda: self._choose(columns))
        return card

    def _axis(self, letter: str) -> QComboBox:
        """Return the list of columns for the axis `letter`."""
        box = QComboBox()
        box.setAccessibleName(letter)
        box.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
        for number, title in self._preview.titles.items():
            box.addItem(f"{number}  {title}".strip(), number)
        if letter == "z":
            box.addItem("none", "")
        box.activated.connect(self._show_choice)
        return box

    def _first_rows(self) -> QTableWidget:
        """Return a read-only table of the file's first rows."""
        table = QTableWidget(*self._preview.head.shape)
        table.setHorizontalHeaderLabels(f"{n}  {title}".strip() for n, title in self._preview.titles.items())
        table.setEditTriggers(QTableWidget.EditTrigger.NoEditTriggers)
        table.setSelectionMode(QTableWidget.SelectionMode.NoSelection)
        table.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        table.setShowGrid(False)
        for (line, place), value in np.ndenumerate(self._preview.head):
            item = QTableWidgetItem(f"{value:.5g}" if np.isfinite(value) else "")
            item.setTextAlignment(Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter)
            table.setItem(line, place, item)
        if (side := table.verticalHeader()) and (top := table.horizontalHeader()):
            side.hide()
            top.setDefaultAlignment(Qt.AlignmentFlag.AlignRight)
            side.setDefaultSectionSize(22)
            top.setSectionResizeMode(QHeaderView.ResizeMode.ResizeToContents)
            top.setMinimumSectionSize(680 // table.columnCount())
            table.setFixedHeight(22 * table.rowCount() + top.sizeHint().height() + 18)
        return table

    def _choose(self, columns: Columns) -> None:
        for box, number in zip(self.axes, (*columns, ""), strict=False):
            box.setCurrentIndex(box.findData(number))
        self._show_choice()

    def _show_choice(self) -> None:
        """Highlight the chosen columns, and enable the uses that they suit."""
        chosen = self.columns
        for columns, card in self.cards.items():
            card.setChecked(columns == chosen)
        for place, number in enumerate(self._preview.titles):
            for line in range(self._table.rowCount()):
                if item := self._table.item(line, place):
                    item.setBackground(QColor(COLOURS["chosen" if number in chosen else "field"]))
        are_distinct = len(set(chosen)) == len(chosen) > 1
        for use in self._uses:
            self.buttons[use.name].setEnabled(are_distinct and (len(chosen) == 3 or not use.why_z_is_needed))

    def _finish(self, use: TableUse) -> None:
        self.chosen.emit(use, self.columns)
        self.accept()


def _scatter_icon(values: Floats, ratio: float) -> QIcon:
    """Return a scatter plot of `values` `(N, 2)` or `(N, 3)`, at the device pixel `ratio`."""
    picture = QPixmap(round(_CARD_SIDE * ratio), round(_CARD_SIDE * ratio))
    picture.setDevicePixelRatio(ratio)
    picture.fill(Qt.GlobalColor.transparent)
    values = values[np.isfinite(values).all(axis=1)]
    if len(values):
        flat = (values if values.shape[1] == 2 else values @ Camera(35, 20).axes[:2].T) * (1, -1)
        low, high = np.quantile(flat, [0.005, 0.995], axis=0)
        pixels = _CARD_SIDE * (0.5 + 0.88 * (flat - (low + high) / 2) / ((high - low).max() or 1))
        colour = QColor(COLOURS["accent"])
        colour.setAlphaF(0.6)
        with QPainter(picture) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            painter.setPen(QPen(colour, 2.4, cap=Qt.PenCapStyle.RoundCap))
            painter.drawPoints(QPolygonF([QPointF(*pixel) for pixel in pixels.tolist()]))
    return QIcon(picture)
