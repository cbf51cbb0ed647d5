import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from spheroid.core import sphere
from spheroid.core.detection import DetectOptions, api, detect, load_detector
from spheroid.core.records.boxes import Box
from spheroid.resources.lake_generator import generate_panorama

TRAINED = str(Path(__file__).parents[1] / "training" / "version-1")


@pytest.fixture
def lake(network, monkeypatch):
    """A lake with the trained model's things, where the default model sees a "red" and a "Kite"."""
    network.labels = "red", "Kite", "blue"
    blobs = np.zeros((64, 128, 3), np.uint8)
    blobs[28:36, 20:28, 0] = blobs[28:36, 90:98, 1] = 255
    found = api.MultiViewDetector(network).find(blobs, "preview", api.silent)
    monkeypatch.setattr(api, "load_pretrained", lambda *_: network)
    monkeypatch.setattr(api.MultiViewDetector, "find", lambda *_: found)
    return generate_panorama(99, 0)


def test_a_trained_model_keeps_its_own_boxes_and_gains_the_defaults_other_classes(lake):
    (pixels, truth), options = lake, DetectOptions("preview")
    alone = detect(pixels, load_detector(TRAINED), options)
    both = detect(pixels, detector := load_detector(TRAINED, with_default=True), options)
    assert detector.labels[-2:] == ("red", "blue") and "Kite" not in detector.labels
    assert sphere.average_precision([truth], [alone]).ap50 > 0.5
    assert [box.angles for box in both if box.label != "red"] == [box.angles for box in alone]
    assert [box.score for box in both if box.label == "red"] == [0.95]
    assert min(box.score for box in alone) < 0.9 <= min(box.score for box in both)


def test_the_command_takes_classes_of_both(lake, spheroid, tmp_path):
    (pixels, truth), image = lake, tmp_path / "lake.png"
    Image.fromarray(pixels).save(image)
    wanted = {"red", truth[0].label}
    flags = "--model", TRAINED, "--with-default", "--classes", ",".join(wanted), "--json"
    boxes = json.loads(spheroid("detect", image, *flags)[1])["images"][0]["boxes"]
    assert {Box(**box).label for box in boxes} == wanted
