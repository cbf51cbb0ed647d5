"""A glimpse of a table, from which the user picks the columns for x, y and z."""

from dataclasses import dataclass

from spheroid.core.records.arrays import Floats
from spheroid.gui.documents.base import Source

Columns = tuple[str, ...]
"""Numbers from 1, as the readers take them."""


@dataclass(frozen=True, eq=False)
class Preview:
    source: Source
    titles: dict[str, str]
    """The header, perhaps empty, of each column's number."""
    head: Floats
    """The first rows, with a column for each title."""
    rows: Floats
    """Rows from all through the table."""
    candidates: tuple[Columns, ...]
    reason: str = ""
    """Why the reader could not choose by itself."""

    def values(self, columns: Columns) -> Floats:
        return self.rows[:, [list(self.titles).index(number) for number in columns]]
