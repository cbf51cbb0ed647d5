"""One fit in words and numbers: its parameters, their standard errors, and whether to trust them."""

from collections.abc import Iterable
from html import escape

from PyQt6.QtCore import Qt
from PyQt6.QtWidgets import QLabel

from spheroid.core.records.fits import Fit
from spheroid.core.records.readout import Row, parameter_rows, summary_rows
from spheroid.gui.theme import COLOURS


class Report(QLabel):
    def __init__(self, tip: str) -> None:
        super().__init__()
        self.setTextFormat(Qt.TextFormat.RichText)
        self.setWordWrap(True)
        self.setMinimumWidth(1)
        self.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
        self.setToolTip(tip)

    def show_message(self, message: str) -> None:
        self.setText(coloured(message, "muted"))


class ResultPanel(Report):
    def __init__(self) -> None:
        super().__init__("Lengths are in the file's own units. After each ± comes one standard error.")

    def show_fit(self, fit: Fit) -> None:
        verdict = coloured("✓ Reliable", "good") if fit.reliable else coloured("✗ Not reliable", "bad")
        warnings = "".join(paragraph(text, "warning") for text in fit.warnings)
        self.setText(f"<b>{verdict}</b>{warnings}{table([*parameter_rows(fit), *summary_rows(fit)])}")


def paragraph(text: str, colour: str) -> str:
    return f'<p style="margin: 4px 0">{coloured(text, colour)}</p>' if text else ""


def table(rows: Iterable[Row]) -> str:
    return f'<table width="100%" cellspacing="0">{"".join(_row(*cells) for cells in rows)}</table>'


def _row(caption: str, part: str, value: str, error: str) -> str:
    style = f'style="padding-top: {6 if caption else 1}px; white-space: nowrap"'
    return (
        f"<tr><td {style}>{caption}</td><td {style}><i>{coloured(part, 'muted')}</i></td>"
        f'<td {style} align="right">{value}</td><td {style}>&nbsp; {coloured(error, "muted")}</td></tr>'
    )


def coloured(text: str, colour: str) -> str:
    return f'<span style="color: {COLOURS[colour]}">{escape(text)}</span>'
