import numpy as np
import pytest

from spheroid.core.errors import InputError
from spheroid.core.fitting import fit
from spheroid.core.fitting.synthetic import make_cloud


@pytest.mark.parametrize("seed", range(8))
def test_distances_are_positive_on_the_side_of_a_planes_normal(seed):
    points = make_cloud("plane", outlier_share=0.3, seed=seed).points
    result = fit(points, "plane")
    assert result.distance == pytest.approx((points - result.shape.center) @ result.shape.normal, abs=1e-5)


@pytest.mark.parametrize("shape", ["ellipsoid", "plane"])
def test_coordinates_near_the_largest_float_are_refused(shape):
    rng = np.random.default_rng(0)
    for points in rng.uniform(-1, 1, (300, 3)), rng.choice([-1, 1], (300, 3)), rng.uniform(0.9, 1, (9, 3)):
        with pytest.raises(InputError, match="too large"):
            fit(1.7e308 * points, shape)


def test_some_such_points_among_others_are_outliers():
    scene = make_cloud("sphere")
    far = 1.7e308 * np.random.default_rng(0).uniform(-1, 1, (100, 3))
    assert fit(np.concatenate([scene.points, far]), "sphere").shape.radius == pytest.approx(1, abs=0.005)
