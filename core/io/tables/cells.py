"""Splitting one line of a text table into cells, and parsing the numbers in them."""

import csv
import re
from collections.abc import Iterable, Sequence
from math import nan
from unicodedata import normalize

from spheroid.core.io.checks import FileError

SPACES = " "
DELIMITERS = (";", "\t", "|", ",", SPACES)
"""In order of preference, for ties. The comma comes late because it may be a decimal mark."""

LONGEST_LINE = 10_000
UNIT = r"[mcdkuμn]?m|in|ft|[muμn]?[Tt]|m?[Gg]|m?[Gg]auss|counts?|LSB|[muμn]?s|m/s\^?2|(?:deg|rad)(?:/s)?|°C?"

_TIME = r"(?:\d[\d./-]{5,9}[ T])?\d\d?:\d\d:\d\d(?:[.:]\d+)?"
_MARKED_TIME = rf"\[(?:{_TIME}| *[\d.]+)\]:?(?![,;])|{_TIME} ?-?>|(?:{_TIME}|[\d.]+):(?= )"
# These start with a literal character, which the search can skip to; `^` would be tried everywhere.
_MARKED_PREFIX = re.compile(rf"\n(?:{_MARKED_TIME})[ \t]*")
_ANY_PREFIX = re.compile(rf"\n(?:{_MARKED_TIME}|{_TIME}[ \t](?= *(?:[-+.\d]|\w+:)))[ \t]*")
_DATE_AND_TIME = re.compile(r" (?=\d\d:\d\d)(?:(?<=\d\d[./-]\d\d )|(?<=\d[./-]\d{4} ))")
_ROW_IN_BRACKETS = r"[(\[{]([^()\[\]{}\n]*)[)\]}]"
_LIST_START = re.compile(rf"\n[\w.:= \t(]{{0,60}}[(\[{{] *(?={_ROW_IN_BRACKETS}[, ]*\n)")
"""What stands before the first row of a nested list, as in `points = np.array([[1, 2, 3],`."""
_BRACKETED = re.compile(
    rf"\n[ \t]*+([^\W\d][\w ./^()]{{0,40}}[:=] *)?{_ROW_IN_BRACKETS}(?:[)\]}},; \t]|dtype=\w+)*+(?![^\n])"
)
SUMMARY_ROW = re.compile(
    r'(?i)\n[ \t,;|"]*+(?:(?:grand |sub-?)?totals?|sum|mean|average|avg|median|(?:min|max)(?:imum)?|count'
    r'|std|std?\.? ?dev|standard deviation)[.:]?[ \t,;|"]'
)
"""A line feed, and the start of a row of statistics such as a spreadsheet's "Total"."""
_OPEN_QUOTE = re.compile(r'(?:^|[,;\t])"[^"]*$')
_CLOSING_QUOTE = re.compile(r'[^"]*(?<![,;\t])"(?:[,;\t]|$)')
_COMMENT = re.compile(r"^\s*(?://|%|#(?!N/A|[A-Z/0]+[!?])).*|\s#\s.*")
_LABEL = re.compile(r"(?<![\w.])([^\W\d][\w ./^()\[\]]{0,40})[:=][ \t]*(?=[-+.\d]|nan|inf)")
_MISSING = re.compile(r"|-+|\?|n/?a|null|none|ovf|#n/a|#[a-z/0]+[!?]|-?1,#\w+", re.IGNORECASE)
_NEGATIVE = re.compile(r"\((.+)\)|(.+)-")
_NUMBERS = {
    mark: re.compile(
        rf"([-+]?(?:(?:[1-9]\d{{0,2}}(?:[{other} ']\d{{3}})+|\d+)(?:[{mark}]\d+|\.)?|[{mark}]\d+)"
        rf"(?:[eEdD][-+]?\d+)?|[-+]?(?i:nan|inf|infinity)) ?({UNIT})?"
    )
    for mark, other in (".,", ",.")
}


def strip_row_wrappers(text: str, delimiter: str) -> str:
    """Return the lines without a serial monitor's time prefix, a closing semicolon, or enclosing brackets."""
    if '"' in text:
        text = _join_quoted(text)
    text = f"\n{text}"
    if ":" in text or "[" in text:
        text = (_ANY_PREFIX if delimiter in ",;" else _MARKED_PREFIX).sub("\n", text)
    if delimiter != ";" and ";" in text:
        text = f"{text}\n".replace(";\n", "\n")[:-1]
    if delimiter == SPACES and ":" in text:
        text = _DATE_AND_TIME.sub("T", text)
    if "(" in text or "[" in text or "{" in text:
        text = _BRACKETED.sub(r"\n\1\2", _LIST_START.sub("\n", text))
    return text[1:]


