"""The window's actions, and the menus and toolbar that follow from the tables of commands."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from functools import partial

from PyQt6.QtCore import QSize, Qt
from PyQt6.QtGui import QAction, QKeySequence
from PyQt6.QtWidgets import QMenu, QMenuBar, QSizePolicy, QToolBar, QWidget

from spheroid.gui.catalogue import WORKSPACES
from spheroid.gui.commands import Command, Example
from spheroid.gui.panels.layout import switch_for
from spheroid.gui.theme import icon
from spheroid.gui.window_commands import COMMANDS, MENUS

EXAMPLES: dict[str, Example] = {each.title: each for kind in WORKSPACES.values() for each in kind.examples}


def every_command() -> dict[str, Command]:
    """The window's, the workspaces', and one for each example under its title."""
    commands = dict(COMMANDS)
    for kind in WORKSPACES.values():
        for name, command in kind.commands.items():
            if commands.setdefault(name, command) != command:
                raise ValueError(f"Two different commands are called {name}.")
    for title, example in EXAMPLES.items():
        text = title.removeprefix("Example ")
        commands[title] = Command(text[0].upper() + text[1:], "", example.keys, example.menu, always=True)
    return commands


def make_actions(
    parent: QWidget, commands: Mapping[str, Command], perform: Callable[[str], None]
) -> dict[str, QAction]:
    actions = {}
    for name, command in commands.items():
        actions[name] = action = QAction(command.text, parent)
        action.setShortcuts(QKeySequence.listFromString(command.keys))
        action.setCheckable(command.checkable)
        action.triggered.connect(partial(lambda name, _: perform(name), name))
        keys = action.shortcut().toString(QKeySequence.SequenceFormat.NativeText)
        title = action.iconText().rstrip("…")
        action.setIconText(f" {title}")  # A style sheet cannot widen the gap after an icon.
        action.setToolTip(f"{title} ({keys})" if keys else title)
        if command.icon:
            action.setIcon(icon(command.icon, "field" if command.toolbar == "run" else "text"))
            action.setIconVisibleInMenu(command.toolbar != "run" and not command.checkable)
        parent.addAction(action)  # So that its keys work even if it is in no menu.
    return actions


def shortcuts(commands: Iterable[Command]) -> list[tuple[str, str]]:
    """The keys and the title of each command that has keys."""
    lines = []
    for command in commands:
        if command.keys:
            native = QKeySequence.SequenceFormat.NativeText
            keys = ", ".join(each.toString(native) for each in QKeySequence.listFromString(command.keys))
            title = ": ".join([*command.menu.split("/")[2:], command.text])
            lines.append((keys, title.replace("&", "").rstrip("…")))
    return lines


class MenuBar(QMenuBar):
    def __init__(
        self, commands: Mapping[str, Command], actions: Mapping[str, QAction], others: Mapping[str, QMenu]
    ) -> None:
        """`others` are the submenus that fill themselves, each under its menu and group."""
        super().__init__()
        self.menus: dict[str, QMenu] = {}
        self._submenus: dict[tuple[str, str], QMenu] = {}
        groups: dict[str, dict[str, list[QAction | QMenu]]] = defaultdict(lambda: defaultdict(list))
        for name, command in commands.items():
            menu, group, submenu = [*command.menu.split("/"), "", ""][:3]
            if not submenu:
                groups[menu][group].append(actions[name])
                continue
            if (menu, submenu) not in self._submenus:
                self._submenus[menu, submenu] = QMenu(submenu, self)
                groups[menu][group].append(self._submenus[menu, submenu])
            self._submenus[menu, submenu].addAction(actions[name])
        for place, other in others.items():
            menu, group = place.split("/")
            groups[menu][group].append(other)
        for title, (first, last) in MENUS.items():
            name = title.replace("&", "")
            self.menus[name] = made = QMenu(title, self)
            self.addMenu(made)
            for group in (*first, *(each for each in groups[name] if each not in first + last), *last):
                for item in groups[name][group]:
                    made.addAction(item.menuAction() if isinstance(item, QMenu) else item)
                made.addSeparator()

    def hide_empty_submenus(self) -> None:
        for submenu in self._submenus.values():
            if action := submenu.menuAction():
                action.setVisible(any(each.isVisible() for each in submenu.actions()))


def make_toolbar(commands: Mapping[str, Command], actions: Mapping[str, QAction]) -> QToolBar:
    bar = QToolBar("Toolbar")
    bar.setObjectName("toolbar")
    bar.setMovable(False)
    bar.setIconSize(QSize(18, 18))

    def add(*names: str, with_text: bool = False) -> None:
        for name in names:
            bar.addAction(actions[name])
            button = bar.widgetForAction(actions[name])
            if button and (with_text or commands[name].toolbar in ("text", "run")):
                button.setProperty("toolButtonStyle", Qt.ToolButtonStyle.ToolButtonTextBesideIcon)
                button.setObjectName("run" if commands[name].toolbar == "run" else name)

    def wanting(*places: str) -> list[str]:
        return [name for name, command in commands.items() if command.toolbar in places]

    gap = QWidget()
    gap.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Preferred)

    bar.addWidget(switch_for(actions["show_panorama"], actions["show_cloud"]))
    bar.addSeparator()
    add("open_files", with_text=True)
    add("save_project", "undo", "redo")
    bar.addSeparator()
    add("reset_view", *wanting("icon", "text"))
    bar.addWidget(gap)
    add("export_picture", *wanting("run"), with_text=True)
    return bar
