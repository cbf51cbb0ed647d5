"""The sheet of keyboard shortcuts and mouse gestures."""

from collections.abc import Mapping, Sequence
from html import escape
from typing import Any

from PyQt6.QtCore import Qt
from PyQt6.QtGui import QKeySequence
from PyQt6.QtWidgets import QDialog, QDialogButtonBox, QLabel, QWidget

from spheroid.gui.shell.actions import ActionSet
from spheroid.gui.shell.feature import Command
from spheroid.gui.widgets.layout import as_widget, column, row, scrolling
from spheroid.gui.widgets.theme import COLOURS

Lines = Sequence[tuple[str, str]]
"""What to press, and what that does."""


_CAMERA_GESTURES = {"Drag, arrow keys": "Orbit", "Right or middle drag": "Pan", "Wheel, pinch": "Zoom"}


class ShortcutsDialog(QDialog):
    def __init__(self, parent: QWidget, action_set: ActionSet, gestures: Mapping[str, str]) -> None:
        """List the keys of the visible commands, the camera's gestures and the workspace's `gestures`."""
        super().__init__(parent)
        columns: dict[str, list[tuple[str, str]]] = {"Everywhere": [], "In this workspace": []}
        for name, command in action_set.commands.items():
            if command.keys and action_set.actions[name].isVisible():
                columns["Everywhere" if action_set.is_shared(name) else "In this workspace"].append(
                    _line(command)
                )
        columns["Mouse"] = list({**_CAMERA_GESTURES, **gestures}.items())
        self.setWindowTitle("Shortcuts")
        self.columns = [QLabel(_table(title, lines)) for title, lines in columns.items() if lines]
        for label in self.columns:
            label.setAlignment(Qt.AlignmentFlag.AlignTop)
        content = as_widget(row(*self.columns, spacing=36))
        area, buttons = scrolling(content), QDialogButtonBox(QDialogButtonBox.StandardButton.Close)
        buttons.rejected.connect(self.reject)
        self.setLayout(column(area, buttons, stretched=area, spacing=10, margins=(22, 8, 16, 14)))
        self.resize(
            content.sizeHint().width() + 60, min(content.sizeHint().height() + 70, parent.height() - 40)
        )


def _line(command: Command[Any]) -> tuple[str, str]:
    """Return the command's keys, as this system writes them, and its title."""
    native = QKeySequence.SequenceFormat.NativeText
    keys = ", ".join(each.toString(native) for each in QKeySequence.listFromString(command.keys))
    title = ": ".join([*command.menu.split("/")[2:], command.text])
    return keys, title.replace("&", "").rstrip("…")


def _table(title: str, lines: Lines) -> str:
    rows = "".join(
        f'<tr><td style="padding: 1px 16px 1px 0; color: {COLOURS["accent"]}">{escape(keys)}</td>'
        f'<td style="padding: 1px 0">{escape(effect)}</td></tr>'
        for keys, effect in lines
    )
    heading = f'<tr><td colspan="2" style="padding: 10px 0 5px"><b>{escape(title)}</b></td></tr>'
    return f'<table cellspacing="0">{heading}{rows}</table>'
