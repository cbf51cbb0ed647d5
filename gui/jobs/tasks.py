"""The worker's tasks that belong to no feature."""

from importlib import import_module

from spheroid.core.progress import Progress
from spheroid.gui.jobs.store import Store
from spheroid.gui.model.document import Source


def warm_up(store: Store, progress: Progress) -> None:
    """Import torch and the fitting code, so that the first fit need not."""
    import_module("spheroid.core.fitting.api")


def list_devices(store: Store, progress: Progress) -> dict[str, str]:
    """Return a description of each device that can be chosen, by its name."""
    import torch

    from spheroid.core.device import describe_device

    gpus = [f"cuda:{index}" for index in range(torch.cuda.device_count() * torch.cuda.is_available())]
    devices = {name: f"{describe_device(name)} ({name})" for name in gpus}
    if torch.backends.mps.is_available():
        devices["mps"] = describe_device("mps")
    return {"auto": describe_device(), **devices, "cpu": "CPU"}


def forget(source: Source, store: Store, progress: Progress) -> None:
    """Free what the worker has cached of `source`."""
    store.forget(source)
