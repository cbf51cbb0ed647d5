from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

from spheroid.core import sphere
from spheroid.core.io.boxes import write_boxes
from spheroid.core.records.boxes import Box

COLOURS = {"red": (230, 30, 30), "grün [b]": (30, 230, 30)}
PLATES = {
    "seam.png": (Box(178, 10, 60, 28, 30, "red"), Box(-20, -30, 30, 50, -20, "grün [b]")),
    "pole é.png": (Box(40, 84, 55, 30, 15, "grün [b]"), Box(-90, -5, 28, 56, 40, "red")),
    "plain.png": (Box(60, -40, 50, 26, -35, "red"), Box(-120, 25, 58, 30, 70, "grün [b]")),
    "empty.png": (),
}


@pytest.fixture(scope="session")
def paint():
    """Flat plates on grey, which fill their boxes."""

    def painted(boxes, width=128):
        image = np.full((width // 2, width, 3), 90, dtype=np.uint8)
        rays = sphere.pixel_directions(width // 2, width)
        for box in boxes:
            image[sphere.contains(torch.tensor(box.angles), rays).numpy()] = COLOURS[box.label]
        return image

    return painted


@pytest.fixture
def plates(tmp_path, paint):
    """A boxes file of four small panoramas."""
    folder = tmp_path / "my plates"
    folder.mkdir()
    for name, boxes in PLATES.items():
        Image.fromarray(paint(boxes)).save(folder / name)
    write_boxes(folder / "boxes.json", {folder / name: boxes for name, boxes in PLATES.items()})
    return folder / "boxes.json"


@pytest.fixture(scope="session")
def version_1():
    """A model that was trained on generated panoramas of the lake, with its weights in float16."""
    return Path(__file__).with_name("version-1")
