import json
import os
import signal

import numpy as np
import pytest
from PyQt6.QtCore import QPoint

from spheroid.core.fitting import FitOptions
from spheroid.core.options import controls
from spheroid.gui.documents import sample
from spheroid.gui.jobs.worker import Job
from spheroid.resources import example_cloud


@pytest.fixture
def fields(user, cloud_file):
    user.open(cloud_file)
    return user.workspace.options.fields


def test_it_starts_on_a_fitted_example_and_names_the_device(user):
    user.window.start([])
    user.wait()
    (fit,) = user.document.result
    assert fit.shape.center == pytest.approx(example_cloud.CENTER, abs=0.02)
    assert fit.shape.semi_axes == pytest.approx(example_cloud.SEMI_AXES, abs=0.02)
    text = user.workspace.result.text()
    assert text.count("±") == 9
    assert "Reliable" in text
    red, _, blue = user.sees().T
    assert (blue - red > 80).mean() > 0.01, "no inliers are drawn"
    assert (red - blue > 25).mean() > 0.05, "no surface is drawn"
    assert user.window.status.device.text().removeprefix("Device: ")
    assert user.window.windowTitle() == "Spheroid"


def test_every_option_has_a_field_and_a_change_refits_and_undoes(user, fields):
    assert list(fields) == [name for name, _, _ in controls(FitOptions)]
    before = user.sees()
    user.choose(fields["shape"], "sphere")
    user.wait()
    assert user.document.result[0].shape.radius == pytest.approx(2, abs=0.01)
    assert (user.sees() != before).any()
    user.press("Ctrl+Z")
    user.wait()
    assert user.document.result[0].shape.name == fields["shape"].box.currentText() == "ellipsoid"


def test_a_drag_is_one_step_and_only_its_last_value_is_shown(user, fields):
    document, shown = user.document, []
    automatic = document.result[0].sigma
    document.subscribe(lambda: document.needs_fit or shown.append(document.result[0].sigma))
    user.slide(fields["noise"], 24)
    user.wait()
    assert document.state.options.noise > 2 * automatic
    assert shown[-1] == pytest.approx(document.state.options.noise)
    assert user.workspace.history.stack.count() == 1
    user.click(user.workspace.options.resets["noise"])
    user.wait()
    assert document.result[0].sigma == automatic


def test_the_surface_follows_a_drag_and_ends_on_its_last_value(user, fields):
    document, asked, shown = user.document, [], {}
    document.subscribe(lambda: shown.setdefault(document.result[0].sigma, document.needs_fit))
    # No answer can arrive between these steps, as under a pointer that never pauses.
    user.slide(fields["noise"], 24, lambda: asked.append(document.state.options.noise))
    user.wait()
    _, on_the_way, last = shown
    assert (on_the_way, last) == pytest.approx((asked[0], asked[-1]))
    assert (shown[on_the_way], shown[last]) == (True, False)


def test_a_value_gives_the_same_fit_after_one_that_lost_the_shape(user, fields):
    fits = []
    for noise in ("0.02", "50", "0.02"):
        user.type_into(fields["noise"], noise)
        user.wait()
        fits.append(user.document.result.to_dict())
    assert fits[0] == fits[2] != fits[1]


def test_typed_values_take_commas_and_percent_and_bad_ones_change_nothing(user, fields):
    user.type_into(fields["noise"], "0,02")
    user.type_into(fields["outlier_share"], "25%")
    user.type_into(fields["noise"], "lots")
    assert "Noise must be a positive number" in user.message
    assert user.document.state.options == FitOptions(noise=0.02, outlier_share=0.25)
    assert fields["noise"].text.text() == "0.02"


def test_options_that_contradict_each_other_give_way(user, fields):
    user.choose(fields["method"], "template")
    user.choose(fields["shape"], "sphere")
    user.wait()
    assert fields["method"].box.currentText() == "surface"
    assert "Reset Method" in user.message
    assert user.document.result[0].shape.name == "sphere"


