"""Tables of numbers from text files, as people and devices save them."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path

import numpy as np

from spheroid.core.io.checks import FileError, check_limit, reading
from spheroid.core.io.tables import cells
from spheroid.core.io.tables.headers import Header, find_header, reorders, split_title
from spheroid.core.io.tables.layout import Layout, find_layout
from spheroid.core.io.tables.tags import Tags, find_tags
from spheroid.core.records.arrays import Floats

_BLOCK = 1 << 15
"""Characters parsed at once. One odd line sends only its own block down the slow path."""
_KEPT_LINES = 1000
_THREE_DECIMALS = re.compile(r"\d[.,]\d{3}[;\t ]")
_NO_THOUSANDS = re.compile(r"0(?<![\d.,]0)[.,]\d{3}")
"""One `0.123` anywhere shows that `11.177` has a decimal mark, so its line joins the sample."""
_CONTROL = re.compile(r"[\x00-\x08\x0e-\x1a]+")


@dataclass(frozen=True)
class Line:
    number: int
    """From 1."""
    text: str

    def __str__(self) -> str:
        return f"line {self.number:,}: {self.text.strip()[:60]!r}"


@dataclass(frozen=True, eq=False)
class Column:
    number: int
    """Its place in the file, from 1. Columns of text count too."""
    name: str
    unit: str
    values: Floats = field(repr=False)
    """One for each row; NaN where the cell is empty or unreadable."""
    unreadable: int = 0
    """How many cells are neither a number nor a mark for a missing one."""
    first_unreadable: Line | None = None

    def __str__(self) -> str:
        return f"{self.number} ({self.name})" if self.name else str(self.number)


@dataclass(frozen=True, eq=False)
class Table:
    path: Path
    columns: tuple[Column, ...]
    """The numeric columns, in the file's order."""
    skipped: int
    """How many lines were neither a row, the header nor empty."""
    first_skipped: tuple[Line, ...]
    """Those lines, up to a thousand."""
    notes: tuple[str, ...]
    """What else the reader decided."""

    def __len__(self) -> int:
        return len(self.columns[0].values)


