"""The question that comes before every save that would undo changes made to a file elsewhere."""

import os
from pathlib import Path
from typing import Literal

from PyQt6.QtWidgets import QWidget

from spheroid.gui.model.document import Source
from spheroid.gui.widgets import dialogs
from spheroid.gui.widgets.dialogs import Answer

Resolution = Literal["cancel", "replace", "merge"]


def may_overwrite(parent: QWidget, file: Source) -> bool:
    """Return whether `file` may be saved over. The user is asked if it has changed since it was read."""
    if not (file.has_changed and os.path.exists(file.path)):
        return True
    loss = "It has been changed elsewhere since it was opened here. Replacing it loses those changes."
    return ask_to_overwrite(parent, file.path, loss) == "replace"


def ask_to_overwrite(parent: QWidget, path: Path, loss: str, *, can_merge: bool = False) -> Resolution:
    """Ask whether to save over `path`. `loss` says what that would lose, and Cancel is the default."""
    buttons = {Answer.Save: "&Replace"}
    if can_merge:
        buttons[Answer.Yes] = "&Keep Both"
    answer = dialogs.ask(parent, f"Save over {path.name}?", loss, buttons, default=Answer.Cancel)
    resolutions: dict[Answer, Resolution] = {Answer.Save: "replace", Answer.Yes: "merge"}
    return resolutions.get(answer, "cancel")
