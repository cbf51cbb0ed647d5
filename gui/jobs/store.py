"""What the worker keeps between tasks, so that a slider sends only options."""

from collections.abc import Callable, Hashable
from typing import Any, TypeVar

from spheroid.core.errors import InputError
from spheroid.gui.documents.base import Source

T = TypeVar("T")


class Store:
    """It reads what it lacks, so a new worker carries on where one that crashed left off."""

    def __init__(self, device: str = "auto") -> None:
        self.device = device
        """Where the user wants things computed."""
        self._held: dict[Source, dict[Hashable, Any]] = {}
        self._model: dict[Hashable, Any] = {}

    def held(self, source: Source, read: Callable[[Source], T]) -> T:
        """What `read` made of the source, until it is forgotten. A growing capture is read each time."""
        held: dict[Hashable, T] = self._held.setdefault(source, {})
        if read not in held or source.live:
            if source.has_changed:
                raise InputError(f"{source.path}: has changed or moved since it was opened. Open it again.")
            held[read] = read(source)
        return held[read]

    def model(self, key: Hashable, load: Callable[[], T]) -> T:
        """Never two in memory: the last one goes before the next is loaded."""
        models: dict[Hashable, T] = self._model
        if key not in models:
            models.clear()
            models[key] = load()
        return models[key]

    def forget(self, source: Source) -> None:
        self._held.pop(source, None)
