"""Tables inside gzip files and Excel workbooks."""

import gzip
import tarfile
import zipfile
from datetime import datetime

import numpy as np
import openpyxl
import pytest

from spheroid.core.errors import InputError
from spheroid.core.io import checks
from spheroid.core.io.clouds import read_cloud
from spheroid.core.io.logs import is_sensor_log, read_log

POINTS = np.random.default_rng(0).normal(0, 900, (40, 3)).round(3)
ROWS = POINTS.tolist()


def save_workbook(path, sheets, active=0):
    workbook = openpyxl.Workbook()
    workbook.remove(workbook.active)
    for title, rows in sheets.items():
        sheet = workbook.create_sheet(title)
        for row in rows:
            sheet.append(row)
    workbook.active = active
    workbook.save(path)
    return path


def csv_text(rows):
    return "".join(",".join(map(str, row)) + "\n" for row in rows)


def test_a_sheet_is_read_with_its_header_and_gaps(tmp_path):
    rows = [
        [None, datetime(2024, 5, 12, 10, 0, i), *row, "a\nb" if i % 2 else None] for i, row in enumerate(ROWS)
    ]
    rows[4][4] = None
    header = [None, "When", "X (mG)", "Y (mG)", "Z (mG)", "Note"]
    sheets = {"Cover": [["Run", 7]], "Data": [["Run 7"], [], header, *rows, [None, "Total", 1, 2, 3]]}
    log = read_log(save_workbook(tmp_path / "a.XLSX", sheets))
    expected = POINTS.copy()
    expected[4, 2] = np.nan
    np.testing.assert_array_equal(log.samples, expected)
    assert (log.columns, log.unit) == ((3, 4, 5), "mG")
    assert "Read the sheet 'Data', not 'Cover'." in log.notes


def test_the_sensors_sheet_or_else_the_active_one_is_read(tmp_path):
    sheets = {"Gyroscope": (POINTS + 1).tolist(), "Magnetometer": ROWS, "Accelerometer": (-POINTS).tolist()}
    path = save_workbook(tmp_path / "a.xlsx", sheets, active=2)
    np.testing.assert_array_equal(read_log(path).samples, POINTS)
    np.testing.assert_array_equal(read_cloud(path).points, -POINTS)


def test_csv_lines_in_a_sheets_first_column_are_split(tmp_path):
    path = save_workbook(tmp_path / "a.xlsx", {"Sheet": [[line] for line in csv_text(ROWS).split()]})
    np.testing.assert_array_equal(read_cloud(path).points, POINTS)


@pytest.mark.parametrize(("header", "expected"), [(["mx", "my", "mz"], True), (["x", "y", "z"], False)])
def test_a_sensor_log_is_recognised_in_any_container(tmp_path, header, expected):
    text = csv_text([header, *ROWS * 20_000])
    (tmp_path / "a.txt").write_text(text[:400_000], "utf-16")
    (tmp_path / "a.csv.gz").write_bytes(gzip.compress(text.encode(), 1)[:-99])  # Its end is never read.
    save_workbook(tmp_path / "a.xlsx", {"Sheet": [header, *ROWS]})
    assert [is_sensor_log(path, bool) for path in tmp_path.iterdir()] == [expected] * 3


def test_a_small_file_may_not_unpack_to_a_huge_one(tmp_path, monkeypatch):
    monkeypatch.setattr(checks, "UNPACKED_BYTES", (2_000_000, 10**9))
    content = b"1 2 3\n" * 500_000
    (tmp_path / "a.xyz.gz").write_bytes(gzip.compress(content))
    with zipfile.ZipFile(tmp_path / "a.xlsx", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/sharedStrings.xml", content)
    for path in tmp_path.iterdir():
        with pytest.raises(InputError, match=f"{path.name}: unpacks to more than the limit of 2 MB"):
            read_cloud(path)


def test_an_archive_of_tables_is_not_read_as_one(tmp_path):
    table = tmp_path / "a.csv"
    table.write_text(csv_text(ROWS * 9))
    with (
        tarfile.open(tmp_path / "a.tar.gz", "w:gz") as tar,
        zipfile.ZipFile(tmp_path / "a.zip", "w") as archive,
    ):
        tar.add(table)
        archive.write(table)
    for name in ("a.tar.gz", "a.zip"):
        with pytest.raises(InputError, match=r"unknown binary format.*\.xlsx"):
            read_log(tmp_path / name)
