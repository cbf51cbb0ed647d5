from dataclasses import replace

import numpy as np
import pytest

from spheroid.core.errors import CancelledError, InputError
from spheroid.core.fitting import fit, fit_many, label_points
from spheroid.core.fitting.options import SHAPE_NAMES
from spheroid.core.fitting.synthetic import make_cloud
from spheroid.core.io.clouds import read_cloud


def stored(fits):
    """Return `fits` as a project keeps them: without per-point values or history."""
    return [replace(each, inlier_probability=np.zeros(0), distance=np.zeros(0), history=()) for each in fits]


@pytest.fixture(scope="module")
def ball():
    points = make_cloud("sphere", outlier_share=0.3).points
    return points, fit(points, "sphere")


@pytest.mark.parametrize("shape", SHAPE_NAMES)
def test_labels_agree_with_the_fit_and_the_truth_on_a_partial_scan_among_clumps(shape):
    scene = make_cloud(shape, count=3000, outlier_share=0.5, half=True, clumped=True, offset=1e5, seed=3)
    found = fit_many(scene.points, 1, shape)
    labelled = label_points(scene.points, stored(found))
    assert np.mean(labelled.labels == found.labels) > 0.99
    assert np.mean((labelled.labels == 0) == scene.is_inlier) > 0.93
    assert labelled[0].to_dict() == found[0].to_dict()
    exact = found[0].shape.closest_points(scene.points)[0]
    np.testing.assert_allclose(labelled[0].distance, exact, atol=1e-5)


def test_shapes_that_cross_share_out_their_points():
    scenes = [make_cloud(name, count=2000, outlier_share=0.2, offset=0.3) for name in ("sphere", "plane")]
    points = np.concatenate([scene.points for scene in scenes])
    points[::50] = np.nan
    found = fit_many(points, 3, "auto")
    labelled = label_points(points, stored(found))
    assert (len(labelled), labelled.dropped) == (2, 80)
    assert np.mean(labelled.labels == found.labels) > 0.99
    assert sum(each.inlier_probability for each in labelled).max() < 1.05
    assert (labelled.labels[::50] == -1).all()
    assert np.isnan(labelled[1].distance[::50]).all()


def test_labels_agree_with_the_template_method():
    scenes = [make_cloud(count=n, outlier_share=0.1, offset=2, seed=n) for n in (2500, 400)]
    points = np.concatenate([scene.points for scene in scenes])
    found = fit_many(points, 2, method="template", template_size=300)
    assert np.mean(label_points(points, stored(found)).labels == found.labels) > 0.97


@pytest.mark.parametrize(
    ("name", "request_"),
    [
        ("egg_in_clutter.xyz", (1, "ellipsoid")),
        ("bun000.ply", (1, "ellipsoid", "template")),
        ("curvsurf_sample.xyz", (6, "auto")),
    ],
)
def test_labels_agree_with_the_fit_on_real_scans(data, name, request_):
    points = read_cloud(data / "clouds" / name).points
    found = fit_many(points, *request_)
    assert np.mean(label_points(points, stored(found)).labels == found.labels) > 0.99


@pytest.mark.parametrize("count", [0, 1, 2, 5, 30])
def test_a_few_points_are_labelled(ball, count):
    points, found = ball
    clear = points[(found.inlier_probability > 0.9) | (found.inlier_probability == 0)][:count]
    on_sphere = abs(np.linalg.norm(clear - found.shape.center, axis=1) - found.shape.radius) < 3 * found.sigma
    assert label_points(clear, [found]).labels.tolist() == np.where(on_sphere, 0, -1).tolist()


def test_with_no_shape_or_a_far_one_all_is_clutter(ball):
    points, found = ball
    assert (label_points(points, []).labels == -1).all()
    (far,) = labelled = label_points(points + 1e12, [found])
    assert (labelled.labels == -1).all()
    assert not far.inlier_probability.any()


def test_labelling_checks_its_input_and_can_be_cancelled(ball):
    def cancel(share, message):
        raise CancelledError

    points, found = ball
    with pytest.raises(InputError, match=r"\(N, 3\)"):
        label_points(points[:, :2], [found])
    with pytest.raises(CancelledError):
        label_points(points, [found], cancel)
