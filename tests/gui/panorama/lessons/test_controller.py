import math
import re

import numpy as np
import pytest
from PIL import Image
from PyQt6.QtCore import QPoint, Qt
from PyQt6.QtTest import QTest
from PyQt6.QtWidgets import QApplication

from spheroid.core.io.boxes import write_boxes
from spheroid.core.records.boxes import Box

TARGET = Box(175, 0, 40, 24, label="sofa")


@pytest.fixture
def student(user, panorama_file):
    """Before a sofa that lies across the seam, a box half on it, and a speck."""
    boxes = [TARGET, Box(-170, 0, 40, 24, label="guess"), Box(-172, 18, 1, 1, label="speck")]
    write_boxes(panorama_file.with_suffix(".json"), {panorama_file: boxes})
    user.open(panorama_file, panorama_file.with_suffix(".json"))
    user.press("Ctrl+G")
    return user


def readings(page):
    cells = re.findall(r"<tr>(.*?)</tr>", page.readings.text())
    return dict(re.sub("<.*?>", "", row.replace("</td>", "|")).split("|")[:2] for row in cells)


def place(user, lon, lat):
    lon, lat = math.radians(lon), math.radians(lat)
    toward = np.array([[math.cos(lat) * math.cos(lon), math.cos(lat) * math.sin(lon), math.sin(lat)]])
    x, y = user.workspace.views.projection.pixels(toward)[0]
    return QPoint(round(x), round(user.window.view.height() - y))


def counted_iou(first, second):
    """From a fine grid of directions near the equator, for upright boxes on it."""
    lon, lat = np.radians(np.meshgrid(np.linspace(100, 260, 1601), np.linspace(-40, 40, 801)))

    def inside(box):
        assert (box.lat, box.roll) == pytest.approx((0, 0), abs=0.3)
        turn, (across, up) = lon - np.radians(box.lon), np.tan(np.radians([box.fov_x, box.fov_y]) / 2)
        return (abs(np.sin(turn)) <= across * np.cos(turn)) & (abs(np.tan(lat)) <= up * np.cos(turn))

    a, b = inside(first), inside(second)
    return np.cos(lat)[a & b].sum() / np.cos(lat)[a | b].sum()


def check_numbers(user, tau=2, c=2):
    guess = user.document.state.boxes[1]
    shown = {name: float(value) for name, value in readings(user.workspace.lessons.page).items()}
    gap = abs(math.remainder(guess.lon - TARGET.lon, 360))
    kl = (math.radians(gap) / math.tan(math.radians(20))) ** 2 / 2
    assert shown["IoU"] == pytest.approx(counted_iou(guess, TARGET), abs=0.015)
    assert shown["KL"] == pytest.approx(kl, abs=0.002)
    assert shown["GLDL loss"] == pytest.approx(1 - 1 / (tau + math.sqrt(kl)), abs=0.001)
    assert shown["Similarity"] == pytest.approx(1 / (c + kl), abs=0.001)
    assert shown["Smooth L1"] == pytest.approx(gap - 0.5, abs=0.1)
    return shown


def is_shaded(user, lon):
    QApplication.processEvents()
    at = place(user, lon, -7) * user.window.view.devicePixelRatio()
    red, green, _ = user.sees()[at.y(), at.x()]
    return green > red + 50


def test_two_boxes_are_measured_while_one_is_dragged(student, tmp_path):
    user, lessons, view = student, student.workspace.lessons, student.window.view
    page = lessons.page
    user.click(page.tabs["Losses"])
    user.click(view, place(user, -160, 0))
    assert [box.label for box in lessons.pair] == ["sofa", "guess"]
    QTest.mouseClick(view, Qt.MouseButton.LeftButton, Qt.KeyboardModifier.ShiftModifier, place(user, 162, 0))
    assert [box.label for box in lessons.pair] == ["guess", "sofa"]
    assert [is_shaded(user, lon) for lon in (164, 182, -159)] == [False, True, False]

    seen, start = [check_numbers(user)], place(user, -160, 0)
    user.drag(view, start, place(user, -128, 0) - start, lambda: seen.append(check_numbers(user)))
    assert seen[-1]["IoU"] == 0
    assert (np.diff([each["GLDL loss"] for each in seen]) > 0).all()
    assert "apart" in page.remark.text()
    assert not is_shaded(user, 182)

    plot = lessons.chart.views[0].canvas
    places = [
        plot.mapFromScene(plot.getViewBox().mapViewToScene(QPoint(lon, 0).toPointF())) for lon in (205, 165)
    ]
    user.drag(plot.viewport(), places[0], places[1] - places[0])
    assert user.document.state.boxes[1].lon == pytest.approx(165, abs=2)
    user.type_into(page.gldl.fields["tau"], "1,5")
    user.type_into(page.gldl.fields["c"], "0.5")
    flat = check_numbers(user, tau=1.5, c=0.5)
    user.type_into(page.gldl.fields["tau"], "0")
    assert "from 1 to 5" in user.message
    user.choose(page.gldl.fields["form"], "3-D")
    assert float(readings(page)["KL"]) > flat["KL"]
    user.choose(page.sweep.fields["parameter"], "roll")
    assert lessons.chart.views[0].plot.x_range == (-90, 90)
    for _ in range(5):  # Four settings, and the whole drag in the plot.
        user.press("Ctrl+Z")
    assert check_numbers(user) == seen[-1]

    user.export(tmp_path / "losses.svg", "Losses")
    assert f"GLDL loss  {seen[-1]['GLDL loss']:.3f}" in (tmp_path / "losses.svg").read_text(encoding="utf-8")
    user.click(user.workspace.pages.buttons["Edit"])
    assert user.document.figures == ()