def test_a_cancelled_fit_leaves_no_stale_result(user, fields, stand_ins):
    user.window.worker.submit(Job("Busy", stand_ins.until_cancelled))
    user.choose(fields["shape"], "sphere")
    assert not user.window.commands["export_shapes"].isEnabled()
    user.wait(user.window.status.cancel.isVisible)
    user.click(user.window.status.cancel)
    assert user.document.result is None
    assert "cancelled" in user.workspace.result.text()
    user.press("Ctrl+R")
    user.wait()
    assert user.document.result[0].shape.name == "sphere"


def test_it_carries_on_after_the_worker_dies_but_not_with_a_changed_file(user, fields, cloud_file):
    os.kill(user.window.worker.process_id, signal.SIGTERM)
    user.wait(lambda: "stopped unexpectedly" in user.message)
    original, stamp = cloud_file.read_bytes(), cloud_file.stat()
    cloud_file.write_bytes(original * 2)
    user.choose(fields["shape"], "sphere")
    user.wait()
    assert "has changed" in user.message
    cloud_file.write_bytes(original)
    os.utime(cloud_file, ns=(stamp.st_atime_ns, stamp.st_mtime_ns))
    user.press("Ctrl+R")
    user.wait()
    assert user.document.result[0].shape.center == pytest.approx((5, 6, 7), abs=0.01)


def test_a_drag_orbits_and_the_keys_of_vtk_do_nothing(user, fields, qtbot):
    view = user.window.view
    home, before = view.scene.camera(view.extent), user.sees()
    qtbot.keyClicks(view, "3wsqrf")
    assert np.array_equal(user.sees(), before)
    user.drag(view, QPoint(30, 30), QPoint(120, 0))
    assert 10 < (home.azimuth - user.document.camera.azimuth) % 360 < 90
    assert (user.sees() != before).any()
    assert not user.workspace.history.stack.count()
    user.press("Ctrl+0")
    assert view.scene.camera(view.extent) == home


def test_shapes_and_points_are_exported_but_never_over_the_input(user, fields, cloud_file, tmp_path):
    user.press("Ctrl+S", tmp_path / "shapes")
    user.press("Ctrl+Shift+S", tmp_path / "points.csv")
    user.wait()
    saved = json.loads((tmp_path / "shapes.json").read_text())
    assert saved["shapes"][0]["center"] == user.document.result[0].shape.center.tolist()
    table = np.genfromtxt(tmp_path / "points.csv", delimiter=",", names=True)
    assert table["x"] == pytest.approx(np.loadtxt(cloud_file)[:, 0])
    assert (table["label"][:600] == 0).mean() > 0.98

    original = cloud_file.read_bytes()
    user.press("Ctrl+Shift+S", cloud_file, "Yes")
    user.wait()
    assert "is an input" in user.message
    assert cloud_file.read_bytes() == original


def test_a_large_cloud_is_drawn_in_part_and_fitted_whole(user, tmp_path):
    count = sample.MOST_POINTS + 10_000
    random = np.random.default_rng(0)
    points = random.normal(size=(count, 3))
    np.save(tmp_path / "large.npy", points / np.linalg.norm(points, axis=1, keepdims=True) + points / 500)
    user.open(tmp_path / "large.npy")
    assert len(user.document.result.labels) == len(user.document.sample.points) == sample.MOST_POINTS
    user.press("Ctrl+S", tmp_path / "shapes.json")
    user.wait()
    assert json.loads((tmp_path / "shapes.json").read_text())["points"] == count


def test_several_shapes_are_listed_and_each_shows_its_own_numbers(user, cloud_file):
    ball = np.loadtxt(cloud_file)[:600]
    np.savetxt(cloud_file, np.concatenate([ball, ball[:400] / 2 + 8]))
    user.open(cloud_file)
    fields, shapes = user.workspace.options.fields, user.workspace.shapes
    user.choose(fields["shape"], "sphere")
    user.type_into(fields["count"], "2")
    user.wait()
    assert sorted(fit.shape.radius for fit in user.document.result) == pytest.approx([1, 2], abs=0.01)
    first = user.workspace.result.text()
    user.click(shapes.viewport(), shapes.visualItemRect(shapes.topLevelItem(1)).center())
    assert user.document.selected == 1
    assert user.workspace.result.text() != first
