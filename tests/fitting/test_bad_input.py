import json

import numpy as np
import pytest

from spheroid.core.errors import InputError
from spheroid.core.fitting import fit, fit_many
from spheroid.core.fitting.synthetic import make_cloud

pytestmark = pytest.mark.filterwarnings("error")
RNG = np.random.default_rng(0)
TURN = RNG.uniform(0, 7, 400)
RING = np.c_[np.cos(TURN), 2 * np.sin(TURN), np.cos(TURN)]
SHEET = RNG.random((400, 2)) @ [[1, 0, 2], [0, 1, 1]]


@pytest.mark.parametrize(
    ("points", "cause"),
    [
        (np.empty((0, 3)), "Too few"),
        (RNG.random((8, 3)), "Too few"),
        (np.repeat(RNG.random((5, 3)), 40, axis=0), "Too few"),
        (np.full((50, 3), np.nan), "Too few"),
        (np.full((5000, 3), 2.5), "identical"),
        (np.outer(TURN, [1, 2, 3]) + 1e6, "collinear"),
        (np.outer(TURN, [1, 2, 3]).astype(np.float32) + 100, "collinear"),
        (RNG.random((50, 2)), r"\(N, 3\)"),
        ([["a", "b", "c"]] * 20, "numbers"),
    ],
)
def test_points_that_define_no_shape_are_refused_with_the_cause(points, cause):
    with pytest.raises(ValueError, match=cause):
        fit(points)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"shape": "cube"}, "one of ellipsoid"),
        ({"shape": "cone", "method": "template"}, "ellipsoids only"),
        ({"noise": -1}, "positive"),
        ({"outlier_share": 1.5}, "from 0 to 0.99"),
        ({"min_radius": 2, "max_radius": 1}, "above the largest"),
        ({"device": "tpu"}, "no device"),
        ({"weights": [1, 2]}, "one for each point"),
        ({"weights": np.zeros(400)}, "Too few"),
    ],
)
def test_bad_options_are_refused_with_the_cause(options, cause):
    with pytest.raises(ValueError, match=cause):
        fit(SHEET, **options)


@pytest.mark.parametrize("points", [RING, SHEET], ids=["ring", "sheet"])
@pytest.mark.parametrize("noise", [0, 0.01])
@pytest.mark.parametrize("options", [{}, {"shape": "sphere"}, {"method": "template", "template_size": 100}])
def test_coplanar_points_are_never_reliable(points, noise, options):
    result = fit(points + np.random.default_rng(1).normal(scale=noise, size=points.shape), **options)
    assert not result.reliable
    assert result.warnings
    json.dumps(result.to_dict(), allow_nan=False)


@pytest.mark.parametrize("points", [RNG.random((1000, 3)), RNG.normal(size=(1000, 3))], ids=["even", "heap"])
def test_clutter_alone_holds_no_shape(points):
    assert not fit(points).reliable
    found = fit_many(points, 3, "auto", effort="quick")
    assert not found
    assert (found.labels == -1).all()


def test_rows_that_are_not_finite_are_dropped_and_counted():
    clean = make_cloud(outlier_share=0.3).points
    found = fit_many(np.insert(clean, [0, 500], [[np.nan, 0, 0], [1, np.inf, 2]], axis=0), 1)
    assert found[0].shape.to_dict() == fit(clean).shape.to_dict()
    assert (found.to_dict()["points"], found.dropped, found[0].dropped) == (1000, 2, 2)
    assert np.flatnonzero(np.isnan(found[0].distance)).tolist() == [0, 501]
    assert found.labels[[0, 501]].tolist() == [-1, -1]


@pytest.mark.parametrize(
    "extra",
    [np.array([[1e30, 0, 0], [0, -1e300, 5]]), np.zeros((5000, 3)), np.full((300, 3), -9999.0)],
    ids=["spikes", "zeros", "sentinels"],
)
def test_what_scanners_write_for_no_return_changes_nothing(error, extra):
    scene = make_cloud(outlier_share=0.3)
    result = fit(np.concatenate([scene.points, extra]))
    assert error(result.shape, scene.truth) < 0.01
    assert result.reliable


def test_whole_numbers_fit_like_any_others():
    scene = make_cloud(unit=20, outlier_share=0.3)
    assert fit(scene.points.round().astype(np.int16)).shape.semi_axes == pytest.approx(
        scene.truth.semi_axes, abs=0.2
    )


@pytest.mark.parametrize("name", ["noise", "radius", "min_radius", "max_radius"])
def test_any_length_gives_a_fit_or_a_message(name):
    points, outcomes = make_cloud(count=100).points, set()
    for length in 1e-320, 1e-20, 1e-8, 1e-4, 9e3, 1e9, 9e29, 1e308:
        try:
            outcomes.add(fit(points, effort="quick", **{name: length}).shape.name)
        except InputError:
            outcomes.add("refused")
    assert outcomes == {"ellipsoid", "refused"}
