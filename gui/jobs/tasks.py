"""The worker's tasks that serve every workspace. `render` calls tasks too, in its own process."""

import os
from importlib import import_module

from spheroid.core.io.columns import ColumnChoiceError
from spheroid.core.progress import Progress
from spheroid.gui.documents.base import Source
from spheroid.gui.documents.cloud import CloudDocument
from spheroid.gui.documents.log import LogDocument
from spheroid.gui.documents.table import Preview
from spheroid.gui.files import Purpose, is_table
from spheroid.gui.jobs import tables
from spheroid.gui.jobs.cloud_tasks import open_cloud
from spheroid.gui.jobs.log_tasks import open_log
from spheroid.gui.jobs.store import Store


def warm_up(store: Store, progress: Progress) -> None:
    import_module("spheroid.core.fitting.api")


def list_devices(store: Store, progress: Progress) -> dict[str, str]:
    """The description of each device that can be chosen."""
    import torch

    from spheroid.core.device import describe_device

    gpus = [f"cuda:{index}" for index in range(torch.cuda.device_count() * torch.cuda.is_available())]
    devices = {name: f"{describe_device(name)} ({name})" for name in gpus}
    if torch.backends.mps.is_available():
        devices["mps"] = describe_device("mps")
    return {"auto": describe_device(), **devices, "cpu": "CPU"}


def open_points(
    purpose: Purpose | None, source: Source, store: Store, progress: Progress
) -> CloudDocument | LogDocument | Preview:
    """A cloud or a sensor log, by default whichever the file plainly is; or a preview of its columns."""
    path = source.path
    if purpose is None and is_table(path) and os.path.isfile(path) and tables.is_sensor_log(path):
        purpose = "log"
    try:
        return (open_log if purpose == "log" else open_cloud)(source, store, progress)
    except ColumnChoiceError as error:
        if source.columns is None:
            return tables.preview(source, error)
        raise


def preview_table(source: Source, store: Store, progress: Progress) -> Preview:
    return tables.preview(source)


def forget(source: Source, store: Store, progress: Progress) -> None:
    store.forget(source)
