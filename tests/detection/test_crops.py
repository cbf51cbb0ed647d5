import numpy as np
import pytest
from PIL import Image

from spheroid.core.detection import crop, write_crops
from spheroid.core.errors import InputError
from spheroid.core.records.boxes import Box


@pytest.mark.parametrize("angles", [(0, 0, 60, 30, 0), (179, 60, 40, 70, 0), (20, -90, 90, 40, 30)])
def test_a_crop_undoes_the_panoramas_stretch(angles, paint):
    box = Box(*angles, label="red")
    red = crop(paint(box), box)[..., 0] > 127
    height, width = red.shape
    assert (width, height) == pytest.approx(720 / np.pi * np.tan(np.radians(angles[2:4]) / 2), abs=0.5)
    y, x = np.meshgrid(np.linspace(-1, 1, height), np.linspace(-1, 1, width), indexing="ij")
    assert (red == (np.hypot(x, y) < 1)).mean() > 0.97


def test_a_crop_is_neither_mirrored_nor_upside_down(paint):
    image = paint(Box(10, 10, 10, 10, label="green"))
    image.flags.writeable = False
    rows, columns = np.nonzero(crop(image, Box(0, 0, 40, 40), longest=20)[..., 1] > 127)
    assert rows.max() < 10 <= columns.min()


def test_extreme_boxes_give_pictures_of_sane_size(paint):
    assert crop(paint(), Box(0, 0, 179.9, 1)).shape == (1, 4096, 3)
    assert crop(paint(), Box(0, 0, 0.01, 0.01)).shape == (1, 1, 3)


def test_any_label_makes_a_file_in_the_folder_and_none_is_replaced(paint, tmp_path):
    boxes = [Box(0, 0, 9, 9, label=label) for label in ["dining table", "../a\\b:c?", "椅子" * 200]]
    image, folder = paint(Box(0, 0, 40, 40, label="blue")), tmp_path / "new" / "é crops"
    first = write_crops(image, boxes, folder, "room")
    second = write_crops(paint(), boxes, folder, "room")
    assert [path.name for path in first[:2]] == ["room-001-dining table.png", "room-002-_._a_b_c_.png"]
    assert second[0].name == "room-001-dining table (2).png"
    assert sorted(folder.iterdir()) == sorted(first + second)
    assert (np.array(Image.open(first[0])) == (0, 0, 255)).all()
    with pytest.raises(InputError, match="cannot be used as a folder"):
        write_crops(image, boxes, first[0], "room")


def test_a_name_that_differs_only_in_how_accents_are_coded_counts_as_taken(paint, tmp_path):
    # macOS treats the two as one file.
    (tmp_path / "room-001-cafe\u0301.png").write_text("earlier")
    [path] = write_crops(paint(), [Box(0, 0, 9, 9, label="café")], tmp_path, "room")
    assert path.name == "room-001-café (2).png"
