"""How the window and each workspace describe what the menus, the toolbar and the keyboard can ask for."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

from spheroid.core.progress import Progress
from spheroid.gui.documents.base import Document, Source
from spheroid.gui.jobs.store import Store

Opener = Callable[[Source, Store, Progress], Document[Any]]


@dataclass(frozen=True)
class Command:
    """It calls the method that has its name in its table."""

    text: str
    icon: str = ""
    keys: str = ""
    """Shortcuts, with "; " between them."""
    menu: str = ""
    """The menu, a group within it and perhaps a submenu, as in "View/axes/Look &Along"."""
    toolbar: Literal["", "icon", "text", "run"] = ""
    checkable: bool = False
    always: bool = False
    """It is offered whatever is open, and its method is a class method that takes the shell."""


@dataclass(frozen=True)
class Example:
    """Something built in. Projects refer to it by its title."""

    title: str
    task: Opener
    menu: str = "Examples/data"
    keys: str = ""
