"""The question that comes before every save that would undo changes made to a file elsewhere."""

import os
from pathlib import Path
from typing import Literal

from PyQt6.QtCore import Qt
from PyQt6.QtWidgets import QMessageBox, QWidget

from spheroid.gui.model.document import Source
from spheroid.gui.widgets import dialogs
from spheroid.gui.widgets.dialogs import Answer
from spheroid.gui.widgets.theme import icon

Resolution = Literal["cancel", "replace", "merge"]


def may_overwrite(parent: QWidget, file: Source) -> bool:
    """Return whether `file` may be saved over. The user is asked if it has changed since it was read."""
    if not (file.has_changed and os.path.exists(file.path)):
        return True
    loss = "It has been changed elsewhere since it was opened here. Replacing it loses those changes."
    return ask_to_overwrite(parent, file.path, loss) == "replace"


def ask_to_overwrite(parent: QWidget, path: Path, loss: str, *, can_merge: bool = False) -> Resolution:
    """Ask whether to save over `path`. `loss` says what that would lose, and Cancel is the default."""
    question = QMessageBox(QMessageBox.Icon.NoIcon, "Spheroid", f"Save over {path.name}?", parent=parent)
    question.setTextFormat(Qt.TextFormat.PlainText)
    question.setInformativeText(loss)
    question.setIconPixmap(icon("alert-outline", "warning").pixmap(40, 40))
    titles = {Answer.Cancel: "Cancel", Answer.Save: "&Replace"}
    if can_merge:
        titles[Answer.Yes] = "&Keep Both"
    for answer, title in titles.items():
        if button := question.addButton(answer):
            button.setText(title)
    question.setDefaultButton(Answer.Cancel)
    resolutions: dict[Answer, Resolution] = {Answer.Save: "replace", Answer.Yes: "merge"}
    return resolutions.get(Answer(dialogs.run(question)), "cancel")
