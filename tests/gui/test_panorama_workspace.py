from dataclasses import replace
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest
from PyQt6.QtCore import QPoint, QPointF, Qt
from PyQt6.QtTest import QTest

from spheroid.core import detection
from spheroid.core.detection import DetectOptions
from spheroid.core.io.box_formats import read_dataset, write_dataset
from spheroid.core.io.boxes import read_boxes, write_boxes
from spheroid.core.progress import silent
from spheroid.core.records.boxes import Box, Dataset
from spheroid.gui.documents import geometry
from spheroid.gui.documents.base import Source
from spheroid.gui.jobs import panorama_tasks
from spheroid.gui.jobs.store import Store

CHAIR, LAMP = Box(20, 10, 30, 20, label="chair"), Box(-25, -15, 16, 16, label="lamp", score=0.8)


@pytest.fixture
def boxes_file(tmp_path, panorama_file):
    path = tmp_path / "boxes.json"
    write_boxes(path, {tmp_path / "other.png": [LAMP], panorama_file: [CHAIR, LAMP]})
    return path


@pytest.fixture
def fields(user, boxes_file, panorama_file):
    user.open(boxes_file, panorama_file)
    assert user.document.state.boxes == (CHAIR, LAMP)
    user.workspace.history.stack.clear()
    return user.workspace.box_form.fields


def on_flat(user, lon, lat):
    area = user.workspace.flat.image_rect
    return (area.center() + QPointF(lon, -lat) * area.width() / 360).toPoint()


def test_each_slider_moves_the_box_live_in_one_undo_step(user, fields):
    for steps, name in enumerate(("lon", "lat", "fov_x", "fov_y", "roll"), 1):
        values, before = [getattr(user.document.state.box, name)], user.sees()
        user.slide(fields[name], 12, lambda: values.append(getattr(user.document.state.box, name)))  # noqa: B023
        assert (np.diff(values) > 0).all()
        assert (user.sees() != before).any()
        assert user.workspace.history.stack.count() == steps
    for _ in range(5):
        user.press("Ctrl+Z")
    assert user.document.state.boxes == (CHAIR, LAMP)
    assert not user.document.has_unsaved_work
    user.press("Ctrl+Shift+Z")
    assert user.document.state.box.lon > CHAIR.lon


def test_typed_angles_wrap_or_are_refused(user, fields):
    user.type_into(fields["lon"], "190,5")
    user.type_into(fields["fov_x"], "180")
    assert "below 180" in user.message
    user.type_into(fields["label"], "<b>$x|y$</b>")
    assert user.document.state.box == Box(-169.5, 10, 30, 20, label="<b>$x|y$</b>")
    assert user.workspace.boxes.topLevelItem(0).text(0) == "<b>$x|y$</b>"
    assert user.document.camera.azimuth == -169.5, "the globe did not turn to follow the box"


def test_a_click_on_the_globe_picks_the_box_that_is_drawn_there(user, fields):
    view = user.window.view
    x, y = view.scene.camera(view.extent).project(geometry.centres([LAMP]), view.extent)[0]
    spot = QPoint(round(x), round(view.height() - y))
    assert np.ptp(user.sees()[spot.y(), spot.x()]) > 20, "the grey panorama is not tinted there"
    user.click(view, spot)
    assert user.document.state.box == LAMP
    user.click(view, QPoint(3, 3))
    assert user.document.state.box is None
    assert not user.document.has_unsaved_work


def test_boxes_are_added_moved_over_the_seam_and_deleted_on_the_flat_image(user, fields):
    flat = user.workspace.flat
    empty = user.sees(flat)
    user.click(flat, on_flat(user, 150, 0))
    QTest.mouseDClick(flat, Qt.MouseButton.LeftButton, pos=on_flat(user, 150, 0))
    QTest.mouseRelease(flat, Qt.MouseButton.LeftButton, pos=on_flat(user, 150, 0))
    user.drag(flat, on_flat(user, 150, 0), on_flat(user, 184, 20) - on_flat(user, 150, 0))
    assert user.document.state.box.angles == pytest.approx((-176, 20, 20, 20, 0), abs=1.5)
    changed = (user.sees(flat) != empty).any(axis=2)[on_flat(user, 0, 20).y()]
    assert changed[: on_flat(user, -160, 0).x()].any()
    assert changed[on_flat(user, 170, 0).x() :].any()
    assert not changed[on_flat(user, 60, 0).x() : on_flat(user, 160, 0).x()].any()
    user.press("Del")
    assert user.document.state.boxes == (CHAIR, LAMP)
    stack = user.workspace.history.stack
    assert [stack.text(step) for step in range(stack.count())] == ["Add Box", "Move Box", "Delete Box"]


def test_detect_keeps_the_users_boxes_and_undoes(user, fields, stand_ins, monkeypatch):
    found = Box(100, 0, 10, 10, label="cup", score=0.95)
    monkeypatch.setattr(panorama_tasks, "detect", partial(stand_ins.detect, (found,)))
    user.press("Ctrl+R")
    user.wait()
    assert user.document.state.boxes == (CHAIR, found)
    user.press("Ctrl+Z")
    assert user.document.state.boxes == (CHAIR, LAMP)


