"""The worker's tasks for a file of points: opening it, or previewing a table's columns."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from spheroid.core.errors import InputError, InputFileError
from spheroid.core.io.clouds import is_table
from spheroid.core.io.columns import AmbiguousColumnsError, ColumnChoiceError, candidates, stack
from spheroid.core.io.tables import read_table
from spheroid.core.progress import Progress
from spheroid.core.records.arrays import Floats
from spheroid.gui.jobs.store import OpenTask, Store
from spheroid.gui.model.document import Columns, Document, Source

_HEAD_ROWS, _DRAWN_ROWS = 5, 1500


@dataclass(frozen=True)
class TableUse:
    """One thing that a table of numbers can be opened for. It is pickled."""

    name: str
    text: str
    """For its command, with a mnemonic."""
    icon: str
    open: OpenTask
    recognises: Callable[[Path], bool] | None = None
    """Whether a table is evidently for this use. The use with no such test takes all other files."""
    why_z_is_needed: str = ""
    """The end of the message that refuses two columns. Empty if two are enough."""


@dataclass(frozen=True, eq=False)
class TablePreview:
    """A sample of a table's rows, from which the user chooses the columns for x, y and z."""

    source: Source
    titles: dict[str, str]
    """Each column's header, which may be empty, by the column's number."""
    head: Floats
    """The first rows, with a column for each title."""
    rows: Floats
    """Rows evenly spaced through the table."""
    candidates: tuple[Columns, ...]
    reason: str = ""
    """Why the reader could not choose by itself."""

    def values(self, columns: Columns) -> Floats:
        """Return those columns of `rows`."""
        return self.rows[:, [list(self.titles).index(number) for number in columns]]


def open_points(
    uses: Sequence[TableUse], source: Source, store: Store, progress: Progress
) -> Document[Any] | TablePreview:
    """Open a file for the one of `uses` that suits it. Return a preview if the user must choose columns."""
    path, use = source.path, next((each for each in uses if not each.recognises), uses[0])
    if len(uses) > 1 and is_table(path) and os.path.isfile(path):
        use = next((each for each in uses if each.recognises and each.recognises(path)), use)
    try:
        return use.open(source, store, progress)
    except ColumnChoiceError as error:
        if source.columns is None:
            return preview_table(source, store, progress, error)
        raise


def preview_table(
    source: Source, store: Store, progress: Progress, error: ColumnChoiceError | None = None
) -> TablePreview:
    """Read a table for the dialog that chooses columns. `error` is why they were not chosen automatically."""
    table = read_table(source.path, label="mag")
    titles = {str(c.number): f"{c.name} ({c.unit})" if c.unit else c.name for c in table.columns}
    values = stack(table.columns)
    options = tuple(tuple(str(c.number) for c in option) for option in candidates(table, planar=True))
    reason = ""
    if isinstance(error, AmbiguousColumnsError):
        options = tuple(option for option in error.candidates if set(option) <= titles.keys())
    elif error:
        reason = panel_message(error)
    rows = values[:: int(np.ceil(len(values) / _DRAWN_ROWS))]
    return TablePreview(source, titles, values[:_HEAD_ROWS], rows, options, reason)


def panel_message(error: InputError) -> str:
    """Return the error as a panel shows it: without the file's path or the advice for the command line."""
    cause = error.cause if isinstance(error, InputFileError) else str(error)
    return cause[:1].upper() + cause[1:]
