import numpy as np
import pytest
import torch
from scipy import ndimage

from spheroid.core import sphere
from spheroid.core.detection.backprojection import PlanarDetections
from spheroid.core.detection.multiview import MultiViewDetector
from spheroid.core.detection.views import LAYOUTS


class BlobNetwork:
    """A perfect planar detector of red, green and blue blobs on black."""

    labels = ("red", "green", "blue")
    score_thresh = 0.9
    device = torch.device("cpu")

    def __init__(self):
        self.batches = []

    def __call__(self, images):
        self.batches.append(len(images))
        return [self._find(image.numpy()) for image in images]

    def _find(self, image):
        height, width, _ = image.shape
        blobs = [
            (x.start / width, y.start / height, x.stop / width, y.stop / height, channel)
            for channel in range(3)
            for y, x in ndimage.find_objects(ndimage.label(image[..., channel] > 127)[0])
        ]
        table = torch.tensor(blobs, dtype=torch.float64, device="cpu").reshape(-1, 5)
        return PlanarDetections(table[:, :4], torch.full_like(table[:, 0], 0.95), table[:, 4].long())


@pytest.fixture
def network(monkeypatch):
    """A BlobNetwork, with the views shrunk to a quarter of their size for speed."""
    for quality, layout in LAYOUTS.items():
        views = tuple(view._replace(width=view.width // 4, height=view.height // 4) for view in layout.views)
        monkeypatch.setitem(
            LAYOUTS, quality, layout._replace(views=views, refinement_size=layout.refinement_size // 3)
        )
    return BlobNetwork()


@pytest.fixture(
    params=[
        torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB."),
        RuntimeError("CUDA error: out of memory"),
        RuntimeError("MPS backend out of memory (MPS allocated: 8.93 GB, other allocations: 80.00 MB)."),
        RuntimeError("Invalid buffer size: 14.06 GB"),
    ],
    ids=["CUDA allocator", "CUDA context", "MPS full", "MPS buffer"],
)
def out_of_memory(request):
    """Each of the errors with which torch reports that a GPU is out of memory."""
    return request.param


@pytest.fixture
def detector(network):
    return MultiViewDetector(network)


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