def test_a_model_that_cannot_be_loaded_is_named_and_the_boxes_stay(user, fields, tmp_path):
    (tmp_path / "hollow").mkdir()
    user.document.state = replace(user.document.state, options=DetectOptions(model=str(tmp_path / "hollow")))
    user.press("Ctrl+R")
    user.wait()
    assert "hollow" in user.message
    assert "Unexpected" not in user.message
    assert user.document.state.boxes == (CHAIR, LAMP)


def test_the_network_runs_again_for_another_quality_but_not_for_another_threshold(panorama_file, monkeypatch):
    runs = []
    detector = SimpleNamespace(find=lambda image, quality, progress: runs.append(quality))
    monkeypatch.setattr(detection, "load_detector", lambda *_: detector)
    store, source = Store(), Source.of(panorama_file)
    for options in (DetectOptions(), DetectOptions(min_score=0.3), DetectOptions(quality="preview")):
        panorama_tasks.findings(source, options, store, silent)
    assert runs == ["standard", "preview"]


def test_saving_keeps_the_other_images_of_the_file(user, fields, boxes_file, panorama_file, tmp_path):
    user.press("Ctrl+B")
    user.press("Ctrl+S")
    assert read_boxes(boxes_file) == {
        tmp_path / "other.png": (LAMP,),
        panorama_file: user.document.state.boxes,
    }
    assert len(user.document.state.boxes) == 3
    assert not user.document.has_unsaved_work


def test_saving_keeps_the_class_numbers_of_a_converted_dataset(user, fields, boxes_file):
    write_dataset(boxes_file, Dataset(read_boxes(boxes_file), coco_classes={"chair": 62}))
    user.press("Ctrl+B")
    user.press("Ctrl+S")
    assert read_dataset(boxes_file).coco_classes == {"chair": 62}


def test_boxes_from_a_datasets_own_file_are_saved_under_another_name(user, panorama_file, tmp_path):
    labels = tmp_path / "labels.json"
    write_dataset(labels, Dataset({panorama_file: (CHAIR, LAMP)}), "sph2pob")
    before = labels.read_bytes()
    user.open(panorama_file)
    user.open(labels)
    user.press("Ctrl+B")
    user.press("Ctrl+S", tmp_path / "mine.json")
    assert len(read_boxes(tmp_path / "mine.json")[panorama_file]) == 3
    assert labels.read_bytes() == before


def test_unsaved_boxes_are_not_lost_without_a_question(user, fields, boxes_file):
    user.press("Del")
    user.press("Ctrl+Q", "Cancel")
    user.press("Ctrl+W", "Cancel")
    user.answering(lambda: user.open(boxes_file), "Cancel")
    assert user.window.isVisible()
    assert user.document.state.boxes == (LAMP,)
    user.answering(lambda: user.open(boxes_file), "Discard")
    assert user.document.state.boxes == (CHAIR, LAMP)


def test_reopening_the_boxes_file_after_saving_into_it_shows_what_was_saved(user, fields, boxes_file):
    user.press("Del")
    user.answering(lambda: user.open(boxes_file), "Save")
    assert user.document.state.boxes == read_boxes(boxes_file)[user.document.source.path] == (LAMP,)


def test_closing_can_save_first_and_the_boxes_file_reopens_its_panorama(user, panorama_file, tmp_path):
    user.open(panorama_file)
    user.press("Ctrl+B")
    boxes = user.document.state.boxes
    user.press("Ctrl+W", "Save", tmp_path / "new.json")
    assert user.workspace is None
    user.press("Ctrl+O", tmp_path / "new.json")
    user.wait()
    assert (user.document.name, user.document.state.boxes) == ("room.png", boxes)


def test_a_failed_save_keeps_the_file_open(user, fields, boxes_file):
    user.press("Del")
    boxes_file.write_text("damaged meanwhile")
    user.press("Ctrl+W", "Save")
    assert "boxes.json" in user.message
    assert user.document.has_unsaved_work


def test_the_example_has_a_thing_in_each_box_and_nothing_to_save(user):
    from spheroid.resources.example_panorama import _landscape

    user.press("Ctrl+1")
    user.wait()
    image, boxes = user.document.image, user.document.state.boxes
    rows, columns = np.nonzero(np.abs(image - _landscape()).max(axis=2) > 40)
    lon, lat = (columns + 0.5) / image.shape[1] * 360 - 180, 90 - (rows + 0.5) / image.shape[0] * 180
    owners = [geometry.box_at(boxes, *place) for place in zip(lon[::300], lat[::300], strict=True)]
    assert set(owners) >= set(range(len(boxes)))
    assert owners.count(None) < 0.02 * len(owners)
    assert not user.document.has_unsaved_work
