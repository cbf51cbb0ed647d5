"""The cloud's documents, tasks and stored form, with no window."""

import json
from dataclasses import replace

import numpy as np
import pytest
from matplotlib.path import Path as Polygon
from scipy.spatial.transform import Rotation

from spheroid.core.errors import CancelledError, InputError
from spheroid.core.fitting import FitOptions, fit
from spheroid.core.fitting.options import SHAPE_NAMES
from spheroid.core.fitting.synthetic import make_cloud
from spheroid.core.options import controls
from spheroid.core.progress import silent
from spheroid.core.records.clouds import Cloud
from spheroid.core.records.shapes import Sphere
from spheroid.gui.cloud import export_tasks, stored
from spheroid.gui.cloud import tasks as cloud_tasks
from spheroid.gui.cloud.document import CloudState, FitRequest
from spheroid.gui.cloud.document import plots as cloud_plots
from spheroid.gui.cloud.document.display import CloudDisplay
from spheroid.gui.cloud.document.region import Region, kept_mask
from spheroid.gui.cloud.document.sample import PointSample
from spheroid.gui.cloud.panels.result import fit_table
from spheroid.gui.cloud.playground import tasks as playground_tasks
from spheroid.gui.cloud.playground.document import GeneratorOptions, Overlays
from spheroid.gui.cloud.playground.stored import StoredGeneratorOptions, StoredOverlays
from spheroid.gui.jobs.store import Store
from spheroid.gui.model.document import Source
from spheroid.gui.shell.feature import load_features
from spheroid.gui.shell.tables.tasks import open_points

FROM_ABOVE = (0, 0, 100), ((1, 0, 0), (0, 1, 0), (0, 0, 1))


def fitted(path, state=None):
    store = Store()
    document = cloud_tasks.open_cloud(Source.of(path), store, silent)
    document.state = state or CloudState()
    cloud_tasks.fit_document(document, store, silent)
    return document


def reopened(document, change=lambda entry: None):
    entry = json.loads(stored.StoredCloud.of(document).model_dump_json())
    change(entry)
    form, store = stored.StoredCloud.model_validate(entry), Store()
    return form.restore(form.source(), store, silent), store


@pytest.mark.parametrize("orthographic", [False, True])
def test_a_region_agrees_with_matplotlib(orthographic):
    random = np.random.default_rng(0)
    for _ in range(10):
        turns = np.sort(random.uniform(0, 2 * np.pi, 30))
        outline = random.uniform(0.1, 1, (30, 1)) * np.column_stack([np.cos(turns), np.sin(turns)])
        axes, eye = Rotation.random(random_state=random).as_matrix(), random.normal(0, 1e6, 3)
        flat, depth = random.uniform(-1, 1, (2000, 2)), random.uniform(-1, 5, (2000, 1))
        points = eye + np.hstack([flat if orthographic else flat * depth, -depth]) @ axes
        expected = Polygon(outline).contains_points(flat) & (orthographic | (depth[:, 0] > 0))
        region = Region(True, tuple(eye), tuple(map(tuple, axes)), orthographic, tuple(map(tuple, outline)))
        assert np.array_equal(region.contains(points), expected)


def test_regions_narrow_each_other_and_a_second_turn_leaves_no_hole():
    square = (-2, -2), (2, -2), (2, 2), (-2, 2)
    twice = Region(True, *FROM_ABOVE, True, square * 2)
    right = Region(False, *FROM_ABOVE, True, tuple((x + 3, y) for x, y in square))
    points = np.array([[0, 0, 0], [1.5, 0, 0], [-3, 0, 0], [np.nan, 0, 0], [np.inf, 0, 0]])
    assert kept_mask([twice, right], points).tolist() == [True, False, False, False, False]


@pytest.mark.parametrize(
    ("form", "record"),
    [
        (stored.StoredOptions, FitOptions),
        (stored.StoredDisplay, CloudDisplay),
        (StoredGeneratorOptions, GeneratorOptions),
        (StoredOverlays, Overlays),
    ],
)
def test_every_control_is_stored(form, record):
    assert set(form.model_fields) - {"clipping"} == {name for name, _, _ in controls(record)}


@pytest.mark.parametrize("shape", SHAPE_NAMES)
def test_each_shape_comes_back_whole_with_its_colours_and_steps(shape, tmp_path):
    points = make_cloud(shape, count=500, outlier_share=0.2, offset=1e5).points
    np.save(tmp_path / "scan.npy", np.insert(points, 7, np.nan, axis=0))
    display = CloudDisplay("signed distance", outliers=False, point_size=3, distance_range=0.5, up="-y")
    document = fitted(tmp_path / "scan.npy", CloudState(FitOptions(shape, noise=0.012), display=display))
    document.go_to(0)
    document.pick(tuple(points[3].tolist()))
    document.set_orthographic(True)
    assert stored.StoredCloud.of(document).fits[0].shape == shape
    again, _ = reopened(document)
    assert not again.needs_fit
    assert (again.state, again.step, again.picked, again.orthographic) == (
        document.state,
        0,
        document.picked,
        True,
    )
    assert again.result.to_dict() == document.result.to_dict()
    assert np.abs(again.result.probability - document.result.probability).mean() < 0.02
    assert [each.sigma for each in again.history] == [each.sigma for each in document.history]
    _, *rows = fit_table(again.listed)
    assert len({name for _, name, _, _ in rows if name != "warning"}) == len(rows) - len(again.fit.warnings)
    exact = again.fit.shape.closest_points(again.sample.points)[0]
    assert again.result.distance == pytest.approx(exact, abs=1e-5)


