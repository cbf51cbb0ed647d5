import numpy as np
import pytest
from scipy.optimize import least_squares

from spheroid.core.fitting import ellipsoid_distance
from spheroid.core.fitting.least_squares import fit_least_squares
from spheroid.core.fitting.options import SHAPE_NAMES
from spheroid.core.fitting.synthetic import make_cloud
from spheroid.core.records.shapes import Cone, Ellipsoid


@pytest.mark.parametrize("half", [False, True])
@pytest.mark.parametrize("shape", SHAPE_NAMES)
def test_exact_points_give_the_shape_back(shape, half):
    for seed in range(3):
        scene = make_cloud(shape, count=300, noise=0, half=half, unit=5, offset=1e4, seed=seed)
        found = fit_least_squares(scene.points, shape)
        assert found.closest_points(scene.truth.mesh(12)[0])[0] == pytest.approx(0, abs=1e-5)


def test_a_plane_is_that_of_the_smallest_singular_vector_outliers_and_all():
    points = make_cloud("plane", outlier_share=0.4).points
    normal = np.linalg.svd(points - points.mean(axis=0), full_matrices=False)[2][2]
    plane = fit_least_squares(points, "plane")
    assert abs(plane.normal @ normal) == pytest.approx(1, abs=1e-8)
    assert (plane.center - points.mean(axis=0)) @ normal == pytest.approx(0, abs=1e-4)


def test_a_sphere_has_the_mean_distance_as_its_radius_and_agrees_with_scipy():
    points = make_cloud("sphere", outlier_share=0.4).points
    sphere = fit_least_squares(points, "sphere")
    assert sphere.radius == pytest.approx(np.linalg.norm(points - sphere.center, axis=1).mean(), rel=1e-6)
    peer = least_squares(lambda x: np.linalg.norm(points - x[:3], axis=1) - x[3], [*points.mean(axis=0), 1])
    assert [*sphere.center, sphere.radius] == pytest.approx(peer.x, abs=1e-3)


def test_outliers_swell_an_ellipsoid_but_do_not_make_it_a_tube():
    for seed in range(4):
        scene = make_cloud(outlier_share=0.5, axis_ratio=2, unit=7, offset=50, seed=seed)
        found = fit_least_squares(scene.points)
        assert 1.05 < (found.semi_axes / scene.truth.semi_axes).max() < 6


@pytest.mark.parametrize("shape", SHAPE_NAMES)
def test_no_sum_of_squares_is_above_the_truths(shape):
    scene = make_cloud(shape, count=500, noise=0.03, outlier_share=0.2, seed=1)
    found, truth = (
        np.square(each.closest_points(scene.points)[0]).sum()
        for each in (fit_least_squares(scene.points, shape), scene.truth)
    )
    assert found < truth


@pytest.mark.parametrize("shape", SHAPE_NAMES)
def test_closest_points_lie_on_the_surface_and_nothing_on_it_is_nearer(shape):
    scene = make_cloud(shape, count=200, outlier_share=0.8, seed=2)
    distances, closest = scene.truth.closest_points(scene.points)
    assert scene.truth.closest_points(closest)[0] == pytest.approx(0, abs=1e-9)
    assert np.linalg.norm(scene.points - closest, axis=1) == pytest.approx(np.abs(distances))
    to_mesh = np.linalg.norm(scene.points[:, None] - scene.truth.mesh(48)[0], axis=2).min(axis=1)
    assert (np.abs(distances) <= to_mesh + 1e-9).all()


@pytest.mark.parametrize("semi_axes", [(3, 2, 1), (2, 2, 1), (2, 1, 1), (1, 1, 1), (100, 10, 0.5)])
def test_distances_from_an_ellipsoid_are_the_fits_own_even_on_its_axes(semi_axes):
    random = np.random.default_rng(0)
    points = random.normal(size=(2000, 3)) * semi_axes * random.integers(2, size=(2000, 3))
    ellipsoid = Ellipsoid(np.zeros(3), np.array(semi_axes, float), np.eye(3))
    expected = ellipsoid_distance(points, ellipsoid.center, ellipsoid.semi_axes)[0].numpy()
    assert ellipsoid.closest_points(points)[0] == pytest.approx(expected, abs=1e-6)


def test_behind_a_cone_the_closest_point_is_its_apex():
    cone = Cone(np.zeros(3), np.array([0.0, 0, 1]), 45, np.array([0.0, 1]))
    distances, closest = cone.closest_points(np.array([[0.0, 3, -4], [0, 0, 2]]))
    assert distances == pytest.approx([5, -np.sqrt(2)])
    assert closest[0] == pytest.approx(0)