def test_the_gaussian_the_descent_and_the_anchors(student, tmp_path, monkeypatch):
    user, lessons, view = student, student.workspace.lessons, student.window.view
    page, boxes = lessons.page, user.document.state.boxes

    def titles():
        return [each.title.text() for each in lessons.chart.views]

    def mean():
        return [float(each.text.replace("−", "-")) for each in lessons.chart.views[3].plot.series[1:4]]

    assert mean() == pytest.approx([math.cos(math.radians(175)), math.sin(math.radians(175)), 0], abs=1e-3)
    QTest.keyClick(page.gaussian_player.slider, Qt.Key.Key_Home)
    assert (titles()[3], mean()) == ("Σ = Λ", [0, 0, 1])
    user.click(page.stages[1])
    user.wait(lambda: not page.gaussian_player.is_playing)
    assert (titles()[3], mean()) == ("Σ = R Λ Rᵀ", [0, 0, 1])
    QTest.keyClick(page.gaussian_player.slider, Qt.Key.Key_End)

    user.click(page.tabs["Descent"])
    user.wait()
    assert page.descent_player.is_playing
    start = place(user, -160, 0)
    user.click(view, start)
    QTest.mouseClick(view, Qt.MouseButton.LeftButton, Qt.KeyboardModifier.ShiftModifier, place(user, 162, 0))
    page.descent_player.play()
    playing = []
    user.drag(
        view, start, place(user, -128, 0) - start, lambda: playing.append(page.descent_player.is_playing)
    )
    assert not playing[-1], "its frames would hold up the drag"
    assert titles()[:3] == ["Smooth L1", "IoU loss", "GLDL"], "the last descent is no longer true"
    user.wait()
    QTest.keyClick(page.descent_player.slider, Qt.Key.Key_End)
    smooth_l1, iou, gldl = (float(title.split()[-1]) for title in titles()[:3])
    assert iou == 0
    assert min(smooth_l1, gldl) > 0.95
    assert user.document.state.boxes[0] == boxes[0]
    with monkeypatch.context() as patch:
        patch.setattr("spheroid.gui.panorama.lessons.document.descent.STEPS", 4)  # A short film, for speed.
        user.export(tmp_path / "descent.gif", "Descent, animated", size=(420, 100))
    with Image.open(tmp_path / "descent.gif") as film:
        first = np.asarray(film.convert("RGB"), dtype=int)
        film.seek(film.n_frames - 1)
        assert film.n_frames == 5
        assert abs(np.asarray(film.convert("RGB")) - first).max() > 100

    user.click(page.tabs["Anchors"])
    user.document.select(2)
    assert readings(page)["IoU-ATSS"] == "0 anchors"
    assert titles()[2] == "GLDL-ATSS: " + readings(page)["GLDL-ATSS"].split()[0] != "GLDL-ATSS: 0"
    user.wait()
    _, _, by_iou, by_gldl, strict = lessons.chart.views[3].plot.series
    assert strict.y[0] == 0
    assert by_iou.y[0] < 1 < by_gldl.y[0]
    assert not user.message
    user.do("view_flat")
    QApplication.processEvents()
    assert user.workspace.views.flat.height() > 0.4 * user.workspace.strip.height(), "the charts squeeze it"


def test_a_lesson_starts_from_a_prediction_and_not_from_an_unrelated_label(user, panorama_file):
    boxes = (Box(0, 0, 40, 24, label="sofa"), Box(100, 30, 10, 10, label="lamp"))
    write_boxes(panorama_file.with_suffix(".json"), {panorama_file: boxes})
    user.open(panorama_file, panorama_file.with_suffix(".json"))
    user.press("Ctrl+G")
    lessons = user.workspace.lessons
    user.click(lessons.page.tabs["Losses"])
    assert [box.label for box in lessons.pair] == ["prediction", "sofa"]
    assert 0.1 < float(readings(lessons.page)["IoU"]) < 0.7
    user.click(lessons.page.tabs["Descent"])
    user.wait()
    assert (len(user.document.state.boxes), readings(lessons.page)["IoU loss"]) == (3, "ends at IoU 0.00")
    assert readings(lessons.page)["GLDL"].startswith("IoU 0.9 from")
    user.click(user.workspace.pages.buttons["Edit"])
    assert (user.document.state.boxes, user.document.has_unsaved_work) == (boxes, False)
