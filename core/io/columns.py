"""Choosing which columns of a table are x, y and z."""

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
_COUNTER_NAME = re.compile(
    r"time|stamp|elapsed|millis|micros|\b(t|secs?|seconds|i|id|idx|index|no|nr|sample)\b"
)
_ATTRIBUTE_NAME = re.compile(
    r"intensity|reflect|colou?r|label|class|temp|\b(r|g|b|rgb|red|green|blue|alpha)\b"
)
_POSITION = r"^p?[xyz]$|pos|point|coord"
_CORRECTION = re.compile(r"(?i)(?:\w+\.)?(?:MO|M?Ofs)X")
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
    """Return the x, y and z columns: those `requested` by name or by number from 1, or the only candidates.

    Of several candidates, the one whose lower-case names best match the pattern `prefer` wins.
    With `planar`, x and y alone are accepted. Raise ColumnChoiceError if no single choice remains.
    """
    if requested is not None:
        return _require_readable(table, _requested_columns(table, requested, planar))

    def matches(option: Columns) -> int:
        return sum(re.search(prefer, _plain_name(column)) is not None for column in option)

    options = candidates(table, planar)
    best = max(map(matches, options), default=0)
    options = [option for option in options if matches(option) == best]
    # ArduPilot's MagX comes with MOX, its motor compensation.
    options = [option for option in options if not _CORRECTION.fullmatch(option[0].name)] or options
    if planar and not best:  # The wanted sensor may lack an axis, beside another that has all three.
        options += [pair for pair in _group_by_axis(table.columns)[1] if matches(pair) == 2]
    return _single_candidate(table, options)


def choose_coordinates(table: Table, requested: Sequence[str] | None, *, scan: bool) -> Columns:
    """Return a point cloud's x, y and z columns, as `choose_columns` does, but never colours or normals.

    `scan` says that the format puts the coordinates first. Otherwise the values must show that it does.
    """
    if requested is None:
        triples, pairs = _group_by_axis(table.columns)
        placed = [triple for triple in triples if not _NORMAL.search(_plain_name(triple[0]))]
        if triples and len(placed) < 2:
            return _single_candidate(table, placed)
        unnamed = len(table.columns) > 3 and not triples and not pairs
        if unnamed and (options := _leading_coordinates(table.columns, scan)):
            return _single_candidate(table, options)
    return choose_columns(table, requested, prefer=_POSITION)


@np.errstate(all="ignore")  # Differences of huge or infinite values overflow, harmlessly.
def candidates(table: Table, planar: bool = False) -> list[Columns]:
    """Return every set of columns that could be x, y and z, each in that order."""
    triples, pairs = _group_by_axis(table.columns)
    if triples or pairs:
        return triples or (pairs if planar else [])
    columns = list(table.columns)
    # A line of prose can be mistaken for three titles, so with three columns the values must rise too.
    columns = [
        c
        for c in columns
        if not (_has_counter_name(c) and (len(columns) > 3 or _is_non_decreasing(c.values)))
    ]
    for is_other in (_has_attribute_name, _is_counter):
        rest = [column for column in columns if not is_other(column)]
        # A z axis can rise steadily too, so only a column with no negative value counts as time.
        is_pair = (
            planar
            and is_other is _is_counter
            and not any((c.values < 0).any() for c in columns if c not in rest)
        )
        columns = rest if len(rest) >= (2 if is_pair else 3) else columns
    if len(columns) == 2 and planar:
        return [tuple(columns)]
    return [tuple(columns[i : i + 3]) for i in range(0, len(columns) - 2, 1 if len(columns) % 3 else 3)]


def counter_columns(table: Table) -> list[Column]:
    """Return the columns that hold a time or a row number. Their values are finite and never decrease."""
    return [
        column
        for column in table.columns
        if _is_non_decreasing(column.values)
        and column.values[-1] > column.values[0]
        and np.isfinite(column.values).all()
        and (_has_counter_name(column) or _is_counter(column))
    ]


def stack(columns: Columns) -> Floats:
    """Return the columns' values as one array `(rows, columns)`."""
    return np.column_stack([column.values for column in columns])


def describe(table: Table, columns: Columns) -> tuple[str, ...]:
    """Return notes for the user on the columns used and on what was left out."""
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


def _requested_columns(table: Table, requested: Sequence[str], planar: bool) -> Columns:
    """Return the columns with the `requested` names, or numbers from 1."""
    if len(requested) != 3 and not (planar and len(requested) == 2):
        raise ColumnChoiceError(table.path, f"--columns takes three names or numbers, not {len(requested)}.")
    chosen = []
    for text in requested:
        key = _lookup_key(text)
        found = [column for column in table.columns if key == str(column.number)] or [
            column
            for column in table.columns
            if key and key in (_lookup_key(column.name), _lookup_key(column.name + column.unit))
        ]
        if len(found) != 1 or text.strip().startswith("-"):
            problem = "several columns are called" if len(found) > 1 else "there is no column of numbers"
            raise InputFileError(table.path, f"{problem} {text!r}. {_list_columns(table)}")
        chosen += found
    if len(set(chosen)) < len(chosen):
        raise ColumnChoiceError(table.path, "--columns names the same column twice.")
    return tuple(chosen)


