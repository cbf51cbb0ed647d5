"""The names and units of a table's columns, from the lines above it or the labels in its rows."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import accumulate
from unicodedata import normalize

from spheroid.core.io.tables import cells
from spheroid.core.io.tables.layout import Layout

_LINES_ABOVE = 30
_MOTIONCAL = ("ax", "ay", "az", "gx", "gy", "gz", "mx (0.1 uT)", "my (0.1 uT)", "mz (0.1 uT)")
_WITH_UNIT = re.compile(rf"(.*?)\s*[(\[](?![XYZxyz][)\]])(.*)[)\]]|(.+?)(?:_| ?/ ?| in | )({cells.UNIT})")
_HEADER_PREFIX = re.compile(r"^[#/% ]*(?:\w+: +)?")
_UNIT_CELL = re.compile(rf"[(\[].*[)\]]|{cells.UNIT}|-?")
_X_AND_Y = [
    re.compile(rf"(?i)\b\w?{axis}|{axis}(?![a-z])|{word}") for axis, word in (("x", "east"), ("y", "north"))
]


@dataclass(frozen=True)
class Header:
    """A table's column titles, and the lines that hold them."""

    titles: tuple[str, ...] = ()
    """By position, as written, units included. Empty where a column has none."""
    lines: tuple[int, ...] = ()
    """Line numbers, from 1."""


def find_header(lines: Iterable[str], layout: Layout) -> Header:
    """Return the header, from the rows' labels or the `lines` up to the first few rows. It may be empty."""
    if layout.labels:
        return Header(_label_titles(layout))
    above: list[tuple[int, str]] = []
    rows: list[tuple[int, str]] = []
    for number, line in enumerate(lines, 1):
        values = layout.parse(line)
        if values and None not in values and any(value == value for value in values):
            rows.append((number, line))
            if len(rows) > 5:
                break
        elif line.strip(" \t,;|") and len(line) <= cells.LONGEST_LINE:
            above = [*above[-_LINES_ABOVE:], (number, line)]
    if not rows:
        return Header()
    if _is_numbered_header(rows, layout):
        return Header(lines=(rows[0][0],))
    first_row = layout.split(rows[-1][1])
    found = [
        (number, titles) for number, line in above if (titles := _aligned_titles(line, layout, first_row))
    ]
    # Settings above a header can look like rows, so a header that names the axes may follow a few.
    with_axes = [index for index, (_, titles) in enumerate(found) if _names_axes(titles)]
    plain = [index for index, (number, titles) in enumerate(found) if number < rows[0][0]]
    before_rows = [index for index in with_axes if index in plain]
    plain = [index for index in plain if not _is_unit_row(found[index][1])]
    for index in before_rows[-1:] or with_axes[:1] or plain[-1:]:
        return _merge_header_rows(found[index][0], dict(found), layout, dict(above))
    return Header()


def split_title(title: str) -> tuple[str, str]:
    """Return the name and the unit in a title such as `Mag X (uT)`, `x [mm]` or `x_mm`."""
    found = _WITH_UNIT.fullmatch(title)
    return (found[1] or found[3] or "", found[2] or found[4] or "") if found else (title, "")


def is_reordered_header(line: str, header: Header, layout: Layout) -> bool:
    """Return whether a line repeats the header with its columns in another order, as in joined logs."""
    titles = [title.casefold() for title in header.titles]
    again = [_clean_title(cell).casefold() for cell in layout.split(line)]
    return again != titles and sorted(again) == sorted(titles) and bool(titles)


def _label_titles(layout: Layout) -> tuple[str, ...]:
    """Return column titles made from the rows' labels: "Mag 1", "Mag 2" and "Mag 3" for `Mag: 4,5,6`."""
    if layout.labels == ("Raw",) and layout.width == len(_MOTIONCAL):
        return _MOTIONCAL
    titles: list[str] = []
    for label, span in zip(layout.labels, layout.spans, strict=True):
        numbers = sum(position in layout.units for position in range(len(titles), len(titles) + span))
        titles += [f"{label} {n + 1}" if numbers > 1 else label for n in range(span)]
    return tuple(titles)


