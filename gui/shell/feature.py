"""What a feature gives the shell: its commands, its examples and the files that it opens."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from pathlib import Path
from typing import Any, Generic, Literal, TypeVar

from spheroid.gui.jobs.store import OpenTask
from spheroid.gui.shell import registry
from spheroid.gui.shell.tables.tasks import TableUse
from spheroid.gui.shell.workspace_manager import WorkspaceManager
from spheroid.gui.widgets.dialogs import FileFilters

Target = TypeVar("Target")


@dataclass(frozen=True)
class Command(Generic[Target]):
    """A menu item, toolbar button or shortcut. Its functions take the object that it acts on."""

    text: str
    icon: str = ""
    keys: str = ""
    """Shortcuts, separated by "; "."""
    menu: str = ""
    """The menu, a group within it and optionally a submenu, as in "View/axes/Look &Along"."""
    toolbar: Literal["", "mode", "icon", "text", "right", "run"] = ""
    """Its place on the toolbar, from left to right. A "run" button is highlighted."""
    _: KW_ONLY
    run: Callable[[Target], object]
    enabled: Callable[[Target], object] = lambda _: True
    checked: Callable[[Target], bool] | None = None


Commands = dict[str, Command[Target]]
"""By a name that is unique in the window."""

CommandTables = Mapping[type, Commands[Any]]
"""By the class that they act on. Those of a `Workspace` subclass show only while one is current."""


@dataclass(frozen=True)
class Example:
    """A built-in document. Projects refer to it by its title."""

    title: str
    task: OpenTask


@dataclass(frozen=True)
class FileHandler:
    """Opens the files that `accepts` is true of. Any other file is read as points, by a `TableUse`."""

    accepts: Callable[[Path], bool]
    open: Callable[[WorkspaceManager, Sequence[Path]], object]


@dataclass(frozen=True)
class Feature:
    commands: CommandTables
    examples: Sequence[Example] = ()
    file_filters: FileFilters = field(default_factory=dict)
    """For the Open dialog."""
    file_handler: FileHandler | None = None
    table_use: TableUse | None = None
    preloads: Sequence[str] = ()
    """Slow modules that it uses in the window's process. They are imported in the background after torch."""


def load_features() -> list[Feature]:
    """Import and return every feature in the registry."""
    return [registry.load(f"{name}.commands:FEATURE") for name in registry.FEATURES]
