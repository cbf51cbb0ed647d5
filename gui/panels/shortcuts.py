"""The sheet of keyboard shortcuts and mouse gestures."""

from collections.abc import Mapping, Sequence
from html import escape

from PyQt6.QtCore import Qt
from PyQt6.QtWidgets import QDialog, QDialogButtonBox, QLabel, QWidget

from spheroid.gui.panels.layout import column, row, scrolling
from spheroid.gui.theme import COLOURS

Lines = Sequence[tuple[str, str]]
"""What to press, and what that does."""


class ShortcutSheet(QDialog):
    def __init__(self, parent: QWidget, columns: Mapping[str, Lines]) -> None:
        super().__init__(parent)
        self.setWindowTitle("Shortcuts")
        self.columns = [QLabel(_table(title, lines)) for title, lines in columns.items() if lines]
        for label in self.columns:
            label.setAlignment(Qt.AlignmentFlag.AlignTop)
        content, side_by_side = QWidget(), row(*self.columns)
        side_by_side.setSpacing(36)
        content.setLayout(side_by_side)
        area, buttons = scrolling(content), QDialogButtonBox(QDialogButtonBox.StandardButton.Close)
        buttons.rejected.connect(self.reject)
        layout = column(area, buttons, stretched=area, spacing=10)
        layout.setContentsMargins(22, 8, 16, 14)
        self.setLayout(layout)
        self.resize(
            content.sizeHint().width() + 60, min(content.sizeHint().height() + 70, parent.height() - 40)
        )


def _table(title: str, lines: Lines) -> str:
    rows = "".join(
        f'<tr><td style="padding: 1px 16px 1px 0; color: {COLOURS["accent"]}">{escape(keys)}</td>'
        f'<td style="padding: 1px 0">{escape(effect)}</td></tr>'
        for keys, effect in lines
    )
    heading = f'<tr><td colspan="2" style="padding: 10px 0 5px"><b>{escape(title)}</b></td></tr>'
    return f'<table cellspacing="0">{heading}{rows}</table>'
