"""Picking, editing, tuning and measuring shapes in the window, and what projects and exports keep of it."""

import json
import shutil
from base64 import b64encode
from html import escape
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PyQt6.QtCore import QPoint, Qt
from PyQt6.QtTest import QTest
from PyQt6.QtWidgets import QApplication

from spheroid.core import fitting
from spheroid.core.errors import InputError
from spheroid.core.fitting import FitOptions
from spheroid.core.fitting.synthetic import sample_surface
from spheroid.core.progress import silent
from spheroid.core.records.shapes import Cylinder, Plane, Sphere
from spheroid.gui.cloud import cached, folders, shape_tasks, tasks
from spheroid.gui.cloud.document import FitRequest
from spheroid.gui.cloud.document.segments import pack, unpack
from spheroid.gui.cloud.stored import StoredCloud
from spheroid.gui.jobs.store import Store
from spheroid.gui.model.document import Source
from spheroid.gui.shell.projects.file import read_project

SAMPLE = Path(__file__).with_name("version-2") / "edited.spheroid"
X, Y, Z = np.eye(3)
ORIGIN = np.array([612_345.0, 5_432_100.0, 250.0])
CONTROL = Qt.KeyboardModifier.ControlModifier
PARTS = {
    "floor": (Plane(ORIGIN, Z, np.array([X, Y]), np.array([6.0, 4])), 1500),
    "pipe": (Cylinder(ORIGIN + 1.2 * Y + Z, X, 0.4, 4.0), 900),
    "ball": (Sphere(ORIGIN - 1.5 * X - Y + Z, 0.6), 500),
    "bead": (Sphere(ORIGIN + 1.5 * X - Y + Z, 0.3), 300),
}
TOPS = {"pipe": (0, 1.2, 1.4), "ball": (-1.5, -1, 1.6), "bead": (1.5, -1, 1.3), "floor": (0, -0.3, 0)}
TITLES = ["Plane 1", "Cylinder 2", "Sphere 3", "Sphere 4"]


@pytest.fixture
def scan(tmp_path):
    rng = np.random.default_rng(0)
    points = np.vstack([sample_surface(shape, count, rng) for shape, count in PARTS.values()])
    np.save(tmp_path / "yard.npy", points + rng.normal(0, 0.004, points.shape))
    return tmp_path / "yard.npy"


@pytest.fixture
def yard(user, scan):
    """The user, looking down on the opened scan."""
    user.open(scan)
    user.press("Z")
    return user


def pixel(user, name, by=(0, 0, 0)):
    view, point = user.window.view, ORIGIN + TOPS[name] + by
    user.sees()
    ((x, y),) = view.scene.camera(view.extent).project(view.scene.transform.apply(point[None]), view.extent)
    return QPoint(round(x), view.height() - round(y))


def click(user, name, modifier=Qt.KeyboardModifier.NoModifier, button=Qt.MouseButton.LeftButton):
    """On the drawn point that is nearest to the top of a part."""
    points = user.document.sample.points - ORIGIN - TOPS[name]
    at = pixel(user, name, points[np.linalg.norm(points, axis=1).argmin()])
    QTest.mouseClick(user.window.view, button, modifier, at)
    user.wait()


def titles(user):
    user.wait()
    return [each.title for each in user.document.listed]


def naming(text):
    def answer(dialog):
        dialog.setTextValue(text)
        dialog.accept()

    return answer


def test_shapes_are_deleted_clicked_lassoed_refitted_and_merged_and_each_step_undone(yard):
    document, view, steps = yard.document, yard.window.view, []

    def step(*expected):
        assert titles(yard) == list(expected)
        steps.append((document.listed, document.result.labels))

    step(*TITLES)
    assert (document.state.options, document.has_unsaved_work) == (FitOptions("auto", "all"), False)
    yard.press("Ctrl+A")
    yard.press("Del")
    step()
    click(yard, "pipe")
    step("Cylinder 1")
    assert document.fit.shape.radius == pytest.approx(0.4, abs=0.001)
    yard.press("A")
    first, *rest = (
        pixel(yard, "bead", (x, y, -0.3)) for x, y in 0.6 * np.array([(1, 1), (-1, 1), (-1, -1), (1, -1)])
    )
    QTest.mousePress(view, Qt.MouseButton.LeftButton, pos=first)
    for place in rest:
        QTest.mouseMove(view, place)
    QTest.mouseRelease(view, Qt.MouseButton.LeftButton, pos=rest[-1])
    step("Cylinder 1", "Sphere 2")
    yard.press("1")
    step("Cylinder 1", "Ellipsoid 2")
    assert document.fit.shape.semi_axes == pytest.approx([0.3] * 3, abs=0.002)
    click(yard, "ball", CONTROL)
    step("Cylinder 1", "Ellipsoid 2", "Sphere 3")
    assert document.selection == (1, 2)
    assert document.result.point_counts == pytest.approx([900, 300, 500], rel=0.02)
    yard.press("J")
    yard.wait()
    assert [each.number for each in document.listed] == [1, 2]
    assert document.result.point_counts == pytest.approx([900, 800], rel=0.02)
    assert not document.listed[1].fit.reliable, "two balls pass for one shape"

    for listed, labels in reversed(steps):
        yard.press("Ctrl+Z")
        assert not any(job.title for job in yard.window.worker.jobs)
        assert document.listed == listed
        assert np.array_equal(document.result.labels, labels)
    assert not document.has_unsaved_work


