"""The worker's cache of files and of the detector, so that a slider sends only options."""

from collections.abc import Callable, Hashable
from typing import Any, TypeVar

from spheroid.core.errors import InputError
from spheroid.core.progress import Progress
from spheroid.gui.model.document import Document, Source

T = TypeVar("T")


class Store:
    """The cache that every task is given. It reads on a miss, so a new worker can replace a crashed one."""

    def __init__(self, device: str = "auto") -> None:
        self.device = device
        """The device that the user has chosen."""
        self.publish: Callable[[Any], object] | None = None
        """Sends a partial result to the running job's `on_partial`."""
        self._files: dict[Source, dict[Hashable, Any]] = {}
        self._model: dict[Hashable, Any] = {}

    def cached(self, source: Source, read: Callable[[Source], T]) -> T:
        """Return `read(source)`, cached until `forget`. A live source is read again each time."""
        results: dict[Hashable, T] = self._files.setdefault(source, {})
        if read not in results or source.live:
            if source.has_changed:
                raise InputError(f"{source.path}: has changed or moved since it was opened. Open it again.")
            results[read] = read(source)
        return results[read]

    def model(self, key: Hashable, load: Callable[[], T]) -> T:
        """Return the model cached under `key`, or free the cached one and then load it."""
        models: dict[Hashable, T] = self._model
        if key not in models:
            models.clear()
            models[key] = load()
        return models[key]

    def forget(self, source: Source) -> None:
        """Free what was read from `source`."""
        self._files.pop(source, None)


OpenTask = Callable[[Source, Store, Progress], Document[Any]]
"""A task that reads a source into a document."""
