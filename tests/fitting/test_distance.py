import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import minimize
from scipy.spatial.transform import Rotation

from spheroid.core.fitting import ellipsoid_distance

ORIGIN = [0, 0, 0]


@pytest.mark.parametrize(
    ("point", "semi_axes", "expected"),
    [
        ([0, 0, 0], [3, 2, 1], -1),
        ([0, 0, 0], [2, 2, 2], -2),
        ([0, 0, 0], [1, 5, 1], -1),
        ([5, 0, 0], [3, 2, 1], 2),
        ([0, -2, 0], [3, 2, 1], 0),
        ([0, 0, 0.25], [3, 2, 1], -0.75),
        ([2.9, 0, 0], [3, 2, 1], -0.1),
        ([3, 4, 12], [2, 2, 2], 11),
        # Inside the evolute, the closest point leaves the axis: d^2 = c^2 (1 - x^2 / (a^2 - c^2)).
        ([1, 0, 0], [3, 2, 1], -np.sqrt(1 - 1 / 8)),
        ([1, 0, 0], [3, 1, 1], -np.sqrt(1 - 1 / 8)),
        ([1, 0.5, 0], [3, 2, 1], -np.sqrt(1 - 1 / 8 - 0.25 / 3)),
        ([0.6, 0.8, 0], [3, 3, 1], -np.sqrt(1 - 1 / 8)),
        ([8 / 3, 0, 0], [3, 2, 1], -1 / 3),
    ],
)
def test_closed_forms(point, semi_axes, expected):
    distance, closest = ellipsoid_distance(point, ORIGIN, semi_axes)
    assert float(distance) == pytest.approx(expected, abs=1e-12)
    assert np.linalg.norm(closest.numpy() - point) == pytest.approx(abs(expected), abs=1e-9)
    assert np.linalg.norm(closest.numpy() / semi_axes) == pytest.approx(1, abs=1e-12)


def test_agrees_with_a_general_minimiser():
    rng = np.random.default_rng(0)
    semi_axes, center = np.array([5, 2, 0.5]), np.array([10, -4, 7])
    axes = Rotation.random(random_state=rng).as_matrix()
    points = center + rng.normal(size=(12, 3)) * semi_axes @ axes
    for point, found in zip(points, ellipsoid_distance(points, center, semi_axes, axes)[0], strict=True):

        def gap(v, point=point):
            return np.linalg.norm(center + (v / np.linalg.norm(v) * semi_axes) @ axes - point)

        nearest = min(minimize(gap, start, tol=1e-12).fun for start in rng.normal(size=(6, 3)))
        assert abs(float(found)) == pytest.approx(nearest, abs=1e-7)


coordinate = st.one_of(st.just(0.0), st.floats(-1e-9, 1e-9), st.floats(-20, 20))
semi_axis = st.one_of(st.just(1.0), st.floats(0.01, 10))


@given(st.tuples(coordinate, coordinate, coordinate), st.tuples(semi_axis, semi_axis, semi_axis))
def test_the_closest_point_is_on_the_surface_and_nothing_there_is_closer(point, semi_axes):
    distance, closest = (value.numpy() for value in ellipsoid_distance(point, ORIGIN, semi_axes))
    directions = np.random.default_rng(0).normal(size=(4000, 3))
    surface = directions / np.linalg.norm(directions, axis=1, keepdims=True) * semi_axes
    assert np.linalg.norm(closest / semi_axes) == pytest.approx(1, abs=1e-12)
    assert np.linalg.norm(closest - point) == pytest.approx(abs(distance), abs=1e-8)
    assert abs(distance) <= np.linalg.norm(surface - point, axis=1).min() + 1e-9


@pytest.mark.parametrize("batch", [(), (0,), (2, 5)])
def test_any_batch_shape(batch):
    distance, closest = ellipsoid_distance(torch.ones(*batch, 3), ORIGIN, [3, 2, 1])
    assert (distance.shape, closest.shape) == (batch, (*batch, 3))


def test_a_missing_point_does_not_spoil_the_others():
    distance, _ = ellipsoid_distance([[np.nan, 0, 0], [1, 0, 0]], ORIGIN, [3, 2, 1])
    assert distance[0].isnan()
    assert float(distance[1]) == pytest.approx(-np.sqrt(7 / 8))


def test_semi_axes_must_be_positive():
    with pytest.raises(ValueError, match="positive"):
        ellipsoid_distance([1, 1, 1], ORIGIN, [1, 0, 1])
