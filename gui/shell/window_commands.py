"""The commands that belong to no feature."""

from collections.abc import Iterable
from typing import Any

from spheroid.gui.shell.docks import Docks
from spheroid.gui.shell.feature import Command, Commands, CommandTables, Example
from spheroid.gui.shell.opener import FileOpener
from spheroid.gui.shell.tables.tasks import TableUse
from spheroid.gui.shell.workspace import Workspace
from spheroid.gui.widgets import theme

_THEME = "View/window/&Theme"


def _has_document(opener: FileOpener) -> bool:
    return opener.manager.current is not None


def _theme_command(name: str, text: str) -> Command[Docks]:
    return Command(
        text, menu=_THEME, run=lambda _: theme.choose(name), checked=lambda _: theme.choice() == name
    )


# fmt: off
_FILES: Commands[FileOpener] = {
    "new_project": Command("&New Project", "file-outline", "Ctrl+N", "File/open",
        run=lambda o: o.project.close()),
    "open_files": Command("&Open…", "folder-open-outline", "Ctrl+O", "File/open", run=FileOpener.ask_to_open),
    "save_project": Command("&Save Project", "content-save-outline", "Ctrl+S", "File/project",
        run=lambda o: o.project.save(), enabled=_has_document),
    "save_project_as": Command("Save Project &As…", "", "Ctrl+Shift+S", "File/project",
        run=lambda o: o.project.save_as(), enabled=_has_document),
    "close_file": Command("&Close File", "close", "Ctrl+W", "File/leave",
        run=lambda o: o.project.close_current(), enabled=_has_document),
    "choose_columns": Command("Choose C&olumns…", "table-column", "", "Edit/table",
        run=FileOpener.choose_columns,
        enabled=lambda o: o.current_table and o.current_table.can_choose_columns),
    "next_file": Command("&Next File", "", "Ctrl+Tab; F6", "View/mode",
        run=lambda o: o.manager.show_next(), enabled=lambda o: len(o.manager.workspaces) > 1),
}

_WORKSPACE: Commands[Workspace[Any]] = {
    "undo": Command("&Undo", "undo", "Ctrl+Z", "Edit/undo",
        run=lambda w: w.history.stack.undo(), enabled=lambda w: w.history.stack.canUndo()),
    "redo": Command("&Redo", "redo", "Ctrl+Shift+Z; Ctrl+Y", "Edit/undo",
        run=lambda w: w.history.stack.redo(), enabled=lambda w: w.history.stack.canRedo()),
    "reset_view": Command("&Reset View", "fit-to-screen-outline", "Ctrl+0", "View/camera",
        run=lambda w: w.reset_view(), enabled=lambda w: w.has_scene),
}

_APPEARANCE: Commands[Docks] = {
    "toggle_files": Command("Fi&les Panel", "", "F9", "View/window",
        run=lambda d: d.left.setVisible(d.left.isHidden()), checked=lambda d: not d.left.isHidden()),
    "toggle_settings": Command("&Settings Panel", "", "F10", "View/window",
        run=lambda d: d.right.setVisible(d.right.isHidden()), checked=lambda d: not d.right.isHidden()),
    "reset_layout": Command("Reset La&yout", "", "", "View/window", run=Docks.reset),
    "theme_system": _theme_command("system", "As the &System"),
    "theme_light": _theme_command("light", "&Light"),
    "theme_dark": _theme_command("dark", "&Dark"),
    "switch_theme": Command("S&witch Light and Dark", "", "Ctrl+Shift+T", _THEME,
        run=lambda _: theme.choose("light" if theme.palette().is_dark else "dark")),
}
# fmt: on


def shell_commands(uses: Iterable[TableUse], examples: Iterable[Example]) -> CommandTables:
    """Return the shell's commands, with one for each use of a table and one for each example."""
    opening = {f"use_as_{use.name}": _use_command(use) for use in uses} | _FILES
    opening |= {example.title: _example_command(example) for example in examples}
    return {FileOpener: opening, Workspace: _WORKSPACE, Docks: _APPEARANCE}


def _use_command(use: TableUse) -> Command[FileOpener]:
    return Command(
        use.text,
        use.icon,
        menu="Edit/table",
        run=lambda o: o.reopen_table_for(use),
        enabled=lambda o: o.current_table and o.current_table.has_table_file,
        checked=lambda o: o.current_table is not None and o.current_table.table_use == use.name,
    )


def _example_command(example: Example) -> Command[FileOpener]:
    text = example.title.removeprefix("Example ")
    return Command(text[0].upper() + text[1:], menu="Examples/data", run=lambda o: o.open_example(example))
