"""Opening panoramas and boxes, saving and exporting them, and exporting the views."""

import json
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image
from PyQt6.QtCore import QPoint, Qt
from PyQt6.QtTest import QTest
from PyQt6.QtWidgets import QApplication

from spheroid.core.detection import DetectOptions
from spheroid.core.errors import InputError
from spheroid.core.io.box_formats import FORMATS, PIXEL_FORMATS, read_dataset, write_dataset
from spheroid.core.io.boxes import read_boxes, write_boxes
from spheroid.core.records.boxes import Box, Dataset
from spheroid.gui.panorama.document.box_files import write_into

CHAIR, LAMP = Box(20, 10, 30, 20, label="chair"), Box(-25, -15, 16, 16, label="lamp", score=0.8)


def choosing(name, for_all=True):
    def answer(dialog):
        dialog.choices.setCurrentIndex(dialog.choices.findData(name))
        dialog.for_all.setChecked(for_all)
        dialog.accept()

    return answer


def test_saving_keeps_the_rest_of_the_file_and_nothing_is_lost_unasked(user, panorama_file, tmp_path):
    path, other = tmp_path / "boxes.json", tmp_path / "other.png"
    write_dataset(path, Dataset({other: [LAMP], panorama_file: [CHAIR, LAMP]}, coco_classes={"chair": 62}))
    user.open(path)
    assert (user.document.name, user.document.state.boxes) == ("room.png", (CHAIR, LAMP))
    assert "1 image" in user.message
    assert not user.document.has_unsaved_work
    user.press("Ctrl+B")
    boxes = user.document.state.boxes
    user.press("Ctrl+Q", "Cancel")
    user.press("Ctrl+W", "Cancel")
    user.open(panorama_file)
    assert user.document.state.boxes == boxes
    user.open(path)
    assert user.document.state.boxes == (CHAIR, LAMP)
    assert "Undo" in user.message
    user.press("Ctrl+Z")
    user.press("Ctrl+Shift+E")
    user.wait(lambda: user.workspace.box_files.writer.is_idle)
    assert read_boxes(path) == {other: (LAMP,), panorama_file: boxes}
    assert read_dataset(path).coco_classes == {"chair": 62}
    assert not user.document.has_unsaved_work

    user.press("Ctrl+B")
    path.write_text("damaged meanwhile")
    user.press("Ctrl+Shift+E")
    user.wait(lambda: user.workspace.box_files.writer.is_idle)
    assert "boxes.json" in user.message
    assert user.document.has_unsaved_work


def test_every_format_is_exported_and_imported_and_no_input_is_replaced(user, tmp_path):
    images = {tmp_path / "a.png": (CHAIR,), tmp_path / "b.webp": (Box(-170, -60, 25, 40, label="seat"),)}
    for image in images:
        Image.new("RGB", (128, 64), "grey").save(image)
    write_boxes(tmp_path / "boxes.json", images)
    user.open(tmp_path / "boxes.json")
    (tmp_path / "crops").mkdir()
    user.do("export_boxes", choosing("crops"), tmp_path / "crops")
    user.wait()
    assert sorted(each.name for each in (tmp_path / "crops").iterdir()) == [
        "a-001-chair.png",
        "b-001-seat.png",
    ]

    for name in FORMATS:
        is_folder = FORMATS[name].label_files
        target = tmp_path / (name if is_folder else name + FORMATS[name].suffix)
        if is_folder:
            target.mkdir()
        user.do("export_boxes", choosing(name), target)
        assert read_dataset(target).format == name
        user.press("Ctrl+A")
        user.press("Del")
        user.open(target)
        shown = user.document.boxes_by_image()
        if name in PIXEL_FORMATS:
            assert [box.lon for boxes in shown.values() for box in boxes] == [
                pytest.approx(boxes[0].lon, abs=2) for boxes in images.values()
            ]
        else:
            assert [box.angles for boxes in shown.values() for box in boxes] == [
                pytest.approx(boxes[0].angles) for boxes in images.values()
            ]
    (blurred := tmp_path / "blurred").mkdir()
    user.do("export_boxes", choosing("blurred"), lambda dialog: dialog.accept(), blurred)
    user.wait()
    assert sorted(each.name for each in blurred.iterdir()) == ["a.png", "b.webp"]
    user.do("export_boxes", choosing("counts"), tmp_path / "counts.csv")
    assert (tmp_path / "counts.csv").read_text() == "file,object,total\na.png,1,1\nb.webp,1,1\n"
    user.press("Ctrl+A")
    user.press("Ctrl+C")
    header, row = (line.split("\t") for line in QApplication.clipboard().text().splitlines())
    assert (header[:3], row[:2]) == (["file", "label", "lon"], ["a.png", "object"])
    target = tmp_path / "360vot.json"
    before = target.read_bytes()
    user.do("export_boxes", choosing("pandora"), target, "Yes")
    assert "is an input" in user.message
    assert target.read_bytes() == before
    user.do("export_boxes", choosing("spheroid", for_all=False), tmp_path / "one.json")
    assert list(read_boxes(tmp_path / "one.json")) == [tmp_path / "a.png"]


