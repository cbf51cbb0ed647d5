"""One fit in words and numbers: its parameters, their standard errors, and whether to trust them."""

import math
from collections.abc import Iterable, Iterator
from html import escape

import numpy as np
from PyQt6.QtCore import Qt
from PyQt6.QtWidgets import QLabel

from spheroid.core.records.fits import Fit
from spheroid.gui.theme import COLOURS

# The caption of each key of a shape's JSON, and the names of its parts.
_PARAMETERS = {
    "center": ("Centre", "xyz"),
    "apex": ("Apex", "xyz"),
    "semi_axes": ("Semi-axes", "abc"),
    "euler_degrees": ("Rotation", "αβγ"),
    "axis": ("Axis", "xyz"),
    "normal": ("Normal", "xyz"),
    "half_angle_degrees": ("Half angle", ""),
    "height_range": ("Height", ("from", "to")),
}
_NOT_LISTED = ("shape", "axes")
_DIRECTIONS = ("axis", "normal")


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
        summary = [
            ("Noise", "σ", f"{fit.sigma:.3g}", ""),
            ("Inliers", "", f"{fit.inlier_fraction:.1%}", ""),
            ("Coverage", "", f"{fit.coverage:.0%}", ""),
        ]
        self.setText(f"<b>{verdict}</b>{warnings}{table([*parameter_rows(fit), *summary])}")


def parameter_rows(fit: Fit) -> Iterator[tuple[str, str, str, str]]:
    """Caption, part, value and standard error of each number."""
    for key, value in fit.shape.to_dict().items():
        if key in _NOT_LISTED:
            continue
        caption, parts = _PARAMETERS.get(key, (key.replace("_", " ").capitalize(), ""))
        values = np.atleast_1d(value)
        errors = np.broadcast_to(fit.std_errors.get(key, math.nan), values.shape)
        unit = "°" if key.endswith("degrees") else ""
        for index, (number, error) in enumerate(zip(values, errors, strict=True)):
            if key in _DIRECTIONS:  # One angle gives the error of the whole direction.
                shown = signed(number, 4), _error(error, "°") if index == 0 else ""
            else:
                shown = measured(number, error, 1.0 if unit else fit.sigma, unit)
            yield "" if index else caption, parts[index] if parts else "", *shown


def measured(value: float, error: float, noise: float, unit: str = "") -> tuple[str, str]:
    """A value and its standard error, to the digits that the error warrants, or else the `noise`."""
    return signed(value, _decimals(error if 0 < error < math.inf else noise)) + unit, _error(error, unit)


def _decimals(error: float) -> int:
    """As many as show the error to two digits."""
    return min(max(1 - math.floor(math.log10(error)), 0), 9) if error > 0 else 9


def signed(value: float, decimals: int) -> str:
    return f"{value:z.{decimals}f}".replace("-", "−")


def _error(error: float, unit: str) -> str:
    if math.isnan(error):
        return ""
    if math.isinf(error):
        return "not fixed"
    return f"± {signed(error, _decimals(error)) if 1e-5 <= error < 1e5 else f'{error:.2g}'}{unit}"


def paragraph(text: str, colour: str) -> str:
    return f'<p style="margin: 4px 0">{coloured(text, colour)}</p>' if text else ""


def table(rows: Iterable[tuple[str, str, str, str]]) -> str:
    return f'<table width="100%" cellspacing="0">{"".join(_row(*cells) for cells in rows)}</table>'


def _row(caption: str, part: str, value: str, error: str) -> str:
    style = f'style="padding-top: {6 if caption else 1}px; white-space: nowrap"'
    return (
        f"<tr><td {style}>{caption}</td><td {style}><i>{coloured(part, 'muted')}</i></td>"
        f'<td {style} align="right">{value}</td><td {style}>&nbsp; {coloured(error, "muted")}</td></tr>'
    )


def coloured(text: str, colour: str) -> str:
    return f'<span style="color: {COLOURS[colour]}">{escape(text)}</span>'
