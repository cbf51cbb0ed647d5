"""What every open file has: a source, a state that edits replace, and a camera."""

import copy
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import ClassVar, Generic, Self, TypeVar
from uuid import uuid4

from spheroid.gui.model.camera import Camera

State = TypeVar("State")

Columns = tuple[str, ...]
"""A table's x, y and z, as column numbers from 1."""

_AS_OPENED = ...
"""Unlike a plain object, it is still itself after a trip from the worker."""


@dataclass(frozen=True)
class Source:
    """One opening of a file, or of a built-in example. The worker keeps its data under this key."""

    path: Path
    built_in: bool = False
    stamp: tuple[int, int] | None = None
    key: str = field(default_factory=lambda: uuid4().hex)
    columns: Columns | None = field(default=None, compare=False)
    """A table's x, y and z, where the user has chosen them."""
    live: bool = False
    """It is the scratch file into which a capture grows."""

    @classmethod
    def of(cls, path: Path, columns: Columns | None = None) -> Self:
        return cls(path.absolute(), stamp=_stamp(path), columns=columns)

    @property
    def is_users_file(self) -> bool:
        return not self.built_in and not self.live

    @property
    def has_changed(self) -> bool:
        return self.is_users_file and _stamp(self.path) != self.stamp


def _stamp(path: Path) -> tuple[int, int] | None:
    try:
        status = path.stat()
    except OSError:  # The reader says what is wrong.
        return None
    return status.st_size, status.st_mtime_ns


@dataclass(frozen=True)
class Edit(Generic[State]):
    """One step of undo. States are immutable and share what did not change, so both are kept whole."""

    text: str
    before: State
    after: State


class Document(Generic[State]):
    """Views compare what they last showed with what is here, so one notification serves every change."""

    kind: ClassVar[str]
    """Its key in the registry, and in a project."""

    def __init__(self, source: Source, state: State) -> None:
        self.source = source
        self.camera: Camera | None = None
        """Where the user has put the camera. Until then it is None, and the scene frames itself."""
        self._state = state
        self._kept: object = _AS_OPENED
        self._listeners: list[Callable[[], object]] = []
        self._camera_listeners: list[Callable[[], object]] = []

    @property
    def name(self) -> str:
        return self.source.path.name

    @property
    def state(self) -> State:
        return self._state

    @state.setter
    def state(self, state: State) -> None:
        self._state = state
        self.notify()

    @property
    def work(self) -> object:
        """What the user would miss: an immutable value that changes with it, and with nothing else."""
        return self.state

    @property
    def has_unsaved_work(self) -> bool:
        return self._kept is not _AS_OPENED and self.work != self._kept

    def mark_saved(self) -> None:
        """The work is as it was opened, or has been saved."""
        self._kept = self.work
        self.notify()

    def mark_unsaved(self) -> None:
        self._kept = None
        self.notify()

    def set_camera(self, camera: Camera | None) -> None:
        self.camera = camera
        for listener in self._camera_listeners:
            listener()

    def subscribe(self, listener: Callable[[], object], *, include_camera: bool = False) -> None:
        self._listeners.append(listener)
        if include_camera:
            self._camera_listeners.append(listener)

    def snapshot(self) -> Self:
        """A copy that later edits leave alone, and that can be sent to another process."""
        twin = copy.copy(self)
        twin.unsubscribe_all()
        twin._kept = _AS_OPENED
        return twin

    def unsubscribe_all(self) -> None:
        self._listeners, self._camera_listeners = [], []

    def notify(self) -> None:
        for listener in self._listeners:
            listener()
