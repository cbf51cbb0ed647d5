"""The look of the window: its colours, style sheet and icons."""

from importlib.resources import files
from string import Template

import qtawesome
from PyQt6.QtCore import Qt
from PyQt6.QtGui import QColor, QIcon, QPainter, QPalette, QPixmap
from PyQt6.QtWidgets import QApplication

COLOURS = {
    "text": "#242b36",
    "muted": "#667080",
    "faint": "#a9b1bc",
    "line": "#d8dce3",
    "hover": "#e4e8ee",
    "panel": "#f4f5f8",
    "field": "#ffffff",
    "accent": "#1b6cc0",
    "chosen": "#dbe9f9",
    "good": "#16794c",
    "warning": "#9a5b00",
    "bad": "#b3261e",
}
_RESOURCES = files("spheroid.resources")


def apply_theme(app: QApplication) -> None:
    app.setStyle("Fusion")
    palette, role = QPalette(QColor(COLOURS["panel"])), QPalette.ColorRole
    for name, roles in {
        "text": (role.WindowText, role.Text, role.ButtonText, role.ToolTipText),
        "muted": (role.PlaceholderText,),
        "field": (role.Base, role.HighlightedText, role.ToolTipBase),
        "accent": (role.Highlight, role.Accent),
    }.items():
        for each in roles:
            palette.setColor(each, QColor(COLOURS[name]))
    for each in (role.WindowText, role.Text, role.ButtonText):
        palette.setColor(QPalette.ColorGroup.Disabled, each, QColor(COLOURS["faint"]))
    app.setPalette(palette)
    sheet = Template((_RESOURCES / "style.qss").read_text(encoding="utf-8"))
    app.setStyleSheet(sheet.substitute(COLOURS, resources=str(_RESOURCES).replace("\\", "/")))
    app.setWindowIcon(QIcon(str(_RESOURCES / "icon.svg")))


def icon(name: str, colour: str = "text") -> QIcon:
    """One of the Material Design icons."""
    made: QIcon = qtawesome.icon(f"mdi6.{name}", color=COLOURS[colour], color_disabled=COLOURS["faint"])
    return made


def swatch(colour: str) -> QIcon:
    dot = QPixmap(48, 48)
    dot.fill(Qt.GlobalColor.transparent)
    with QPainter(dot) as painter:
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        painter.setPen(QColor(colour).darker(125))
        painter.setBrush(QColor(colour))
        painter.drawEllipse(8, 8, 32, 32)
    made = QIcon(dot)
    made.addPixmap(dot, QIcon.Mode.Selected)  # Or Qt would tint it.
    return made
