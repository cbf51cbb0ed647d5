import numpy as np
import pytest
import torch

from spheroid.core.fitting import ellipsoid_distance, fit
from spheroid.core.fitting.rdos import outlier_scores
from spheroid.core.fitting.synthetic import make_cloud
from spheroid.core.fitting.template import epsilon_extrapolation


@pytest.mark.parametrize("outlier_share", [0, 0.6])
def test_it_fits_a_whole_shell(error, outlier_share):
    scene = make_cloud(noise=0.03, outlier_share=outlier_share, unit=50, offset=1e4)
    result = fit(scene.points, method="template")
    assert error(result.shape, scene.truth) < 0.04
    assert (result.method, result.reliable) == ("template", True)
    assert result.inlier_fraction == pytest.approx(1 - outlier_share, abs=0.05)


def test_its_failure_on_a_half_shell_is_not_called_reliable(error):
    scene = make_cloud(half=True)
    result = fit(scene.points, method="template", template_size=300)
    assert error(result.shape, scene.truth) > 0.1
    assert not result.reliable


def test_each_plain_step_raises_the_likelihood_and_acceleration_needs_fewer(error):
    points = make_cloud(noise=0.05, outlier_share=0.5).points
    plain, quick = (fit(points, method="template", template_size=200, accelerate=on) for on in (False, True))
    assert np.diff([step.log_likelihood for step in plain.history]).min() > -1e-4
    assert len(quick.history) < 0.8 * len(plain.history)
    assert error(quick.shape, plain.shape) < 0.02


def test_the_history_holds_the_template_on_each_ellipsoid():
    for step in fit(make_cloud().points, method="template", template_size=77).history[::10]:
        distance, _ = ellipsoid_distance(
            step.template, step.shape.center, step.shape.semi_axes, step.shape.axes
        )
        assert step.template.shape == (77, 3)
        assert distance.abs().max() < 1e-5


def test_the_epsilon_algorithm_finds_the_limit_of_a_geometric_sequence():
    limit, offset = torch.tensor([1.0, -2, 3]), torch.tensor([0.5, 4, -1])
    assert torch.allclose(
        epsilon_extrapolation(*(limit + offset * 0.7**k for k in range(3))), limit, atol=1e-4
    )


def test_rdos_follows_its_definition():
    rng = np.random.default_rng(0)
    points = np.concatenate([rng.normal(size=(150, 3)) * 0.3 + [shift, 0, 0] for shift in (-1, 1)])
    points[0] = [0, 3, 0]
    distance = np.linalg.norm(points[:, None] - points, axis=2)
    nearest = [set(row.argsort()[1:101]) for row in distance]
    everyone = range(len(points))
    neighbours = [
        [j for j in everyone if j != i and (j in nearest[i] or i in nearest[j] or nearest[i] & nearest[j])]
        for i in everyone
    ]
    density = np.array([np.exp(-(distance[i, [i, *neighbours[i]]] ** 2) / 0.2).mean() for i in everyone])
    expected = [density[neighbours[i]].mean() / density[i] for i in everyone]
    assert outlier_scores(torch.tensor(points)).numpy() == pytest.approx(expected)
    assert expected[0] > 2
