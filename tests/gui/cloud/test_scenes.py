"""Results with thousands of shapes, in the window and in projects."""

import json
import pickle
import shutil
from pathlib import Path

import numpy as np
import pytest
from PyQt6.QtCore import Qt
from PyQt6.QtTest import QTest

from spheroid.core import fitting
from spheroid.core.errors import InputError
from spheroid.core.fitting import FitOptions
from spheroid.core.progress import silent
from spheroid.core.records.fits import NO_VALUES, Fit, Iteration, Segmentation
from spheroid.core.records.shapes import Sphere
from spheroid.gui.cloud import tasks
from spheroid.gui.cloud.document import CloudState, FitRequest, plots
from spheroid.gui.cloud.stored import StoredCloud, StoredOptions
from spheroid.gui.jobs.store import Store
from spheroid.gui.model.document import Source
from spheroid.gui.shell.projects.file import Project, read_project, write_project

SAMPLE = Path(__file__).with_name("version-2") / "ring.spheroid"


def domes(count, each=120, steps=0):
    """Upper halves of unit balls on a square grid, then one outlier above each, with no known distance."""
    random, side = np.random.default_rng(0), int(np.ceil(count**0.5))
    centres = 3.0 * np.column_stack([*np.divmod(np.arange(count), side), np.zeros(count)])
    directions = random.normal(size=(count * each, 3))
    directions[:, 2] = abs(directions[:, 2])
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    distance = random.normal(0, 0.01, count * each)
    surfaces = centres.repeat(each, axis=0) + directions * (1 + distance[:, None])
    points = np.vstack([surfaces, centres + np.array([0, 0, 1.5])])
    labels = np.r_[np.arange(count).repeat(each), np.full(count, -1)]
    errors = {"center": [0.001] * 3, "radius": 0.001}
    share, fits = each / len(points), []
    for centre in centres:
        history = (Iteration(Sphere(centre, 1.0), 0.01, share, 1.0, each),) * steps
        fit = Sphere(centre, 1.0), "surface", 0.01, share, 0.5, True, (), errors, 0
        fits.append(Fit(*fit, NO_VALUES, NO_VALUES, history))
    distance = np.r_[distance, np.full(count, np.nan)]
    return Segmentation.from_labels(fits, points, labels, None, np.where(labels < 0, 0.01, 1), distance, 0)


def fitted(scene, path, monkeypatch):
    """The document of a cloud in which the search finds `scene`."""
    np.save(path, scene.scene_points)
    monkeypatch.setattr(fitting, "fit_many", lambda *_, **__: scene)
    return tasks.open_and_fit(Source.of(path), CloudState(FitOptions("sphere", "all")), Store(), silent)


def show(user, document):
    user.window.manager.open_document(document)
    user.wait()


def test_a_thousand_shapes_are_sent_small_and_come_back_from_a_project(tmp_path, monkeypatch):
    document = fitted(domes(1000), tmp_path / "domes.npy", monkeypatch)
    assert len(pickle.dumps(document.result)) < 15e6
    document.select(777)
    write_project(tmp_path / "a.spheroid", Project(documents=(StoredCloud.of(document),)))
    (entry,) = read_project(tmp_path / "a.spheroid").documents
    again = entry.restore(entry.source(), Store(), silent)
    assert (again.state.options.count, again.selected) == ("all", 777)
    assert again.result.to_dict() == document.result.to_dict()
    assert np.array_equal(again.result.labels, document.result.labels)
    assert again.result.surfaces.mesh.vertices[:, 2].min() > -0.4, "a dome is drawn as a whole ball"


def test_an_outlier_is_probed_against_the_shape_beside_it(tmp_path, monkeypatch):
    document = fitted(domes(200), tmp_path / "domes.npy", monkeypatch)
    document.select(150)
    assert plots.plots(document)[2].series[1].heights.sum() == 120
    document.pick(tuple(document.result[181].shape.center + np.array([0, 0, 1.5])))
    probe = document.probe
    assert (probe.shape_index, probe.distance, probe.probability) == pytest.approx((181, 0.5, 0.01))


@pytest.mark.parametrize("steps", [0, 1])
def test_many_shapes_without_steps_are_listed_drawn_and_selected(user, tmp_path, monkeypatch, steps):
    show(user, fitted(domes(300, steps=steps), tmp_path / "domes.npy", monkeypatch))
    shapes, replay = user.workspace.shapes.table, user.workspace.replay
    assert len(shapes.order) == 300
    assert "300 shapes" in user.workspace.summary.text()
    before = user.sees()
    QTest.keyClick(shapes, Qt.Key.Key_End)
    assert user.document.selected == 299
    user.wait(lambda: bool((user.sees() != before).any()))
    user.wait(lambda: bool(replay.plots) and replay.plots[2].isVisible() and replay.plots[0].isHidden())
    assert (replay.player.isEnabled(), replay.place.text()) == (False, "No steps")
    replay.go_to(0)
    assert user.document.step is None
    assert [each.title for each in user.workspace.exports()] == ["Distances"]
    user.document.set_result(user.document.request, None, "Cancelled")
    assert not shapes.order


