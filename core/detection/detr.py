"""The default model, DETR on a ResNet-50 (Carion et al., ECCV 2020), in plain torch and for inference only.

The transformers library gives the same output, but takes longer to import than a preview takes to run.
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
from torch.nn.utils.fusion import fuse_conv_bn_weights

from spheroid.core.detection.backprojection import PlanarDetections
from spheroid.core.detection.pretrained import ModelOutput
from spheroid.core.errors import InputError

_IMAGE_MEAN, _IMAGE_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
_BLOCKS_PER_STAGE = (3, 4, 6, 3)
_BATCH_NORM_EPS = 1e-5
_LAYERS, _HEADS, _D_MODEL = 6, 8, 256
# config.json names these COCO classes, but no COCO image has a box of one.
_NEVER_ANNOTATED = (12, 26, 29, 30, 45, 66, 68, 69, 71, 83)

Weights = dict[str, Tensor]


class Detr:
    """DETR as a `PretrainedModel`. The private methods take the `name` of a layer in its state dict."""

    has_no_object_class = True

    def __init__(self, folder: Path, device: torch.device) -> None:
        try:
            labels = json.loads((folder / "config.json").read_bytes())["id2label"]
            stored = load_file(folder / "model.safetensors")
        except (OSError, ValueError, SafetensorError) as error:
            raise InputError(
                f"{folder}: the downloaded model is damaged. Delete {folder.parents[1]} to download it again."
            ) from error
        self.id2label = {int(key): name for key, name in labels.items() if int(key) not in _NEVER_ANNOTATED}
        self._weights = {name.removeprefix("model."): tensor.to(device) for name, tensor in stored.items()}
        self._backbone = _ResNet(self._weights, "backbone.conv_encoder.model")

    def __call__(self, images: Tensor) -> ModelOutput:
        """Return class logits and normalised centre-size boxes for uint8 images `(B, H, W, 3)`."""
        mean, std = 255 * torch.tensor([_IMAGE_MEAN, _IMAGE_STD], device=images.device)
        features = self._backbone(((images - mean) / std).permute(0, 3, 1, 2))
        positions = _positional_encoding(features.shape[2], features.shape[3], features.device)
        memory = self._linear("input_projection", features.flatten(2).mT)
        for layer in (f"encoder.layers.{index}" for index in range(_LAYERS)):
            memory = self._attention(f"{layer}.self_attn", memory, positions, memory + positions, memory)
            memory = self._feed_forward(layer, memory)

        query_positions, keys = self._weights["query_position_embeddings.weight"], memory + positions
        queries = query_positions.new_zeros(len(images), *query_positions.shape)
        for layer in (f"decoder.layers.{index}" for index in range(_LAYERS)):
            own_keys = queries + query_positions
            queries = self._attention(f"{layer}.self_attn", queries, query_positions, own_keys, queries)
            queries = self._attention(f"{layer}.encoder_attn", queries, query_positions, keys, memory)
            queries = self._feed_forward(layer, queries)
        queries = self._layer_norm("decoder.layernorm", queries)

        boxes = self._linear("bbox_predictor.layers.0", queries).relu_()
        boxes = self._linear("bbox_predictor.layers.1", boxes).relu_()
        boxes = self._linear("bbox_predictor.layers.2", boxes).sigmoid_()
        return SimpleNamespace(logits=self._linear("class_labels_classifier", queries), pred_boxes=boxes)

    def postprocess(self, output: ModelOutput, height: int, width: int) -> list[PlanarDetections]:
        """Return, for each image, every query's box with its most probable class."""
        scores, classes = output.logits.softmax(-1)[..., :-1].max(-1)
        centres, sizes = output.pred_boxes.chunk(2, dim=-1)
        boxes = torch.cat([centres - sizes / 2, centres + sizes / 2], dim=-1)
        return list(map(PlanarDetections, boxes, scores, classes))

    def _attention(
        self, name: str, tokens: Tensor, positions: Tensor, keys: Tensor, values: Tensor
    ) -> Tensor:
        """Apply multi-head attention with queries `tokens + positions`, a residual and a layer norm."""
        query, key, value = (
            self._linear(f"{name}.{part}_proj", inputs).unflatten(-1, (_HEADS, -1)).transpose(1, 2)
            for part, inputs in zip("qkv", (tokens + positions, keys, values), strict=True)
        )
        attended = F.scaled_dot_product_attention(query, key, value).transpose(1, 2).flatten(2)
        return self._layer_norm(f"{name}_layer_norm", tokens + self._linear(f"{name}.out_proj", attended))

    def _feed_forward(self, name: str, tokens: Tensor) -> Tensor:
        """Apply a transformer layer's two-layer MLP, a residual and a layer norm."""
        residual = self._linear(f"{name}.fc2", self._linear(f"{name}.fc1", tokens).relu_())
        return self._layer_norm(f"{name}.final_layer_norm", tokens + residual)

    def _linear(self, name: str, tokens: Tensor) -> Tensor:
        return F.linear(tokens, self._weights[f"{name}.weight"].flatten(1), self._weights[f"{name}.bias"])

    def _layer_norm(self, name: str, tokens: Tensor) -> Tensor:
        weight, bias = self._weights[f"{name}.weight"], self._weights[f"{name}.bias"]
        return F.layer_norm(tokens, (_D_MODEL,), weight, bias)


