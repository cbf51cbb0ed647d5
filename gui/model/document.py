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

_UNTRACKED = ...
"""The saved work of a document that is not yet in a workspace. Unlike `object()`, it survives pickling."""


@dataclass(frozen=True)
class Source:
    """One opening of a file, or of a built-in example. The worker keeps its data under this key."""

    path: Path
    built_in: bool = False
    stamp: tuple[int, int] | None = None
    """The file's size and its modification time in nanoseconds, when it was opened."""
    key: str = field(default_factory=lambda: uuid4().hex)
    columns: Columns | None = field(default=None, compare=False)
    """A table's x, y and z, where the user has chosen them."""
    live: bool = False
    """Whether it is the scratch file of a live capture, which grows."""

    @classmethod
    def of(cls, path: Path, columns: Columns | None = None) -> Self:
        return cls(path.absolute(), stamp=_stamp(path), columns=columns)

    @property
    def is_users_file(self) -> bool:
        return not self.built_in and not self.live

    @property
    def has_changed(self) -> bool:
        """Whether the user's file has been modified or removed since it was opened."""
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
    """An open file: its source, its immutable state and its camera.

    One notification serves for every change, since each view compares the document with what it last drew.
    """

    kind: ClassVar[str]
    """Its key in the registry, and in a project."""

    def __init__(self, source: Source, state: State) -> None:
        self.source = source
        self.camera: Camera | None = None
        """The camera that the user has set, or None for the scene's default."""
        self._state = state
        self._saved_work: object = _UNTRACKED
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
        """An immutable value that changes exactly when there is something to save."""
        return self.state

    @property
    def has_unsaved_work(self) -> bool:
        return self._saved_work is not _UNTRACKED and self.work != self._saved_work

    def mark_saved(self) -> None:
        """Record the present work as saved."""
        self._saved_work = self.work
        self.notify()

    def mark_unsaved(self) -> None:
        """Treat the work as unsaved, whatever it is, until `mark_saved`."""
        self._saved_work = None
        self.notify()

    def set_camera(self, camera: Camera | None) -> None:
        self.camera = camera
        for listener in self._camera_listeners:
            listener()

    def subscribe(self, listener: Callable[[], object], *, include_camera: bool = False) -> None:
        """Call `listener` after every change, and with `include_camera` after camera moves too."""
        self._listeners.append(listener)
        if include_camera:
            self._camera_listeners.append(listener)

    def snapshot(self) -> Self:
        """Return a shallow copy without listeners, which later edits leave alone and which can be pickled."""
        duplicate = copy.copy(self)
        duplicate.unsubscribe_all()
        duplicate._saved_work = _UNTRACKED
        return duplicate

    def unsubscribe_all(self) -> None:
        self._listeners, self._camera_listeners = [], []

    def notify(self) -> None:
        for listener in self._listeners:
            listener()
