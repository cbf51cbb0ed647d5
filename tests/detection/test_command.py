import json
import sys

import pytest
from PIL import Image

from spheroid.core import detection
from spheroid.core.io.boxes import read_boxes, write_boxes
from spheroid.core.records.boxes import Box


@pytest.fixture
def rooms(tmp_path, paint, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "rooms").mkdir()
    for name, lon in ("a.png", 20), ("c [red].PNG", -60):
        Image.fromarray(paint(Box(lon, 10, 30, 20, label="red"))).save(tmp_path / "rooms" / name)
    return tmp_path / "rooms"


@pytest.fixture
def run(spheroid, rooms, detector, monkeypatch):
    monkeypatch.setitem(vars(detection), "load_detector", lambda *arguments: detector)
    return lambda *arguments: spheroid("detect", *arguments, "--quality", "Preview")


def test_json_is_all_that_is_printed(run):
    status, out, err = run("rooms/a.png", "--json")
    box = {"lon": 20, "lat": 10, "fov_x": 30, "fov_y": 20, "roll": 0, "label": "red", "score": 0.95}
    assert (status, err) == (0, "")
    assert json.loads(out) == {
        "version": 1,
        "images": [{"file": "rooms/a.png", "boxes": [pytest.approx(box, abs=1)]}],
    }


def test_tables_show_names_as_they_are(run):
    status, out, _ = run("rooms")
    assert status == 0
    assert "c [red].PNG: 1 object\n" in out
    assert "0.950" in out
    assert "no objects" in run("rooms", "--min-score", 0.99)[1]


def test_bad_images_are_reported_and_the_rest_are_saved(run, rooms):
    (rooms / "b.jpg").touch()
    status, out, err = run("rooms", "gone.jpg", "--output", "rooms/boxes.json", "--json")
    assert status == 1
    assert "b.jpg: the file is empty" in err
    assert "gone.jpg: cannot be read" in err
    assert list(read_boxes(rooms / "boxes.json")) == [rooms / "a.png", rooms / "c [red].PNG"]
    assert json.loads(out) == json.loads((rooms / "boxes.json").read_text())


@pytest.mark.skipif(sys.platform != "linux", reason="other systems have no such names")
def test_a_name_that_is_no_text_does_not_stop_the_others_from_being_saved(run, rooms):
    (rooms / "b\udce9.png").write_bytes((rooms / "a.png").read_bytes())
    status, _, err = run("rooms", "--output", "boxes.json")
    assert status == 1
    assert "rooms/b" in err and "not UTF-8" in err
    assert list(read_boxes("boxes.json")) == [rooms / "a.png", rooms / "c [red].PNG"]


def test_an_interrupted_run_keeps_what_it_finished(run, rooms, detector, monkeypatch):
    find, on_disk = detector.find, []

    def interrupt_the_second(*arguments):
        if (rooms / "boxes.json").exists():
            on_disk.extend(read_boxes(rooms / "boxes.json"))
            raise KeyboardInterrupt
        return find(*arguments)

    monkeypatch.setattr(detector, "find", interrupt_the_second)
    status, out, err = run("rooms", "--output", "rooms/boxes.json", "--json")
    assert status == 130
    assert "1 of 2" in err
    assert on_disk == list(read_boxes(rooms / "boxes.json")) == [rooms / "a.png"]
    assert len(json.loads(out)["images"]) == 1


@pytest.mark.parametrize(
    ("output", "cause"),
    [
        ("rooms/a.png", "is an input"),
        ("rooms/c [red].PNG", "not replaced"),
        ("rooms", "it is a folder"),
        ("no/b.json", "folder does not exist"),
        ("boxes.csv", "End the name in .json"),
    ],
)
def test_a_bad_output_is_refused_before_any_work(output, cause, run, rooms, network):
    before = (rooms / "a.png").read_bytes()
    status, _, err = run("rooms/a.png", "--output", output)
    assert status == 1
    assert cause in err
    assert network.batches == []
    assert (rooms / "a.png").read_bytes() == before


@pytest.mark.parametrize(
    "text",
    [
        '{"images": [',
        '{"version": 2, "images": []}',
        '{"images": [{"file": "a.png", "boxes": [{"lon": 1}]}]}',
        '{"images": [], "annotations": []}',
        '{"points": 9, "shapes": []}',
        '{"name": "app", "version": "1.0.0"}',
    ],
)
def test_an_output_that_cannot_be_read_whole_is_left_alone(text, run, rooms, network):
    (output := rooms / "boxes.json").write_text(text)
    status, _, err = run("rooms", "--output", output)
    assert (status, network.batches, output.read_text()) == (1, [], text)
    assert "not replaced" in err


