"""The default model, DETR on a ResNet-50 (Carion et al., ECCV 2020), in plain torch and for inference only.

The transformers library gives the same answers, but takes longer to import than a preview takes to run.
The names of the weights and the sizes here are those of the pinned revision.
"""

import json
from collections.abc import Callable
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import torch
import torch.nn.functional as F
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor

from spheroid.core.detection.lifting import Rectangles
from spheroid.core.detection.pretrained import Answer
from spheroid.core.detection.speedups import WORTH_TILING, TiledConvolution
from spheroid.core.errors import InputError

_MEAN, _DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
_BLOCKS = (3, 4, 6, 3)  # in each of the ResNet's stages
_LAYERS, _HEADS, _WIDTH = 6, 8, 256
# COCO numbered these classes, and the settings name them, but no image has a box of one.
_NEVER_ANNOTATED = (12, 26, 29, 30, 45, 66, 68, 69, 71, 83)

Weights = dict[str, Tensor]


class Detr:
    has_nothing_class = True

    def __init__(self, folder: Path, device: torch.device) -> None:
        try:
            names = json.loads((folder / "config.json").read_bytes())["id2label"]
            stored = load_file(folder / "model.safetensors")
        except (OSError, ValueError, SafetensorError) as error:
            raise InputError(
                f"{folder}: the downloaded model is damaged. Delete {folder.parents[1]} to download it again."
            ) from error
        self.names = {int(key): name for key, name in names.items() if int(key) not in _NEVER_ANNOTATED}
        self._weights = {name.removeprefix("model."): tensor.to(device) for name, tensor in stored.items()}
        self._backbone = _ResNet(self._weights, "backbone.conv_encoder.model")

    def __call__(self, pictures: Tensor) -> Answer:
        mean, deviation = 255 * torch.tensor([_MEAN, _DEVIATION], device=pictures.device)
        features = self._backbone(((pictures - mean) / deviation).permute(0, 3, 1, 2))
        places = _places(features.shape[2], features.shape[3], features.device)
        patches = self._linear("input_projection", features.flatten(2).mT)
        for layer in (f"encoder.layers.{index}" for index in range(_LAYERS)):
            patches = self._attend(f"{layer}.self_attn", patches, places, patches + places, patches)
            patches = self._feed_forward(layer, patches)

        slots, keys = self._weights["query_position_embeddings.weight"], patches + places
        objects = slots.new_zeros(len(pictures), *slots.shape)
        for layer in (f"decoder.layers.{index}" for index in range(_LAYERS)):
            objects = self._attend(f"{layer}.self_attn", objects, slots, objects + slots, objects)
            objects = self._attend(f"{layer}.encoder_attn", objects, slots, keys, patches)
            objects = self._feed_forward(layer, objects)
        objects = self._norm("decoder.layernorm", objects)

        boxes = self._linear("bbox_predictor.layers.0", objects).relu_()
        boxes = self._linear("bbox_predictor.layers.1", boxes).relu_()
        boxes = self._linear("bbox_predictor.layers.2", boxes).sigmoid_()
        return SimpleNamespace(logits=self._linear("class_labels_classifier", objects), pred_boxes=boxes)

    def rectangles(self, answer: Answer, height: int, width: int) -> list[Rectangles]:
        scores, classes = answer.logits.softmax(-1)[..., :-1].max(-1)
        centres, sizes = answer.pred_boxes.chunk(2, dim=-1)
        edges = torch.cat([centres - sizes / 2, centres + sizes / 2], dim=-1)
        return list(map(Rectangles, edges, scores, classes))

    def _attend(self, name: str, tokens: Tensor, places: Tensor, keys: Tensor, values: Tensor) -> Tensor:
        query, key, value = (
            self._linear(f"{name}.{part}_proj", given).unflatten(-1, (_HEADS, -1)).transpose(1, 2)
            for part, given in zip("qkv", (tokens + places, keys, values), strict=True)
        )
        gathered = F.scaled_dot_product_attention(query, key, value).transpose(1, 2).flatten(2)
        return self._norm(f"{name}_layer_norm", tokens + self._linear(f"{name}.out_proj", gathered))

    def _feed_forward(self, name: str, tokens: Tensor) -> Tensor:
        change = self._linear(f"{name}.fc2", self._linear(f"{name}.fc1", tokens).relu_())
        return self._norm(f"{name}.final_layer_norm", tokens + change)

    def _linear(self, name: str, tokens: Tensor) -> Tensor:
        return F.linear(tokens, self._weights[f"{name}.weight"].flatten(1), self._weights[f"{name}.bias"])

    def _norm(self, name: str, tokens: Tensor) -> Tensor:
        return F.layer_norm(tokens, (_WIDTH,), self._weights[f"{name}.weight"], self._weights[f"{name}.bias"])


class _ResNet:
    def __init__(self, weights: Weights, name: str) -> None:
        """Takes its own weights out of `weights`."""
        self._stem = _folded(weights, f"{name}.conv1", f"{name}.bn1", stride=2)
        self._blocks = [
            _Bottleneck(weights, f"{name}.layer{stage}.{index}", 2 if stage > 1 and not index else 1)
            for stage, count in enumerate(_BLOCKS, start=1)
            for index in range(count)
        ]

    def __call__(self, pixels: Tensor) -> Tensor:
        features = F.max_pool2d(self._stem(pixels), 3, stride=2, padding=1).relu_()
        for block in self._blocks:
            features = block(features)
        return features


class _Bottleneck:
    def __init__(self, weights: Weights, name: str, stride: int) -> None:
        self._narrow = _folded(weights, f"{name}.conv1", f"{name}.bn1")
        self._spread = _folded(weights, f"{name}.conv2", f"{name}.bn2", stride)
        self._widen = _folded(weights, f"{name}.conv3", f"{name}.bn3")
        self._bypass = None
        if f"{name}.downsample.0.weight" in weights:
            self._bypass = _folded(weights, f"{name}.downsample.0", f"{name}.downsample.1", stride)

    def __call__(self, features: Tensor) -> Tensor:
        change = self._widen(self._spread(self._narrow(features).relu_()).relu_())
        return change.add_(self._bypass(features) if self._bypass else features).relu_()


def _folded(weights: Weights, convolution: str, norm: str, stride: int = 1) -> Callable[[Tensor], Tensor]:
    """A convolution and its batch norm as one step."""
    scale = weights.pop(f"{norm}.weight") * (weights.pop(f"{norm}.running_var") + 1e-5).rsqrt()
    bias = weights.pop(f"{norm}.bias") - weights.pop(f"{norm}.running_mean") * scale
    kernels = weights.pop(f"{convolution}.weight") * scale[:, None, None, None]
    channels, side = kernels.shape[1:3]
    if kernels.is_cpu and (side, stride) == (3, 1) and channels >= WORTH_TILING:
        return TiledConvolution(kernels, bias)
    kernels = kernels.contiguous(memory_format=torch.channels_last)
    return partial(F.conv2d, weight=kernels, bias=bias, stride=stride, padding=side // 2)


def _places(rows: int, columns: int, device: torch.device) -> Tensor:
    """`(rows * columns, _WIDTH)` sines and cosines that tell each patch where it lies."""
    rates = 2 * torch.pi / 10_000 ** (torch.arange(_WIDTH // 4, device=device) / (_WIDTH // 4))
    shares = torch.cartesian_prod(*(torch.arange(1, n + 1, device=device) / n for n in (rows, columns)))
    angles = shares[..., None] * rates
    return torch.stack([angles.sin(), angles.cos()], dim=-1).flatten(1)