@pytest.mark.parametrize("name", ["spheroid", "pandora", "sph2pob", "360vot"])
def test_writing_into_a_file_keeps_its_other_images_or_is_refused(tmp_path, name):
    path, first, second = tmp_path / "labels.json", tmp_path / "a.jpg", tmp_path / "b.jpg"
    write_dataset(path, Dataset({first: [CHAIR], second: [CHAIR]}), name)
    write_into(path, {second: [Box(-90, 0, 10, 10)]}, name, ids_from=Dataset({}))
    assert [box.lon for box in read_dataset(path).boxes] == pytest.approx([20, -90])
    before = path.read_bytes()
    with pytest.raises(InputError, match="not replaced"):
        write_into(path, {second: []}, "pandora" if name == "360vot" else "360vot", ids_from=Dataset({}))
    assert path.read_bytes() == before


def test_a_namesake_in_another_folder_keeps_its_boxes(tmp_path):
    path, theirs, ours = tmp_path / "boxes.json", tmp_path / "x" / "a.jpg", tmp_path / "y" / "a.jpg"
    write_boxes(path, {theirs: [CHAIR]})
    write_into(path, {ours: [LAMP]}, "spheroid", ids_from=Dataset({}))
    assert read_boxes(path) == {theirs: (CHAIR,), ours: (LAMP,)}


def test_a_save_keeps_the_keys_that_other_programs_added(tmp_path):
    path, a, b, c = (tmp_path / name for name in ("boxes.json", "a.jpg", "b.jpg", "c.jpg"))
    chair, lamp = {"lon": 20, "lat": 10, "fov_x": 30, "fov_y": 20, "label": "chair", "track": 7}, vars(LAMP)
    other = {"file": "b.jpg", "boxes": [lamp | {"note": "dim"}], "floor": 2}
    entries = [{"file": "a.jpg", "boxes": [lamp, chair], "room": 4}, other, {"file": "c.jpg", "boxes": []}]
    path.write_text(json.dumps({"images": entries, "author": "Ann"}))
    door = Box(90, 0, 10, 40, label="door")
    write_into(path, {a: [door, CHAIR]}, "spheroid", ids_from=Dataset({}), withdrawn=[c])
    assert read_boxes(path) == {a: (door, CHAIR), b: (LAMP,)}
    saved = json.loads(path.read_text())
    first, second = saved["images"]
    assert (saved["author"], first["room"], first["boxes"][1], second) == ("Ann", 4, chair, other)


@pytest.mark.parametrize("name", ["spheroid", "pandora", "sph2pob", "360vot"])
@pytest.mark.parametrize("bbox", [[600, 300, 80, 60], [300, 120, 80, 60], [1, 0.5, 80, 60, 0]])
def test_a_coco_file_in_pixels_or_in_an_unclear_unit_is_never_replaced(tmp_path, name, bbox):
    annotation = {"image_id": 1, "category_id": 1, "bbox": bbox}
    content = json.dumps({"images": [{"id": 1, "file_name": "a.jpg"}], "annotations": [annotation]})
    (path := tmp_path / "coco.json").write_text(content)
    with pytest.raises(InputError, match="not replaced"):
        write_into(path, {tmp_path / "a.jpg": [CHAIR]}, name, ids_from=Dataset({}))
    assert path.read_text() == content


