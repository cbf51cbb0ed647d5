from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from spheroid.core.errors import InputError
from spheroid.core.fitting import FitOptions
from spheroid.core.records.clouds import Cloud
from spheroid.gui.cloud.document import sample
from spheroid.gui.model.camera import Camera
from spheroid.gui.model.options import with_option

sizes = st.tuples(st.integers(100, 3000), st.integers(100, 3000))
cameras = st.builds(Camera, st.floats(-180, 180), st.floats(-90, 90))


@given(cameras, sizes, st.integers(0, 99))
def test_framed_points_just_fill_the_picture(camera, size, seed):
    points = np.random.default_rng(seed).normal(size=(50, 3)) * (3, 1, 0.5) + 4
    pixels = camera.framing(points, size, fill=0.8).project(points, size)
    assert np.abs(2 * pixels / size - 1).max() == pytest.approx(0.8)


@given(cameras, sizes, st.floats(0, 1), st.floats(0, 1))
def test_a_ray_goes_through_its_pixel_and_a_pan_follows_the_pointer(camera, size, across, up):
    x, y = across * size[0], up * size[1]
    on_ray = camera.position + 3 * camera.ray(x, y, size)
    assert camera.project(on_ray[None], size)[0] == pytest.approx((x, y), abs=1e-6)
    moved = camera.panned(x, y, size).project(np.zeros((1, 3)), size)[0]
    assert moved == pytest.approx((size[0] / 2 + x, size[1] / 2 + y))


@pytest.mark.parametrize(
    ("before", "name", "value", "also", "labels"),
    [
        ({"method": "template"}, "shape", "cone", {"method": "surface"}, ["Method"]),
        ({"shape": "cone"}, "method", "template", {"shape": "ellipsoid"}, ["Shape"]),
        ({"min_radius": 2, "radius": 3}, "max_radius", 2.5, {"radius": None}, ["Known radius"]),
        ({"max_radius": 5}, "min_radius", 1, {}, []),
    ],
)
def test_the_newest_option_wins_and_resets_only_what_it_must(before, name, value, also, labels):
    options = FitOptions(noise=0.1, seed=4, **before)
    assert with_option(options, name, value) == (replace(options, **{name: value}, **also), labels)


def test_a_value_that_is_wrong_by_itself_is_refused():
    with pytest.raises(InputError, match="Noise must be a positive number"):
        with_option(FitOptions(seed=4), "noise", -1)


def test_a_sample_is_finite_bounded_and_knows_its_rows(monkeypatch):
    monkeypatch.setattr(sample, "MAX_DRAWN_POINTS", 300)
    points = np.random.default_rng(0).uniform(size=(1000, 3)) * (1, 1, 0)
    points[::4] = np.nan
    drawn = sample.PointSample.of(Cloud(points))
    assert (drawn.total, len(set(drawn.rows))) == (750, 300)
    assert np.array_equal(drawn.points, points[drawn.rows])
    assert np.allclose(np.abs(drawn.normals), (0, 0, 1))
