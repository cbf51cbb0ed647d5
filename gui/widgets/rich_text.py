"""A label of rich text, and functions that write its HTML."""

import math
from collections.abc import Iterable
from html import escape

from PyQt6.QtCore import QSize, Qt
from PyQt6.QtGui import QTextDocument
from PyQt6.QtWidgets import QLabel

from spheroid.core.records.formatting import Row
from spheroid.gui.widgets.theme import COLOURS


class RichLabel(QLabel):
    """A selectable, wrapping label of HTML."""

    def __init__(self, tip: str) -> None:
        super().__init__()
        self.setTextFormat(Qt.TextFormat.RichText)
        self.setWordWrap(True)
        self.setMinimumWidth(1)
        self.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
        self.setToolTip(tip)
        self.setAlignment(Qt.AlignmentFlag.AlignTop)
        self._page, self._measured = QTextDocument(self), ""
        self._page.setDocumentMargin(0)

    # QLabel lays its text out a dozen times for these three, which would slow every step of a slider.
    def heightForWidth(self, width: int) -> int:
        if self._measured != self.text():
            self._measured = self.text()
            self._page.setDefaultFont(self.font())
            self._page.setHtml(self._measured)
        if self._page.textWidth() != width:
            self._page.setTextWidth(width)
        return math.ceil(self._page.size().height())

    def sizeHint(self) -> QSize:
        return QSize(self.width(), self.heightForWidth(self.width()))

    def minimumSizeHint(self) -> QSize:
        return QSize(1, self.heightForWidth(self.width()))

    def show_message(self, message: str) -> None:
        self.setText(coloured(message, "muted"))


def paragraph(text: str, colour: str) -> str:
    """Return `text` as an HTML paragraph in one of `COLOURS`, or "" if it is empty."""
    return f'<p style="margin: 4px 0">{coloured(text, colour)}</p>' if text else ""


def table(rows: Iterable[Row]) -> str:
    """Return an HTML table of rows of caption, component, value and error."""
    return f'<table width="100%" cellspacing="0">{"".join(_row(*cells) for cells in rows)}</table>'


def _row(caption: str, part: str, value: str, error: str) -> str:
    style = f'style="padding-top: {6 if caption else 1}px; white-space: nowrap"'
    return (
        f"<tr><td {style}>{caption}</td><td {style}><i>{coloured(part, 'muted')}</i></td>"
        f'<td {style} align="right">{value}</td><td {style}>&nbsp; {coloured(error, "muted")}</td></tr>'
    )


def coloured(text: str, colour: str) -> str:
    """Return `text` as escaped HTML in one of `COLOURS`."""
    return f'<span style="color: {COLOURS[colour]}">{escape(text)}</span>'