def test_boxes_go_to_their_own_folder_and_an_unclear_unit_is_asked_about(user, tmp_path):
    for name in "xy":
        (tmp_path / name).mkdir()
        Image.new("RGB", (128, 64), "grey").save(tmp_path / name / "a.png")
    annotation = {"image_id": 1, "category_id": 1, "bbox": [1, 0.5, 20, 10, 0]}
    coco = {"images": [{"id": 1, "file_name": "a.png"}], "categories": [{"id": 1, "name": "cup"}]}
    (tmp_path / "y" / "coco.json").write_text(json.dumps(coco | {"annotations": [annotation]}))
    write_boxes(tmp_path / "y" / "boxes.json", {tmp_path / "y" / "a.png": [CHAIR]})
    user.open(tmp_path / "x")
    user.press("Ctrl+B")
    first, mine = user.document, user.document.state.boxes
    user.open(tmp_path / "y" / "boxes.json")
    assert (first.state.boxes, user.document.state.boxes) == (mine, (CHAIR,))

    user.answering(lambda: user.open(tmp_path / "y" / "coco.json"), choosing("pandora"))
    assert user.document.state.boxes[0].angles == pytest.approx((57.296, 28.648, 20, 10, 0), abs=1e-3)


@pytest.mark.parametrize("bbox", [[120, 60, 80, 40], [3, 1, 20, 10]])
def test_boxes_that_could_be_pixels_are_not_taken_for_degrees(user, panorama_file, tmp_path, bbox):
    path, annotation = tmp_path / "coco.json", {"image_id": 1, "category_id": 1, "bbox": bbox}
    coco = {"images": [{"id": 1, "file_name": "room.png"}], "categories": [{"id": 1, "name": "cup"}]}
    path.write_text(content := json.dumps(coco | {"annotations": [annotation]}))
    user.open(panorama_file)
    user.answering(lambda: user.open(path), lambda dialog: dialog.accept())
    assert user.document.state.boxes[0].lon > -180 + 360 * bbox[0] / Image.open(panorama_file).width
    user.press("Ctrl+B")
    user.do("export_boxes", choosing("sph2pob"), path, "Yes")
    assert ("is an input" in user.message, path.read_text()) == (True, content)
    user.answering(lambda: user.open(path), choosing("sph2pob"))
    assert user.document.state.boxes[0].angles[2:4] == tuple(bbox[2:])


def test_a_fisheye_picture_and_a_cube_map_are_named_alone_and_in_a_folder(user, tmp_path):
    (folder := tmp_path / "mixed").mkdir()
    projection = 200 * (np.hypot(*np.mgrid[-1:1:256j, -1:1:256j]) < 0.98)
    faces = np.kron([[0, 0, 90, 0], [50, 130, 170, 210], [0, 0, 250, 0]], np.ones((64, 64)))
    for name, pixels in (
        ("a", np.hstack([projection, projection])),
        ("b", np.full((64, 128), 70)),
        ("c", faces),
    ):
        Image.fromarray(pixels.astype(np.uint8)).save(folder / f"{name}.png")
    for name, words in (("a", "dual-fisheye"), ("c", "cube map")):
        user.open(folder / f"{name}.png")
        assert (words in user.message, user.workspace) == (True, None)
        user.window.banner.dismiss()
    user.open(folder)
    user.wait(lambda: "dual-fisheye" in user.message)
    user.press("PgDown")
    user.wait(lambda: user.document.image[0, 0, 0] == 70)
    assert not user.message
    user.press("PgDown")
    user.wait(lambda: "cube map" in user.message)


