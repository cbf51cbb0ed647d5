"""The questions that the window asks."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from PyQt6.QtCore import QSettings, Qt
from PyQt6.QtWidgets import QDialog, QFileDialog, QMessageBox, QWidget

Formats = Mapping[str, Sequence[str]]
"""The suffixes of each kind of file."""

Answer = QMessageBox.StandardButton


def ask_to_open(parent: QWidget, title: str, formats: Formats) -> list[Path]:
    dialog = QFileDialog(parent, title, str(_last_folder()))
    dialog.setFileMode(QFileDialog.FileMode.ExistingFiles)
    dialog.setNameFilters([*_filters(formats), "All files (*)"])
    return _chosen(dialog)


def ask_to_save(parent: QWidget, title: str, suggestion: Path, formats: Formats) -> Path | None:
    """A suggestion with no folder goes in the last one used."""
    dialog = QFileDialog(parent, title)
    dialog.setAcceptMode(QFileDialog.AcceptMode.AcceptSave)
    suffixes = dict(zip(_filters(formats), formats.values(), strict=True))
    dialog.setNameFilters(suffixes)
    # The dialog must add the suffix itself, or it would ask about overwriting the wrong name.
    dialog.setDefaultSuffix(suggestion.suffix)
    dialog.filterSelected.connect(lambda chosen: dialog.setDefaultSuffix(suffixes[chosen][0]))
    target = _last_folder() / suggestion
    dialog.setDirectory(str(target.parent))
    dialog.selectFile(target.name)
    return next(iter(_chosen(dialog)), None)


def ask_about_unsaved(parent: QWidget, text: str, detail: str) -> Answer:
    buttons = Answer.Save | Answer.Discard | Answer.Cancel
    question = QMessageBox(QMessageBox.Icon.Warning, "Spheroid", text, buttons, parent)
    question.setTextFormat(Qt.TextFormat.PlainText)
    question.setInformativeText(detail)
    question.setDefaultButton(Answer.Save)
    return Answer(_ask(question))


def _ask(dialog: QDialog) -> int:
    answer = dialog.exec()
    dialog.deleteLater()
    # With no window manager, as on a kiosk or a virtual screen, nothing else gives the keyboard back.
    if (parent := dialog.parentWidget()) is not None:
        parent.activateWindow()
    return answer


def _filters(formats: Formats) -> list[str]:
    return [f"{name} ({' '.join(f'*{suffix}' for suffix in suffixes)})" for name, suffixes in formats.items()]


def _last_folder() -> Path:
    return Path(QSettings().value("folder", str(Path.cwd())))


def _chosen(dialog: QFileDialog) -> list[Path]:
    paths = [Path(name) for name in dialog.selectedFiles()] if _ask(dialog) else []
    if paths:
        QSettings().setValue("folder", str(paths[0].parent))
    return paths
