"""The window's actions, and the menus and toolbar that hold them."""

from collections.abc import Callable, Mapping
from functools import partial

from PyQt6.QtCore import QSize, Qt
from PyQt6.QtGui import QAction, QKeySequence, QUndoGroup
from PyQt6.QtWidgets import QMenu, QMenuBar, QSizePolicy, QToolBar, QWidget

from spheroid.gui.commands import COMMANDS, MENUS
from spheroid.gui.panels.layout import switch_for
from spheroid.gui.theme import icon

_RUNS = ("fit", "calibrate", "detect")
_SWITCHES = ("show_panorama", "show_cloud", "use_as_cloud", "use_as_log")


def make_actions(parent: QWidget, undo: QUndoGroup, perform: Callable[[str], None]) -> dict[str, QAction]:
    actions = {}
    for name, command in COMMANDS.items():
        actions[name] = action = QAction(command.text, parent)
        action.setShortcuts(QKeySequence.listFromString(command.keys))
        action.setCheckable(name in _SWITCHES)
        action.triggered.connect(partial(lambda name, _: perform(name), name))
        keys = action.shortcut().toString(QKeySequence.SequenceFormat.NativeText)
        title = action.iconText().rstrip("…")
        action.setIconText(f" {title}")  # A style sheet cannot widen the gap after an icon.
        action.setToolTip(f"{title} ({keys})" if keys else title)
        if command.icon:
            action.setIcon(icon(command.icon, "field" if name in _RUNS else "text"))
            action.setIconVisibleInMenu(name not in _RUNS + _SWITCHES)
    for name, made, keys in (
        ("undo", undo.createUndoAction(parent), "Ctrl+Z"),
        ("redo", undo.createRedoAction(parent), "Ctrl+Shift+Z; Ctrl+Y"),
    ):
        if made:
            made.setIcon(icon(name))
            made.setShortcuts(QKeySequence.listFromString(keys))
            actions[name] = made
    return actions


def make_menus(actions: Mapping[str, QAction]) -> QMenuBar:
    bar = QMenuBar()
    for title, groups in MENUS.items():
        menu = QMenu(title, bar)
        bar.addMenu(menu)
        for group in groups:
            menu.addActions([actions[name] for name in group])
            menu.addSeparator()
    return bar


def make_toolbar(actions: Mapping[str, QAction]) -> QToolBar:
    bar = QToolBar("Toolbar")
    bar.setObjectName("toolbar")
    bar.setMovable(False)
    bar.setIconSize(QSize(18, 18))

    def add(*names: str, with_text: bool = False) -> None:
        for name in names:
            bar.addAction(actions[name])
            button = bar.widgetForAction(actions[name])
            if button and with_text:
                button.setProperty("toolButtonStyle", Qt.ToolButtonStyle.ToolButtonTextBesideIcon)
                button.setObjectName("run" if name in _RUNS else name)

    gap = QWidget()
    gap.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Preferred)

    bar.addWidget(switch_for(actions["show_panorama"], actions["show_cloud"]))
    bar.addSeparator()
    add("open_files", with_text=True)
    add("save", "save_capture", "export_shapes", "export_calibration", with_text=True)
    bar.addSeparator()
    add("undo", "redo", "reset_view")
    bar.addWidget(gap)
    add("export_screenshot", *_RUNS, with_text=True)
    return bar