def test_kept_shapes_survive_searches_and_the_table_sorts_and_filters(yard):
    document, shapes = yard.document, yard.workspace.shapes
    click(yard, "ball", button=Qt.MouseButton.RightButton)
    menu = QApplication.activePopupWidget()
    yard.click(menu, menu.actionGeometry(yard.window.commands["keep_shapes"]).center())
    click(yard, "bead")
    yard.press("V")
    ball = document.listed[2]
    assert (ball.is_kept, document.listed[3].is_hidden) == (True, True)

    def rows():
        return [document.listed[shapes.indices[item]].title for item in shapes.table.order]

    header = shapes.table.header
    yard.click(header.viewport(), QPoint(header.sectionViewportPosition(2) + 20, 8))
    assert rows() == ["Plane 1", "Sphere 4", "Cylinder 2", "Sphere 3"]
    yard.press("Ctrl+F")
    QTest.keyClicks(shapes.filter, "sph KEPT")
    assert rows() == ["Sphere 3"]
    shapes.filter.clear()

    yard.press("Ctrl+R")
    assert titles(yard) == ["Sphere 3", "Plane 1", "Cylinder 2", "Sphere 4"]
    fields = yard.workspace.options.fields
    yard.choose(fields["shape"], "sphere")
    yard.type_into(fields["count"], "1")
    assert titles(yard) == ["Sphere 3", "Sphere 1"]
    assert document.listed[0] == ball
    assert document.result[1].shape.radius == pytest.approx(0.3, abs=0.002), "the kept ball was found again"
    assert document.result.point_counts == pytest.approx([500, 300], rel=0.02)


def test_a_slider_moves_every_shape_with_no_search(yard, monkeypatch):
    document, seen = yard.document, []
    click(yard, "pipe")
    yard.press("K")
    before = document.result
    monkeypatch.setattr(tasks, "fit", None)
    document.subscribe(lambda: seen.append((document.needs_fit, [fit.sigma for fit in document.result])))
    yard.slide(yard.workspace.options.fields["noise"], -20, yard.wait)
    yard.wait()
    noise = document.state.options.noise
    assert len({sigmas[3] for is_preview, sigmas in seen if is_preview}) > 3
    assert seen[-1] == (False, pytest.approx([noise] * 4))
    assert (document.result.point_counts < 0.9 * before.point_counts).all()
    assert document.result[1].shape.radius == pytest.approx(0.4, abs=0.003)
    assert (document.selection, document.listed[1].is_kept) == ((1,), True)
    yard.press("Ctrl+Z")
    assert document.result is before

    bases, store, request = before.segments, Store(), FitRequest(FitOptions(noise=0.002))
    for count in (2, 3):
        tuned = shape_tasks.tune(
            document.source, request, bases[:count], bases[count:], store, silent, is_preview=False
        )
        assert len(tuned) == count


