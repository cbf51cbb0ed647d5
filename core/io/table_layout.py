"""How a text table is laid out, worked out from a sample of its lines."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from spheroid.core.io import table_cells as cells
from spheroid.core.io.faults import FileError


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
        elif len(row) > self.width and cells.is_number(row[self.width]):
            return None
        values = [cells.cell_value(row[position], self.mark, unit) for position, unit in self.units.items()]
        if None in values:
            readable = sum(value is not None and value == value for value in values)
            starts_with_word = 0 in self.units and values[0] is None and not any(map(str.isdigit, row[0]))
            if readable <= values.count(None) or starts_with_word:
                return None
        return values


def find_layout(lines: Sequence[str], label: str) -> Layout:
    """The layout that finds the most numbers. Among labelled rows, those that mention `label` win."""
    text = "\n".join(line for line in lines if len(line) <= cells.LONGEST_LINE)
    present = [delimiter for delimiter in cells.DELIMITERS if delimiter in text or delimiter == cells.SPACES]
    kinds = {delimiter: _group_rows(text, delimiter) for delimiter in present}
    delimiter = max(present, key=lambda each: max((k.numbers for k in kinds[each].values()), default=0))
    if not kinds[delimiter]:
        raise FileError("holds no table of numbers")
    labels = _choose_labels(kinds[delimiter], label)
    kind = max((kind for key, kind in kinds[delimiter].items() if key[0] == labels), key=lambda k: k.numbers)
    rows = kind.rows
    width = max(len(row) for row in rows)
    columns = [
        [row[i] for row in rows if i < len(row) and not cells.is_missing(row[i])] for i in range(width)
    ]
    numeric = {
        position: column
        for position, column in enumerate(columns)
        if position < kind.width and 2 * sum(map(cells.is_number, column)) > len(column)
    }
    if len(numeric) < 2:
        raise FileError("holds no table of numbers")
    mark = cells.decimal_mark((cell for column in numeric.values() for cell in column), delimiter)
    units = {position: _commonest_unit(column, mark) for position, column in numeric.items()}
    return Layout(delimiter, mark, labels, kind.spans, units, max(numeric) + 1)


class _Kind:
    """The sampled rows that have the same labels and the same number of cells."""

    def __init__(self) -> None:
        self.rows: list[list[str]] = []
        self.spans: tuple[int, ...] = ()
        self.numbers = 0
        self.width = 0


def _group_rows(text: str, delimiter: str) -> dict[tuple[tuple[str, ...], int], _Kind]:
    kinds: dict[tuple[tuple[str, ...], int], _Kind] = defaultdict(_Kind)
    for line in cells.undress(text, delimiter).split("\n"):
        labels, parts = cells.split_labels(line)
        row = cells.split_cells(delimiter.join(parts), delimiter)
        numbers = [position for position, cell in enumerate(row) if cells.is_number(cell)]
        if len(numbers) < 2:
            continue
        # Between spaces a remark may have any number of words, so only the cells up to it count.
        width = numbers[-1] + 1
        kind = kinds[labels, width if delimiter == cells.SPACES else max(len(row), line.count(delimiter) + 1)]
        kind.rows.append(row)
        kind.numbers += len(numbers)
        kind.width = max(kind.width, width)
        kind.spans = tuple(len(cells.split_cells(part, delimiter)) for part in parts) if labels else ()
    return kinds


def _choose_labels(kinds: dict[tuple[tuple[str, ...], int], _Kind], wanted: str) -> tuple[str, ...]:
    """Rows with different labels are different sensors or units, and must not be mixed."""
    weights: Counter[tuple[str, ...]] = Counter()
    for (labels, _), kind in kinds.items():
        weights[labels] += kind.numbers
    common = [labels for labels, weight in weights.items() if 5 * weight >= max(weights.values())]
    for word in (wanted.casefold(), "raw"):
        if len(common) > 1:
            common = [labels for labels in common if word in " ".join(labels).casefold()] or common
    if len(common) > 1 and () not in common:
        listed = " and ".join(repr(labels[0]) for labels in common)
        raise FileError(f"mixes rows labelled {listed}; keep the rows of one kind")
    return max(common, key=weights.__getitem__)


def _commonest_unit(column: list[str], mark: str) -> str:
    units = Counter(found[1] for cell in column[:50] if (found := cells.parse_cell(cell, mark)))
    return max(units, key=units.__getitem__, default="")
