"""The menu bar and the toolbar, built from the commands."""

from collections import defaultdict
from collections.abc import Mapping

from PyQt6.QtCore import QEvent, QSize, Qt
from PyQt6.QtGui import QAction
from PyQt6.QtWidgets import QMenu, QMenuBar, QSizePolicy, QToolBar, QToolButton, QWidget

from spheroid.gui.shell.actions import ActionSet
from spheroid.gui.widgets.layout import switch_for

# The groups that come first and last in each menu. Any others go between them.
_MENUS = {
    "&File": (("open", "recent", "project", "save", "export", "picture"), ("leave",)),
    "&Edit": (("undo",), ("picture", "table")),
    "&View": (("mode", "camera"), ("window",)),
    "&Shapes": ((), ()),
    "&Run": (("run",), ("stop", "device")),
    "E&xamples": (("data",), ()),
    "&Help": ((), ("help",)),
}


class MenuBar(QMenuBar):
    def __init__(self, action_set: ActionSet, dynamic_menus: Mapping[str, QMenu]) -> None:
        """Build the menus. `dynamic_menus` are submenus that fill themselves, keyed by "menu/group"."""
        super().__init__()
        self.menus: dict[str, QMenu] = {}
        self._submenus: dict[tuple[str, str], QMenu] = {}
        groups: dict[str, dict[str, list[QAction | QMenu]]] = defaultdict(lambda: defaultdict(list))
        for name in dict.fromkeys([*_mode_commands(action_set), *action_set.commands]):
            menu, group, submenu = [*action_set.commands[name].menu.split("/"), "", ""][:3]
            if not submenu:
                groups[menu][group].append(action_set.actions[name])
                continue
            if (menu, submenu) not in self._submenus:
                self._submenus[menu, submenu] = QMenu(submenu, self)
                groups[menu][group].append(self._submenus[menu, submenu])
            self._submenus[menu, submenu].addAction(action_set.actions[name])
        for place, dynamic in dynamic_menus.items():
            menu, group = place.split("/")
            groups[menu][group].append(dynamic)
        for title, (first, last) in _MENUS.items():
            name = title.replace("&", "")
            self.menus[name] = made = QMenu(title, self)
            self.addMenu(made)
            for group in (*first, *(each for each in groups[name] if each not in first + last), *last):
                for item in groups[name][group]:
                    if isinstance(item, QAction):
                        made.addAction(item)
                    elif action := made.addMenu(item):
                        action.setMenuRole(QAction.MenuRole.NoRole)  # macOS would guess one from the title.
                made.addSeparator()

    def hide_empty_submenus(self) -> None:
        for submenu in (*self._submenus.values(), *self.menus.values()):
            if action := submenu.menuAction():
                items = (each for each in submenu.actions() if not each.isSeparator())
                action.setVisible(any(each.isVisible() for each in items))


class _ToolBar(QToolBar):
    """A toolbar on which the `optional` buttons lose their text before any button is hidden."""

    def __init__(self, title: str) -> None:
        super().__init__(title)
        self.optional: list[QToolButton] = []

    def event(self, event: QEvent | None) -> bool:
        is_handled = super().event(event)
        if event and event.type() in (QEvent.Type.Resize, QEvent.Type.ActionChanged):
            self._fit_texts()
        return is_handled

    def _fit_texts(self) -> None:
        style = Qt.ToolButtonStyle
        buttons = self.optional
        texts = [
            self.fontMetrics().horizontalAdvance(each.text()) + 12
            if (action := each.defaultAction()) and action.isVisible()
            else 0
            for each in buttons
        ]
        shown = sum(
            width
            for each, width in zip(buttons, texts, strict=True)
            if each.toolButtonStyle() != style.ToolButtonIconOnly
        )
        fits = self.sizeHint().width() - shown + sum(texts) < self.width()
        for each in buttons:
            each.setToolButtonStyle(style.ToolButtonTextBesideIcon if fits else style.ToolButtonIconOnly)


def make_toolbar(action_set: ActionSet) -> QToolBar:
    """Return the toolbar, with each command where its `toolbar` field says."""
    commands, actions, bar = action_set.commands, action_set.actions, _ToolBar("Toolbar")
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

    def with_style(*styles: str) -> list[str]:
        return [name for name, command in commands.items() if command.toolbar in styles]

    gap = QWidget()
    gap.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Preferred)

    bar.addWidget(switch_for(*(actions[name] for name in _mode_commands(action_set))))
    bar.addSeparator()
    add("open_files", with_text=True)
    add("save_project", "undo", "redo")
    bar.addSeparator()
    add("reset_view", *with_style("icon", "text"))
    bar.addWidget(gap)
    add(*with_style("right"), *with_style("run"), with_text=True)
    buttons = (bar.widgetForAction(actions[name]) for name in ("open_files", *with_style("right")))
    bar.optional = [each for each in buttons if isinstance(each, QToolButton)]
    return bar


def _mode_commands(action_set: ActionSet) -> list[str]:
    """Return the names of the commands that switch modes, in the order of their keys."""
    modes = {name: each.keys for name, each in action_set.commands.items() if each.toolbar == "mode"}
    return sorted(modes, key=modes.__getitem__)
