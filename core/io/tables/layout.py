"""How a text table is laid out, worked out from a sample of its lines."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

from spheroid.core.io.checks import FileError
from spheroid.core.io.tables import cells
from spheroid.core.io.tables.tags import pick_sensor


@dataclass(frozen=True)
class Layout:
    delimiter: str
    mark: str
    """The decimal mark."""
    labels: tuple[str, ...]
    """What each row says before its numbers, such as `("Raw",)`; mostly nothing."""
    spans: tuple[int, ...]
    """How many cells follow each label."""
    units: dict[int, str]
    """The position of each numeric column, from 0, and the unit that its cells carry, if any."""
    width: int
    """How many cells a row has, up to its last number."""
    full_width: int
    """The same, with the cells of text and the empty ones after it."""
    notes: tuple[str, ...]

    def split(self, line: str) -> list[str]:
        """The cells of an undressed line; none if it has other labels than the table's rows."""
        if not self.labels:
            return cells.split_cells(line, self.delimiter)
        labels, parts = cells.split_labels(line)
        return cells.split_cells(self.delimiter.join(parts), self.delimiter) if labels == self.labels else []

    def parse(self, line: str) -> list[float | None] | None:
        """A value for each numeric column, None where it is unreadable. None if the line is no row."""
        row = self.split(line)
        if len(row) < self.width:
            # Empty cells hold their places, but a line that was cut short has lost them.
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
class _Kind:
    """The sampled rows that have the same labels and the same number of cells."""

    labels: tuple[str, ...]
    full_width: int
    spans: tuple[int, ...]
    rows: list[list[str]] = field(default_factory=list)
    weight: int = 0
    """How many characters of the rows are read as numbers."""


def find_layout(lines: Sequence[str], label: str) -> Layout:
    """The layout that reads the most text as numbers. Among labelled rows, those that mention `label` win."""
    text = "\n".join(line for line in lines if len(line) <= cells.LONGEST_LINE)
    present = [delimiter for delimiter in cells.DELIMITERS if delimiter in text or delimiter == cells.SPACES]
    kinds = {delimiter: _group_rows(text, delimiter) for delimiter in present}
    delimiter = max(present, key=lambda each: max((kind.weight for kind in kinds[each]), default=0))
    if not kinds[delimiter]:
        raise FileError("holds no table of numbers")
    labels = _choose_labels(kinds[delimiter], label)
    kind = max((kind for kind in kinds[delimiter] if kind.labels == labels), key=lambda kind: kind.weight)
    numeric = {}
    for position in range(kind.full_width):
        column = [row[position] for row in kind.rows if position < len(row)]
        column = [cell for cell in column if not cells.is_missing(cell)]
        if 2 * sum(map(cells.is_number, column)) > len(column):
            numeric[position] = column
    if len(numeric) < 2:
        raise FileError("holds no table of numbers")
    mark, notes = cells.decimal_mark(numeric.values(), delimiter)
    units = {position: _commonest_unit(column, mark) for position, column in numeric.items()}
    return Layout(delimiter, mark, labels, kind.spans, units, max(numeric) + 1, kind.full_width, notes)


def _group_rows(text: str, delimiter: str) -> list[_Kind]:
    kinds: dict[tuple[tuple[str, ...], int], _Kind] = {}
    for line in cells.undress(text, delimiter).split("\n"):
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
        kind = kinds.setdefault((labels, width), _Kind(labels, width, spans))
        kind.rows.append(row)
        kind.weight += sum(len("".join(row[position].split())) for position in numbers)
    return list(kinds.values())


def _choose_labels(kinds: list[_Kind], wanted: str) -> tuple[str, ...]:
    """Rows with different labels are different sensors or units, and must not be mixed."""
    counts: Counter[tuple[str, ...]] = Counter()
    for kind in kinds:
        counts[kind.labels] += len(kind.rows)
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
