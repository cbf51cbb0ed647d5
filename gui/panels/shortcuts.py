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
    def __init__(self, parent: QWidget, columns: Sequence[Mapping[str, Lines]]) -> None:
        super().__init__(parent)
        self.setWindowTitle("Shortcuts")
        self.columns = [QLabel(_table(sections)) for sections in columns]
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


def _table(sections: Mapping[str, Lines]) -> str:
    rows = []
    for title, lines in sections.items():
        if lines:
            rows.append(f'<tr><td colspan="2" style="padding: 10px 0 3px"><b>{escape(title)}</b></td></tr>')
        rows += [
            f'<tr><td style="padding: 2px 16px 2px 0; color: {COLOURS["accent"]}">{escape(keys)}</td>'
            f'<td style="padding: 2px 0">{escape(effect)}</td></tr>'
            for keys, effect in lines
        ]
    return f'<table cellspacing="0">{"".join(rows)}</table>'