class _ResNet:
    """A ResNet-50 without its classifier. Building it removes the tensors under `name` from `weights`."""

    def __init__(self, weights: Weights, name: str) -> None:
        self._stem = _fused_conv_bn(weights, f"{name}.conv1", f"{name}.bn1", stride=2)
        self._blocks = [
            _Bottleneck(weights, f"{name}.layer{stage}.{index}", 2 if stage > 1 and not index else 1)
            for stage, count in enumerate(_BLOCKS_PER_STAGE, start=1)
            for index in range(count)
        ]

    def __call__(self, pixels: Tensor) -> Tensor:
        features = F.max_pool2d(self._stem(pixels), 3, stride=2, padding=1).relu_()
        for block in self._blocks:
            features = block(features)
        return features


class _Bottleneck:
    """A ResNet's bottleneck block."""

    def __init__(self, weights: Weights, name: str, stride: int) -> None:
        self._conv1 = _fused_conv_bn(weights, f"{name}.conv1", f"{name}.bn1")
        self._conv2 = _fused_conv_bn(weights, f"{name}.conv2", f"{name}.bn2", stride)
        self._conv3 = _fused_conv_bn(weights, f"{name}.conv3", f"{name}.bn3")
        self._downsample = None
        if f"{name}.downsample.0.weight" in weights:
            self._downsample = _fused_conv_bn(weights, f"{name}.downsample.0", f"{name}.downsample.1", stride)

    def __call__(self, features: Tensor) -> Tensor:
        residual = self._conv3(self._conv2(self._conv1(features).relu_()).relu_())
        return residual.add_(self._downsample(features) if self._downsample else features).relu_()


def _fused_conv_bn(weights: Weights, conv: str, norm: str, stride: int = 1) -> Callable[[Tensor], Tensor]:
    """Return the convolution `conv` fused with the batch norm `norm`, and remove both from `weights`."""
    mean, variance, scale, shift = (
        weights.pop(f"{norm}.{name}") for name in ("running_mean", "running_var", "weight", "bias")
    )
    kernels, bias = fuse_conv_bn_weights(
        weights.pop(f"{conv}.weight"), None, mean, variance, _BATCH_NORM_EPS, scale, shift
    )
    weight = kernels.contiguous(memory_format=torch.channels_last)
    return partial(F.conv2d, weight=weight, bias=bias, stride=stride, padding=weight.shape[2] // 2)


def _positional_encoding(rows: int, columns: int, device: torch.device) -> Tensor:
    """Return DETR's sine positional encoding `(rows * columns, 256)` for a feature map."""
    count = _D_MODEL // 4
    frequencies = 2 * torch.pi / 10_000 ** (torch.arange(count, device=device) / count)
    coordinates = torch.cartesian_prod(*(torch.arange(1, n + 1, device=device) / n for n in (rows, columns)))
    angles = coordinates[..., None] * frequencies
    return torch.stack([angles.sin(), angles.cos()], dim=-1).flatten(1)