def test_a_picture_that_is_no_whole_sphere_is_asked_about(user, tmp_path):
    Image.new("RGB", (300, 100), "red").save(tmp_path / "wide.png")

    def answer(dialog):
        QTest.keyClicks(dialog.text, "wide")
        dialog.accept()
        assert dialog.isVisible()
        dialog.text.setText("180")
        dialog.accept()

    def open_it():
        user.open(tmp_path / "wide.png")
        user.wait(lambda: user.document.image[..., 0].max() == 255)

    user.answering(open_it, answer)
    is_covered = user.document.image[..., 0] > 128
    assert (is_covered.any(axis=0).mean(), is_covered.any(axis=1).mean()) == pytest.approx(
        (1 / 2, 1 / 3), abs=0.02
    )
    assert not user.message


def test_every_view_is_exported_with_its_boxes_and_without_handles(user, panorama_file, tmp_path):
    write_boxes(tmp_path / "boxes.json", {panorama_file: [Box(180, 0, 40, 40, label=r"$\bad{<b>$")]})
    user.open(tmp_path / "boxes.json")
    user.press("I")
    user.press("N")
    user.export(tmp_path / "inside.png", size=(400, 300))
    inside = np.asarray(Image.open(tmp_path / "inside.png").convert("RGB")).astype(int)
    assert np.ptp(inside, axis=2).max() > 150
    assert inside.min(axis=2).max() < 200, "there is white: a background, or the mark of the selection"

    user.export(tmp_path / "flat.png", "Flat panorama", size=(720, 360))
    is_outlined = np.ptp(np.asarray(Image.open(tmp_path / "flat.png").convert("RGB"))[180], axis=1) > 100
    assert set(np.round(np.flatnonzero(is_outlined) / 20)) == {2, 34}  # 20 degrees from each side
    user.export(tmp_path / "sphere.svg", "Sphere diagram")
    assert "&lt;b&gt;" in (tmp_path / "sphere.svg").read_text(encoding="utf-8")
    user.export(tmp_path / "flat.svg", "Flat panorama")
    assert "&lt;b&gt;" in (tmp_path / "flat.svg").read_text()
    user.export(tmp_path / "box.png", "Selected box", size=(64, 64))
    assert np.asarray(Image.open(tmp_path / "box.png").convert("RGB")) == pytest.approx(60, abs=1)


def test_saving_again_spares_a_namesake_but_follows_an_image_that_has_moved(tmp_path):
    path, theirs, ours = tmp_path / "boxes.json", tmp_path / "x" / "a.jpg", tmp_path / "y" / "a.jpg"
    write_boxes(path, {theirs: [CHAIR]})
    write_into(path, {ours: [LAMP]}, "spheroid", ids_from=Dataset({}), is_origin=True)
    assert read_boxes(path) == {theirs: (LAMP,)}
    theirs.parent.mkdir()
    theirs.touch()
    write_into(path, {ours: [CHAIR]}, "spheroid", ids_from=Dataset({}), is_origin=True)
    assert read_boxes(path) == {theirs: (LAMP,), ours: (CHAIR,)}


