"""Detecting a text table's delimiter, decimal mark and numeric columns from a sample of its lines."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

from spheroid.core.io.checks import FileError
from spheroid.core.io.tables import cells
from spheroid.core.io.tables.tags import pick_sensor


@dataclass(frozen=True)
class Layout:
    """How the rows of one table are written."""

    delimiter: str
    mark: str
    """The decimal mark."""
    labels: tuple[str, ...]
    """The labels before each row's numbers, such as `("Raw",)`. Most tables have none."""
    spans: tuple[int, ...]
    """How many cells follow each label."""
    units: dict[int, str]
    """The position of each numeric column, from 0, and the unit that its cells carry, if any."""
    width: int
    """How many cells a row has, up to its last number."""
    full_width: int
    """How many cells a row has, with the text and empty cells after its last number."""
    skips_summaries: bool
    """Whether rows start with text, so that one such as "Total" must be told from them by its word."""
    notes: tuple[str, ...]

    def split(self, line: str) -> list[str]:
        """Return the cells of a line from `strip_row_wrappers`; none if its labels are not the table's."""
        if not self.labels:
            return cells.split_cells(line, self.delimiter)
        labels, parts = cells.split_labels(line)
        return cells.split_cells(self.delimiter.join(parts), self.delimiter) if labels == self.labels else []

    def parse(self, line: str) -> list[float | None] | None:
        """Return each numeric column's value, None where it is unreadable; or None if the line is no row."""
        if self.skips_summaries and cells.SUMMARY_ROW.match(f"\n{line}"):
            return None
        row = self.split(line)
        if len(row) < self.width:
            # A row with empty cells still has all its delimiters; a truncated line does not.
            if not row or self.delimiter == cells.SPACES or line.count(self.delimiter) < self.width - 1:
                return None
            row += [""] * (self.width - len(row))
        elif len(row) > self.full_width and cells.is_number(row[self.full_width]):
            return None
        values = [cells.cell_value(row[position], self.mark, unit) for position, unit in self.units.items()]
        readable = sum(value is not None and value == value for value in values)
        if not readable and not any(map(cells.is_number, row)):
            return None
        if None in values:
            starts_with_word = 0 in self.units and values[0] is None and row[0].strip()[:1].isalpha()
            if readable <= values.count(None) or starts_with_word:
                return None
        return values


@dataclass
class _RowGroup:
    """The sampled rows that have the same labels and the same number of cells."""

    labels: tuple[str, ...]
    full_width: int
    spans: tuple[int, ...]
    rows: list[list[str]] = field(default_factory=list)
    numeric_chars: int = 0
    """How many characters of the rows are read as numbers."""


def find_layout(lines: Sequence[str], label: str) -> Layout:
    """Return the layout that reads the most text as numbers. Of labelled rows, those with `label` win."""
    text = "\n".join(line for line in lines if len(line) <= cells.LONGEST_LINE)
    present = [delimiter for delimiter in cells.DELIMITERS if delimiter in text or delimiter == cells.SPACES]
    groups = {delimiter: _group_rows(text, delimiter) for delimiter in present}
    delimiter = max(present, key=lambda each: max((group.numeric_chars for group in groups[each]), default=0))
    if not groups[delimiter]:
        raise FileError("holds no table of numbers")
    labels = _choose_labels(groups[delimiter], label)
    group = max(
        (group for group in groups[delimiter] if group.labels == labels),
        key=lambda group: group.numeric_chars,
    )
    numeric = {}
    for position in range(group.full_width):
        column = [row[position] for row in group.rows if position < len(row)]
        column = [cell for cell in column if not cells.is_missing(cell)]
        if 2 * sum(map(cells.is_number, column)) > len(column):
            numeric[position] = column
    if len(numeric) < 2:
        raise FileError("holds no table of numbers")
    mark, notes = cells.decimal_mark(numeric.values(), delimiter)
    units = {position: _commonest_unit(column, mark) for position, column in numeric.items()}
    # If most rows start with such a word, as in a log of averages, they are the data.
    summaries = sum(bool(cells.SUMMARY_ROW.match(f"\n{' '.join(row)}")) for row in group.rows)
    skips_summaries = not labels and 0 not in numeric and 2 * summaries < len(group.rows)
    return Layout(
        delimiter,
        mark,
        labels,
        group.spans,
        units,
        max(numeric) + 1,
        group.full_width,
        skips_summaries,
        notes,
    )


def _group_rows(text: str, delimiter: str) -> list[_RowGroup]:
    """Group the lines with two numbers or more by their labels and their number of cells."""
    groups: dict[tuple[tuple[str, ...], int], _RowGroup] = {}
    for line in cells.strip_row_wrappers(text, delimiter).split("\n"):
        labels, parts = cells.split_labels(line)
        row = cells.split_cells(delimiter.join(parts), delimiter)
        numbers = [position for position, cell in enumerate(row) if cells.is_number(cell)]
        if len(numbers) < 2:
            continue
        if delimiter == cells.SPACES:  # A remark may have any number of words.
            width = numbers[-1] + 1
        else:
            width = len(row) + (0 if labels else line[len(line.rstrip(delimiter + " ")) :].count(delimiter))
        spans = tuple(len(cells.split_cells(part, delimiter)) for part in parts) if labels else ()
        group = groups.setdefault((labels, width), _RowGroup(labels, width, spans))
        group.rows.append(row)
        group.numeric_chars += sum(len("".join(row[position].split())) for position in numbers)
    return list(groups.values())


def _choose_labels(groups: list[_RowGroup], wanted: str) -> tuple[str, ...]:
    """Return the labels of the rows to read, preferring those that mention `wanted`.

    Rows with different labels come from different sensors or are in different units, so they are never mixed.
    """
    counts: Counter[tuple[str, ...]] = Counter()
    for group in groups:
        counts[group.labels] += len(group.rows)
    names = {" ".join(labels): labels for labels in counts}
    # The wanted sensor may report far less often than the others, but more often than a line of settings.
    common = [
        name
        for name, labels in names.items()
        if 4 * counts[labels] > max(counts.values())
        or (wanted.casefold() in name.casefold() and counts[labels] > 4)
    ]
    if "" in common and not any(
        word in name.casefold() for name in common for word in (wanted.casefold(), "raw")
    ):
        return max(counts, key=counts.__getitem__)
    return names[pick_sensor([name for name in common if name], wanted)]


def _commonest_unit(column: list[str], mark: str) -> str:
    units = Counter(found[1] for cell in column[:50] if (found := cells.parse_cell(cell, mark)))
    return max(units, key=units.__getitem__, default="")
