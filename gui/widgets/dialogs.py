"""The questions that the window asks."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from PyQt6.QtCore import QSettings, Qt
from PyQt6.QtWidgets import QDialog, QFileDialog, QInputDialog, QMessageBox, QWidget

from spheroid.gui.widgets.theme import icon

FileFilters = Mapping[str, Sequence[str]]
"""The suffixes of each kind of file."""

Answer = QMessageBox.StandardButton


def ask_to_open(parent: QWidget, title: str, formats: FileFilters, *, several: bool = True) -> list[Path]:
    """Show an Open dialog, and return the chosen files, or none on Cancel."""
    dialog = QFileDialog(parent, title, str(_last_folder()))
    dialog.setFileMode(QFileDialog.FileMode.ExistingFiles if several else QFileDialog.FileMode.ExistingFile)
    dialog.setNameFilters([*_filters(formats), "All files (*)"])
    return _chosen(dialog)


def ask_for_folder(parent: QWidget, title: str, start: Path | None = None) -> Path | None:
    dialog = QFileDialog(parent, title, str(start or _last_folder()))
    dialog.setFileMode(QFileDialog.FileMode.Directory)
    return next(iter(_chosen(dialog)), None)


def ask_to_save(parent: QWidget, title: str, suggestion: Path, formats: FileFilters) -> Path | None:
    """Show a Save dialog, and return the path or None. A relative `suggestion` is in the last folder used."""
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


def ask_for_text(parent: QWidget, title: str, prompt: str, text: str) -> str | None:
    """Ask for a line of text, starting from `text`. Return None on Cancel."""
    dialog = QInputDialog(parent)
    dialog.setWindowTitle(title)
    dialog.setLabelText(prompt)
    dialog.setTextValue(text)
    return dialog.textValue() if run(dialog) else None


def ask_about_unsaved(parent: QWidget, text: str, detail: str) -> Answer:
    """Ask whether to save, and return Save, Discard or Cancel."""
    return ask(parent, text, detail, {Answer.Save: "&Save", Answer.Discard: "&Don't Save"})


def confirm_saving(parent: QWidget, text: str, detail: str) -> bool:
    """Ask whether to save, and return whether the user agreed."""
    return ask(parent, text, detail, {Answer.Save: "&Save"}) == Answer.Save


def confirm(parent: QWidget, text: str, detail: str, button: str) -> bool:
    """Ask with one `button` and Cancel, and return whether the user pressed it."""
    return ask(parent, text, detail, {Answer.Yes: button}) == Answer.Yes


def ask(
    parent: QWidget, text: str, detail: str, buttons: Mapping[Answer, str], default: Answer | None = None
) -> Answer:
    """Ask with `buttons` and Cancel, and return the answer. Enter picks `default`, or the first."""
    question = _message(parent, text, detail, Answer.Cancel)
    question.setIconPixmap(icon("alert-outline", "warning").pixmap(40, 40))
    for answer, title in buttons.items():
        if button := question.addButton(answer):
            button.setText(title)
    question.setDefaultButton(default or next(iter(buttons)))
    return Answer(run(question))


def inform(parent: QWidget, text: str, detail: str) -> None:
    message = _message(parent, text, detail, Answer.Close)
    message.setIconPixmap(parent.windowIcon().pixmap(56, 56))
    run(message)


def _message(parent: QWidget, text: str, detail: str, button: Answer) -> QMessageBox:
    message = QMessageBox(QMessageBox.Icon.NoIcon, "Spheroid", text, button, parent)
    message.setInformativeText(detail)
    message.setTextFormat(Qt.TextFormat.PlainText)
    return message


def run(dialog: QDialog) -> int:
    """Show a modal dialog, delete it afterwards, and return its result."""
    answer = dialog.exec()
    dialog.deleteLater()
    # With no window manager, as on a kiosk or a virtual screen, nothing else gives the keyboard back.
    if (parent := dialog.parentWidget()) is not None:
        parent.activateWindow()
    return answer


def _filters(formats: FileFilters) -> list[str]:
    return [f"{name} ({' '.join(f'*{suffix}' for suffix in suffixes)})" for name, suffixes in formats.items()]


def _last_folder() -> Path:
    return Path(QSettings().value("folder", str(Path.cwd())))


def _chosen(dialog: QFileDialog) -> list[Path]:
    """Run a file dialog, remember its folder, and return the chosen paths."""
    paths = [Path(name) for name in dialog.selectedFiles()] if run(dialog) else []
    if paths:
        QSettings().setValue("folder", str(paths[0].parent))
    return paths