def test_a_cancelled_search_keeps_its_shapes_marked_as_incomplete(user, stand_ins, tmp_path, monkeypatch):
    np.save(tmp_path / "domes.npy", domes(3, each=600).scene_points)
    user.open(tmp_path / "domes.npy")
    user.type_into(user.workspace.options.fields["count"], "1")
    user.choose(user.workspace.options.fields["shape"], "sphere")
    user.wait()
    with monkeypatch.context() as patch:
        patch.setattr(tasks, "fit", stand_ins.search_until_cancelled)
        user.type_into(user.workspace.options.fields["count"], "all")
        user.wait(lambda: "Going round" in user.window.status.activity.text())
        user.press("Esc")
    user.wait()
    found = user.document.result
    centres = sorted(tuple(fit.shape.center.round(1)) for fit in found)
    assert centres == [(0, 0, 0), (0, 3, 0), (3, 0, 0)]
    assert user.workspace.incomplete.isVisible()
    user.do("export_shapes", tmp_path / "shapes.json")
    user.wait()
    exported = json.loads((tmp_path / "shapes.json").read_text())["shapes"]
    assert [each["radius"] for each in exported] == [fit.shape.radius for fit in found]

    entry = StoredCloud.of(user.document)
    monkeypatch.setattr(fitting, "fit_many", lambda *_, **__: pytest.fail("it searched again"))
    again = entry.restore(entry.source(), Store(), silent)
    assert again.result.cancelled
    assert StoredCloud.of(again).fits == entry.fits
    assert (again.result.labels == found.labels).mean() > 0.98

    user.do("fit")
    user.wait()
    assert len(user.document.result) == 3
    assert user.workspace.incomplete.isHidden()
    user.document.set_result(user.document.request, found)
    assert not StoredCloud.of(user.document).cancelled, "a cancelled search replaced a finished one"


def test_a_search_cancelled_before_any_shape_is_not_run_again(cloud_file):
    request = FitRequest(FitOptions(count="all"), cancelled=True)
    with pytest.raises(InputError, match="cancelled before it found a shape"):
        tasks.fit(Source.of(cloud_file), request, Store(), silent)


def test_the_count_takes_all_from_the_keyboard_and_from_the_sliders_end(user, cloud_file):
    user.open(cloud_file)
    field, counts = user.workspace.options.fields["count"], []
    user.type_into(field, "ALL")
    assert (user.document.state.options.count, field.text.text()) == ("all", "all")
    assert field.slider.value() == field.slider.maximum()
    for key in (Qt.Key.Key_Left, Qt.Key.Key_Home, Qt.Key.Key_Right, Qt.Key.Key_Right, Qt.Key.Key_End):
        QTest.keyClick(field.slider, key)
        counts.append(user.document.state.options.count)
    assert counts == [5000, 1, 2, 3, "all"]
    user.type_into(field, "1,234")
    user.type_into(field, "many")
    assert "or all" in user.message
    assert user.document.state.options.count == 1234


@pytest.mark.parametrize(
    ("options", "version"),
    [({"count": 50, "shape": "auto"}, 1), ({"count": 51}, 2), ({"count": "all"}, 2), ({"shape": "torus"}, 2)],
)
def test_a_project_has_the_lowest_version_that_holds_it(tmp_path, options, version):
    project = Project(documents=(StoredCloud(), StoredCloud(options=StoredOptions(**options))))
    write_project(tmp_path / "a.spheroid", project)
    assert json.loads((tmp_path / "a.spheroid").read_text())["version"] == version
    assert read_project(tmp_path / "a.spheroid") == project


def test_version_2_opens_whole(tmp_path):
    (entry,) = read_project(shutil.copytree(SAMPLE.parent, tmp_path / "copy") / SAMPLE.name).documents
    document = entry.restore(entry.source(), Store(), silent)
    (ring,) = document.result
    assert document.state.options.count == "all"
    assert (ring.shape.major_radius, ring.shape.minor_radius) == pytest.approx((3, 1), abs=0.01)
    assert (document.result.labels == 0).mean() > 0.95
    assert StoredCloud.of(document).fits == entry.fits
    assert entry.model_copy(update={"options": StoredOptions(shape="auto")}).version == 2
