"""The check that comes before every save over a file that was read earlier."""

import os

from PyQt6.QtWidgets import QWidget

from spheroid.gui.model.document import Source
from spheroid.gui.widgets import dialogs


def may_overwrite(parent: QWidget, file: Source) -> bool:
    """Return whether `file` may be saved over. The user is asked if it has changed since it was read."""
    if not (file.has_changed and os.path.exists(file.path)):
        return True
    detail = "It has been changed elsewhere since it was opened here."
    return dialogs.confirm_saving(parent, f"Save over {file.path.name}?", detail)
