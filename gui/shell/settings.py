"""What the app remembers between runs, and where."""

from pathlib import Path

from PyQt6.QtCore import QCoreApplication, QSettings

_MAX_RECENT = 10


def keep_in(folder: Path | None) -> None:
    """Store the settings under `folder`, or with None in the user's folder for settings."""
    QCoreApplication.setOrganizationName("Spheroid")
    QCoreApplication.setApplicationName("Spheroid")
    QSettings.setDefaultFormat(QSettings.Format.IniFormat)
    if folder:
        QSettings.setPath(QSettings.Format.IniFormat, QSettings.Scope.UserScope, str(folder.absolute()))


def recovery_folder() -> Path:
    """Return the folder of autosaves."""
    return Path(QSettings().fileName()).with_name("Unsaved work")


def recent_files() -> list[Path]:
    return [Path(name) for name in QSettings().value("recent", [], list)]


def add_recent_file(path: Path) -> None:
    paths = [path, *(each for each in recent_files() if each != path)]
    QSettings().setValue("recent", [str(each) for each in paths[:_MAX_RECENT]])


def clear_recent_files() -> None:
    QSettings().remove("recent")
