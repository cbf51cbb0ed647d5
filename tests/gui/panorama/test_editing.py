"""Editing boxes in the window, with the mouse and with the keyboard."""

import os
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image
from PyQt6.QtCore import QPoint, Qt
from PyQt6.QtTest import QTest

from spheroid.core.io.boxes import write_boxes
from spheroid.core.records.boxes import Box
from spheroid.gui.model.camera import Camera
from spheroid.gui.panorama.document import geometry

CHAIR, LAMP = Box(20, 10, 30, 20, label="chair"), Box(-25, -15, 16, 16, label="lamp", score=0.8)
LEFT, KEYS = Qt.MouseButton.LeftButton, Qt.KeyboardModifier
RED, BLUE, GREEN, PINK = (255, 0, 0), (0, 0, 255), (0, 255, 0), (255, 0, 255)


def drag(widget, start, end, held=KEYS.NoModifier, *, releases=True):
    QTest.mousePress(widget, LEFT, held, start)
    for step in range(1, 5):
        QTest.mouseMove(widget, start + (end - start) * step / 4)
    if releases:
        QTest.mouseRelease(widget, LEFT, held, end)


def pixel(widget, projection, toward):
    x, y = projection.pixels(toward)
    return QPoint(round(x), round(widget.height() - y))


def settle(user):
    user.wait(lambda: user.workspace.views.flight.state() == user.workspace.views.flight.State.Stopped)


@pytest.fixture
def marked_file(tmp_path):
    """A spot at two opposite corners of a box across the seam, and of one on the north pole."""
    lon, lat = np.radians(np.meshgrid(np.arange(1440) / 4 - 179.875, 89.875 - np.arange(720) / 4))
    rays = np.stack([np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)], axis=-1)
    x, y = np.tan(np.radians([20, 12]))
    corners = {RED: (-1, x, y), BLUE: (-1, -x, -y), GREEN: (-y, -x, 1), PINK: (y, x, 1)}
    image = np.full((720, 1440, 3), 90, dtype=np.uint8)
    for colour, corner in corners.items():
        image[rays @ corner > np.linalg.norm(corner) * np.cos(np.radians(1.8))] = colour
    Image.fromarray(image).save(tmp_path / "marked.png")
    return tmp_path / "marked.png"


