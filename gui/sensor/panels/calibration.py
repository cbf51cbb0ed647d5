"""A calibration in words and numbers, and the list of its exports."""

from collections.abc import Mapping
from functools import partial
from textwrap import shorten

from PyQt6.QtCore import pyqtSignal
from PyQt6.QtWidgets import QPushButton, QToolButton, QWidget

from spheroid.core.records.calibrations import Calibration, Check
from spheroid.core.records.formatting import format_fixed, format_with_error
from spheroid.gui.model.options import typeset
from spheroid.gui.widgets.layout import column, row
from spheroid.gui.widgets.rich_text import RichLabel, coloured, paragraph, table
from spheroid.gui.widgets.theme import icon

_HEADLINES = {
    "ok": ("✓ Calibrated", "good"),
    "partial": ("⚠ Partly calibrated", "warning"),
    "planar": ("⚠ Two axes only", "warning"),
}
_CHECKS = {
    True: ("✓ Still holds", "good"),
    False: ("✗ No longer holds", "bad"),
    None: ("⚠ Cannot be checked", "warning"),
}
_MODELS = {"offset": "offset only"}


class CalibrationPanel(RichLabel):
    def __init__(self) -> None:
        super().__init__("Calibrated = matrix (raw − offset). After each ± comes one standard error.")

    def show_error(self, reason: str) -> None:
        self.setText(f"<b>{coloured('✗ No calibration', 'bad')}</b>{paragraph(reason, 'text')}")

    def show_calibration(self, calibration: Calibration) -> None:
        headline = _HEADLINES[calibration.status]
        if calibration.status == "ok" and calibration.warnings:
            headline = "⚠ Calibrated, with warnings", "warning"
        elif calibration.status == "partial" and calibration.model == "full":
            headline = "⚠ Not to be relied on", "warning"
        words = [
            f"<b>{coloured(*headline)}</b>",
            paragraph(calibration.verdict, "text"),
            paragraph(calibration.advice, "accent"),
            *(paragraph(warning, "warning") for warning in calibration.warnings),
        ]
        noise = calibration.spread * calibration.field / calibration.gain
        offset = [
            ("" if index else "Offset", "xyz"[index], *format_with_error(value, error, noise))
            for index, (value, error) in enumerate(
                zip(calibration.offset, calibration.offset_error, strict=True)
            )
        ]
        unit = typeset(calibration.unit) if abs(calibration.gain - 1) < 1e-9 else ""
        summary = [
            ("Field", "", f"{calibration.field:.5g}", unit),
            ("Spread", "", f"{calibration.spread:.2%}", f"was {calibration.spread_before:.1%}"),
            ("Coverage", "", f"{calibration.coverage:.0%}", ""),
            ("Rejected", "", f"{calibration.rejected:,}", f"of {calibration.samples:,}"),
        ]
        self.setText("".join(words) + table([*offset, *summary]) + _matrix(calibration))


class CheckPanel(RichLabel):
    def __init__(self) -> None:
        super().__init__("The saved calibration, compared with the one that this log gives.")

    def show_check(self, check: Check) -> None:
        self.setText(f"<b>{coloured(*_CHECKS[check.holds])}</b>{paragraph(check.verdict, 'text')}")


def _matrix(calibration: Calibration) -> str:
    """Return the calibration's matrix and model as an HTML table."""

    def cell(value: float) -> str:
        text = format_fixed(value, 4) if 0.01 < calibration.gain < 100 else f"{value:.3g}"
        return f'<td align="right">{text}</td>'

    first, *rest = ("".join(map(cell, line)) for line in calibration.matrix)
    model = coloured(_MODELS.get(calibration.model, calibration.model), "muted")
    return (
        '<table width="100%" cellspacing="0" style="margin-top: 6px">'
        f'<tr><td rowspan="3">Matrix<br>{model}</td>{first}</tr>'
        f"{''.join(f'<tr>{line}</tr>' for line in rest)}</table>"
    )


class ExportList(QWidget):
    """A copy button and a save button for each target. `targets` gives its title and formula."""

    copied = pyqtSignal(str)
    saved = pyqtSignal(str)

    def __init__(self, targets: Mapping[str, tuple[str, str]]) -> None:
        super().__init__()
        self.copies: dict[str, QPushButton] = {}
        self.saves: dict[str, QToolButton] = {}
        layout = column()
        for name, (title, formula) in targets.items():
            short = shorten(title, 14, placeholder="")  # Whole words. The tip has the rest.
            self.copies[name] = copy = QPushButton(icon("content-copy", "muted"), f" {short}")
            copy.setObjectName("listed")
            copy.setMinimumWidth(1)
            copy.setToolTip(f"Copy for {title}\n{formula}")
            copy.clicked.connect(partial(lambda name, _: self.copied.emit(name), name))
            self.saves[name] = save = QToolButton()
            save.setIcon(icon("tray-arrow-down", "muted"))
            save.setFixedSize(24, 24)
            save.setToolTip(f"Save for {title}…")
            save.clicked.connect(partial(lambda name, _: self.saved.emit(name), name))
            layout.addLayout(row(copy, save, stretched=copy))
        self.setLayout(layout)

    def mark_copied(self, target: str | None) -> None:
        """Put a tick on the button of `target`, and on no other."""
        for name, button in self.copies.items():
            button.setIcon(icon("check", "good") if name == target else icon("content-copy", "muted"))
