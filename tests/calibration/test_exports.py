"""Each export is parsed as its target would, and put through the target's own formula."""

import json
import re
import shutil
import subprocess
from dataclasses import replace

import numpy as np
import pytest

from spheroid.core.calibration import EXPORTS, calibrate, export_text
from spheroid.core.errors import InputError

PER_MICROTESLA = {"uT": 1, "gauss": 0.01, "nT": 1000, "0.1uT": 10}


def numbers(text):
    code = re.sub(r"(?m)^(#|%|//).*|A\^-1", "", text)
    return np.array(re.findall(r"-?\d+\.\d+", code), dtype=float)


def symmetric(diagonal, off):
    return np.array(
        [[diagonal[0], off[0], off[1]], [off[0], diagonal[1], off[2]], [off[1], off[2], diagonal[2]]]
    )


def px4(text, microtesla):
    values = {name: float(value) for name, value in re.findall(r"(?m)^param set (\w+) (\S+)$", text)}
    offset, scale, off = (
        [values[f"CAL_MAG0_{a}{name}"] for a in "XYZ"] for name in ("OFF", "SCALE", "ODIAG")
    )
    return (microtesla / 100 - offset) @ symmetric(scale, off).T * 100


def ardupilot(text, microtesla):
    values = {name: float(value) for name, value in re.findall(r"(?m)^(\w+),(\S+)$", text)}
    offset, diagonal, off = ([values[f"COMPASS_{name}_{a}"] for a in "XYZ"] for name in ("OFS", "DIA", "ODI"))
    return ((microtesla * 10 + offset) * values["COMPASS_SCALE"]) @ symmetric(diagonal, off).T / 10


def adafruit(text, microtesla):
    values = json.loads(text)
    calibrated = (microtesla - values["mag_hardiron"]) @ np.reshape(values["mag_softiron"], (3, 3)).T
    assert np.linalg.norm(calibrated, axis=1).mean() == pytest.approx(values["mag_field"], rel=0.002)
    return calibrated


def magneto(text, raw):
    values = numbers(text)
    return (raw - values[:3]) @ values[3:12].reshape(3, 3).T


def fusion(text, raw):
    matrix, offset = (
        numbers(re.search(rf"{name} = (.*);", text)[1]) for name in ("softIronMatrix", "hardIronOffset")
    )
    return (raw - offset) @ matrix.reshape(3, 3).T


def python(text, raw):
    exec(text, names := {})
    return names["calibrate"](raw)


@pytest.fixture(scope="module")
def log(logs):
    """Raw samples in microtesla, and their true values."""
    sensor = logs.Sensor(110, noise=0.001)
    raw = sensor.tumble(500)
    return raw, (raw - sensor.offset) @ sensor.matrix


@pytest.mark.parametrize("unit", PER_MICROTESLA)
@pytest.mark.parametrize("gain", [None, 1.2])
def test_each_formula_turns_raw_samples_into_the_true_field(logs, log, unit, gain):
    raw, truth = log[0], log[1] * (gain or 1)
    per = PER_MICROTESLA[unit]
    found = calibrate(raw * per, unit=unit, field=gain and gain * logs.FIELD * per)
    for apply in (px4, ardupilot, adafruit):
        np.testing.assert_allclose(apply(export_text(found, apply.__name__), raw), truth, atol=0.05)
    for apply in (magneto, fusion, python):
        np.testing.assert_allclose(
            apply(export_text(found, apply.__name__), raw * per) / per, truth, atol=0.05
        )
    a, b, expmfs = np.split(numbers(export_text(found, "matlab")), [9, 12])
    np.testing.assert_allclose((raw * per - b) @ a.reshape(3, 3) / per, log[1], atol=0.05)
    assert expmfs[0] == pytest.approx(logs.FIELD * per, rel=0.001)


@pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")
def test_the_c_export_compiles_and_calibrates(log, tmp_path):
    raw, truth = log
    (tmp_path / "main.c").write_text(
        export_text(calibrate(raw), "c")
        + "#include <stdio.h>\nint main(void) { float v[3];\n"
        + 'while (scanf("%f %f %f", v, v + 1, v + 2) == 3) {\n'
        + 'calibrate(v, v); printf("%f %f %f\\n", v[0], v[1], v[2]); } }\n'
    )
    subprocess.run(["cc", "-Wall", "-Werror", "main.c", "-o", "main"], cwd=tmp_path, check=True)
    printed = subprocess.check_output(tmp_path / "main", input=" ".join(map(str, raw.flat)), text=True)
    np.testing.assert_allclose(np.loadtxt(printed.splitlines()), truth, atol=0.05)


def test_exports_state_their_formula_and_any_doubt(logs):
    found = calibrate(logs.Sensor(111).cap(50), unit="uT")
    for target, export in EXPORTS.items():
        text = export_text(found, target)
        assert not export.comment or (export.formula in text and "Partly calibrated" in text)


def test_an_export_that_would_be_wrong_is_refused(logs, log):
    found, level = calibrate(log[0], unit="uT"), logs.Sensor(112).level()
    for calibration, target, reason in [
        (replace(found, unit=""), "px4", "--unit"),
        (replace(found, unit="counts"), "adafruit", "--unit"),
        (replace(found, unit="g"), "ardupilot", "for magnetometers"),
        (calibrate(log[0], unit="uT", field=0.48), "px4", "Give it in uT"),
        (calibrate(log[0], unit="uT", field=80), "ardupilot", "too far"),
        (calibrate(level, unit="uT"), "ardupilot", "fixes only two"),
        (calibrate(level[:, :2]), "fusion", "this log has two"),
        (found, "betaflight", "Use one of px4"),
    ]:
        with pytest.raises(InputError, match=reason):
            export_text(calibration, target)


def test_two_axes_export_as_two(logs):
    raw = logs.Sensor(112).level()[:, :2]
    found = calibrate(raw)
    np.testing.assert_allclose(python(export_text(found, "python"), raw), found.apply(raw), atol=1e-5)