def test_a_saved_fit_stands_where_a_new_search_would_find_another(cloud_file, tmp_path):
    ball = np.loadtxt(cloud_file)[:600]
    np.savetxt(cloud_file, np.concatenate([ball, ball[:300] / 2 + 9]))
    small = {
        "center": [11.5, 12, 12.5],
        "radius": 1.0,
        "inlier_fraction": 1 / 3,
        "std_errors": {"radius": None},
    }
    document = fitted(cloud_file, CloudState(FitOptions("sphere")))
    again, store = reopened(document, lambda entry: entry["fits"][0].update(small))
    assert (again.fit.shape.radius, again.fit.std_errors["radius"]) == (1, np.inf)
    assert np.array_equal(again.result.labels == 0, again.sample.rows >= 600)
    for each in (store, Store()):
        export_tasks.export_shapes(export_tasks.ShownShapes.of(again), tmp_path / "s.json", each, silent)
        assert json.loads((tmp_path / "s.json").read_text())["shapes"][0]["radius"] == 1
    assert (
        cloud_tasks.fit(again.source, again.request, store, silent, from_scratch=True)[0].shape.radius > 1.9
    )

    with pytest.raises(ValueError, match="standard errors of center"):
        reopened(document, lambda entry: entry["fits"][0].update(std_errors={"center": [1, 2]}))
    np.savetxt(cloud_file, 3 * ball)
    assert reopened(document)[0].fit.shape.radius == pytest.approx(6, abs=0.03), "a changed file kept its fit"


def test_a_request_gives_one_fit_whatever_came_before(cloud_file):
    source, wanted = Source.of(cloud_file), FitRequest(FitOptions("sphere", noise=0.02))
    store = Store()
    for options in (FitOptions(noise=0.3), FitOptions("sphere", noise=0.3)):
        cloud_tasks.fit(source, FitRequest(options), store, silent)
    first, second = (cloud_tasks.fit(source, wanted, each, silent).to_dict() for each in (store, Store()))
    assert first == second
    from_scratch = cloud_tasks.fit(source, wanted, store, silent, from_scratch=True)
    assert from_scratch[0].to_dict() == fit(np.loadtxt(cloud_file), "sphere", noise=0.02).to_dict()


def test_the_histogram_and_the_replay_tell_the_true_noise_and_inliers(cloud_file):
    document = fitted(cloud_file)
    _, inliers, curve = cloud_plots.plots(document)[2].series
    middles = (inliers.edges[1:] + inliers.edges[:-1]) / 2
    assert inliers.heights.sum() == pytest.approx(600, abs=6)
    assert np.average(middles**2, weights=inliers.heights) ** 0.5 == pytest.approx(0.01, rel=0.1)
    assert np.trapezoid(curve.y, curve.x) / (middles[1] - middles[0]) == pytest.approx(600, abs=6)
    document.go_to(len(document.history) - 2)
    assert ((document.displayed.labels == 0) == (document.sample.rows < 600)).mean() > 0.99


@pytest.mark.parametrize("shape", SHAPE_NAMES)
def test_the_playgrounds_points_follow_its_options(shape):
    options = GeneratorOptions(shape, noise=0.02, outlier_share=0.25, count=4000, seed=3)
    truth, points = playground_tasks.generate(options)
    distances = truth.closest_points(points)[0]
    assert len(points) == 4000
    assert distances[:3000].std() == pytest.approx(0.02, rel=0.06)
    assert distances[3000:].std() > 0.1
    least = replace(options, coverage=0.1, outlier_share=0, count=10_000)
    assert len(playground_tasks.generate(least)[1]) == 10_000
    assert max(playground_tasks.errors(truth, truth).values()) < 1e-6


def test_coverage_and_errors_have_their_closed_forms_on_a_sphere():
    truth, points = playground_tasks.generate(
        GeneratorOptions("sphere", 0, "round", 0, coverage=0.3, count=5000)
    )
    assert np.linalg.norm(points.mean(axis=0) - truth.center) == pytest.approx(1 - 0.3, abs=0.01)
    moved = playground_tasks.errors(Sphere(truth.center + np.array([0, 0.03, 0]), 1.04), truth)
    expected = {"Surface": np.hypot(0.04, 0.03 / np.sqrt(3)), "Centre": 0.03, "Radius": 0.04}
    assert moved == pytest.approx(expected, rel=0.02)


