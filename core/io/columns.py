"""Which columns of a table are x, y and z."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from spheroid.core.errors import InputFileError
from spheroid.core.io.tables import Column, Table
from spheroid.core.records.arrays import Floats

Columns = tuple[Column, ...]

_ALIASES = {"easting": "x", "east": "x", "northing": "y", "north": "y"}
_ALIASES |= dict.fromkeys(("elevation", "elev", "height", "altitude", "up"), "z")
_CLOCK_NAME = re.compile(
    r"time|stamp|elapsed|millis|micros|\b(t|secs?|seconds|i|id|idx|index|no|nr|sample)\b"
)
_EXTRA_NAME = re.compile(r"intensity|reflect|colou?r|label|class|temp|\b(r|g|b|rgb|red|green|blue|alpha)\b")
_POSITION = r"^p?[xyz]$|pos|point|coord"
_NORMAL = re.compile(r"^n\W?[xyz]$|norm")


class ColumnChoiceError(InputFileError):
    """A table was read, but its x, y and z could not be chosen. Another choice of columns may help."""


class AmbiguousColumnsError(ColumnChoiceError):
    """Several sets of columns could be meant. Each of the `candidates` is a valid value for `columns`."""

    def __init__(
        self, path: Path, cause: str, advice: str = "", candidates: tuple[tuple[str, ...], ...] = ()
    ) -> None:
        super().__init__(path, cause, advice)
        self.candidates = candidates


def choose_columns(
    table: Table, requested: Sequence[str] | None = None, *, prefer: str = "", planar: bool = False
) -> Columns:
    """The x, y and z columns: those `requested` by name or by number from 1, or else the only candidates.

    Of several candidates, the one whose lower-case names best match the pattern `prefer` wins.
    With `planar`, x and y alone will do.
    """
    if requested is not None:
        return _checked(table, _look_up(table, requested, planar))

    def matches(option: Columns) -> int:
        return sum(re.search(prefer, _words(column)) is not None for column in option)

    options = candidates(table, planar)
    best = max(map(matches, options), default=0)
    options = [option for option in options if matches(option) == best]
    if planar and not best:  # The wanted sensor may lack an axis, beside another that has all three.
        options += [pair for pair in _by_axis(table.columns)[1] if matches(pair) == 2]
    return _only(table, options)


def choose_coordinates(table: Table, requested: Sequence[str] | None, *, scan: bool) -> Columns:
    """`choose_columns` for a point cloud, where colour, intensity or normals may follow the coordinates.

    The format of a `scan` says that the coordinates come first; in other tables the values must show it.
    """
    if requested is None:
        triples, pairs = _by_axis(table.columns)
        placed = [triple for triple in triples if not _NORMAL.search(_words(triple[0]))]
        if triples and len(placed) < 2:
            return _only(table, placed)
        unnamed = len(table.columns) > 3 and not triples and not pairs
        if unnamed and (options := _leading_coordinates(table.columns, scan)):
            return _only(table, options)
    return choose_columns(table, requested, prefer=_POSITION)


def candidates(table: Table, planar: bool = False) -> list[Columns]:
    """Every set of columns that could be x, y and z, each in that order."""
    triples, pairs = _by_axis(table.columns)
    if triples or pairs:
        return triples or (pairs if planar else [])
    columns = list(table.columns)
    # Three words of prose can pass for a header, so here the values must agree with the name.
    columns = [
        c for c in columns if not (_is_named_clock(c) and (len(columns) > 3 or _never_falls(c.values)))
    ]
    for is_other in (_is_extra, _is_clock):
        rest = [column for column in columns if not is_other(column)]
        # A third axis can sweep steadily too, but a clock is never negative.
        is_pair = (
            planar
            and is_other is _is_clock
            and not any((c.values < 0).any() for c in columns if c not in rest)
        )
        columns = rest if len(rest) >= (2 if is_pair else 3) else columns
    if len(columns) == 2 and planar:
        return [tuple(columns)]
    return [tuple(columns[i : i + 3]) for i in range(0, len(columns) - 2, 1 if len(columns) % 3 else 3)]


def clocks(table: Table) -> list[Column]:
    """The columns that count time or rows, and so never fall."""
    return [
        column
        for column in table.columns
        if _never_falls(column.values)
        and column.values[-1] > column.values[0]
        and np.isfinite(column.values).all()
        and (_is_named_clock(column) or _is_clock(column))
    ]


def stack(columns: Columns) -> Floats:
    return np.column_stack([column.values for column in columns])


def describe(table: Table, columns: Columns) -> tuple[str, ...]:
    """Notes for the user on the columns used and on what was left out."""
    notes = [f"Used columns {', '.join(map(str, columns))} of {len(table):,} rows.", *table.notes]
    if table.skipped:
        lines = "1 line that is" if table.skipped == 1 else f"{table.skipped:,} lines that are"
        notes.append(f"Skipped {lines} not part of the table, first {table.first_skipped[0]}.")
    notes += [
        f"Cells of column {column} that are no number: {column.unreadable:,}, "
        f"first in {column.first_unreadable}."
        for column in columns
        if column.unreadable
    ]
    return tuple(notes)


def _look_up(table: Table, requested: Sequence[str], planar: bool) -> Columns:
    if len(requested) != 3 and not (planar and len(requested) == 2):
        raise ColumnChoiceError(table.path, f"--columns takes three names or numbers, not {len(requested)}.")
    chosen = []
    for text in requested:
        key = _key(text)
        found = [column for column in table.columns if key == str(column.number)] or [
            column
            for column in table.columns
            if key and key in (_key(column.name), _key(column.name + column.unit))
        ]
        if len(found) != 1 or text.strip().startswith("-"):
            problem = "several columns are called" if len(found) > 1 else "there is no column of numbers"
            raise InputFileError(table.path, f"{problem} {text!r}. {_listing(table)}")
        chosen += found
    if len(set(chosen)) < len(chosen):
        raise ColumnChoiceError(table.path, "--columns names the same column twice.")
    return tuple(chosen)


def _only(table: Table, options: list[Columns]) -> Columns:
    if not options:
        raise ColumnChoiceError(
            table.path,
            f"found no three columns for x, y and z. {_listing(table)}",
            "If they are among these, name them with --columns.",
        )
    if len(options) > 1:
        numbers = tuple(tuple(str(column.number) for column in option) for option in options)
        names = [", ".join(column.name for column in option if column.name) for option in options]
        listed = [
            ",".join(n) + (f" ({name})" if name else "") for n, name in zip(numbers, names, strict=True)
        ]
        raise AmbiguousColumnsError(
            table.path,
            f"x, y and z could be columns {' or '.join(listed[:12])}.",
            f"Choose with --columns, as in --columns {','.join(numbers[0])}.",
            numbers,
        )
    if len({column.unit.casefold() for column in options[0]} - {""}) > 1:
        units = ", ".join(f"{column} in {column.unit or 'no unit'}" for column in options[0])
        raise ColumnChoiceError(
            table.path,
            f"the columns have different units: {units}.",
            "Convert them, or name them with --columns to use them as they are.",
        )
    if {"lat", "latitude"} & {_words(column) for column in options[0]}:
        raise InputFileError(table.path, "latitude and longitude are not lengths; project the points first.")
    return _checked(table, options[0])


def _checked(table: Table, columns: Columns) -> Columns:
    """A few unreadable cells are glitches. Many are a notation, and to drop them would bias the result."""
    for column in columns:
        if column.unreadable > max(2, len(table) / 20):
            raise InputFileError(
                table.path,
                f"{column.unreadable:,} cells of column {column} cannot be read as numbers "
                f"like the rest, first in {column.first_unreadable}.",
            )
    return columns


def _listing(table: Table) -> str:
    return f"The columns of numbers are {', '.join(map(str, table.columns[:30]))}."


def _by_axis(columns: Columns) -> tuple[list[Columns], list[Columns]]:
    """Triples of columns whose names differ only in x, y and z; and pairs that lack the third."""
    groups: dict[tuple[str, int], dict[str, Column]] = defaultdict(dict)
    repeats: Counter[tuple[str, str]] = Counter()
    taken = {_words(column) for column in columns}
    for column in columns:
        name = _words(column)
        name = name if _ALIASES.get(name) in taken else _ALIASES.get(name, name)
        for letter in re.finditer("[xyz]", name):
            stem = f"{name[: letter.start()]}*{name[letter.end() :]}".replace(" ", "")
            groups[stem, repeats[stem, letter[0]]][letter[0]] = column
            repeats[stem, letter[0]] += 1
    triples = [group for group in groups.values() if len(group) == 3]
    # Labels such as "Mag X: 1 Y: 2 Z: 3" name the sensor only once.
    loose = [column for column in columns if not any(column in group.values() for group in triples)]
    for start in range(len(loose) - 2):
        run = {_words(column).rpartition(" ")[2]: column for column in loose[start : start + 3]}
        if list(run) == ["x", "y", "z"]:
            triples.append(run)
    pairs = [group for group in groups.values() if len(group) == 2]
    return [*map(_in_axis_order, triples)], [*map(_in_axis_order, pairs)]


def _in_axis_order(group: dict[str, Column]) -> Columns:
    return tuple(group[axis] for axis in sorted(group))


def _leading_coordinates(columns: Columns, scan: bool) -> list[Columns]:
    """The first three columns, past a point number. Nothing if the rest may be coordinates as well."""
    if any(_is_named_clock(column) or _is_extra(column) for column in columns[:3]):
        return []
    first, following = columns[0].values, columns[1:4]
    if _is_whole(first) and (_is_clock(columns[0]) or not any(_is_whole(c.values) for c in following)):
        if len(np.unique(first)) < len(first) and not _is_clock(columns[0]):
            return [columns[:3], following]
        columns = columns[1:]
    elif _is_clock(columns[0]):
        # A time; or, if the fourth column is unlike the two before it, the x of a steady sweep.
        if _value_range(columns[3]) not in (None, _value_range(columns[1]), _value_range(columns[2])):
            return [columns[:3], following]
        columns = columns[1:]
    fractional = sum(not _is_whole(column.values) for column in columns[:3])
    return [columns[:3]] if scan or (fractional > 1 and _are_attributes(columns[3:])) else []


def _value_range(column: Column) -> str | None:
    """What colours, intensities and normals have, and coordinates mostly lack."""
    if _is_whole(column.values):
        return "whole"
    return None if (abs(column.values) > 1).any() else "unit"


def _are_attributes(columns: Columns) -> bool:
    """Whether the columns are nothing but unit normals, colours, and a single intensity or label."""
    singles = 0
    while columns:
        triple = stack(columns[:3])
        lengths = np.linalg.norm(triple, axis=1)
        is_colour = _is_whole(triple) and not ((triple < 0) | (triple > 255)).any()
        if triple.shape[1] == 3 and (is_colour or not ((abs(lengths - 1) > 0.01) & (lengths > 0)).any()):
            columns = columns[3:]
        else:
            singles += 1 if _is_whole(columns[0].values) else 2
            columns = columns[1:]
    return singles < 2


def _is_clock(column: Column) -> bool:
    """Whether the values count rows or time: whole numbers that always rise, or a steady advance."""
    values = column.values[np.isfinite(column.values)]
    steps = np.diff(values)
    if len(steps) < 3 or np.mean(steps > 0) < 0.5:
        return False
    step = np.median(steps)
    steady = step > 0 and np.mean(abs(steps - step) <= step / 2) > 0.7
    # The rows of a raster advance steadily too, but start again and again.
    return bool(
        (steady and np.ptp(values) > step * len(steps) / 3) or ((steps > 0).all() and _is_whole(values))
    )


def _is_named_clock(column: Column) -> bool:
    return _CLOCK_NAME.search(_words(column)) is not None


def _never_falls(values: Floats) -> bool:
    return not (values[1:] < values[:-1]).any()


def _is_extra(column: Column) -> bool:
    return _EXTRA_NAME.search(_words(column)) is not None


def _is_whole(values: Floats) -> bool:
    return not (abs(values - np.round(values)) > 0).any()


def _words(column: Column) -> str:
    return re.sub(r"[\W_]+", " ", column.name.casefold()).strip()


def _key(text: str) -> str:
    return re.sub(r"[\s()\[\]_]", "", text.casefold())
