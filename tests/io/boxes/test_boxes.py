import json
import math
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from spheroid.core.errors import InputError
from spheroid.core.io.box_formats.entries import checked_box
from spheroid.core.io.boxes import boxes_of, read_boxes, write_boxes
from spheroid.core.records.boxes import Box

ENTRY = {"lon": -12.5, "lat": 3.0, "fov_x": 20.0, "fov_y": 31.0, "roll": 5.0, "label": "chair", "score": 0.97}
CHAIR = Box(**ENTRY)


@pytest.fixture
def saved(tmp_path):
    def save(*boxes, file="room.jpg", encoding="utf-8"):
        document = {"version": 1, "images": [{"file": file, "boxes": boxes}]}
        (tmp_path / "boxes.json").write_text(json.dumps(document, ensure_ascii=False), encoding=encoding)
        return tmp_path / "boxes.json"

    return save


def test_writes_the_documented_layout(tmp_path):
    write_boxes(tmp_path / "boxes.json", {tmp_path / "day" / "room.jpg": [CHAIR], tmp_path / "b.jpg": []})
    images = [{"file": "day/room.jpg", "boxes": [ENTRY]}, {"file": "b.jpg", "boxes": []}]
    assert json.loads((tmp_path / "boxes.json").read_text()) == {"version": 1, "images": images}


turns, fovs = st.floats(-180, 180), st.floats(0, 180, exclude_min=True, exclude_max=True)
any_box = st.builds(
    Box,
    turns,
    st.floats(-90, 90),
    fovs,
    fovs,
    turns,
    st.text().map(str.strip),
    st.none() | st.floats(0, 1),
    st.booleans(),
)


@given(st.lists(any_box, max_size=3))
def test_round_trip_loses_nothing(tmp_path_factory, boxes):
    folder = tmp_path_factory.mktemp("boxes")
    images = {folder.parent / "salle à manger.jpg": tuple(boxes)}
    write_boxes(folder / "boxes.json", images)
    assert read_boxes(folder / "boxes.json") == images


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_windows_encodings_and_paths(encoding, saved, tmp_path):
    path = saved(ENTRY, file="día\\room.jpg", encoding=encoding)
    assert read_boxes(path) == {tmp_path / "día" / "room.jpg": (CHAIR,)}


@pytest.mark.parametrize(
    "entry",
    [
        {key.title(): value for key, value in ENTRY.items()},
        {key: str(value) for key, value in ENTRY.items()},
        ENTRY | {"lon": 347.5, "roll": -355},
        ENTRY | {"label": " chair "},
        ENTRY | {"crowd": None, "note": "by the window"},
    ],
)
def test_other_spellings_of_a_box(entry, saved):
    assert list(read_boxes(saved(entry)).values()) == [(CHAIR,)]


EDGES = [
    -181,
    -180,
    -90.1,
    -90,
    0,
    1e-300,
    45,
    90,
    179.9,
    180,
    180.1,
    math.nan,
    math.inf,
    True,
    None,
    " 7 ",
    "",
]


@pytest.mark.parametrize("key", [*ENTRY, "crowd"])
def test_tidy_and_untidy_keys_meet_the_same_checks(key):
    def outcome(entry):
        try:
            return repr(checked_box(entry, "here"))
        except InputError as error:
            return str(error)

    for value in EDGES:
        entry = ENTRY | {key: value}
        assert outcome(entry) == outcome({name.upper(): value for name, value in entry.items()})


def test_numpys_values_are_saved_as_plain_ones(tmp_path):
    box = Box(np.float32(1.5), np.float64(2), np.int64(3), 4, label=np.str_("cat"), crowd=np.True_)
    write_boxes(tmp_path / "boxes.json", {tmp_path / "a.jpg": [box, replace(box, crowd=False)]})
    [boxes] = read_boxes(tmp_path / "boxes.json").values()
    assert boxes == (Box(1.5, 2, 3, 4, label="cat", crowd=True), Box(1.5, 2, 3, 4, label="cat"))


def test_a_name_that_could_not_be_read_back_is_not_saved(tmp_path):
    with pytest.raises(InputError, match="not UTF-8"):
        write_boxes(tmp_path / "boxes.json", {tmp_path / "caf\udce9.jpg": [CHAIR]})
    assert not list(tmp_path.iterdir())


def test_an_image_listed_twice_keeps_all_its_boxes(tmp_path):
    images = [{"file": file, "boxes": [ENTRY]} for file in ("a.jpg", "./a.jpg")]
    (tmp_path / "boxes.json").write_text(json.dumps({"images": images}))
    assert read_boxes(tmp_path / "boxes.json") == {tmp_path / "a.jpg": (CHAIR, CHAIR)}


@pytest.mark.parametrize(
    ("key", "value"),
    [
        *[("fov_x", value) for value in (0, 180, -1, None, "wide", True)],
        *[("lat", value) for value in (90.1, -91, [1])],
        *[(key, value) for key in ("lon", "fov_y", "roll", "score") for value in (math.nan, math.inf)],
    ],
)
def test_errors_name_the_image_the_box_and_the_key(key, value, saved):
    with pytest.raises(InputError, match=rf'boxes\.json: room\.jpg, box 2: "{key}"'):
        read_boxes(saved(ENTRY, ENTRY | {key: value}))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (None, "no such file"),
        ("\n", "is empty"),
        ('{"images": [', "not valid JSON.*line 1"),
        ("[]", "JSON object"),
        ('{"boxes": []}', '"images" is missing'),
        ('{"version": 2, "images": []}', '"version" is 2'),
        ('{"images": [{"boxes": []}]}', 'image 1: "file" is missing'),
        ('{"images": [{"file": "a.jpg", "boxes": [[1, 2, 3, 4]]}]}', "a.jpg, box 1"),
    ],
)
def test_bad_files_name_their_fault(text, cause, tmp_path):
    if text is not None:
        (tmp_path / "bad.json").write_text(text)
    with pytest.raises(InputError, match=rf"bad\.json: .*{cause}"):
        read_boxes(tmp_path / "bad.json")


def test_a_bad_box_leaves_the_earlier_file_whole(saved):
    path = saved(ENTRY)
    before = path.read_bytes()
    with pytest.raises(InputError, match=r"a\.jpg, box 1"):
        write_boxes(path, {Path("a.jpg"): [Box(0, 0, 200, 10)]})
    assert path.read_bytes() == before


def test_images_are_found_by_name_then_by_more_of_the_path():
    names = ["/old/hall.jpg", "/old/mon/room.jpg", "/old/tue/room.jpg", "/old/tue/Room.jpg"]
    images = {Path(name): (Box(index, 0, 1, 1),) for index, name in enumerate(names)}
    for wanted, index in [
        ("HALL.JPG", 0),
        ("/new/mon/room.jpg", 1),
        ("tue/room.jpg", 2),
        ("tue/Room.jpg", 3),
    ]:
        assert boxes_of(images, Path(wanted))[0].lon == index
    with pytest.raises(InputError, match="equally well"):
        boxes_of(images, Path("/new/wed/room.jpg"))
    with pytest.raises(InputError, match=r"no entry for attic\.jpg"):
        boxes_of(images, Path("attic.jpg"))


def test_real_labels(data):
    boxes = [box for listed in read_boxes(data / "pasted" / "truth.json").values() for box in listed]
    assert (len(boxes), sum(box.crowd for box in boxes)) == (382, 5)
