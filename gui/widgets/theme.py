"""The look of the window: its colours, style sheet and icons, in a light and a dark theme."""

from functools import cache
from importlib.resources import files
from string import Template

import qtawesome
from PyQt6.QtCore import QObject, QSettings, Qt, pyqtSignal
from PyQt6.QtGui import QColor, QIcon, QPainter, QPalette, QPixmap
from PyQt6.QtWidgets import QApplication

from spheroid.gui.model.palette import DARK, LIGHT, Palette

_RESOURCES = files("spheroid.resources")
_CHROME = {
    # name: light, dark
    "line": ("#d8dce3", "#363c47"),
    "hover": ("#e4e8ee", "#303641"),
    "panel": ("#f4f5f8", "#22262e"),
    "raised": ("#ffffff", "#4a5361"),
    "chosen": ("#dbe9f9", "#27405e"),
    "accent_hover": ("#185fa9", "#7ab9f5"),
    "notice": ("#e9f2fc", "#1f3149"),
    "alarm": ("#fdecea", "#47262a"),
}


def _colours_of(palette: Palette) -> dict[str, str]:
    shared = {name: palette.resolve(name) for name in ("muted", "faint", "accent", "good", "warning", "bad")}
    chrome = {name: pair[palette.is_dark] for name, pair in _CHROME.items()}
    return {"text": palette.ink, "field": palette.background, **shared, **chrome}


class _Notifier(QObject):
    changed = pyqtSignal()


_notifier = _Notifier()
changed = _notifier.changed

COLOURS = _colours_of(LIGHT)
"""The present theme's colours, by name."""
_QCOLOURS = {name: QColor(colour) for name, colour in COLOURS.items()}
"""The same as QColors. Icons refer to these objects, so updating them in place recolours the icons."""


def palette() -> Palette:
    """Return the present theme's palette for pictures."""
    return DARK if COLOURS["field"] == DARK.background else LIGHT


def choice() -> str:
    """Return the user's choice of theme: "light", "dark" or, by default, "system"."""
    chosen = QSettings().value("theme")
    return chosen if chosen in ("light", "dark") else "system"


def choose(name: str) -> None:
    """Save and apply the theme "light", "dark" or "system"."""
    QSettings().setValue("theme", name)
    _set_colour_scheme()
    _apply()


def apply_theme(app: QApplication) -> None:
    """Style the application, and follow later changes of the system's theme."""
    app.setStyle("Fusion")
    app.setWindowIcon(QIcon(str(_RESOURCES / "icon.svg")))
    _set_colour_scheme()
    _apply()
    if hints := app.styleHints():
        hints.colorSchemeChanged.connect(_apply)


def _set_colour_scheme() -> None:
    """Tell Qt the chosen theme, so that the title bar and native dialogs match."""
    schemes = {"light": Qt.ColorScheme.Light, "dark": Qt.ColorScheme.Dark}
    if hints := QApplication.styleHints():
        hints.setColorScheme(schemes.get(choice(), Qt.ColorScheme.Unknown))


def _apply() -> None:
    """Update the colours, palette and style sheet if the theme has changed, and emit `changed`."""
    app, hints = QApplication.instance(), QApplication.styleHints()
    if not isinstance(app, QApplication) or not hints:
        return
    is_dark = hints.colorScheme() == Qt.ColorScheme.Dark if choice() == "system" else choice() == "dark"
    if app.styleSheet() and is_dark == palette().is_dark:
        return
    COLOURS.update(_colours_of(DARK if is_dark else LIGHT))
    for name, ink in _QCOLOURS.items():
        ink.setRgb(QColor(COLOURS[name]).rgb())
    app.setPalette(_widget_palette())
    sheet = Template((_RESOURCES / "style.qss").read_text(encoding="utf-8"))
    app.setStyleSheet(sheet.substitute(COLOURS, resources=str(_RESOURCES).replace("\\", "/")))
    changed.emit()


def _widget_palette() -> QPalette:
    result, role = QPalette(_QCOLOURS["panel"]), QPalette.ColorRole
    for name, roles in {
        "text": (role.WindowText, role.Text, role.ButtonText, role.ToolTipText),
        "muted": (role.PlaceholderText,),
        "field": (role.Base, role.HighlightedText, role.ToolTipBase),
        "accent": (role.Highlight, role.Accent, role.Link),
    }.items():
        for each in roles:
            result.setColor(each, _QCOLOURS[name])
    for each in (role.WindowText, role.Text, role.ButtonText):
        result.setColor(QPalette.ColorGroup.Disabled, each, _QCOLOURS["faint"])
    return result


@cache
def icon(name: str, colour: str = "text") -> QIcon:
    """Return the Material Design icon `name`, in one of `COLOURS`."""
    result: QIcon = qtawesome.icon(f"mdi6.{name}", color=_QCOLOURS[colour], color_disabled=_QCOLOURS["faint"])
    return result


@cache
def swatch(colour: str) -> QIcon:
    """Return an icon of a dot in `colour`."""
    dot = QPixmap(48, 48)
    dot.fill(Qt.GlobalColor.transparent)
    with QPainter(dot) as painter:
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        painter.setPen(QColor(colour).darker(125))
        painter.setBrush(QColor(colour))
        painter.drawEllipse(8, 8, 32, 32)
    result = QIcon(dot)
    result.addPixmap(dot, QIcon.Mode.Selected)  # Qt would otherwise tint it when selected.
    return result
