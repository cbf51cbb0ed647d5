import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from huggingface_hub import constants
from huggingface_hub.errors import LocalEntryNotFoundError

from spheroid.core import sphere
from spheroid.core.detection import DetectOptions, detect, download, gldl, load_detector
from spheroid.core.detection.gldl import TrainOptions
from spheroid.core.detection.gldl.anchors import anchor_levels
from spheroid.core.detection.gldl.dinov2 import Dinov2, load_dinov2
from spheroid.core.detection.gldl.network import FrozenRetinaNet
from spheroid.core.device import HOST
from spheroid.core.errors import CancelledError, InputError
from spheroid.core.io.boxes import read_boxes
from spheroid.core.progress import silent
from spheroid.core.records.boxes import Box

QUICK = TrainOptions(steps=12, backbone="dinov2", batch=2, device="cpu")
UPRIGHT = [
    (Box(0, 0, 40, 44, label="red"), Box(100, 20, 44, 36, label="grün [b]")),
    (Box(-70, -20, 46, 40, label="red"), Box(60, 50, 40, 40, label="grün [b]")),
    (Box(140, 45, 40, 38, label="red"), Box(-100, -5, 42, 44, label="grün [b]")),
]
FRESH = Box(179, 10, 42, 40, label="red"), Box(-30, 35, 40, 42, label="grün [b]")


@pytest.fixture(scope="module", autouse=True)
def small_backbone(tmp_path_factory):
    """A small DINOv2 in a Hugging Face cache. Its random weights depend on no library's initialisation."""
    from transformers import Dinov2Config, Dinov2Model

    config = Dinov2Config(hidden_size=24, num_hidden_layers=2, num_attention_heads=2, image_size=56)
    model, cache = Dinov2Model(config), tmp_path_factory.mktemp("hub")
    for weight in model.parameters():
        weight.data = torch.from_numpy(np.random.RandomState(0).normal(0, 0.03, weight.shape)).float()
    revision = download._REVISIONS[download.DINOV2]
    model.save_pretrained(cache / "models--facebook--dinov2-small" / "snapshots" / revision)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(constants, "HF_HUB_CACHE", str(cache))
        patch.setattr(constants, "HF_HUB_OFFLINE", True)
        yield


def train_on_plates(folder, paint):
    images = {folder / str(number): boxes for number, boxes in enumerate(UPRIGHT)}
    options = TrainOptions(steps=120, device="cpu")
    return gldl.train(images, folder, options, read=lambda path, _: paint(images[path], 256))


def assert_finds_fresh_plates(model, paint):
    found = detect(paint(FRESH, 256), load_detector(str(model), "cpu"), DetectOptions(min_score=0))
    assert sphere.average_precision([FRESH], [found]).ap50 > 0.9


def test_upright_boxes_are_learnt_on_the_frozen_backbone_and_found_across_the_seam(tmp_path, paint):
    assert train_on_plates(tmp_path, paint).backbone == "dinov2"
    assert json.loads((tmp_path / "detector.json").read_bytes())["sure_score"] <= 0.2  # None was held out.
    assert_finds_fresh_plates(tmp_path, paint)


def test_a_version_2_model_finds_fresh_things(paint):
    # Made by `train_on_plates`, with its weights in float16.
    assert_finds_fresh_plates(Path(__file__).with_name("version-2"), paint)


@pytest.mark.parametrize("width", [128, 2048])
def test_each_patch_has_its_own_features_whatever_tile_it_is_in(width):
    backbone, image = load_dinov2(HOST, silent), torch.full((3, width // 2, width), 90.0)
    plain, rows = backbone(image).float(), width // 32
    cells = [(0, 0), (rows // 2, 2 * rows - 1), (rows - 1, rows)]
    for row, column in cells:
        image[0, 16 * row : 16 * row + 16, 16 * column : 16 * column + 16] = 255
    change = (backbone(image) - plain).norm(dim=-1)
    assert change.shape == (rows, 2 * rows)
    assert sorted(divmod(each, 2 * rows) for each in change.flatten().topk(3).indices.tolist()) == cells


def test_the_heads_outputs_are_in_the_order_of_the_anchors():
    backbone = load_dinov2(HOST, silent)
    network, features = FrozenRetinaNet(backbone, 3, 1024), torch.zeros(1, 32, 64, backbone.channels)
    plain = network(features)[0]
    features[0, 8, 63] = 1
    change = (network(features)[0] - plain)[0].norm(dim=-1)
    levels = anchor_levels(1024)
    for anchors, level in zip(levels[:2], change.split(list(map(len, levels))), strict=False):
        lon, lat = anchors[level.argmax(), :2]
        assert sphere.directions(lon, lat) @ sphere.directions(*torch.tensor([177.2, 42.2])) > 0.95


def test_a_resumed_training_ends_as_a_whole_one_and_computes_no_features_again(plates, tmp_path, monkeypatch):
    def stop(update):
        if update.step == 5:
            raise CancelledError

    images, whole, resumed = read_boxes(plates), tmp_path / "whole", tmp_path / "resumed"
    assert "only 3 of 4 images" in gldl.train(images, whole, QUICK, cache=tmp_path).warnings[1]
    with pytest.raises(CancelledError):
        gldl.train(images, resumed, QUICK, stop)
    monkeypatch.delattr(Dinov2, "__call__")
    gldl.train(images, resumed, TrainOptions(device="cpu"), resume=True, cache=tmp_path)
    assert (resumed / "detector.safetensors").read_bytes() == (whole / "detector.safetensors").read_bytes()


def test_without_its_weights_the_frozen_backbone_gives_way_or_is_refused(plates, tmp_path, monkeypatch):
    def offline(*_, **__):
        raise LocalEntryNotFoundError("offline")

    monkeypatch.setattr(download, "hf_hub_download", offline)
    with pytest.raises(InputError, match=r"dinov2-small cannot be downloaded.*--backbone tiny"):
        gldl.train(read_boxes(plates), tmp_path, QUICK)
    with pytest.raises(InputError, match="must be pretrained"):
        replace(QUICK, pretrained=False)
    automatic = replace(QUICK, backbone="auto", tilt=0, steps=1)
    assert gldl.train(read_boxes(plates), tmp_path, automatic).backbone == "tiny"