def test_the_likelihood_keeps_its_gains_and_its_end_but_not_the_jump_between_samples(cloud_file):
    document = fitted(cloud_file)
    run = [(1.0, 100), (3.0, 100), (2.0, 400), (2.5, 400), (4.0, 800), (3.9, 800)]
    history = tuple(replace(document.history[0], log_likelihood=value, points=count) for value, count in run)
    document.result = replace(document.result, fits=(replace(document.fit, history=history),))
    assert cloud_plots.plots(document)[0].series[0].y == pytest.approx([1.5, 3.5, 3.5, 4, 4, 3.9])


def test_an_export_that_is_cancelled_as_it_writes_spares_the_earlier_file(cloud_file, tmp_path):
    store, target = Store(), tmp_path / "labelled.csv"
    document = cloud_tasks.open_and_fit(Source.of(cloud_file), CloudState(), store, silent)
    target.write_text("earlier")

    def cancel(fraction, message):
        raise CancelledError

    with pytest.raises(CancelledError):
        export_tasks.export_points(export_tasks.ShownShapes.of(document), target, store, cancel)
    assert target.read_text() == "earlier"
    assert set(tmp_path.iterdir()) == {cloud_file, target}


def test_a_large_samples_normals_follow_the_surface():
    points = np.random.default_rng(0).normal(size=(70_000, 3))
    points /= np.linalg.norm(points, axis=1, keepdims=True)
    points[::1000, 1] = np.nan
    sample = PointSample.of(Cloud(points))
    assert sample.total == len(sample.points) == 69_930
    assert np.abs((sample.normals * sample.points).sum(axis=1)).min() > 0.99


def test_an_impossible_name_is_refused_like_any_unreadable_file(tmp_path):
    uses = [each.table_use for each in load_features() if each.table_use]
    with pytest.raises(InputError, match="cannot be read"):
        open_points(uses, Source.of(tmp_path / f"{'x' * 300}.csv"), Store(), silent)


@pytest.mark.parametrize("scale", [1e-200, 1e-35, 1e32])
@pytest.mark.parametrize("shape", ["sphere", "cone"])
def test_a_fit_comes_back_at_any_scale(shape, scale, tmp_path):
    np.save(tmp_path / "scan.npy", scale * make_cloud(shape, count=300, outlier_share=0.1).points)
    document = fitted(tmp_path / "scan.npy", CloudState(FitOptions(shape, effort="quick")))
    (saved,) = stored.StoredCloud.of(document).fits
    assert saved.sigma == pytest.approx(0.01 * scale, rel=0.5, abs=0)
    assert reopened(document)[0].result.to_dict() == document.result.to_dict()


def test_a_fit_that_cannot_be_stored_is_named_and_the_others_are_kept(cloud_file):
    document = fitted(cloud_file, CloudState(FitOptions("sphere")))
    good = document.fit
    undetermined = replace(good, std_errors={"center": [np.nan, np.inf, 1.0], "radius": np.nan})
    fits = good, replace(good, sigma=0.0), undetermined, *[good] * 4998
    segments = [replace(document.result.segments[0], fit=each) for each in fits]
    document.set_result(document.request, document.result.with_segments(segments))
    entry = stored.StoredCloud.of(document)
    assert entry.omitted == ("Sphere 2 of ball.xyz", "Sphere 5001 of ball.xyz")
    assert len(entry.fits) == 4999
    assert entry.fits[1].std_errors == {"center": [None, None, 1], "radius": None}
    assert not {"omitted", "note"} & json.loads(entry.model_dump_json()).keys()


def test_a_pending_or_failed_refit_keeps_the_last_fit_unless_the_options_changed(cloud_file):
    document = fitted(cloud_file)
    saved, state = stored.StoredCloud.of(document), document.state
    document.invalidate_fit()
    assert stored.StoredCloud.of(document) == saved
    document.set_result(document.request, None, "cancelled")
    assert stored.StoredCloud.of(document) == saved
    document.state = CloudState(FitOptions("sphere"))
    entry = stored.StoredCloud.of(document)
    assert entry.fits is None
    assert "ball.xyz has no fit" in entry.note
    document.state = state
    assert stored.StoredCloud.of(document) == saved


def test_saved_fits_come_back_where_no_refit_can_run(cloud_file):
    entry = stored.StoredCloud.of(fitted(cloud_file))
    document = entry.restore(entry.source(), Store("cuda:99"), silent)
    assert ((document.result.labels == 0) == (document.sample.rows < 600)).mean() > 0.99
    assert stored.StoredCloud.of(document) == entry


def test_the_user_is_told_when_a_changed_file_loses_its_saved_fits(cloud_file):
    document = fitted(cloud_file)
    assert not reopened(document)[0].notes
    np.savetxt(cloud_file, np.loadtxt(cloud_file) + 1)
    assert "has changed" in reopened(document)[0].notes[0]
