import json

import numpy as np
import pytest

from spheroid.core.io.logs import read_log


@pytest.fixture
def sensor(logs):
    return logs.Sensor(120)


@pytest.fixture
def path(sensor, tmp_path):
    rows = "".join(f"{i * 20},{z:.2f},{y:.2f},{x:.2f}\n" for i, (x, y, z) in enumerate(sensor.tumble(400)))
    (tmp_path / "log.dat").write_text(f"Run 4\nmillis,MZ (µT),MY (µT),MX (µT)\n{rows}", encoding="utf-8")
    return tmp_path / "log.dat"


def test_json_is_all_that_is_printed(spheroid, sensor, path):
    status, out, err = spheroid("calibrate", path, "--json", "--field", 50, "--export", "px4")
    result = json.loads(out)
    assert status == 0 and "Used columns 4 (MX), 3 (MY), 2 (MZ)" in err and "Skipped 1 line" in err
    assert [result[key] for key in ("status", "model", "field", "samples", "columns", "unit", "skipped")] == [
        *("ok", "full", 50, 400, [4, 3, 2], "uT", 1)
    ]
    np.testing.assert_allclose(result["offset"], sensor.offset, atol=0.3)
    np.testing.assert_allclose(result["matrix"], sensor.matrix * 50 / 48, atol=0.01)
    assert "CAL_MAG0_XOFF" in result["export"]["text"]


@pytest.mark.parametrize(("typed", "unit"), [("mG", "mG"), ("mg", "mg"), ("G", "gauss"), ("UT", "uT")])
def test_letter_case_tells_gauss_from_gravity(spheroid, path, typed, unit):
    assert json.loads(spheroid("calibrate", path, "--json", "--unit", typed)[1])["unit"] == unit


def test_the_table_gives_the_verdict_and_the_formula(spheroid, path):
    out = spheroid("calibrate", path)[1]
    assert out.startswith("ok: Good calibration") and "matrix (raw - offset)" in out and "before" in out


@pytest.mark.parametrize("field", [1, 40, 48, 500])
def test_each_row_of_the_matrix_is_one_line_of_a_terminal(spheroid, path, monkeypatch, field):
    monkeypatch.setenv("COLUMNS", "80")
    lines = spheroid("calibrate", path, "--field", field)[1].split("Matrix")[1].splitlines()[:3]
    matrix = json.loads(spheroid("calibrate", path, "--field", field, "--json")[1])["matrix"]
    shown = np.array([line.split()[::3] for line in lines], dtype=float)
    np.testing.assert_allclose(shown, matrix, atol=5e-5 * np.max(matrix), rtol=0)


def test_an_export_is_printed_alone_or_saved(spheroid, sensor, path, tmp_path):
    _, out, err = spheroid("calibrate", path, "--export", "Adafruit", "--unit", "mG")
    np.testing.assert_allclose(json.loads(out)["mag_hardiron"], sensor.offset / 10, atol=0.03)
    assert "softiron (m - hardiron)" in err
    spheroid("calibrate", path, "--export", "adafruit", "--unit", "mG", "-o", tmp_path / "saved.json")
    assert (tmp_path / "saved.json").read_text() == out


def test_calibrated_samples_are_saved_row_for_row(spheroid, sensor, path, tmp_path):
    spheroid("calibrate", path, "--samples", tmp_path / "out.csv")
    saved = read_log(tmp_path / "out.csv")
    np.testing.assert_allclose(
        saved.samples, (read_log(path).samples - sensor.offset) @ sensor.matrix, atol=0.5
    )
    assert (saved.unit, saved.time_unit, saved.time[50]) == ("uT", "s", 1)


def test_the_input_is_never_overwritten(spheroid, path):
    path = path.rename(path.with_suffix(".csv"))
    before = path.read_bytes()
    for arguments in (["--samples", path], ["--export", "c", "-o", path]):
        status, _, err = spheroid("calibrate", path, *arguments)
        assert status == 1 and "overwritten" in err and path.read_bytes() == before


@pytest.mark.parametrize(("export", "name"), [("adafruit", "a.csv"), ("px4", "a.json"), ("c", "a.py")])
def test_an_export_is_not_saved_under_another_formats_ending(export, name, spheroid, path, tmp_path):
    status, _, err = spheroid("calibrate", path, "--export", export, "-o", tmp_path / name)
    assert status == 1 and "must end in" in err and not (tmp_path / name).exists()


def test_an_export_does_not_replace_boxes(spheroid, path, tmp_path):
    (boxes := tmp_path / "boxes.json").write_text('{"images": []}')
    status, _, err = spheroid("calibrate", path, "--export", "adafruit", "-o", boxes)
    assert status == 1 and "is a boxes file" in err and boxes.read_text() == '{"images": []}'


def test_failures_name_the_file_and_the_cause(spheroid, sensor, tmp_path):
    path, both = tmp_path / "log.txt", np.hstack([sensor.walk(300), sensor.tumble(300)])
    np.savetxt(path, both)
    for arguments, cause in [
        ([], "1,2,3 or 4,5,6. Choose with --columns"),
        (["--columns", "1,2,3"], "no ellipsoid"),
        (["--columns", "4,5,6", "--export", "px4"], "--unit"),
    ]:
        status, out, err = spheroid("calibrate", path, "--json", *arguments)
        assert (status, out) == (1, "") and "log.txt: " in err and cause in err
