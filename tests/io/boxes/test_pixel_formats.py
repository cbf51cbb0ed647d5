"""COCO, YOLO and Pascal VOC in pixels."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

from spheroid.core import sphere
from spheroid.core.errors import InputError
from spheroid.core.io.box_formats import (
    PIXEL_FORMATS,
    is_boxes_file,
    is_dataset_folder,
    read_dataset,
    write_dataset,
)
from spheroid.core.io.boxes import write_boxes
from spheroid.core.records.boxes import Box, Dataset

PERSON = (0, 0, 22.5, 28.125, 0)
EDGES = "<xmin>{}</xmin><ymin>{}</ymin><xmax>{}</xmax><ymax>{}</ymax>"
OBJECT = "<object><name>{}</name><bndbox>" + EDGES + "</bndbox></object>"


@pytest.fixture(autouse=True)
def _in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def put(name, text="", size=(1280, 640), **options):
    (path := Path(name).absolute()).parent.mkdir(parents=True, exist_ok=True)
    Image.new("L", size).save(path, **options) if path.suffix in (".png", ".jpg") else path.write_text(text)
    return path


def coco(*annotations, size=(1280, 640)):
    document = {
        "images": [{"id": 1, "file_name": "room.png", "width": size[0], "height": size[1]}],
        "categories": [{"id": 1, "name": "person"}],
        "annotations": [{"image_id": 1, "category_id": 1} | each for each in annotations],
    }
    return put("coco.json", json.dumps(document))


def voc(*objects, name="room.xml"):
    head = "<filename>room.png</filename><size><width>1280</width><height>640</height></size>"
    return put(name, f"<annotation>{head}{''.join(OBJECT.format(*each) for each in objects)}</annotation>")


def angles(boxes):
    return torch.tensor([box.angles for box in boxes], dtype=torch.float64)


def test_one_rectangle_is_the_same_box_in_every_format():
    put("classes.txt", "person\n")
    files = (
        coco({"bbox": [600, 270, 80, 100]}),
        voc(("person", 600, 270, 680, 370)),
        put("room.txt", "0 0.5 0.5 0.0625 0.15625"),
    )
    for file, format in zip(files, ("coco", "voc", "yolo"), strict=True):
        dataset = read_dataset(file)
        assert (dataset.format, dataset.boxes) == (format, [Box(*PERSON, "person")])


def test_a_few_whole_pixels_in_the_top_left_corner_are_pixels():
    dataset = read_dataset(coco({"bbox": [300, 120, 80, 60]}))
    assert dataset.boxes[0].angles == pytest.approx((-84.4, 47.8, 15, 16.9, 0), abs=0.1)
    assert "--from sph2pob" in dataset.warnings[0]


def test_the_rectangle_round_a_circle_gives_its_box_at_any_latitude():
    for lat in 0, -40, 75:
        box, turns = Box(30, lat, 24, 24), torch.linspace(0, 2 * torch.pi, 4001, dtype=torch.float64)
        rim = sphere.from_plane(angles([box])[0], torch.stack([turns.cos(), turns.sin()], dim=1))
        lon, lat = sphere.lon_lat(rim)
        x, y = (lon + 180) / 360 * 1280, (90 - lat) / 180 * 640
        [found] = read_dataset(
            voc(("a", *(float(each) for each in (x.min(), y.min(), x.max(), y.max()))))
        ).boxes
        assert found.angles == pytest.approx(box.angles, abs=1e-3)


@pytest.mark.parametrize("format", PIXEL_FORMATS)
def test_upright_boxes_come_back_and_those_on_the_seam_go_as_two(format):
    random = np.random.default_rng(0).uniform((-180, -55, 8, 8), (180, 55, 60, 60), (60, 4))
    boxes = [Box(*row, label=f"é<{n}>: no") for n, row in enumerate(random.tolist())]
    boxes += [Box(178, 10, 20, 30), Box(-179, 12, 20, 30)]
    image, empty = put("a.png", size=(4000, 2000)), put("b.png")
    warnings = write_dataset("out", Dataset({image: boxes, empty: []}), format)
    assert "two halves" in warnings[0]
    back = read_dataset("out")
    assert (back.format, list(back.images)) == (format, [image, empty])
    assert [box.label for box in back.boxes] == [box.label for box in boxes]
    assert sphere.iou(angles(back.boxes), angles(boxes)).min() > (0.975 if format == "voc" else 0.99999)


def test_pycocotools_reads_the_halves_within_the_image():
    from pycocotools.coco import COCO

    write_dataset("out.json", Dataset({put("a.png"): [Box(180, 0, 22.5, 28.125, score=0.5)]}), "coco")
    found = COCO("out.json")
    assert [each["bbox"] for each in found.loadAnns(found.getAnnIds())] == [
        [1240, 270, 40, 100],
        [0, 270, 40, 100],
    ]


def test_only_halves_of_one_class_on_the_same_rows_are_joined():
    halves = [
        ("a", 1240, 270, 1280, 370),
        ("b", 0, 270, 40, 370),
        ("a", 0, 400, 40, 500),
        ("a", 1, 275, 40, 365),
    ]
    boxes = read_dataset(voc(*halves)).boxes
    assert [(box.label, box.fov_x > 20) for box in boxes] == [("a", True), ("b", False), ("a", False)]


@pytest.mark.parametrize("format", PIXEL_FORMATS)
def test_what_a_format_cannot_hold_is_said(format):
    boxes = [
        Box(0, 0, 20, 10, 30),
        Box(0, 90, 40, 40),
        Box(90, 0, 9, 9, score=0.5),
        Box(-90, 0, 9, 9, crowd=True),
    ]
    text = " ".join(write_dataset("out", Dataset({put("a.png"): boxes}), format))
    said = [word in text for word in ("roll", "pole", "score", "crowd")]
    assert said == [True, True, format != "coco", format == "yolo"]
    assert sphere.area(angles(read_dataset("out").boxes))[1] == pytest.approx(
        float(sphere.area(angles(boxes))[1]), rel=0.02
    )


@pytest.mark.parametrize(
    "box", [Box(20, 10, 40, 8, 30), Box(178, -50, 12, 50, -20), Box(0, 70, 30, 10, 44), Box(0, 0, 120, 60, 7)]
)
def test_a_polygon_is_lifted_to_its_rotated_box(box):
    lon, lat = sphere.lon_lat(sphere.outline(angles([box])[0], 32))
    lon = (lon - box.lon + 180) % 360 - 180 + box.lon
    points = torch.stack([(lon + 180) / 360, (90 - lat) / 180], dim=1)
    polygon = (points * torch.tensor([1280, 640])).flatten().tolist()
    for file in (
        coco({"segmentation": [polygon]}),
        put("a.txt", " ".join(map(str, [0, *points.flatten().tolist()]))),
    ):
        assert sphere.iou(angles(read_dataset(file).boxes), angles([box])) > 0.99


def test_a_rectangle_that_cvat_turned_clockwise_has_a_negative_roll():
    [box] = read_dataset(coco({"bbox": [600, 310, 80, 20], "attributes": {"rotation": 20}})).boxes
    assert box.roll == pytest.approx(-20, abs=0.5)


def test_gpano_places_a_part_and_a_plain_photograph_is_refused():
    numbers = {"FullPanoWidth": 3600, "FullPanoHeight": 1800, "CroppedAreaLeft": 1800, "CroppedAreaTop": 700}
    numbers |= {"CroppedAreaImageWidth": 600, "CroppedAreaImageHeight": 400}
    xmp = " ".join(f'GPano:{name}Pixels="{value}"' for name, value in numbers.items())
    put("a.jpg", size=(600, 400), xmp=xmp.encode())
    assert read_dataset(put("a.txt", "0 0.5 0.5 0.5 0.5")).boxes == [Box(30, 0, 30, 20, label="0")]
    with pytest.raises(InputError, match="need an equirectangular panorama"):
        read_dataset(coco({"bbox": [400, 300, 80, 100]}, size=(640, 480)))


@pytest.mark.parametrize(
    ("split", "images"),
    [("../train/images", "train/images"), ("images/train", "images/train"), ("/gone", "images")],
)
def test_a_yolo_dataset_is_read_from_its_folder_or_its_yaml(split, images):
    config = put("set/data.yaml", f"train: {split}\nnames: [no, person]")
    labelled, background = put(f"set/{images}/a.png"), put(f"set/{images}/b.png")
    put(f"set/{images.replace('images', 'labels')}/a.txt", "0 0.5 0.5 0.0625 0.15625 0.75\n\n")
    assert is_dataset_folder(config.parent)
    for path in config, config.parent:
        assert read_dataset(path).images == {labelled: [Box(*PERSON, "no", 0.75)], background: []}


def test_more_yolo_labels_keep_the_numbers_of_those_in_the_folder_and_another_dataset_is_left():
    for name, label in ("a.png", "zebra"), ("b.png", "ant"):
        write_dataset("out", Dataset({put(name): [Box(*PERSON, label)]}), "yolo")
    assert [box.label for box in read_dataset("out").boxes] == ["zebra", "ant"]
    config = put("other/data.yaml", text := "train: images/train\nnames: [cat]")
    with pytest.raises(InputError, match="another YOLO dataset"):
        write_dataset("other", read_dataset("out"), "yolo")
    assert (list(Path("other").iterdir()), config.read_text()) == ([Path("other/data.yaml")], text)


def test_convert_keeps_another_programs_coco_file(spheroid):
    before = coco({"bbox": [600, 270, 80, 100], "segmentation": {"counts": "x"}}).read_text()
    assert spheroid("convert", "coco.json", "boxes.json")[0] == 0
    assert "another program's" in spheroid("convert", "boxes.json", "coco.json", "--to", "coco")[2]
    assert Path("coco.json").read_text() == before


@pytest.mark.parametrize("name", ["room.xml", "room.csv"])
def test_convert_keeps_parts_and_notes(name, spheroid):
    text = voc(("person", 600, 270, 680, 370)).read_text().replace("</object>", "<part/></object>")
    file = put(name, text if name == "room.xml" else "file,lon,lat,fov_x,fov_y,note\nroom.png,0,0,5,5,mine")
    before, dataset = file.read_text(), read_dataset(file)
    write_dataset("boxes.json", dataset)
    assert "besides boxes" in spheroid("convert", "boxes.json", name, "--to", dataset.format)[2]
    assert file.read_text() == before


def test_voc_finds_images_that_lie_elsewhere():
    write_dataset("out", Dataset({(image := put("far/away/a.png")): [Box(*PERSON)]}), "voc")
    assert list(read_dataset("out").images) == [image]


def test_points_and_logs_are_not_taken_for_boxes():
    put("room.png")
    line = "0 0.5 0.5 0.1 0.1"
    files = {
        "room.txt": line,
        "points.txt": line,
        "set/data.yaml": "names: [a]",
        "mag.yaml": "x: 1",
        "a.csv": "lon,lat",
    }
    assert [name for name, text in files.items() if is_boxes_file(put(name, text))] == [
        "room.txt",
        "set/data.yaml",
    ]


def test_evaluate_pairs_yolo_labels_with_images_of_any_suffix(spheroid):
    put("found/room.txt", "0 0.5 0.5 0.0625 0.15625 0.9")
    put("found/classes.txt", "person")
    voc(("person", 600, 270, 680, 370), name="truth/Annotations/room.xml")
    assert json.loads(spheroid("evaluate", "truth", "found", "--json")[1])["ap"] == pytest.approx(1)
    write_boxes("far.json", {"room.png": [replace(Box(*PERSON, "person"), lon=90)]})
    assert json.loads(spheroid("evaluate", "far.json", "found", "--json")[1])["ap"] == 0


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("a.xml", '<!DOCTYPE a [<!ENTITY b "c">]><annotation>&b;</annotation>', "DOCTYPE"),
        ("a.xml", "<annotations><image/></annotations>", "not Pascal VOC"),
        ("a.xml", "<annotation><object>", "not a valid XML"),
        ("a.xml", "<annotation></annotation>", "no width and height"),
        ("a.txt", "0 600 270 80 100", "fractions"),
        ("a.txt", "0 0.5 0.5 0.1", "line 1"),
        ("a.txt", "0 0.5 0.5 -0.1 0.1", "above 0"),
        ("a.txt", "0 0.5 nan 0.1 0.1", "not a number"),
        ("data.yaml", "names: !!python/object/apply:os.mkdir [[made]]", "must list the classes"),
        ("data.yaml", "names:\n\t0: cat", "line 2"),
        ("data.yaml", "names: [cat]", "has no class 1"),
    ],
)
def test_a_bad_file_is_named_with_the_cause(name, text, cause):
    put("labels/b.txt", "1 0.5 0.5 0.1 0.1")
    with pytest.raises(InputError, match=f"{name}.*{cause}"):
        read_dataset(put(name, text))
    assert not Path("made").exists()
