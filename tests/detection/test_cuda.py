import numpy as np
import pytest
import torch

from spheroid.core.detection import DetectOptions, detect, load_detector
from spheroid.core.detection.api import load_pretrained
from spheroid.core.detection.multiview import MultiViewDetector
from spheroid.core.detection.pretrained import PretrainedNetwork
from spheroid.core.detection.transformers_model import TransformersModel
from spheroid.core.errors import InputError
from spheroid.core.io.images import read_panorama
from spheroid.core.sphere import pairwise_iou

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")

CUDA = torch.device("cuda")


@pytest.fixture
def noise():
    return np.random.default_rng(0).integers(256, size=(256, 512, 3), dtype=np.uint8)


@pytest.fixture
def cap_memory():
    def cap(spare_bytes):
        torch.cuda.empty_cache()
        total = torch.cuda.get_device_properties(0).total_memory
        torch.cuda.set_per_process_memory_fraction((torch.cuda.memory_reserved() + spare_bytes) / total)

    yield cap
    torch.cuda.set_per_process_memory_fraction(1.0)


def test_half_precision_agrees_with_the_cpu(tiny_model, noise):
    picture, network = torch.from_numpy(noise)[None], load_pretrained(str(tiny_model), CUDA)
    [found], [expected] = (
        network(picture.to(CUDA)),
        load_pretrained(str(tiny_model), torch.device("cpu"))(picture),
    )
    assert network.half_precision
    assert len(found.scores) == len(expected.scores) > 0
    tables = (torch.cat([seen.boxes, seen.scores[:, None]], dim=1) for seen in (found, expected))
    assert torch.cdist(*tables).amin(0).max() < 0.02


def test_the_default_model_agrees_with_the_cpu(data):
    image = read_panorama(data / "panoramas" / "christmas_photo_studio_07.jpg")
    found, expected = (
        detect(image, load_detector(device=device), DetectOptions("preview", min_score=least))
        for device, least in (("cuda", 0.8), ("cpu", 0.9))
    )
    angles = (torch.tensor([box.angles for box in boxes]) for boxes in (expected, found))
    assert pairwise_iou(*angles).amax(1).min() > 0.8


def test_a_model_that_overflows_in_half_precision_gets_full(tiny_model, noise):
    model = TransformersModel(tiny_model, CUDA)
    network = PretrainedNetwork(model, CUDA)
    next(layer for layer in model._model.modules() if isinstance(layer, torch.nn.Conv2d)).weight.data *= 1e5
    [found] = network(torch.from_numpy(noise)[None].to(CUDA))
    assert not network.half_precision
    assert len(found.scores)


def test_batches_shrink_under_a_real_memory_cap(tiny_model, noise, cap_memory):
    class Hungry(PretrainedNetwork):
        def __call__(self, pictures):
            torch.empty((len(pictures), 1 << 28), dtype=torch.uint8, device=CUDA)
            return super().__call__(pictures)

    network, options = Hungry(TransformersModel(tiny_model, CUDA), CUDA), DetectOptions(min_score=0)
    expected = detect(noise, MultiViewDetector(network, batch_size=1), options)
    cap_memory(450 << 20)
    detector = MultiViewDetector(network)
    assert detect(noise, detector, options)[0].score == pytest.approx(expected[0].score, abs=0.02)
    assert detector.batch_size == 1
    cap_memory(100 << 20)
    with pytest.raises(InputError, match="too little free memory"):
        detect(noise, detector, options)
