"""Text tables in the window: whether one is a sensor log, and the preview for choosing its columns."""

from pathlib import Path

import numpy as np

from spheroid.core.calibration.units import known_unit
from spheroid.core.errors import InputError, InputFileError
from spheroid.core.io import logs
from spheroid.core.io.columns import AmbiguousColumnsError, ColumnChoiceError, candidates, stack
from spheroid.core.io.tables import read_table
from spheroid.gui.documents.base import Source
from spheroid.gui.documents.table import Preview

_HEAD_ROWS, _DRAWN_ROWS = 5, 1500


def is_sensor_log(path: Path) -> bool:
    """Return whether a table's start or its name shows that it is a sensor log."""
    return logs.is_sensor_log(path, known_unit)


def preview(source: Source, error: ColumnChoiceError | None = None) -> Preview:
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
    return Preview(source, titles, values[:_HEAD_ROWS], rows, options, reason)


def panel_message(error: InputError) -> str:
    """Return the error as a panel shows it: without the file's path or the advice for the command line."""
    if isinstance(error, AmbiguousColumnsError):
        return "Several sets of columns could be the sensor. Press Choose Columns."
    cause = error.cause if isinstance(error, InputFileError) else str(error)
    return cause[:1].upper() + cause[1:]
