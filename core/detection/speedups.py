"""Rewriting a convolutional network so that it gives the same answers with less arithmetic."""

import copy
from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor, nn

# Lavin and Gray, "Fast Algorithms for Convolutional Neural Networks", CVPR 2016: F(4 x 4, 3 x 3).
_TO_TILES = (
    (4, 0, -5, 0, 1, 0),
    (0, -4, -4, 1, 1, 0),
    (0, 4, -4, -1, 1, 0),
    (0, -2, -1, 2, 1, 0),
    (0, 2, -1, -2, 1, 0),
    (0, 4, 0, -5, 0, 1),
)
_TO_KERNELS_24 = ((6, 0, 0), (-4, -4, -4), (-4, 4, -4), (1, 2, 4), (1, -2, 4), (0, 0, 24))
_FROM_TILES = ((1, 1, 1, 1, 1, 0), (0, 1, -1, 2, -2, 0), (0, 1, 1, 4, 4, 0), (0, 1, -1, 8, -8, 1))
_TOLERANCE = 2e-3

WORTH_TILING = 128  # channels: with fewer, moving the tiles costs more than they save


@torch.no_grad()
def sped_up(model: nn.Module, probe: Callable[[nn.Module], Tensor], tiled: bool) -> nn.Module:
    """A quicker copy of a model in evaluation mode, or the model itself if `probe` can tell the two apart.

    Batch norms are folded into their convolutions. `tiled` is for the CPU: a GPU's library does its own.
    """
    quick = copy.deepcopy(model)
    expected, chains = _trace(quick, probe)
    for name, convolution in chains.items():
        _fold(quick.get_submodule(name), convolution)
        quick.set_submodule(name, nn.Identity())
    for name, layer in list(quick.named_modules()):
        if tiled and type(layer) is nn.Conv2d and _suits_tiling(layer):
            quick.set_submodule(name, TiledConvolution(layer.weight, layer.bias))
    try:
        same = torch.allclose(probe(quick), expected, rtol=_TOLERANCE, atol=_TOLERANCE)
    except AttributeError:  # The model reaches into a layer that has been replaced.
        same = False
    return quick if same else model


class TiledConvolution(nn.Module):
    """A 3 x 3 convolution by Winograd's method, which needs a quarter of the multiplications."""

    def __init__(self, weight: Tensor, bias: Tensor | None) -> None:
        super().__init__()
        self._to_tiles, to_kernels, self._from_tiles = (
            torch.kron(matrix, matrix)
            for matrix in map(weight.new_tensor, (_TO_TILES, _TO_KERNELS_24, _FROM_TILES))
        )
        taps = weight.detach().permute(2, 3, 1, 0)
        self._kernels = (to_kernels / 24**2 @ taps.reshape(9, -1)).view(36, *taps.shape[2:])
        self._bias = 0.0 if bias is None else bias.detach()

    def forward(self, features: Tensor) -> Tensor:
        count, channels, height, width = features.shape
        padded = F.pad(features.permute(0, 2, 3, 1), (0, 0, 1, 1 + -width % 4, 1, 1 + -height % 4))
        tiles = padded.unfold(1, 6, 4).unfold(2, 6, 4).permute(4, 5, 0, 1, 2, 3)
        rows, columns = tiles.shape[3:5]
        products = (self._to_tiles @ tiles.reshape(36, -1)).view(36, -1, channels) @ self._kernels
        products[7] += self._bias  # This one term goes into every pixel of a tile with a weight of 1.
        result = (self._from_tiles @ products.view(36, -1)).view(4, 4, count, rows, columns, -1)
        result = result.permute(2, 3, 0, 4, 1, 5).reshape(count, 4 * rows, 4 * columns, -1)
        return result[:, :height, :width].contiguous().permute(0, 3, 1, 2)


def _suits_tiling(layer: nn.Conv2d) -> bool:
    shape = layer.kernel_size, layer.stride, layer.padding, layer.dilation, layer.groups, layer.padding_mode
    plain = shape == ((3, 3), (1, 1), (1, 1), (1, 1), 1, "zeros")
    return plain and min(layer.in_channels, layer.out_channels) >= WORTH_TILING


def _trace(model: nn.Module, probe: Callable[[nn.Module], Tensor]) -> tuple[Tensor, dict[str, nn.Conv2d]]:
    """The probe's answer, and by name each batch norm that is fed straight by a convolution."""
    names = {layer: name for name, layer in model.named_modules()}
    chains: dict[str, nn.Conv2d] = {}
    latest: list[tuple[nn.Conv2d, Tensor]] = []

    def note(layer: nn.Module, inputs: tuple[Tensor, ...], output: Tensor) -> None:
        if type(layer) is nn.Conv2d:
            latest[:] = [(layer, output)]
        elif latest and inputs and inputs[0] is latest[0][1]:
            chains[names[layer]] = latest.pop()[0]

    # Each detector has its own class of frozen batch norm.
    watched = [layer for layer in names if type(layer).__name__.endswith(("Conv2d", "BatchNorm2d"))]
    hooks = [layer.register_forward_hook(note) for layer in watched]
    answer = probe(model)
    for hook in hooks:
        hook.remove()
    return answer, {
        name: layer for name, layer in chains.items() if hasattr(model.get_submodule(name), "running_var")
    }


def _fold(norm: nn.Module, convolution: nn.Conv2d) -> None:
    """In evaluation a norm is a scale and a shift, which two inputs reveal."""
    weight = convolution.weight
    bias = weight.new_zeros(len(weight)) if convolution.bias is None else convolution.bias
    step = 1024
    shift, raised = norm(torch.stack([bias, bias + step])[..., None, None]).flatten(1)
    weight *= ((raised - shift) / step)[:, None, None, None]
    convolution.bias = nn.Parameter(shift)
