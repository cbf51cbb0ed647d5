import numpy as np
import pytest

from spheroid.core.fitting import fit
from spheroid.core.fitting.synthetic import make_cloud
from spheroid.core.io.clouds import read_cloud


@pytest.mark.parametrize("seed", range(4))
def test_an_ellipsoid_on_a_tube_stops_at_its_length(seed):
    scene = make_cloud("cylinder", noise=0.02, outlier_share=0.2, unit=3, offset=100, seed=seed)
    result = fit(scene.points)
    assert result.shape.semi_axes[0] < 1.05 * np.hypot(scene.truth.length, 6)
    assert result.shape.semi_axes[1:] == pytest.approx(3, rel=0.1)
    assert not result.reliable
    assert "stops at their extent" in result.warnings[-1]
    assert result.distance == pytest.approx(result.shape.closest_points(scene.points)[0], abs=1e-4)
    assert result.history[-1].shape.to_dict() == result.shape.to_dict()


def test_a_band_that_determines_a_long_ellipsoid_gives_all_of_it():
    rng = np.random.default_rng(0)
    x, angle = rng.uniform(-1.5, 1.5, 3000), rng.uniform(0, 2 * np.pi, 3000)
    width = np.sqrt(1 - (x / 6) ** 2)
    points = np.column_stack([x, width * np.cos(angle), 0.8 * width * np.sin(angle)])
    result = fit(points + rng.normal(0, 0.002, points.shape))
    assert result.shape.semi_axes == pytest.approx([6, 1, 0.8], rel=0.02)


def test_a_wall_keeps_its_large_sphere():
    scene = make_cloud("plane", noise=0.002)
    result = fit(scene.points, "sphere")
    assert result.sigma < 0.003
    assert not result.reliable


def test_a_dented_disc_is_no_reliable_ellipsoid():
    rng = np.random.default_rng(0)
    radius, angle = np.sqrt(rng.uniform(size=3000)), rng.uniform(0, 2 * np.pi, 3000)
    height = 0.05 * np.sqrt(1 - radius**2) * np.where(radius < 0.7, 1, -1) + 0.012 * np.sin(5 * angle)
    points = np.column_stack([radius * np.cos(angle), radius * np.sin(angle), height])
    assert not fit(points + rng.normal(0, 0.005, points.shape)).reliable


@pytest.mark.parametrize("height", [0.006, 0.01])
def test_the_base_of_a_can_is_no_reliable_ellipsoid(data, height):
    points = read_cloud(data / "clouds" / "ycb_can.ply").points
    result = fit(points[points[:, 2] < height])
    assert result.shape.semi_axes[2] < 0.004
    assert not result.reliable
