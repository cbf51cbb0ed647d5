"""The Qt actions of the window's commands."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any

from PyQt6.QtGui import QAction, QKeySequence
from PyQt6.QtWidgets import QWidget

from spheroid.gui.shell.feature import Command, CommandTables
from spheroid.gui.shell.workspace import Workspace
from spheroid.gui.widgets.theme import icon

_MENU_ROLES = {"quit": QAction.MenuRole.QuitRole, "about": QAction.MenuRole.AboutRole}
"""macOS moves these to the application menu. By default it guesses by text, and takes "Settings Panel"."""


class ActionSet:
    """One action for each command, kept enabled, checked and visible as the command's target requires."""

    def __init__(
        self, parent: QWidget, tables: Iterable[CommandTables], on_triggered: Callable[[str], object]
    ) -> None:
        self.commands: dict[str, Command[Any]] = {}
        self._target_classes: dict[str, type] = {}
        for table in tables:
            for target_class, commands in table.items():
                if repeated := self.commands.keys() & commands.keys():
                    raise ValueError(f"Two commands have the same name: {', '.join(repeated)}.")
                self.commands |= commands
                self._target_classes |= dict.fromkeys(commands, target_class)
        self.actions = {
            name: _action(parent, name, command, partial(on_triggered, name))
            for name, command in self.commands.items()
        }
        self._states: dict[str, tuple[bool, bool, bool]] = {}

    def is_shared(self, name: str) -> bool:
        """Return whether the command is shown in every workspace, and with none."""
        target_class = self._target_classes[name]
        return target_class is Workspace or not issubclass(target_class, Workspace)

    def bind(self, name: str, targets: Sequence[object]) -> Callable[[], object] | None:
        """Return the command's function applied to the one of `targets` that it acts on, if any."""
        target = self._target(name, targets)
        return None if target is None else partial(self.commands[name].run, target)

    def update(self, targets: Sequence[object]) -> bool:
        """Update every action's state from `targets`. Return whether any was changed."""
        earlier, self._states = self._states, {name: self._state(name, targets) for name in self.commands}
        for name, action in self.actions.items():
            is_visible, is_enabled, is_checked = state = self._states[name]
            if state != earlier.get(name):
                action.setVisible(is_visible)
                action.setEnabled(is_enabled)
            if action.isChecked() != is_checked:  # Qt toggles an action whether or not its command succeeds.
                action.setChecked(is_checked)
        return self._states != earlier

    def _target(self, name: str, targets: Sequence[object]) -> Any:
        return next((each for each in targets if isinstance(each, self._target_classes[name])), None)

    def _state(self, name: str, targets: Sequence[object]) -> tuple[bool, bool, bool]:
        """Return whether the command is visible, enabled and checked."""
        command, target = self.commands[name], self._target(name, targets)
        if target is None:
            return self.is_shared(name), False, False
        return True, bool(command.enabled(target)), bool(command.checked and command.checked(target))


def _action(parent: QWidget, name: str, command: Command[Any], trigger: Callable[[], object]) -> QAction:
    action = QAction(command.text, parent)
    action.setShortcuts(QKeySequence.listFromString(command.keys))
    action.setCheckable(command.checked is not None)
    action.setMenuRole(_MENU_ROLES.get(name, QAction.MenuRole.NoRole))
    action.triggered.connect(lambda _: trigger())
    keys = action.shortcut().toString(QKeySequence.SequenceFormat.NativeText)
    title = action.iconText().rstrip("…")
    action.setIconText(f" {title}")  # A style sheet cannot widen the gap after an icon.
    action.setToolTip(f"{title} ({keys})" if keys else title)
    if command.icon:
        action.setIcon(icon(command.icon, "field" if command.toolbar == "run" else "text"))
        action.setIconVisibleInMenu(command.toolbar != "run" and not action.isCheckable())
    parent.addAction(action)  # Its keys must work even if it is in no menu.
    return action
