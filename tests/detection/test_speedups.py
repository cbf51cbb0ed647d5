import pytest
import torch
from torch import nn
from torchvision.ops import FrozenBatchNorm2d

from spheroid.core.detection.speedups import TiledConvolution, sped_up


def trained(norm):
    for values in norm.weight, norm.bias, norm.running_mean, norm.running_var:
        values.data.uniform_(0.5, 1.5)
    return norm


def kinds(model):
    return [type(layer) for layer in model.children()]


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.mark.parametrize("bias", [True, False])
@pytest.mark.parametrize("size", [(1, 1), (4, 8), (5, 7), (14, 3)])
def test_tiles_equal_the_plain_convolution(size, bias):
    plain, features = nn.Conv2d(5, 3, 3, padding=1, bias=bias).double(), torch.randn(2, 5, *size).double()
    torch.testing.assert_close(TiledConvolution(plain.weight, plain.bias)(features), plain(features))


def test_a_quicker_model_answers_alike_on_other_input():
    model = nn.Sequential(
        nn.Conv2d(3, 128, 3, stride=2),
        trained(nn.BatchNorm2d(128)),
        nn.Conv2d(128, 128, 3, padding=1, bias=False),
        trained(FrozenBatchNorm2d(128)),
        nn.Conv2d(128, 128, 3, padding=2, dilation=2),
        nn.ReLU(),
        trained(nn.BatchNorm2d(128)),
    ).eval()
    probe, other = torch.randn(1, 3, 9, 9), torch.randn(2, 3, 21, 14)
    quick = sped_up(model, lambda candidate: candidate(probe), tiled=True)
    assert kinds(quick) == [nn.Conv2d, nn.Identity, TiledConvolution, nn.Identity, *kinds(model)[4:]]
    torch.testing.assert_close(quick(other), model(other), atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize(
    "forward",
    [
        lambda self, x: self[1](self[0](x).relu_()),
        lambda self, x: self[1](y := self[0](x)) + y,
        lambda self, x: self[1](self[0](x)) * self[1].eps,
    ],
    ids=["changed between", "used twice", "reached into"],
)
def test_a_model_that_folding_would_break_is_left_alone(forward):
    model = type("Odd", (nn.Sequential,), {"forward": forward})(
        nn.Conv2d(3, 4, 1), trained(nn.BatchNorm2d(4))
    )
    probe = torch.randn(1, 3, 8, 8)
    before = model.eval()(probe)
    assert sped_up(model, lambda candidate: candidate(probe), tiled=True) is model
    assert model(probe).equal(before)
