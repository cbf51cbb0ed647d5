"""A RetinaNet on the equirectangular image, whose convolutions wrap round in longitude."""

import math
from collections import OrderedDict
from itertools import pairwise
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torchvision.ops import Conv2dNormActivation, FeaturePyramidNetwork

from spheroid.core.detection.gldl.anchors import level_rows

_PRIOR = 0.01  # what an untrained network scores everything, as in RetinaNet
_MEAN, _DEVIATION = (123.7, 116.3, 103.5), (58.4, 57.1, 57.4)  # of ImageNet


class _Head(NamedTuple):
    channels: int
    depth: int


_HEADS = {"tiny": _Head(32, 2), "resnet18": _Head(96, 3), "resnet50": _Head(256, 4)}
_TINY_CHANNELS = (16, 32, 64, 96)


class Network(nn.Module):
    """Takes panoramas `(B, 3, H, W)` from 0 to 255. Gives each anchor's class logits and five offsets."""

    mean: Tensor
    deviation: Tensor

    def __init__(self, backbone: str, classes: int, width: int) -> None:
        super().__init__()
        channels, depth = _HEADS[backbone]
        self.backbone, feature_channels = _backbone(backbone)
        self.pyramid = FeaturePyramidNetwork(feature_channels, channels)
        self.coarser = nn.ModuleList(
            nn.Conv2d(channels, channels, 3, 2, 1) for _ in level_rows(width)[len(feature_channels) :]
        )
        # A convolution cannot tell its latitude, on which the stretch of what it sees depends.
        self.by_latitude = nn.Conv2d(3, 2 * channels, 1)
        self.tower = nn.Sequential(
            *(
                Conv2dNormActivation(channels, channels, norm_layer=lambda count: nn.GroupNorm(8, count))
                for _ in range(depth)
            )
        )
        self.output = nn.Conv2d(channels, classes + 5, 3, padding=1)
        nn.init.normal_(self.output.weight, std=0.01)
        self.output.bias = nn.Parameter(torch.tensor([math.log(_PRIOR / (1 - _PRIOR))] * classes + [0.0] * 5))
        for name, values in ("mean", _MEAN), ("deviation", _DEVIATION):
            self.register_buffer(name, torch.tensor(values)[:, None, None], persistent=False)
        _wrap_in_longitude(self)

    def forward(self, panoramas: Tensor) -> tuple[Tensor, Tensor]:
        pixels = ((panoramas - self.mean) / self.deviation).contiguous(memory_format=torch.channels_last)
        features = OrderedDict((str(level), each) for level, each in enumerate(self.backbone(pixels)))
        levels = list(self.pyramid(features).values())
        for halve in self.coarser:
            levels.append(halve(levels[-1].relu()))
        outputs = torch.cat([self._predict(level) for level in levels], dim=1)
        return outputs[..., :-5], outputs[..., -5:]

    def _predict(self, level: Tensor) -> Tensor:
        rows = level.shape[2]
        lat = torch.pi * (0.5 - (torch.arange(rows, device=level.device) + 0.5) / rows)
        place = torch.stack([lat.sin(), lat.cos(), (2 * lat).sin()])[None, ..., None]
        gain, shift = self.by_latitude(place).chunk(2, dim=1)
        hidden = self.tower(torch.addcmul(shift, level, 1 + gain))
        # bfloat16 has too few digits for a box's centre.
        with torch.autocast(level.device.type, enabled=False):
            outputs: Tensor = self.output(hidden.float())
        return outputs.permute(0, 2, 3, 1).flatten(1, 2)


def _backbone(name: str) -> tuple[nn.Module, list[int]]:
    """It gives features at the strides 8, 16 and 32, with these numbers of channels."""
    if name == "tiny":
        return _Tiny(), list(_TINY_CHANNELS[1:])
    import timm

    resnet: Any = timm.create_model(name, features_only=True, out_indices=(2, 3, 4))
    return resnet, resnet.feature_info.channels()


class _Tiny(nn.Module):
    """A ResNet that starts at a stride of 4, since work at finer ones would take most of a CPU's time."""

    def __init__(self) -> None:
        super().__init__()
        self.stages = nn.ModuleList()
        for before, after in pairwise((3, *_TINY_CHANNELS)):
            shape = (3, 2, 1) if self.stages else (4, 4, 0)
            entry = Conv2dNormActivation(before, after, *shape)
            self.stages.append(nn.Sequential(entry, _Residual(after)))

    def forward(self, pixels: Tensor) -> list[Tensor]:
        features = [pixels]
        for stage in self.stages:
            features.append(stage(features[-1]))
        return features[2:]


class _Residual(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.change = nn.Sequential(
            Conv2dNormActivation(channels, channels),
            Conv2dNormActivation(channels, channels, activation_layer=None),
        )

    def forward(self, features: Tensor) -> Tensor:
        change: Tensor = self.change(features)
        return (features + change).relu_()


def _wrap_in_longitude(network: nn.Module) -> None:
    """torch's own circular padding would also join the north pole to the south."""
    for layer in network.modules():
        if isinstance(layer, nn.Conv2d | nn.MaxPool2d):
            margin = layer.padding if isinstance(layer.padding, int) else int(layer.padding[0])
            if margin:
                layer.padding = (margin, 0)
                layer.register_forward_pre_hook(lambda _, inputs, by=margin: _Wrap.apply(inputs[0], by))


class _Wrap(torch.autograd.Function):
    """Its own backward pass makes one copy, where that of slices would make five."""

    @staticmethod
    def forward(context: Any, features: Tensor, margin: int) -> Tensor:
        context.margin = margin
        rows = features.permute(0, 2, 3, 1)
        return (
            torch.cat([rows[:, :, -margin:], rows, rows[:, :, :margin]], dim=2).permute(0, 3, 1, 2).detach()
        )

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor, None]:
        (padded,), margin = gradients, context.margin
        inner = padded[..., margin:-margin].clone(memory_format=torch.channels_last)
        inner[..., :margin] += padded[..., -margin:]
        inner[..., -margin:] += padded[..., :margin]
        return inner, None