def test_boxes_drawn_across_the_seam_and_on_a_pole_have_the_right_numbers(user, marked_file):
    """The mouse goes where the spots show on screen, so drawing and picking have to agree."""
    user.open(marked_file)
    view, flat = user.window.view, user.workspace.views.flat
    assert view.devicePixelRatioF() == float(os.environ.get("QT_SCALE_FACTOR", "1"))

    def spot(widget, colour):
        picture = user.sees(None if widget is view else widget)
        rows, columns = np.nonzero(np.abs(picture - colour).max(axis=2) < 70)
        ratio = widget.devicePixelRatioF()
        return QPoint(round((columns.mean() + 0.5) / ratio), round((rows.mean() + 0.5) / ratio))

    def draw(widget, start, end):
        drag(widget, start, end, KEYS.ControlModifier)
        (box,) = user.document.state.boxes
        settle(user)
        user.press("Ctrl+Z")
        assert not user.document.state.boxes
        return box

    def assert_on_seam(box, within):
        assert (abs(box.lon), *box.angles[1:]) == pytest.approx((180, 0, 40, 24, 0), abs=within)

    for key in "GI":
        user.press(key)
        user.document.set_camera(Camera(172, -6))
        red, blue = spot(view, RED), spot(view, BLUE)
        assert red.x() < blue.x(), "the view is mirrored"
        assert red.y() < blue.y()
        # The mouse is rounded to a whole pixel at each corner, which shows on a small screen.
        within = max(0.5, 1.3 / user.workspace.views.projection.pixels_per_degree)
        assert_on_seam(draw(view, red, blue), within)
        user.document.set_camera(Camera(0, 90))
        box = draw(view, spot(view, GREEN), spot(view, PINK))
        assert box.angles[1:4] == pytest.approx((90, 40, 24), abs=within)
        assert geometry.pairwise_iou([box], [Box(0, 90, 40, 24)]) > 0.96

    user.press("F")
    user.wait(lambda: not view.isVisible() and flat.height() > 250)
    degree = flat.projection.pixels_per_degree
    assert_on_seam(draw(flat, spot(flat, RED), spot(flat, BLUE) + QPoint(round(360 * degree), 0)), 1.2)
    middle = QPoint(flat.width() // 2, flat.height() // 2)
    box = draw(
        flat,
        middle - QPoint(round(140 * degree), round(86 * degree)),
        middle + QPoint(round(140 * degree), -round(70 * degree)),
    )
    assert box.angles[1:4] == pytest.approx((90, 40, 40), abs=1.5)
    drag(flat, middle, middle - QPoint(round(150 * degree), 0))  # The seam scrolls into the picture.
    assert_on_seam(draw(flat, spot(flat, BLUE), spot(flat, RED)), 1.2)
    assert not user.document.has_unsaved_work


def test_and_so_they_have_at_a_display_scale_of_one_and_a_half(display):
    test = f"{__file__}::{test_boxes_drawn_across_the_seam_and_on_a_pole_have_the_right_numbers.__name__}"
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", test]
    run = subprocess.run(command, env=os.environ | {"QT_SCALE_FACTOR": "1.5"}, capture_output=True, text=True)
    assert "1 passed" in run.stdout, run.stdout + run.stderr


@pytest.fixture
def workspace(user, panorama_file, tmp_path):
    write_boxes(tmp_path / "boxes.json", {panorama_file: [CHAIR, LAMP]})
    user.open(tmp_path / "boxes.json", panorama_file)
    assert user.document.state.boxes == (CHAIR, LAMP)
    user.workspace.history.stack.clear()
    user.document.set_camera(Camera())
    return user.workspace


def test_handles_move_resize_and_roll_in_every_view_with_one_undo_step_each(user, workspace):
    from spheroid.gui.panorama.document.handles import ROLL, Handles

    document, stack = user.document, workspace.history.stack
    for key, widget in (
        ("G", user.window.view),
        ("I", user.window.view),
        ("F", workspace.views.flat),
        ("G", workspace.views.close_up),
    ):
        user.press(key)
        user.wait(widget.isVisible)
        document.select(*[0] * (widget is workspace.views.close_up))
        projection = getattr(widget, "projection", None) or workspace.views.projection
        centre = pixel(widget, projection, geometry.direction(20, 10))
        user.click(widget, centre)
        assert document.state.selected_boxes == (CHAIR,)
        points = Handles.of(CHAIR, projection).points
        for text, start, end, expected in (
            ("Move Box", geometry.direction(20, 10), geometry.direction(12, 4), (12, 4, 30, 20, 0)),
            ("Resize Box", points[0, 1], geometry.direction(20, 24), (20, 12, 30, 24, 0)),
            (
                "Roll Box",
                points[ROLL],
                geometry.gaussian_points([CHAIR], np.array([[-1.0, 0]]))[0, 0],
                (20, 10, 30, 20, 90),
            ),
        ):
            drag(widget, pixel(widget, projection, start), pixel(widget, projection, end))
            assert document.state.selected_boxes[0].angles == pytest.approx(
                expected, abs=2 if "Roll" in text else 0.7
            )
            assert (stack.index(), stack.undoText()) == (1, text)
            user.press("Ctrl+Z")
            assert document.state.boxes == (CHAIR, LAMP)

    view, at = (
        user.window.view,
        pixel(user.window.view, workspace.views.projection, geometry.direction(20, 10)),
    )
    drag(view, at, at + QPoint(30, 0), releases=False)
    assert document.state.boxes != (CHAIR, LAMP)
    user.press("Esc")
    QTest.mouseRelease(view, LEFT, pos=at + QPoint(30, 0))
    assert (document.state.boxes, stack.index()) == ((CHAIR, LAMP), 0)

    at = pixel(view, workspace.views.projection, geometry.direction(LAMP.lon, LAMP.lat))
    assert np.ptp(user.sees()[at.y(), at.x()]) > 15, "the grey panorama is not tinted there"
    drag(view, at, at + QPoint(40, 0))
    assert document.camera.azimuth < -5, "a drag on a box that is not selected looks around"
    assert not document.has_unsaved_work


def test_several_boxes_are_selected_moved_relabelled_and_deleted(user, workspace):
    document, view = user.document, user.window.view

    def at(lon, lat):
        return pixel(view, workspace.views.projection, geometry.direction(lon, lat))

    user.click(view, at(-25, -15))
    QTest.mouseClick(view, LEFT, KEYS.ShiftModifier, at(20, 10))
    assert document.state.selected_boxes == (LAMP, CHAIR)
    user.click(view, QPoint(3, 3))
    assert not document.state.selection
    drag(view, at(-40, -30), at(40, 30), KEYS.ShiftModifier)
    assert len(document.state.selection) == 2
    drag(view, at(20, 10), at(30, 10))
    assert [box.lon for box in document.state.boxes] == pytest.approx([30, -15], abs=0.6)
    user.press("Ctrl+D")
    user.press("F2")
    user.type_into(workspace.editing.form.fields["label"], "<b>$x|y$</b> dif")
    assert [box.label for box in document.state.boxes] == ["chair", "lamp", *["<b>$x|y$</b> dif"] * 2]
    user.press("1")
    assert {box.label for box in document.state.selected_boxes} == {"chair"}
    user.press("Ctrl+C")
    copies = document.state.selected_boxes
    user.press("Ctrl+A")
    user.press("Del")
    assert not document.state.boxes
    user.press("Ctrl+V")
    assert document.state.boxes == copies
    for _ in range(6):
        user.press("Ctrl+Z")
    assert document.state.boxes == (CHAIR, LAMP)


def test_the_keyboard_the_form_and_the_table_edit_too(user, workspace):
    document, fields, table = user.document, workspace.editing.form.fields, workspace.box_list.table
    user.press("N")
    settle(user)
    assert document.state.selected_boxes == (LAMP,), "the table begins at the left"
    assert (document.camera.azimuth, document.camera.elevation) == (LAMP.lon, LAMP.lat)
    user.press("K")
    assert document.state.selected_boxes[0].score is None
    for keys, changed in (
        ("Alt+Right", 0),
        ("Alt+Up", 1),
        ("Alt+Shift+Right", 2),
        ("Alt+Shift+Up", 3),
        ("[", 4),
    ):
        before = document.state.selected_boxes[0].angles
        user.press(keys)
        assert (
            np.sign(np.subtract(document.state.selected_boxes[0].angles, before)).tolist()
            == np.eye(5)[changed].tolist()
        )

    steps, values = workspace.history.stack.count(), []
    user.slide(fields["roll"], 12, lambda: values.append(document.state.selected_boxes[0].roll))
    assert (np.diff(values) > 0).all()
    assert workspace.history.stack.count() == steps + 1
    user.type_into(fields["lon"], "190,5")
    user.type_into(fields["fov_x"], "180")
    assert "below 180" in user.message
    settle(user)
    assert document.camera.azimuth == document.state.selected_boxes[0].lon == -169.5

    user.click(table.header.viewport(), QPoint(20, 8))
    assert [document.state.boxes[index].label for index in table.order] == ["chair", "lamp"]
    user.click(table.viewport(), QPoint(40, 8))
    settle(user)
    assert (document.state.selected_boxes, document.camera.azimuth) == ((CHAIR,), CHAIR.lon)

    def rename(dialog):
        QTest.keyClicks(dialog.text, "seat")
        dialog.accept()

    user.click(workspace.editing.classes.viewport(), QPoint(40, 8))
    colour = document.colour_of("chair")
    user.do("rename_class", rename)
    user.press("Ctrl+B")
    assert [box.label for box in document.state.boxes] == ["seat", "lamp", "seat"]
    assert document.colour_of("seat") == colour

    user.press("F2")
    QTest.keyClicks(fields["label"].text, "L")
    for key in (Qt.Key.Key_Down, Qt.Key.Key_Return):
        QTest.keyClick(fields["label"].text.completer().popup(), key)
    assert document.state.selected_boxes[0].label == "lamp"


def test_the_table_keeps_labels_whole_and_sorts_by_columns_that_have_no_room(user, workspace):
    table, docks = workspace.box_list.table, user.window.docks

    def shown():
        assert table.horizontalScrollBar().maximum() == 0
        return [index for index in range(7) if not table.isColumnHidden(index)]

    user.document.select(0)
    user.type_into(workspace.editing.form.fields["label"], "baseball glove")
    assert table.columnWidth(0) >= table.sizeHintForColumn(0)
    assert shown() == [0, 1]
    assert table.order == [1, 0]
    user.type_into(workspace.editing.form.fields["fov_y"], "5")
    next(action for action in table.header.actions() if "Height" in action.text()).trigger()
    assert table.order == [0, 1]
    user.window.resizeDocks([docks.left], [500], Qt.Orientation.Horizontal)
    user.wait(lambda: table.width() > 450)
    assert shown() == list(range(7))


def test_the_example_has_a_thing_in_each_box_and_nothing_to_save(user):
    from spheroid.resources.lake_scenery import LIGHTS, landscape

    user.press("Ctrl+1")
    user.wait()
    image, boxes = user.document.image, user.document.state.boxes
    background = landscape(image.shape[1], LIGHTS["dawn"], np.random.default_rng(5))
    rows, columns = np.nonzero(np.abs(image - background).max(axis=2) > 40)
    lon, lat = (columns + 0.5) / image.shape[1] * 360 - 180, 90 - (rows + 0.5) / image.shape[0] * 180
    owners = [geometry.box_at(boxes, toward) for toward in geometry.direction(lon[::300], lat[::300])]
    assert set(owners) >= set(range(len(boxes)))
    assert owners.count(None) < 0.02 * len(owners)
    assert not user.document.has_unsaved_work


def test_a_key_in_the_middle_of_a_drag_harms_no_other_box_and_moving_keeps_sizes(
    user, panorama_file, tmp_path
):
    speck, wall = Box(60, 0, 0.05, 0.123), Box(-150, 0, 179.5, 3)
    write_boxes(tmp_path / "boxes.json", {panorama_file: [CHAIR, speck, wall]})
    user.open(tmp_path / "boxes.json")
    user.press("F")
    document, flat = user.document, user.workspace.views.flat
    user.wait(lambda: flat.height() > 250)
    document.select(0)
    start = pixel(flat, flat.projection, geometry.direction(100, 40))
    drag(flat, start, start + QPoint(30, 30), KEYS.ControlModifier, releases=False)
    user.do("undo")
    QTest.mouseMove(flat, start + QPoint(40, 40))
    QTest.mouseRelease(flat, LEFT)
    assert document.state.boxes == (CHAIR, speck, wall)

    user.press("Ctrl+A")
    user.do("move_right")
    start = pixel(flat, flat.projection, geometry.direction(20, 10))
    drag(flat, start, start + QPoint(20, 0))
    assert document.state.boxes[0].lon > 25
    assert [box.angles[2:4] for box in document.state.boxes] == [(30, 20), (0.05, 0.123), (179.5, 3)]