def _is_numbered_header(rows: list[tuple[int, str]], layout: Layout) -> bool:
    """Return whether the first of the numbered `rows` is pandas' default header, `0,1,2` or `,0,1,2`."""
    first = layout.split(rows[0][1])
    indexed = not first[0]
    counts = first[indexed:] == [str(number) for number in range(len(first) - indexed)]
    all_fractions = all("." in cell for _, line in rows[1:] for cell in layout.split(line))
    return counts and len(rows) > 1 and (indexed or all_fractions)


def _aligned_titles(line: str, layout: Layout, row: list[str]) -> tuple[str, ...]:
    """Return the line's cells as titles for the columns of `row`, or nothing if they do not match them."""
    line = _HEADER_PREFIX.sub("", normalize("NFKC", line))
    words = re.split(r"\s+(?![\s(\[])", line.strip())
    is_spaced = layout.delimiter == cells.SPACES
    splits = [words if is_spaced and '"' not in line else cells.split_cells(line, layout.delimiter)]
    if is_spaced or layout.delimiter not in line:  # A header may have been typed with another delimiter.
        others = [cells.split_cells(line, delimiter) for delimiter in ",;\t"]
        splits = [*others, *splits, re.split(r"\s{2,}", line.strip()), words]
        if len(words) == 2 * len(row) and len(set(words)) < len(words):  # As in "Mag X Mag Y Mag Z".
            splits.append([*map(" ".join, zip(words[::2], words[1::2], strict=True))])
    options = [[*map(_clean_title, split)] for split in splits if len(split) > 1]
    if any(cells.is_number(title) for titles in options[:1] for title in titles):
        return ()
    for titles in options:
        if len(titles) in (len(row), layout.width):
            return tuple(titles)
    for titles in filter(_names_axes, options):
        if len(titles) == len(row) - 1 and row[0].isdigit() and not all(map(str.isdigit, row[1:])):
            return ("", *titles)  # R writes row numbers under no title.
        if len(titles) == len(layout.units):
            by_position = dict(zip(layout.units, titles, strict=True))
            return tuple(by_position.get(position, "") for position in range(layout.width))
        if not is_spaced and layout.delimiter in line:
            return tuple(titles)
    return ()


def _merge_header_rows(
    number: int, found: dict[int, tuple[str, ...]], layout: Layout, above: dict[int, str]
) -> Header:
    """Return the header on line `number`, merged with a row of units below and a row of group names above.

    By line number, `found` has the lines that could be titles, and `above` the text of all that are not rows.
    """
    titles, lines = found[number], [number]
    units = found.get(number + 1, ())
    if len(units) == len(titles) and _is_unit_row(units):
        pairs = zip(titles, (unit.strip("()[]-") for unit in units), strict=True)
        titles = tuple(
            f"{title} ({unit})" if unit and not split_title(title)[1] else title for title, unit in pairs
        )
        lines.append(number + 1)
    groups = [*map(_clean_title, layout.split(above.get(number - 1, "")))]
    if len(set(found[number])) < len(titles) and 1 < len(groups) <= len(titles):
        groups += [""] * (len(titles) - len(groups))
        spread: Iterable[str] = accumulate(groups, lambda left, group: group or left)
        titles = tuple(f"{group} {title}".strip() for group, title in zip(spread, titles, strict=True))
        lines.insert(0, number - 1)
    return Header(titles, tuple(lines))


def _names_axes(titles: Iterable[str]) -> bool:
    """Return whether the titles name both an x and a y axis."""
    names = [split_title(title)[0] for title in titles]
    return all(any(axis.search(name) for name in names) for axis in _X_AND_Y)


def _is_unit_row(titles: Iterable[str]) -> bool:
    return all(_UNIT_CELL.fullmatch(title) for title in titles)


def _clean_title(cell: str) -> str:
    """Return a cell without quotes, unprintable characters or repeated spaces."""
    return " ".join("".join(filter(str.isprintable, cell.replace("\t", " "))).split()).strip("\"'")
