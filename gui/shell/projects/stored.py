"""What every document keeps in a project. These fields are the file format, so none may be renamed."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    FiniteFloat,
    PlainSerializer,
    SerializationInfo,
    ValidationInfo,
)

from spheroid.core.progress import Progress
from spheroid.gui.jobs.store import Store
from spheroid.gui.model.camera import Camera
from spheroid.gui.model.document import Document, Source


def _absolute(path: Path, info: ValidationInfo) -> Path:
    """Return a path from a project file, resolved against the project's folder."""
    if "\0" in str(path):
        raise ValueError("a path cannot hold a null character")
    return Path(os.path.normpath(info.context["folder"] / path)) if info.context else path


def _relative(path: Path, info: SerializationInfo) -> str:
    """Return `path` as a project file stores it: with slashes, and relative to the project if possible."""
    if not info.context:
        return path.as_posix()
    folder = info.context["folder"]
    # A link within the folder moves with it, and so is not followed.
    for parent in path.parents:
        if parent in info.context["spellings"] and ".." not in (inner := path.relative_to(parent)).parts:
            return inner.as_posix()
    with suppress(ValueError):  # It is on another drive.
        path = Path(os.path.relpath(path.parent.resolve() / path.name, folder))
    return path.as_posix()


def path_context(project: Path) -> dict[str, Any]:
    """Return the pydantic context in which the paths of the file `project` are read and written."""
    folder, given = project.resolve().parent, project.absolute().parent
    return {"folder": folder, "spellings": {folder, given} if given.resolve() == folder else {folder}}


StoredPath = Annotated[Path, AfterValidator(_absolute), PlainSerializer(_relative)]
"""Absolute in memory, and relative to the project's folder in the file."""


class Part(BaseModel):
    """The base of everything in a project file."""

    model_config = ConfigDict(frozen=True, defer_build=True, ser_json_inf_nan="strings")

    def paths(self) -> Iterator[Path]:
        """Yield every file and folder that it refers to."""
        for _, value in self:
            for each in value if isinstance(value, tuple) else (value,):
                if isinstance(each, Path):
                    yield each
                elif isinstance(each, Part):
                    yield from each.paths()


class StoredRecord(Part):
    """The stored form of a dataclass with the same field names."""

    @classmethod
    def of(cls, record: object) -> Self:
        return cls(**{name: getattr(record, name) for name in cls.model_fields})


class StoredCamera(StoredRecord):
    azimuth: FiniteFloat
    elevation: float = Field(ge=-90, le=90)
    distance: FiniteFloat = Field(gt=0)
    focus: tuple[FiniteFloat, FiniteFloat, FiniteFloat] = (0, 0, 0)
    view_angle: float = Field(24, gt=0, lt=180)
    orthographic: bool = False

    def restore(self) -> Camera | None:
        """Return the camera, or None if it is too far off or too close to show anything."""
        lengths = self.distance, 1 / self.distance, 1 / self.view_angle, *map(abs, self.focus)
        return Camera(**dict(self)) if max(lengths) < 1e9 else None


class Stored(Part):
    """One entry in a project. A subclass fixes `kind`, and adds its own fields."""

    kind: str
    file: StoredPath | None = None
    file_bytes: int | None = None
    """The file's size when it was opened. A folder has none."""
    example: str | None = None
    """In place of a file, the title of something built in."""
    columns: tuple[str, ...] | None = None
    camera: StoredCamera | None = None
    omitted: tuple[str, ...] = Field((), exclude=True)
    """The names of any results that cannot be stored. The user is asked before saving. Not in the file."""
    note: str = Field("", exclude=True)
    """What the user is told after saving. Not in the file."""

    @classmethod
    def of(cls, document: Any) -> Self:
        """Return the stored form of `document`.

        It runs in the window at every autosave, so it must be quick.
        """
        return cls(**cls.basics(document))

    def restore(self, source: Source, store: Store, progress: Progress) -> Document[Any]:
        """Return the document, read from `source`, without its camera. It runs in the worker."""
        raise NotImplementedError

    @staticmethod
    def basics(document: Document[Any]) -> dict[str, Any]:
        """Return the values of the fields that every entry has."""
        source = document.source
        return {
            "file": source.path if source.is_users_file else None,
            "file_bytes": source.stamp[0] if source.stamp and not source.path.is_dir() else None,
            "example": source.path.name if source.built_in else None,
            "columns": source.columns,
            "camera": document.camera and StoredCamera.of(document.camera),
        }

    @property
    def version(self) -> int:
        """The lowest version of the project format that can hold this entry."""
        return 1

    @property
    def name(self) -> str:
        return self.file.name if self.file else self.example or self.kind

    @property
    def is_folder(self) -> bool:
        return self.file is not None and self.file_bytes is None

    def source(self) -> Source:
        """Return a new `Source` for the entry's file or example."""
        return Source.of(self.file, self.columns) if self.file else Source(Path(self.name), built_in=True)

    def is_stale(self, source: Source) -> bool:
        """Return whether the file's size has changed. Its date is ignored, since copying changes that."""
        return self.file_bytes is not None and source.stamp is not None and source.stamp[0] != self.file_bytes

    def relinked(self, path: Path) -> Self:
        """Return a copy that refers to the file at `path`."""
        return self.model_copy(update={"file": path})
