"""Writing over a boxes file loses no drawn box."""

import json
from dataclasses import replace
from pathlib import Path

import pytest

from spheroid.core.errors import InputError
from spheroid.core.io.box_formats import FORMATS, read_dataset
from spheroid.core.io.box_updates import save_detections
from spheroid.core.io.boxes import read_boxes, write_boxes
from spheroid.core.records.boxes import Box

DRAWN, OTHER = Box(10.1, 20.2, 30, 40, 5, "lamp"), Box(-100, 0, 10, 10, label="door")
OLD, NEW = Box(50, 0, 9, 9, score=0.5), Box(60, 0, 9, 9, score=0.75)


@pytest.fixture(autouse=True)
def _in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def images(*names):
    for name in names:
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).touch()
    return [Path(name) for name in names]


def save(finished, run=None):
    def none(detections, drawn):
        return [False] * len(detections)

    return save_detections(Path("boxes.json"), dict.fromkeys(finished, (NEW,)), run or finished, none)


def stored():
    return {
        path.relative_to(Path.cwd()).as_posix(): boxes for path, boxes in read_boxes("boxes.json").items()
    }


def test_nothing_changes_but_the_detections_of_the_finished_images():
    a, b = images("a.jpg", "b.jpg")
    old, new = ({"lon": x.lon, "lat": 0, "fov_x": 9, "fov_y": 9, "score": x.score} for x in (OLD, NEW))
    own = [vars(DRAWN) | {"Note": "mine"}, old | {"crowd": True}]

    def document(first, again):
        coco = {"id": 7, "file_name": "a.jpg"}
        entries = [
            {"file": "a.jpg", "coco": coco, "Boxes": first, "Room": 4},
            {"file": "b.jpg", "boxes": [old]},
        ]
        entries.append({"file": "./a.jpg", "boxes": again})
        return {"Images": entries, "coco_classes": {"lamp": 3}, "indoor_classes": {"lamp": 12}, "By": "Ann"}

    Path("boxes.json").write_text(json.dumps(document([old, *own], [old, vars(OTHER)])))
    save([a], run=[a, b])
    expected = document([*own, new | {"roll": 0, "label": "object"}], [vars(OTHER)])
    assert json.loads(Path("boxes.json").read_text()) == expected


def test_an_image_of_the_same_name_in_another_folder_is_another_image():
    monday, tuesday = images("mon/a.jpg", "tue/a.jpg")
    write_boxes("boxes.json", {monday: [DRAWN, OLD]})
    assert save([tuesday]) == ([], [])
    assert stored() == {"mon/a.jpg": (DRAWN, OLD), "tue/a.jpg": (NEW,)}


def test_an_image_reached_through_a_link_is_the_same_image():
    write_boxes("boxes.json", {images("mon/a.jpg")[0]: [DRAWN, OLD]})
    Path("latest").symlink_to("mon")
    save([Path("latest/a.jpg")])
    assert stored() == {"mon/a.jpg": (DRAWN, NEW)}


def test_a_moved_folder_keeps_its_drawn_boxes():
    before = {"old/mon/a.jpg": [DRAWN, OLD], "old/mon/b.jpg": [OLD], "old/tue/a.jpg": [OTHER, OLD]}
    write_boxes("boxes.json", before)
    run = images("new/wed/a.jpg", "new/tue/a.jpg", "new/mon/a.jpg", "new/mon/b.jpg")
    assert len(save(run[:2], run).moved_folders) == 2
    assert stored() == {
        "new/mon/a.jpg": (DRAWN, OLD),
        "new/mon/b.jpg": (OLD,),
        "new/tue/a.jpg": (OTHER, NEW),
        "new/wed/a.jpg": (NEW,),
    }


@pytest.mark.parametrize("present", [["mon/b.jpg", "tue/b.jpg"], []])
def test_a_missing_image_has_not_moved_unless_its_whole_folder_has(present):
    write_boxes("boxes.json", {"mon/a.jpg": [DRAWN, OLD], "mon/b.jpg": []})
    [note] = save(images("tue/a.jpg", *present)[:1]).notes
    assert str(Path("mon/a.jpg")) in note
    assert stored() == {"mon/a.jpg": (DRAWN, OLD), "mon/b.jpg": (), "tue/a.jpg": (NEW,)}


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("second", [{"a.jpg": [OTHER]}, {"a.jpg": [], "b.jpg": [DRAWN]}])
def test_convert_keeps_drawn_boxes_that_its_input_lacks(format, second, spheroid):
    write_boxes("first.json", {"a.jpg": [DRAWN, OLD]})
    write_boxes("second.json", second)
    for _ in range(2):
        assert spheroid("convert", "first.json", "out", "--to", format)[0] == 0
    before = read_dataset("out")
    status, _, err = spheroid("convert", "second.json", "out", "--to", format)
    assert (status, read_dataset("out")) == (1, before)
    assert "drawn box" in err and "a.jpg" in err and "--overwrite" in err
    assert spheroid("convert", "second.json", "out", "--to", format, "--overwrite")[0] == 0
    counts = [len(boxes) for boxes in second.values() if boxes or format != "csv"]
    assert [len(boxes) for boxes in read_dataset("out").images.values()] == counts


def test_convert_replaces_detections_and_boxes_that_its_input_has(spheroid):
    write_boxes("out.json", {"a.jpg": [DRAWN, OLD]})
    write_boxes("in.json", {"a.jpg": [OTHER, DRAWN], "b.jpg": [NEW]})
    for format in "pandora", "sph2pob", "spheroid":
        assert spheroid("convert", "in.json", "out.json", "--to", format)[0] == 0
    assert read_boxes("out.json") == read_boxes("in.json")


def test_convert_pairs_images_by_name_unless_both_exist(spheroid):
    write_boxes("in.json", {"tue/a.jpg": [DRAWN]})
    for image, status in ("mon/a.jpg", 0), ("tue/a.jpg", 1):
        images(image)
        write_boxes("out.json", {"mon/a.jpg": [DRAWN]})
        assert spheroid("convert", "in.json", "out.json")[0] == status


def test_convert_does_not_turn_an_accepted_box_back_into_a_detection(spheroid):
    write_boxes("out.json", {"a.jpg": [replace(OLD, score=None)]})
    write_boxes("in.json", {"a.jpg": [OLD]})
    assert "1 drawn box" in spheroid("convert", "in.json", "out.json")[2]


@pytest.mark.parametrize("text", ['{"images": [', '{"version": 2, "images": []}', '{"points": 9}'])
def test_convert_leaves_json_that_it_cannot_read(text, spheroid):
    write_boxes("in.json", {"a.jpg": [DRAWN]})
    Path("out.json").write_text(text)
    assert (spheroid("convert", "in.json", "out.json")[0], Path("out.json").read_text()) == (1, text)
    assert spheroid("convert", "in.json", "out.json", "--overwrite")[0] == 0


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("name", ["out.ply", "out.TXT"])
def test_a_name_that_promises_another_format_is_refused_before_reading(format, name, spheroid):
    status, _, err = spheroid("convert", "absent.json", name, "--to", format, "--overwrite")
    assert status == 1 and f"{name}: " in err
    with pytest.raises(InputError, match=r"End the name in \.json"):
        write_boxes(name, {"a.jpg": [DRAWN]})
    assert not list(Path().iterdir())
