"""Boxes and their counts as CSV."""

import csv
from pathlib import Path

import pytest
from PIL import Image

from spheroid.core.errors import InputError
from spheroid.core.io.box_formats import read_dataset, write_dataset
from spheroid.core.io.boxes import write_boxes
from spheroid.core.io.images.header import Pose
from spheroid.core.records.boxes import Box, Dataset

LAMP = Box(-12.5, 3, 20, 31, 0, "lamp")


@pytest.fixture(autouse=True)
def _in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def rows(name):
    return list(csv.DictReader(Path(name).read_text(encoding="utf-8-sig").splitlines(keepends=True)))


def test_every_field_comes_back_and_text_is_no_formula(spheroid, tmp_path):
    labels = ["=1+1", "'=x", 'a,"b"\nc', "día", "007"]
    images = {tmp_path / "-a.jpg": [Box(1 / 3, -2, 3, 4, 5, label, 0.25, True) for label in labels] + [LAMP]}
    write_boxes("in.json", images)
    assert spheroid("convert", "in.json", "out.csv")[0] == 0
    assert read_dataset("out.csv").images == images
    assert [rows("out.csv")[0][key] for key in ("file", "label", "lat")] == ["'-a.jpg", "'=1+1", "-2.0"]


@pytest.mark.parametrize(
    "text",
    [
        "Survey\n\nFile;Class;Lon (°);LAT;FoV X;fov_y;note\r\na.jpg;lamp;-12,5;3;20°;31;x\r\n;;;;;;\r\n",
        "lat\tlon\tfov_x\tfov_y\tlabel\timage\n3\t-12.5\t20\t31\tlamp\ta.jpg",
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_table_is_read_as_spreadsheets_save_it(text, encoding):
    Path("a.csv").write_bytes(text.encode(encoding))
    assert read_dataset("a.csv").boxes == [LAMP]


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("a.jpg,1,2,3,4,5", "more cells"),
        ("a.jpg,1,x,3,4", "not a number"),
        (",1,2,3,4", "file"),
        ("Total,1,2,3,4", "no image"),
    ],
)
def test_a_bad_row_is_named(row, cause):
    Path("a.csv").write_text(f"file,lon,lat,fov_x,fov_y\n{row}")
    with pytest.raises(InputError, match=f"line 2.*{cause}"):
        read_dataset("a.csv")


@pytest.mark.parametrize(
    ("pose", "lon", "lat", "expected"),
    [
        (Pose(350, 0, 0), 30, 5, (20, 5)),
        (Pose(90, 10, 0), 0, 0, (90, 10)),
        (Pose(90, 10, 0), 180, 0, (270, -10)),
        (Pose(0, 0, 10), 90, 0, (90, -10)),
        (Pose(0, 30, 90), -90, 0, (180, 60)),
        (Pose(None, 10, 0), 0, 0, (None, 10)),
    ],
)
def test_bearing_and_elevation(pose, lon, lat, expected):
    assert pose.bearing_and_elevation(lon, lat) == pytest.approx(expected)


def test_images_with_a_pose_get_bearings(tmp_path):
    Image.new("L", (64, 32)).save("a.jpg", xmp=b"<GPano:PoseHeadingDegrees>100</GPano:PoseHeadingDegrees>")
    write_dataset("out.csv", Dataset({tmp_path / "a.jpg": [LAMP], tmp_path / "b.jpg": [LAMP]}), "csv")
    assert [(row["bearing"], row["elevation"]) for row in rows("out.csv")] == [("87.5", "3.0"), ("", "")]


def test_counts_replace_only_counts(spheroid):
    write_boxes("in.json", {"a.jpg": [LAMP, Box(0, 0, 5, 5, label="Lamp"), Box(0, 0, 5, 5)], "b.jpg": []})
    for _ in range(2):
        assert spheroid("convert", "in.json", "counts.csv", "--to", "counts")[0] == 0
    assert Path("counts.csv").read_text() == "file,lamp,object,total\na.jpg,2,1,3\nb.jpg,0,0,0\n"
    Path("points.csv").write_text("x,y,z\n1,2,3\n")
    spheroid("convert", "in.json", "boxes.csv")
    for name, *options in (
        ("points.csv",),
        ("points.csv", "--to", "counts"),
        ("boxes.csv", "--to", "counts", "--overwrite"),
    ):
        before = Path(name).read_text()
        assert (spheroid("convert", "in.json", name, *options)[0], Path(name).read_text()) == (1, before)
