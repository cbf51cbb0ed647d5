"""The jobs of benchmarks/workbench_jobs.py: what they find, and that their reports say it."""

import importlib
import json
from pathlib import Path

import numpy as np
import pytest

from spheroid.core.measurement import measure_size


@pytest.fixture
def do(user, tmp_path, monkeypatch):
    """Does a job on a scan, and returns its kept measurements and its report."""
    monkeypatch.syspath_prepend(Path(__file__).parents[3] / "benchmarks")
    jobs = importlib.import_module("workbench_jobs")

    def run(name, scan):
        hands = jobs.Hands(user.window, user.wait)
        getattr(jobs, name)(hands, scan, tmp_path / "report.html")
        page = (tmp_path / "report.html").read_text()
        assert hands.actions < 10
        assert "data:image/png" in page
        assert all(each.row(user.document.unit)[2] in page for each in hands.kept())
        return hands.kept(), page

    return run


def test_a_cans_diameter_and_height(do, data):
    (diameter, height), _ = do("can", data / "clouds" / "ycb_can.ply")
    assert (diameter.value, height.value) == pytest.approx((0.066, 0.101), abs=0.001)


def test_a_boxs_sides_and_an_angle(do, data, user):
    """The sides are checked against the extent of the points, which the faces' bulges exceed a little."""
    (*sides, angle), _ = do("box", data / "clouds" / "ycb_box.ply")
    extents = np.sort(np.ptp(user.document.sample.points, axis=0))
    assert sorted(each.value for each in sides) == pytest.approx(extents - 0.004, abs=0.003)
    assert angle.value == pytest.approx(90, abs=3)


def test_a_mugs_wall(do, data):
    (wall,), _ = do("mug", data / "clouds" / "ycb_mug.ply")
    assert (wall.name, wall.value) == ("wall_thickness", pytest.approx(0.0408 - 0.0394, abs=0.0004))


def test_the_volumes_of_pebbles(do, data, user):
    folder = data / "faults" / "scenes"
    _, page = do("pebbles", folder / "pebbles80.ply")
    centres, semi_axes = np.array(json.loads((folder / "pebbles80_truth.json").read_text())).swapaxes(0, 1)
    shapes = [each.fit.shape for each in user.document.listed]
    nearest = [np.linalg.norm(centres - each.center, axis=1).argmin() for each in shapes]
    assert sorted(nearest) == list(range(80))
    assert [each.volume for each in shapes] == pytest.approx(
        4 / 3 * np.pi * semi_axes[nearest].prod(1), rel=0.01
    )
    sizes = (measure_size(each.fit, each.count) for each in user.document.result.segments)
    assert all(one.row("mm")[2] in page for each in sizes for one in each if one.name == "volume")


def test_a_rooms_targets(do, user, tmp_path):
    points, targets = importlib.import_module("scene_clouds").room(4e5, 0)
    np.save(tmp_path / "room.npy", points)
    diameters, _ = do("room", tmp_path / "room.npy")
    assert [each.value for each in diameters] == pytest.approx([0.145] * 6, abs=0.002)
    centres = np.array([each.fit.shape.center for each in user.document.listed if not each.is_hidden])
    assert np.linalg.norm(centres[:, None] - targets, axis=2).min(axis=0).max() < 0.001