def read_table(path: Path | str, label: str = "raw") -> Table:
    """The numeric columns of a text file with any name.

    If rows carry different labels, as `Acc: ...` or `MAG,...`, those that mention `label` are read.
    """
    path = Path(path)
    with reading(path, "text"):
        sample, line_count = _survey(_blocks(path), path.stat().st_size)
        tags = find_tags(sample, chain.from_iterable(block.split("\n") for block in _blocks(path)), label)
        if tags:
            sample, _ = _survey(_blocks(path, tags), path.stat().st_size)
        layout = find_layout(sample, label)
        lines = chain.from_iterable(_lines(block, layout) for block in _blocks(path, tags))
        header = find_header(lines, layout)
        rows = _Rows(layout, header, min(line_count, path.stat().st_size // layout.width + 1))
        for block in _blocks(path, tags):
            rows.add(_lines(block, layout))
        return rows.table(path, (*layout.notes, str(tags)) if tags else layout.notes)


def _blocks(path: Path, tags: Tags | None = None) -> Iterator[str]:
    with path.open(encoding="utf-8-sig", errors="replace") as stream:
        while block := stream.read(_BLOCK) + stream.readline():
            block = block.removesuffix("\n")
            yield tags.only_kept(block) if tags else block


def _lines(block: str, layout: Layout) -> list[str]:
    return cells.undress(block, layout.delimiter).split("\n")


def _survey(text: Iterator[str], size: int) -> tuple[list[str], int]:
    """Runs of lines from all through the file, and the number of its lines."""
    blocks = size // _BLOCK + 1
    stride, run = blocks // 12 + 1, 300 // min(blocks, 12)
    sample: list[str] = []
    count, telling = 0, None
    for index, block in enumerate(text):
        if index == 0 and len(_CONTROL.findall(block)) > len(block) / 20:
            raise FileError("is not UTF-8 text; if it is a table, save it as CSV in UTF-8")
        if index % stride == 0:
            lines = [line for line in block.split("\n") if any(map(str.isdigit, line))]
            middle = max(len(lines) - run, 0) // 2
            sample += lines[middle : middle + run]
        if not telling and _THREE_DECIMALS.search(block, 0, 500) and (telling := _NO_THOUSANDS.search(block)):
            start = block.rfind("\n", 0, telling.start()) + 1
            sample.append(block[start:].partition("\n")[0])
        count += block.count("\n") + 1
        check_limit(count, "lines")
    return sample, count


class _Rows:
    """Collects a file's rows block by block, and keeps account of what it leaves out."""

    def __init__(self, layout: Layout, header: Header, capacity: int) -> None:
        self.layout, self.header = layout, header
        self.values = np.empty((len(layout.units), capacity))
        self.count = self.lines_read = self.skipped = self.misfits = 0
        self.first_skipped: list[Line] = []
        self.first_misfit: Line | None = None
        self.unreadable: Counter[int] = Counter()
        self.first_unreadable: dict[int, Line] = {}

    def add(self, lines: list[str]) -> None:
        past_header = self.lines_read >= max(self.header.lines, default=0)
        block = self._parse_at_once(lines) if past_header else None
        if block is None:
            block = self._parse_each(lines)
        # A log that is still being written may have grown since its lines were counted.
        block = block[:, : self.values.shape[1] - self.count]
        self.values[:, self.count : self.count + block.shape[1]] = block
        self.count += block.shape[1]
        self.lines_read += len(lines)

    def _parse_at_once(self, lines: list[str]) -> Floats | None:
        """NumPy's parser, for a block of nothing but plain rows."""
        layout, delimiter = self.layout, self.layout.delimiter
        if len(layout.labels) > 1:
            return None
        others: list[Line] = []
        start = f"{layout.labels[0]}:" if layout.labels else ""
        if start:
            numbered = enumerate(lines, self.lines_read + 1)
            others = [Line(n, line) for n, line in numbered if not line.startswith(start) and line.strip()]
            if any(layout.labels[0] in line.text for line in others):
                return None
            lines = [line[len(start) :] for line in lines if line.startswith(start)]
        text = "\n".join(lines).strip("\n")
        if not text.strip() or "#" in text or "//" in text or "%" in text:
            return None
        if layout.mark == ",":
            if delimiter == ",":
                return None
            lines = text.replace(".", "?").replace(",", ".").split("\n")
        first = text.partition("\n")[0]
        separator = None if delimiter == cells.SPACES else delimiter
        width = layout.full_width if '"' in first else len(first.split(separator))
        if layout.parse(start + first) is None:
            return None
        fields = [(str(i), "f8" if i in layout.units else "U1") for i in range(max(width, layout.width))]
        try:
            block = np.loadtxt(lines, fields, comments=None, delimiter=separator, quotechar='"', ndmin=1)
        except ValueError:
            return None
        if len(block) != len(lines) - lines.count(""):  # A stray quote has swallowed lines.
            return None
        for line in others:
            self._skip(line)
        return np.array([block[str(position)] for position in layout.units])

    def _parse_each(self, lines: list[str]) -> Floats:
        layout, rows = self.layout, []
        header_end = max(self.header.lines, default=0)
        for number, line in enumerate(lines, self.lines_read + 1):
            values = layout.parse(line) if number > header_end else None
            if values is not None:
                rows.append(values)
                if None in values:
                    self._count_unreadable(values, Line(number, line))
            elif line.strip(' \t,;|"') and number not in self.header.lines:
                self._skip(Line(number, line))
                if number > header_end:
                    self._inspect(Line(number, line))
        return np.array(rows, dtype=np.float64).reshape(-1, len(layout.units)).T

    def _count_unreadable(self, values: list[float | None], line: Line) -> None:
        for index, value in enumerate(values):
            if value is None:
                self.unreadable[index] += 1
                self.first_unreadable.setdefault(index, line)

    def _skip(self, line: Line) -> None:
        self.skipped += 1
        if len(self.first_skipped) < _KEPT_LINES:
            self.first_skipped.append(line)

    def _inspect(self, line: Line) -> None:
        """A skipped line may be a sign that the file holds more than one table."""
        if len(line.text) > cells.LONGEST_LINE:
            return
        words = re.split(r"[\s;|,]+" if self.layout.mark == "." else r"[\s;|]+", line.text.strip())
        if len(words) >= 3 and all(map(cells.is_number, words[:3])) and not self.layout.labels:
            self.misfits += 1
            self.first_misfit = self.first_misfit or line
        elif len(words) >= 2 and reorders(line.text, self.header, self.layout):
            raise FileError(f"its columns change their order at {line}")

    def table(self, path: Path, notes: tuple[str, ...]) -> Table:
        if not self.count:
            raise FileError("holds no table of numbers")
        if self.misfits > max(3, self.count / 10):
            raise FileError(
                f"holds more than one table: {self.count:,} rows have {self.layout.width} columns, "
                f"but {self.misfits:,} are laid out otherwise, first {self.first_misfit}"
            )
        titles = dict(enumerate(self.header.titles))
        columns = []
        for index, (position, cell_unit) in enumerate(self.layout.units.items()):
            name, unit = split_title(titles.get(position, ""))
            faults = self.unreadable[index], self.first_unreadable.get(index)
            columns.append(
                Column(position + 1, name, cell_unit or unit, self.values[index, : self.count], *faults)
            )
        return Table(path, tuple(columns), self.skipped, tuple(self.first_skipped), notes)
