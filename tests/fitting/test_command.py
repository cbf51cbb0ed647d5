import json
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

from spheroid.core import fitting
from spheroid.core.fitting import fit
from spheroid.core.fitting.synthetic import make_cloud
from spheroid.core.io.clouds import read_cloud
from spheroid.core.records.fits import Segmentation


@pytest.fixture
def scene():
    return make_cloud(outlier_share=0.4)


@pytest.fixture
def scan(tmp_path, scene):
    path = tmp_path / "a scan é.xyz"
    np.savetxt(path, scene.points)
    return path


def test_json_is_all_that_is_printed_and_equals_the_python_result(spheroid, scan, scene):
    status, out, _ = spheroid("fit", scan, "--json", "--seed", 3, "--device", "cpu")
    assert status == 0
    expected = {"points": 1000, "dropped": 0, "shapes": [fit(scene.points, seed=3).to_dict()]}
    assert json.loads(out).items() >= expected.items()


def test_the_table_has_the_parameters_and_the_verdict(spheroid, scan, scene):
    status, out, _ = spheroid("fit", scan)
    assert status == 0
    assert "Ellipsoid: reliable" in out
    assert float(out.split("Semi-axes")[1].split()[1]) == pytest.approx(scene.truth.semi_axes[0], abs=0.01)


def test_every_option_is_a_flag(spheroid, scan):
    flags = "--method Template --template-size 60 --no-accelerate --noise 0.2 --max-radius 1 --json"
    (shape,) = json.loads(spheroid("fit", scan, *flags.split())[1])["shapes"]
    assert (shape["method"], shape["sigma"]) == ("template", pytest.approx(0.2))
    assert shape["semi_axes"][0] == pytest.approx(1, rel=1e-4)


def test_shapes_and_labelled_points_are_saved(spheroid, scan, scene, tmp_path):
    assert spheroid("fit", scan, "-o", tmp_path / "shape.ply", "--points", tmp_path / "points.csv")[0] == 0
    saved = np.genfromtxt(tmp_path / "points.csv", delimiter=",", names=True)
    assert np.mean((saved["label"] == 0) == scene.is_inlier) > 0.95
    again = fit(read_cloud(tmp_path / "shape.ply").points).shape
    assert again.semi_axes == pytest.approx(scene.truth.semi_axes, abs=0.01)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (None, "o such file"),
        ("", "empty"),
        ("1 2 3\n4 5 7\n0 0 1\n", "Too few"),
        ("1 2 3\n" * 30, "identical"),
    ],
)
def test_bad_files_get_a_message_with_the_name_and_the_cause(spheroid, tmp_path, content, cause):
    path = tmp_path / "bad.xyz"
    if content is not None:
        path.write_text(content)
    status, out, err = spheroid("fit", path, "--json")
    assert (status, out) == (1, "")
    assert "bad.xyz" in err
    assert cause in err


def test_the_input_is_never_overwritten(spheroid, tmp_path, scene):
    path = tmp_path / "scan.csv"
    np.savetxt(path, scene.points, delimiter=",")
    before = path.read_bytes()
    for flag in "--output", "--points":
        status, _, err = spheroid("fit", path, flag, path)
        assert (status, path.read_bytes()) == (1, before)
        assert "is an input" in err


def test_shapes_replace_earlier_shapes_but_never_a_boxes_file(spheroid, tmp_path, scan):
    (output := tmp_path / "boxes.json").write_text(boxes := '{"version": 1, "images": []}')
    status, _, err = spheroid("fit", scan, "--output", output)
    assert (status, output.read_text()) == (1, boxes)
    assert "is a boxes file" in err
    output.unlink()
    for _ in range(2):
        assert spheroid("fit", scan, "--output", output)[0] == 0


@pytest.mark.parametrize(
    ("arguments", "unwanted"),
    [
        (["--help"], ["torch", "PyQt6", "vtkmodules"]),
        (["fit", "--help"], ["torch"]),
        (["fit", "{}"], ["PyQt6", "transformers", "vtkmodules"]),
    ],
)
def test_heavy_libraries_load_only_where_they_are_needed(scan, arguments, unwanted):
    command = [
        sys.executable,
        "-X",
        "importtime",
        "-m",
        "spheroid.main",
        *(a.format(scan) for a in arguments),
    ]
    log = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    loaded = {line.rpartition("|")[2].strip() for line in log.splitlines()}
    assert "cyclopts" in loaded
    assert not loaded & set(unwanted)


def test_a_closed_pipe_gives_no_traceback_and_loses_no_file(scan, tmp_path):
    command = [
        sys.executable,
        "-u",
        "-m",
        "spheroid.main",
        "fit",
        scan,
        "--json",
        "-o",
        tmp_path / "out.json",
    ]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.close()
        assert b"Traceback" not in process.stderr.read()
    assert json.loads((tmp_path / "out.json").read_text())["points"] == 1000


def test_all_shapes_are_found_and_counted(spheroid, tmp_path):
    balls = [make_cloud("sphere", count=count, outlier_share=0, offset=0, seed=count) for count in (600, 400)]
    np.save(tmp_path / "balls.npy", np.vstack([balls[0].points, balls[1].points + 5]))
    status, out, _ = spheroid("fit", tmp_path / "balls.npy", "--shape", "sphere", "--count", "All", "--json")
    assert status == 0
    counts = sorted((each["points"], each["patches"]) for each in json.loads(out)["shapes"])
    assert counts == [(pytest.approx(400, abs=8), 1), (pytest.approx(600, abs=8), 1)]


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--count 5001", "from 1 to 5000, or all"),
        ("--count many", "from 1 to 5000, or all"),
        ("--count all --method template", "template method needs a number"),
    ],
)
def test_a_bad_count_is_refused(spheroid, scan, flags, cause):
    status, _, err = spheroid("fit", scan, *flags.split())
    assert status == 1
    assert cause in err


def test_many_shapes_get_a_row_each_and_few_lines_of_warnings(spheroid, scan, scene, monkeypatch):
    one = fit(scene.points, "sphere")
    fits = [replace(one, reliable=False, warnings=("Too flat.", f"Only {n} points.")) for n in range(500)]
    rows = np.arange(1000)
    found = Segmentation.from_labels(fits, scene.points, rows // 2, rows, np.ones(1000), np.zeros(1000), 0)
    monkeypatch.setattr(fitting, "fit_many", lambda *_, **__: found)
    _, out, err = spheroid("fit", scan, "--count", "all")
    _, *table, totals = out.splitlines()
    assert [row.split()[:4] for row in table] == [[str(n), "sphere", "2", "2"] for n in range(1, 501)]
    assert float(table[0].split("radius")[1].split(",")[0]) == pytest.approx(one.shape.radius, abs=0.01)
    assert totals == "Shapes: 500, 0 reliable. Points on them: 1,000 of 1,000."
    assert "Shapes 1, 2, 3, 4, 5 and 495 more: Too flat." in err
    assert "Other warnings: 493." in err
    assert len(err.splitlines()) < 12
