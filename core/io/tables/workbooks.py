"""Excel workbooks, through openpyxl: one sheet is converted to text for the table reader."""

import csv
import warnings
from collections.abc import Iterator
from contextlib import closing
from itertools import islice
from pathlib import Path
from typing import Any
from zipfile import ZipFile

from spheroid.core.io.checks import FileError, check_unpacked_size
from spheroid.core.io.tables import cells

_MAX_ROWS = 1 << 20
"""Excel's own limit."""
_INSPECTED_ROWS, _ENOUGH_ROWS = 200, 20


def convert_sheet(path: Path, target: Path, label: str, first_bytes: int | None = None) -> tuple[str, ...]:
    """Write one sheet of an .xlsx file to `target` as tab-separated text. Return a note on any others.

    Of the visible sheets that hold a table, one whose name mentions `label` is preferred, and then the active
    one. With `first_bytes`, only about that much is written. Formulas give their saved values.
    """
    import openpyxl  # type: ignore[import-untyped]

    with ZipFile(path) as archive:
        check_unpacked_size(sum(member.file_size for member in archive.infolist()), path)
    with (
        warnings.catch_warnings(action="ignore"),  # openpyxl warns of styles and extensions that it skips.
        path.open("rb") as source,
        closing(openpyxl.load_workbook(source, read_only=True, data_only=True, keep_links=False)) as workbook,
        target.open("w", encoding="utf-8-sig", newline="") as text,
    ):
        sheets = [sheet for sheet in workbook.worksheets if sheet.sheet_state == "visible"]
        sheet = max(
            sheets,
            key=lambda each: (
                _count_rows(each),
                label.casefold() in each.title.casefold(),
                each is workbook.active,
            ),
        )
        writer, size = csv.writer(text, delimiter="\t", lineterminator="\n"), 0
        for row in _rows(sheet):
            size += writer.writerow(row)
            check_unpacked_size(size, path)
            if first_bytes and size > first_bytes:
                break
    others = ", ".join(repr(other.title) for other in sheets if other is not sheet)
    return (f"Read the sheet {sheet.title!r}, not {others}.",) if others else ()


def _rows(sheet: Any) -> Iterator[list[str]]:
    """Yield each row's cells as one-line text, padded with empty cells to the widest row so far."""
    sheet.reset_dimensions()  # Some programs store a wrong size, at which openpyxl would stop.
    width = 0
    for number, values in enumerate(sheet.iter_rows(values_only=True), 1):
        if number > _MAX_ROWS:
            raise FileError(f"is damaged: a sheet has more than Excel's {_MAX_ROWS:,} rows")
        row = ["" if value is None else " ".join(str(value).split()) for value in values]
        width = max(width, len(row))
        yield row + [""] * (width - len(row))


def _count_rows(sheet: Any) -> int:
    """Return how many of a sheet's first rows hold two numbers or more, up to `_ENOUGH_ROWS`."""
    rows = islice(_rows(sheet), _INSPECTED_ROWS)
    return min(sum(sum(map(cells.is_number, filter(None, row))) > 1 for row in rows), _ENOUGH_ROWS)
