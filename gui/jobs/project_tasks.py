"""The worker's task for reading a project."""

from pathlib import Path

from spheroid.core.progress import Progress
from spheroid.gui.jobs.store import Store
from spheroid.gui.projects.file import Project, read_project


def read(path: Path, store: Store, progress: Progress) -> Project:
    return read_project(path)