def test_measurements_names_and_units_reach_the_report_the_exports_and_the_project(
    yard, tmp_path, monkeypatch
):
    document, panel, name = yard.document, yard.workspace.measurements, "<b>Ball</b> & co"
    click(yard, "floor")
    yard.press("Del")
    click(yard, "ball")
    yard.press("F2", naming(name))
    yard.choose(panel.unit, "mm")
    rows = {title.text(): (value.text(), error.text(), pin) for title, value, error, pin in panel.rows.rows}
    assert float(rows["Volume"][0]) == pytest.approx(4 / 3 * np.pi * 0.6**3, rel=0.003)
    assert rows["Volume"][1].endswith("mm³")
    yard.click(rows["Sphericity"][2])
    click(yard, "bead", CONTROL)
    yard.press("M")
    yard.press("Esc")
    (distance,) = document.dimensions
    assert (distance.name, distance.value) == ("distance", pytest.approx(3, abs=4 * distance.error))

    yard.press("Ctrl+P", tmp_path / "report.html")
    yard.press("Ctrl+S", tmp_path / "yard.spheroid")
    yard.wait()
    page = (tmp_path / "report.html").read_text()
    assert all(text in page for text in (escape(name), distance.row("mm")[2], "data:image/png", "Sphere 4"))
    assert name not in page
    assert "Plane 1" not in page
    yard.do("export_points", tmp_path / "points.laz")
    yard.wait()
    laspy = pytest.importorskip("laspy")
    assert np.bincount(laspy.read(tmp_path / "points.laz")["number"]) == pytest.approx(
        [1500, 0, 900, 500, 300], rel=0.02
    )

    monkeypatch.setattr(fitting, "fit_many", None)
    (entry,) = read_project(tmp_path / "yard.spheroid").documents
    again = entry.restore(entry.source(), Store(), silent)
    assert (entry.version, again.unit, again.needs_fit) == (2, "mm", False)
    assert again.state.measurements == document.state.measurements
    assert [(each.title, each.is_kept) for each in again.listed] == [
        ("Cylinder 2", False),
        (name, True),
        ("Sphere 4", True),
    ]
    assert np.array_equal(again.result.labels, document.result.labels)
    assert [each.text() for each in again.dimensions] == [distance.text()]

    table = yard.workspace.kept.table
    yard.click(table.viewport(), QPoint(20, 34))
    assert document.selection == (1, 2)
    yard.press("Del")
    assert ([each.name for each in document.state.measurements], len(document.listed)) == (["sphericity"], 3)
    click(yard, "ball")
    yard.press("Del")
    assert not document.state.measurements


def test_an_edited_project_opens_whole_and_a_damaged_or_outdated_one_is_refused(tmp_path):
    folder = shutil.copytree(SAMPLE.parent, tmp_path / "copy")
    (entry,) = read_project(folder / SAMPLE.name).documents
    document = entry.restore(entry.source(), Store(), silent)
    (ring,) = document.listed
    assert (ring.title, ring.number, ring.is_kept, document.unit) == ("Ring", 1, True, "cm")
    assert [each.value for each in document.dimensions] == pytest.approx([2], abs=0.02)
    assert StoredCloud.of(document).shapes == entry.shapes

    beyond = b64encode(pack(np.array([10**6]), np.ones(1))).decode()
    for damage in ({"points": "AAAA"}, {"count": 5}, {"count": 10**12}, {"count": 1, "points": beyond}):
        damaged = entry.model_copy(update={"shapes": (entry.shapes[0].model_copy(update=damage),)})
        with pytest.raises(InputError, match="saved shapes cannot be restored"):
            damaged.restore(entry.source(), Store(), silent)
    with pytest.raises(InputError, match="edited shapes no longer match"):
        entry.model_copy(update={"checksum": 1}).restore(entry.source(), Store(), silent)
    with pytest.raises(ValueError, match="number of its own"):
        StoredCloud.model_validate(json.loads(entry.model_dump_json()) | {"shapes": []})


@given(st.sets(st.integers(0, 2**31 - 1)), st.floats(0.5, 1))
def test_packed_points_come_back(rows, probability):
    found, values = unpack(pack(np.array(sorted(rows), int), np.full(len(rows), probability)), len(rows))
    assert found.tolist() == sorted(rows)
    assert values == pytest.approx(probability, abs=0.002)


def test_a_search_shows_its_shapes_as_it_goes(scan, monkeypatch):
    store, shown, request = Store(), [], FitRequest(FitOptions("auto", "all"))
    store.publish = shown.append
    monkeypatch.setattr(cached, "_FIRST_PARTIAL_SECONDS", 0)
    document = tasks.open_cloud(Source.of(scan), store, silent)
    document.state = type(document.state)(request.options)
    tasks.fit(document.source, request, store, silent)
    document.set_partial_result(request, shown[0])
    assert document.needs_search
    assert document.listed[0].title == "Plane 1"
    assert document.result.surfaces is not None
    assert StoredCloud.of(document).fits is None


def test_a_folder_of_scans_opens_past_a_bad_file_and_labels_are_no_scans(user, cloud_file, panorama_file):
    folder = cloud_file.parent / "scans"
    (folder / "more").mkdir(parents=True)
    for name in ("a.xyz", "more/c.xyz"):
        shutil.copy(cloud_file, folder / name)
    (folder / "b.ply").write_text("ply\nnonsense")
    user.open(folder)
    assert [(each.name, len(each.listed)) for each in user.window.manager.documents()] == [
        ("a.xyz", 1),
        ("c.xyz", 1),
    ]
    assert "b.ply" in user.message
    (folder / "b.ply").unlink()
    shutil.copy(panorama_file, folder)
    assert not folders.is_scan_folder(folder)