def _single_candidate(table: Table, options: list[Columns]) -> Columns:
    """Return the one candidate in `options`. Raise an InputError unless there is just one, and usable."""
    if not options:
        raise ColumnChoiceError(
            table.path,
            f"found no three columns for x, y and z. {_list_columns(table)}",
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
    if {"lat", "latitude"} & {_plain_name(column) for column in options[0]}:
        raise InputFileError(table.path, "latitude and longitude are not lengths; project the points first.")
    return _require_readable(table, options[0])


def _require_readable(table: Table, columns: Columns) -> Columns:
    """Return `columns`, or raise an InputError if over 5% of the cells of one are unreadable.

    So many suggest an unknown notation, and dropping those rows would bias the result.
    """
    for column in columns:
        if column.unreadable > max(2, len(table) / 20):
            raise InputFileError(
                table.path,
                f"{column.unreadable:,} cells of column {column} cannot be read as numbers "
                f"like the rest, first in {column.first_unreadable}.",
            )
    return columns


def _list_columns(table: Table) -> str:
    return f"The columns of numbers are {', '.join(map(str, table.columns[:30]))}."


def _group_by_axis(columns: Columns) -> tuple[list[Columns], list[Columns]]:
    """Return the triples of columns whose names differ only in x, y and z, and the pairs that lack one."""
    groups: dict[tuple[str, int], dict[str, Column]] = defaultdict(dict)
    repeats: Counter[tuple[str, str]] = Counter()
    taken = {_plain_name(column) for column in columns}
    for column in columns:
        name = _plain_name(column)
        name = name if _ALIASES.get(name) in taken else _ALIASES.get(name, name)
        for letter in re.finditer("[xyz]", name):
            stem = f"{name[: letter.start()]}*{name[letter.end() :]}".replace(" ", "")
            groups[stem, repeats[stem, letter[0]]][letter[0]] = column
            repeats[stem, letter[0]] += 1
    triples = [group for group in groups.values() if len(group) == 3]
    # Labels such as "Mag X: 1 Y: 2 Z: 3" name the sensor only once.
    loose = [column for column in columns if not any(column in group.values() for group in triples)]
    for start in range(len(loose) - 2):
        run = {_plain_name(column).rpartition(" ")[2]: column for column in loose[start : start + 3]}
        if list(run) == ["x", "y", "z"]:
            triples.append(run)
    pairs = [group for group in groups.values() if len(group) == 2]
    return [*map(_in_axis_order, triples)], [*map(_in_axis_order, pairs)]


def _in_axis_order(group: dict[str, Column]) -> Columns:
    return tuple(group[axis] for axis in sorted(group))


def _leading_coordinates(columns: Columns, scan: bool) -> list[Columns]:
    """Return candidates for x, y and z among unnamed columns: the first three after any point number or time.

    Return none if the later columns may be coordinates too, unless the format is a `scan`.
    """
    if any(_has_counter_name(column) or _has_attribute_name(column) for column in columns[:3]):
        return []
    first, following = columns[0].values, columns[1:4]
    if _is_whole(first) and (_is_counter(columns[0]) or not any(_is_whole(c.values) for c in following)):
        if len(np.unique(first)) < len(first) and not _is_counter(columns[0]):
            return [columns[:3], following]
        columns = columns[1:]
    elif _is_counter(columns[0]):
        # The first column is a time, but may be a steadily rising x if the fourth looks like an attribute.
        if _attribute_range(columns[3]) not in (
            None,
            _attribute_range(columns[1]),
            _attribute_range(columns[2]),
        ):
            return [columns[:3], following]
        columns = columns[1:]
    fractional = sum(not _is_whole(column.values) for column in columns[:3])
    return [columns[:3]] if scan or (fractional > 1 and _are_attributes(columns[3:])) else []


def _attribute_range(column: Column) -> str | None:
    """Return "whole" for integers, as in colours; "unit" for values within ±1, as in normals; else None."""
    if _is_whole(column.values):
        return "whole"
    return None if (abs(column.values) > 1).any() else "unit"


def _are_attributes(columns: Columns) -> bool:
    """Return whether the columns are nothing but unit normals, colours, and a single intensity or label."""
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


def _is_counter(column: Column) -> bool:
    """Return whether the values count rows or time: integers that always rise, or nearly equal steps."""
    values = column.values[np.isfinite(column.values)]
    steps = np.diff(values)
    if len(steps) < 3 or np.mean(steps > 0) < 0.5:
        return False
    step = np.median(steps)
    steady = step > 0 and np.mean(abs(steps - step) <= step / 2) > 0.7
    # A raster's x also has equal steps, but restarts in each row, so its range is small.
    return bool(
        (steady and np.ptp(values) > step * len(steps) / 3) or ((steps > 0).all() and _is_whole(values))
    )


def _has_counter_name(column: Column) -> bool:
    return _COUNTER_NAME.search(_plain_name(column)) is not None


def _is_non_decreasing(values: Floats) -> bool:
    return not (values[1:] < values[:-1]).any()


def _has_attribute_name(column: Column) -> bool:
    return _ATTRIBUTE_NAME.search(_plain_name(column)) is not None


def _is_whole(values: Floats) -> bool:
    return not (abs(values - np.round(values)) > 0).any()


def _plain_name(column: Column) -> str:
    """Return the column's name in lower case, with single spaces for punctuation."""
    return re.sub(r"[\W_]+", " ", column.name.casefold()).strip()


def _lookup_key(text: str) -> str:
    """Return a name in lower case without spaces, brackets or underscores, for matching `--columns`."""
    return re.sub(r"[\s()\[\]_]", "", text.casefold())