def test_saving_follows_undo_and_no_way_of_adding_boxes_passes_the_limit(user, tmp_path):
    first, second, mine, theirs = (tmp_path / name for name in ("a.png", "b.png", "mine.json", "theirs.json"))
    for image in (first, second):
        Image.new("RGB", (128, 64), "grey").save(image)
    write_boxes(theirs, {first: [CHAIR]})

    def save(*answers):
        user.press("Ctrl+Shift+E", *answers)
        user.wait(lambda: user.workspace.box_files.writer.is_idle)

    user.open(first, second)
    save()
    assert "No panorama has boxes" in user.message
    for keys in ("Ctrl+B", "PgDown", "Ctrl+B"):
        user.press(keys)
    save(tmp_path / "mine.txt")
    assert ".json" in user.message, "the window would open that name as a point cloud"
    save(mine)
    assert list(read_boxes(mine)) == [first, second]
    user.open(theirs)
    user.press("Ctrl+Z")
    user.press("Ctrl+Z")
    save()
    assert (list(read_boxes(mine)), read_boxes(theirs)) == ([first], {first: (CHAIR,)})

    crowd = [Box(index % 360 - 180, index // 360 * 5, 1, 1) for index in range(5001)]
    write_boxes(theirs, {second: crowd})
    user.open(theirs)
    assert ("limit is 5,000" in user.message, user.document.state.boxes) == (True, ())
    write_boxes(theirs, {second: crowd[1:]})
    user.open(theirs)
    user.press("Ctrl+A")
    user.press("Ctrl+D")
    assert ("10,000 boxes" in user.message, len(user.document.state.boxes)) == (True, 5000)

    user.document.select(0)
    flat, left, full = user.workspace.views.flat, Qt.MouseButton.LeftButton, user.document.state.boxes
    empty = flat.rect().center() + QPoint(0, 40)

    def draw():
        QTest.mousePress(flat, left, Qt.KeyboardModifier.ControlModifier, empty)
        for step in (10, 20):
            QTest.mouseMove(flat, empty + QPoint(step, step))
        QTest.mouseRelease(flat, left)

    user.press("Ctrl+C")
    for add in (
        draw,
        lambda: user.press("Ctrl+V"),
        lambda: user.press("Ctrl+B"),
        lambda: QTest.mouseDClick(flat, left, pos=empty),
    ):
        user.window.banner.dismiss()
        add()
        assert ("5,001 boxes" in user.message, user.document.state.boxes) == (True, full)
    assert "limit" in user.workspace.box_list.note.text()


def test_reopening_the_images_offers_the_boxes_that_were_saved_beside_them(user, panorama_file):
    user.open(panorama_file)
    assert not user.message
    user.press("Ctrl+B")
    boxes = user.document.state.boxes
    user.press("Ctrl+Shift+E", panorama_file.with_suffix(".json"))
    user.wait(lambda: user.workspace.box_files.writer.is_idle)
    user.press("Ctrl+W")
    user.open(panorama_file)
    assert ("room.json" in user.message, user.document.state.boxes) == (True, ())
    user.click(user.window.banner.action_button)
    user.wait()
    assert (user.document.state.boxes, user.message) == (boxes, "")


def test_importing_keeps_the_settings_and_spares_a_file_whose_boxes_they_hide(user, panorama_file, tmp_path):
    path, faint, cup = tmp_path / "boxes.json", replace(LAMP, score=-0.5), replace(LAMP, label="cup")
    write_boxes(path, {panorama_file: [faint, CHAIR, LAMP, cup]})
    user.open(panorama_file)
    document = user.document
    settings = {"options": replace(document.state.options, min_score=0.6), "hidden": frozenset({"cup"})}
    document.state = replace(document.state, **settings)
    user.do("import_boxes", path)
    user.wait()
    assert document.state == replace(document.state, **settings)
    assert (document.state.boxes, "hide 2 of the 4" in user.message) == ((CHAIR, LAMP), True)
    user.press("Ctrl+Shift+E", path, "Yes")
    assert ("is an input" in user.message, len(read_boxes(path)[panorama_file])) == (True, 4)
    document.state = replace(document.state, options=DetectOptions(), hidden=frozenset())
    assert document.state.boxes == (CHAIR, faint, LAMP, cup)


def test_boxes_that_arrive_for_a_closed_or_unreadable_panorama_go_nowhere(user, panorama_file, tmp_path):
    path, namesake = tmp_path / "boxes.json", tmp_path / "other" / "room.png"
    write_boxes(path, {panorama_file: [CHAIR]})
    for command in ("import_boxes", "open_truth"):
        user.open(panorama_file)
        document = user.document
        user.do(command, path)
        user.window.project.close_current()  # No event has been handled since the job began.
        user.wait()
        assert (document.state.boxes, document.state.annotations.truth, user.message) == ((), None, "")

    user.window.opener.open([panorama_file, path])
    user.window.worker.progressed.connect(
        closing := lambda: user.workspace and user.window.project.close_current()
    )
    user.wait()
    user.window.worker.progressed.disconnect(closing)
    assert user.workspace is None

    namesake.parent.mkdir()
    namesake.write_bytes(panorama_file.read_bytes())
    user.open(namesake)
    bystander = user.document
    user.open(tmp_path / "missing.png", path)
    assert (bystander.state.boxes, user.document.state.boxes) == ((), (CHAIR,))
