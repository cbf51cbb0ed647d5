import numpy as np
import pytest
import torch
from scipy import ndimage

from spheroid.core import sphere
from spheroid.core.detection.lifting import Rectangles
from spheroid.core.detection.plans import PLANS
from spheroid.core.detection.views import ViewDetector


class BlobNetwork:
    """A perfect flat detector for a world of red, green and blue blobs on black."""

    labels = ("red", "green", "blue")
    sure_score = 0.9
    device = torch.device("cpu")

    def __init__(self):
        self.batches = []

    def __call__(self, pictures):
        self.batches.append(len(pictures))
        return [self._find(picture.numpy()) for picture in pictures]

    def _find(self, picture):
        height, width, _ = picture.shape
        blobs = [
            (x.start / width, y.start / height, x.stop / width, y.stop / height, channel)
            for channel in range(3)
            for y, x in ndimage.find_objects(ndimage.label(picture[..., channel] > 127)[0])
        ]
        table = torch.tensor(blobs, dtype=torch.float64, device="cpu").reshape(-1, 5)
        return Rectangles(table[:, :4], torch.full_like(table[:, 0], 0.95), table[:, 4].long())


@pytest.fixture
def network(monkeypatch):
    """With views of a quarter the size, for speed."""
    for quality, plan in PLANS.items():
        views = tuple(view._replace(width=view.width // 4, height=view.height // 4) for view in plan.views)
        monkeypatch.setitem(PLANS, quality, plan._replace(views=views, look_pixels=plan.look_pixels // 3))
    return BlobNetwork()


@pytest.fixture
def detector(network):
    return ViewDetector(network)


@pytest.fixture(scope="session")
def paint():
    """Makes a panorama in which each box holds an ellipse of the colour that its label names."""
    rays = sphere.pixel_directions(360, 720)

    def painted(*boxes):
        image = np.zeros((360, 720, 3), dtype=np.uint8)
        for box in boxes:
            local = rays @ sphere.frame(torch.tensor(box.angles).float()).T
            radii = torch.deg2rad(torch.tensor([box.fov_x, box.fov_y]).float() / 2).tan()
            inside = (local[..., :2] / radii).norm(dim=-1) <= local[..., 2]
            image[inside.numpy(), BlobNetwork.labels.index(box.label)] = 255
        return image

    return painted


@pytest.fixture(scope="session")
def tiny_model(tmp_path_factory):
    """The folder of a small detector with random weights."""
    from transformers import YolosConfig, YolosForObjectDetection, YolosImageProcessor

    folder = tmp_path_factory.mktemp("tiny")
    torch.manual_seed(0)
    config = YolosConfig(
        hidden_size=16,
        intermediate_size=16,
        num_hidden_layers=1,
        num_attention_heads=1,
        image_size=[128, 128],
        patch_size=64,
        num_detection_tokens=6,
        initializer_range=0.3,
        id2label={0: "cat", 1: "dog"},
    )
    YolosForObjectDetection(config).save_pretrained(folder)
    YolosImageProcessor().save_pretrained(folder)
    return folder