def test_only_earlier_detections_in_the_finished_images_are_replaced(run, rooms):
    drawn, earlier = Box(21, 10, 30, 20, label="Red"), Box(100, 0, 5, 5, label="blue", score=0.9)
    before = {rooms / name: (drawn, earlier) for name in ("a.png", "b.jpg", "c [red].PNG", "../far.jpg")}
    write_boxes("boxes.json", before)
    (rooms / "b.jpg").touch()
    for _ in range(2):
        assert "left out 1 detection" in run("rooms", "--output", "boxes.json")[2]
        duplicated, failed, (kept, found), other = read_boxes("boxes.json").values()
        assert (duplicated, failed, kept, other) == ((drawn,), (drawn, earlier), drawn, (drawn, earlier))
        assert (found.label, round(found.lon)) == ("red", -60)


def test_boxes_that_are_saved_during_a_run_survive(run, rooms, detector, monkeypatch):
    find, drawn = detector.find, Box(120, 0, 10, 10, label="door")

    def draw_meanwhile(*arguments):
        if (rooms / "boxes.json").exists():
            write_boxes(rooms / "boxes.json", {rooms / name: [drawn] for name in ("a.png", "far.jpg")})
        return find(*arguments)

    monkeypatch.setattr(detector, "find", draw_meanwhile)
    assert run("rooms", "--output", "rooms/boxes.json")[0] == 0
    labels = [[box.label for box in boxes] for boxes in read_boxes(rooms / "boxes.json").values()]
    assert labels == [["door", "red"], ["door"], ["red"]]


def test_a_renamed_folder_is_followed(run, rooms):
    write_boxes("boxes.json", {rooms.with_name("earlier") / "a.png": [Box(120, 0, 10, 10, label="door")]})
    assert run("rooms", "--output", "boxes.json")[2].count("have moved") == 1
    assert [box.label for box in read_boxes("boxes.json")[rooms / "a.png"]] == ["door", "red"]


def test_a_run_that_finishes_nothing_leaves_the_earlier_output(run, rooms):
    assert run("rooms", "--output", "rooms/boxes.json")[0] == 0
    assert run("gone.jpg", "--output", "rooms/boxes.json")[0] == 1
    assert len(read_boxes(rooms / "boxes.json")) == 2


def test_a_model_in_a_folder_gives_the_same_boxes_each_time(spheroid, rooms, tiny_model):
    arguments = (
        "detect",
        "rooms/a.png",
        "--model",
        tiny_model,
        "--min-score",
        0,
        "--json",
        "--quality",
        "preview",
    )
    status, out, err = spheroid(*arguments, "--device", "cpu", "--seed", 3)
    assert (status, err) == (0, "")
    assert json.loads(out)["images"][0]["boxes"]
    assert spheroid(*arguments, "--device", "cpu", "--seed", 3)[1] == out


def test_classes_are_filtered_and_an_unknown_one_is_named(run, network):
    status, _, err = run("rooms", "--classes", "red,pink")
    assert (status, network.batches) == (1, [])
    assert "no class 'pink'. Its classes are: blue, green, red." in err
    assert "1 object" in run("rooms/a.png", "--classes", "Red, green")[1]
    assert "no objects" in run("rooms/a.png", "--classes", "blue")[1]


def test_a_partial_panorama_needs_its_field_of_view(run, rooms):
    Image.open(rooms / "a.png").crop((160, 120, 560, 240)).save("strip.png")
    status, _, err = run("strip.png")
    assert status == 1
    assert "--fov" in err
    [box] = json.loads(run("strip.png", "--fov", "200", "--json")[1])["images"][0]["boxes"]
    assert [box[key] for key in ("lon", "lat", "fov_x", "fov_y")] == pytest.approx([20, 10, 30, 20], abs=1)


def test_crops_are_saved_but_not_among_the_panoramas(run, rooms, network):
    for folder, cause in ("rooms/crops", "is within rooms"), ("rooms/a.png/crops", "not a folder"):
        status, _, err = run("rooms", "--crops", folder)
        assert (status, network.batches) == (1, [])
        assert cause in err
    assert run("rooms", "--crops", "crops")[0] == 0
    assert {path.name for path in (rooms.parent / "crops").iterdir()} == {
        "a-001-red.png",
        "c [red]-001-red.png",
    }


def test_a_trained_model_is_used_by_its_folder(spheroid, rooms, monkeypatch):
    from spheroid.core.detection.gldl import TrainOptions, train

    truth = {rooms / "a.png": [Box(20, 10, 30, 20, label="blob")]}
    train(truth, rooms.parent / "mine", TrainOptions(steps=1, width=128, backbone="tiny"))
    monkeypatch.setitem(sys.modules, "transformers", None)
    status, _, err = spheroid("detect", "rooms/a.png", "--model", "mine", "--classes", "blob")
    assert (status, err) == (0, "")
