"""Tasks that open a file and see its fit or calibration through, for `render`."""

from typing import TYPE_CHECKING, Any

from spheroid.core.progress import Progress
from spheroid.gui.documents.base import Document, Source
from spheroid.gui.documents.cloud import CloudDocument, CloudState
from spheroid.gui.documents.log import LogDocument, LogState
from spheroid.gui.jobs import cloud_tasks, log_tasks
from spheroid.gui.jobs.store import Store

if TYPE_CHECKING:
    from spheroid.gui.projects.stored import Stored


def cloud(source: Source, state: CloudState, store: Store, progress: Progress) -> CloudDocument:
    document = cloud_tasks.open_cloud(source, store, progress)
    document.state = state
    cloud_tasks.settle(document, store, progress)
    return document


def log(source: Source, state: LogState, store: Store, progress: Progress) -> LogDocument:
    document = log_tasks.open_log(source, store, progress)
    document.state = state
    log_tasks.settle(document, store, progress)
    return document


def entry(stored: "Stored", source: Source, store: Store, progress: Progress) -> Document[Any]:
    from spheroid.gui.projects.file import restore

    document = restore(stored, source, store, progress)
    if isinstance(document, CloudDocument) and document.needs_fit:
        cloud_tasks.settle(document, store, progress)  # It failed, and this says why.
    return document