def _join_quoted(text: str) -> str:
    """Put a row whose quoted cell has line breaks on one line. Empty lines keep the numbering."""
    lines = text.split("\n")
    for index, line in enumerate(lines):
        if line.count('"') % 2 and _OPEN_QUOTE.search(line):
            for end in range(index + 1, min(index + 6, len(lines))):
                if _CLOSING_QUOTE.match(lines[end]):
                    lines[index] += " " + " ".join(lines[index + 1 : end + 1])
                    lines[index + 1 : end + 1] = [""] * (end - index)
                    if lines[index].count('"') % 2 == 0:
                        break
    return "\n".join(lines)


def split_labels(line: str) -> tuple[tuple[str, ...], list[str]]:
    """Return the labels of a line such as `Raw:1,2,3` or `X: 1 Y: 2 Z: 3`, and the text after each."""
    before, *parts = _LABEL.split(line) if ":" in line or "=" in line else [line]
    if before.strip() or not parts:
        return (), [line]
    return tuple(label.strip() for label in parts[::2]), [part.strip(" \t,;|") for part in parts[1::2]]


def split_cells(line: str, delimiter: str) -> list[str]:
    """Return the cells of a line, without quotes, a comment, or empty cells at its end."""
    if len(line) > LONGEST_LINE:
        return []
    if "#" in line or "/" in line or "%" in line:
        line = _COMMENT.sub("", line)
    if '"' in line:
        spaced = " ".join(line.split()) if delimiter == SPACES else line
        cells = next(csv.reader([spaced], delimiter=delimiter, skipinitialspace=True))
    else:
        cells = line.split(None if delimiter == SPACES else delimiter)
    while cells and not cells[-1].strip():
        cells.pop()
    return cells


def parse_cell(cell: str, mark: str) -> tuple[float, str] | None:
    """Return the number in a cell with the decimal `mark`, and the unit after it; None if it is no number."""
    text = cell.strip()
    if not text.isascii():
        text = normalize("NFKC", text).replace("\N{MINUS SIGN}", "-").lstrip("\ufeff")
    negative = _NEGATIVE.fullmatch(text)
    found = _NUMBERS[mark].fullmatch(negative[1] or negative[2] if negative else text)
    if not found or (negative and found[1][0] in "+-"):
        return None
    digits = found[1].replace("," if mark == "." else ".", "").replace(" ", "").replace("'", "")
    value = float(digits.replace(",", ".").lower().replace("d", "e"))
    return -value if negative else value, found[2] or ""


def cell_value(cell: str, mark: str, unit: str) -> float | None:
    """Return the cell's number, NaN if it is marked as missing, or None if it is text or not in `unit`."""
    if mark == "." and "_" not in cell:
        try:
            return float(cell)
        except ValueError:
            pass
    if found := parse_cell(cell, mark):
        return found[0] if found[1] in ("", unit) else None
    return nan if is_missing(cell) else None


def is_missing(cell: str) -> bool:
    """Return whether a cell is empty or marks a missing value, as `n/a` and `#DIV/0!` do."""
    return _MISSING.fullmatch(cell.strip()) is not None


def is_number(cell: str) -> bool:
    """Return whether a cell holds a number, with either decimal mark."""
    return bool(parse_cell(cell, ".") or parse_cell(cell, ","))


def decimal_mark(columns: Iterable[Sequence[str]], delimiter: str) -> tuple[str, tuple[str, ...]]:
    """Return the decimal mark that most cells need, and a note if convention decides, as in `1,234;5,678`.

    Raise FileError if the mark could as well separate thousands.
    """
    votes, ambiguous, beside_whole = 0, "", False
    for column in columns:
        marked = [cell.strip() for cell in column if "," in cell or "." in cell]
        for cell in marked:
            with_point, with_comma = parse_cell(cell, "."), parse_cell(cell, ",")
            votes += bool(with_comma) - bool(with_point)
            ambiguous = cell if with_point and with_comma else ambiguous
        beside_whole |= 0 < len(marked) < sum(any(map(str.isdigit, cell)) for cell in column)
    mark = "," if votes > 0 or (votes == 0 and "," in ambiguous) else "."
    if votes or not ambiguous or (mark == "." and delimiter != ";"):
        return mark, ()
    name = "comma" if mark == "," else "point"
    # Semicolons go with decimal commas. Between semicolons, a point may well separate thousands.
    if beside_whole or (delimiter, mark) != (";", ","):
        raise FileError(
            f"the {name} in {ambiguous!r} could mark decimals or thousands; "
            "save the table with commas between cells, decimal points and no thousands separators"
        )
    return mark, (f"The {name} in numbers such as {ambiguous} is read as the decimal mark.",)
