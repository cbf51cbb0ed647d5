"""Reading and writing a project, and making documents of its entries."""

import json
import os
from pathlib import Path
from typing import Any

from pydantic import SerializeAsAny, ValidationError, ValidationInfo, field_validator

from spheroid.core.errors import InputError
from spheroid.core.io.atomic import replacing
from spheroid.core.progress import Progress
from spheroid.gui.jobs.store import Store
from spheroid.gui.model.document import Document, Source
from spheroid.gui.shell import registry
from spheroid.gui.shell.projects.placeholder import PlaceholderDocument
from spheroid.gui.shell.projects.stored import Part, Stored, StoredPath, path_context

PROJECT_SUFFIX = ".spheroid"
FORMAT, VERSION = "spheroid project", 2
"""Version 2 only allows more values, so a file of version 1 is read as it is."""
_LARGEST_MB = 512


class Recovery(Part):
    """What an autosave adds to a project."""

    project: StoredPath | None = None
    """Where the work was last saved."""
    stamp: tuple[int, int] | None = None
    """That file's size, and its time in nanoseconds."""
    unsaved: tuple[int, ...] = ()
    """The indices of the documents that had changed since."""
    closed: tuple[StoredPath, ...] = ()
    """The files in the saved project that had been closed since."""


class Project(Part):
    """The contents of a project file. `current` is the index of the document on show."""

    current: int = 0
    documents: tuple[SerializeAsAny[Stored], ...]
    recovery: Recovery | None = None

    @field_validator("documents", mode="before")
    @classmethod
    def _by_kind(cls, entries: Any, info: ValidationInfo) -> Any:
        """Validate each entry with the stored class that the registry has for its kind."""
        if not isinstance(entries, list):
            return entries
        return [_entry(number, entry, info.context) for number, entry in enumerate(entries, 1)]


def is_project(path: Path) -> bool:
    return path.suffix.lower() == PROJECT_SUFFIX and not os.path.isdir(path)


def entry_of(document: Document[Any]) -> Stored:
    """Return the stored form of `document`."""
    if isinstance(document, PlaceholderDocument):
        return document.state
    return _stored_class(document.kind).of(document)


def restore(entry: Stored, source: Source, store: Store, progress: Progress) -> Document[Any]:
    """Return the document of a project's `entry`, with its camera. It is a task for the worker."""
    if entry.file and not os.path.exists(entry.file):
        raise InputError(f"{entry.file}: cannot be found. It may have been moved or renamed.")
    document = entry.restore(source, store, progress)
    document.camera = entry.camera.restore() if entry.camera else None
    return document


def write_project(path: Path, project: Project) -> None:
    """Write `project` to `path` atomically, with paths relative to it unless it is an autosave."""
    # An autosave lies far from its files, so its paths stay absolute.
    context = None if project.recovery else path_context(path)
    fields = project.model_dump(
        mode="json", context=context, exclude=None if project.recovery else {"recovery"}
    )
    # The lowest version that holds it, so that earlier releases open whatever they can.
    version = max((entry.version for entry in project.documents), default=1)
    text = json.dumps({"format": FORMAT, "version": version, **fields}, indent=1, ensure_ascii=False)
    content = (text + "\n").encode(errors="backslashreplace")
    if len(content) > _LARGEST_MB << 20:
        raise InputError(f"{path}: would be larger than the {_LARGEST_MB} MB that a project may have.")
    with replacing(path) as scratch:
        scratch.write_bytes(content)


def read_project(path: Path) -> Project:
    """Read and validate a project file, without opening the files that it refers to."""
    try:
        if path.stat().st_size > _LARGEST_MB << 20:
            raise InputError(f"{path}: is larger than the {_LARGEST_MB} MB that a project may have.")
        fields = json.loads(path.read_bytes())
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror}.") from error
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path}: is not a Spheroid project, or is damaged: {error}.") from error
    if not isinstance(fields, dict) or fields.get("format") != FORMAT:
        raise InputError(f"{path}: is not a Spheroid project.")
    if (version := fields.get("version")) not in range(1, VERSION + 1):
        advice = " Update Spheroid to open it." if isinstance(version, int) and version > VERSION else ""
        raise InputError(
            f"{path}: has version {version!r}, and this Spheroid reads versions 1 to {VERSION}.{advice}"
        )
    try:
        return Project.model_validate(fields, context=path_context(path))
    except ValidationError as error:
        raise InputError(f"{path}: is damaged: {_first_error(error)}.") from error


def read_project_task(path: Path, store: Store, progress: Progress) -> Project:
    """Call `read_project` as a task of the worker."""
    return read_project(path)


def _stored_class(kind: str) -> type[Stored]:
    stored_class: type[Stored] = registry.load(registry.DOCUMENT_KINDS[kind].stored)
    return stored_class


def _entry(number: int, fields: object, context: Any) -> Stored:
    """Validate entry `number` of a project with the stored class of its kind."""
    kind = fields.get("kind") if isinstance(fields, dict) else None
    if not isinstance(kind, str) or kind not in registry.DOCUMENT_KINDS:
        raise ValueError(f"number {number} is of an unknown kind, {kind!r}")
    try:
        return _stored_class(kind).model_validate(fields, context=context)
    except ValidationError as error:
        raise ValueError(f"number {number}: {_first_error(error)}") from error


def _first_error(error: ValidationError) -> str:
    """Return the location and the cause of the first validation error."""
    first = error.errors()[0]
    cause = first["msg"].removeprefix("Value error, ").rstrip(".")
    return f"{'.'.join(map(str, first['loc']))}: {cause[:1].lower()}{cause[1:]}"
