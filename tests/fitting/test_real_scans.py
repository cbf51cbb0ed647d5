import json

import numpy as np
import pytest

from spheroid.core.fitting import fit, fit_many
from spheroid.core.io.clouds import read_cloud
from spheroid.core.records.shapes import Ellipsoid


@pytest.fixture
def scan(data):
    return lambda name: read_cloud(data / "clouds" / name).points


@pytest.mark.parametrize(
    ("name", "published"), [("egg_in_clutter.xyz", [32, 22, 22]), ("kiwi_in_clutter.xyz", [33, 23, 22])]
)
def test_fruit_in_clutter(scan, name, published):
    result = fit(scan(name))
    assert result.shape.semi_axes == pytest.approx(published, rel=0.06)
    assert result.reliable


@pytest.mark.parametrize("name", ["bun000.ply", "bunny.off", "max_planck.obj", "cow.obj", "pear.obj"])
def test_the_main_body_of_a_figure_gets_an_ellipsoid_of_its_own_size(scan, name):
    points = scan(name)
    result, extent = fit(points), np.ptp(points, axis=0).max()
    assert result.inlier_fraction > 0.2
    assert 0.12 * extent < result.shape.semi_axes[2] < result.shape.semi_axes[0] < 0.5 * extent


def test_the_table_and_the_mug(scan):
    table, *others = fit_many(scan("table_scene_mug.pcd"), 3, "auto")
    assert abs(table.shape.normal @ [0.0161902, -0.837667, -0.545941]) > np.cos(np.radians(0.2))
    (mug,) = (one.shape for one in others if one.shape.name == "cylinder")
    assert mug.radius == pytest.approx(0.039, abs=0.002)
    assert abs(mug.axis @ table.shape.normal) > np.cos(np.radians(3))


def test_the_table_pipe_cone_and_ball(scan):
    table, *others = (one.shape for one in fit_many(scan("curvsurf_sample.xyz"), 6, "auto"))
    assert table.name == "plane"
    assert {"cylinder", "cone", "sphere"} <= {one.name for one in others}


def test_the_stem_of_a_pine(scan):
    stem = fit(scan("pine.laz"), "cylinder").shape
    assert stem.axis[2] > np.cos(np.radians(2))
    assert stem.length > 10
    assert 0.08 < stem.radius < 0.16


def test_the_reference_cases(data, error):
    clouds = np.load(data / "fit-cases" / "points.npz")
    errors, reliable = [], []
    for name, case in json.loads((data / "fit-cases" / "truth.json").read_text()).items():
        result = fit(clouds[name])
        truth = Ellipsoid(*(np.array(case[key]) for key in ("center", "semi_axes", "rotation")))
        errors.append(error(result.shape, truth))
        reliable.append(result.reliable)
    errors, reliable = np.array(errors), np.array(reliable)
    assert (errors < 0.1).sum() >= 108
    assert (errors < 0.05).sum() >= 100
    assert (reliable & (errors >= 0.1)).sum() <= 2
