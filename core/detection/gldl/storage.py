"""Saving and loading models and checkpoints, as safetensors and JSON. Nothing is ever pickled."""

from collections.abc import Mapping
from pathlib import Path

import safetensors.torch
import torch
from huggingface_hub import hf_hub_download
from torch import Tensor

from spheroid.core.detection.download import quiet
from spheroid.core.detection.gldl.folder import CHECKPOINT, SETTINGS, WEIGHTS, has_checkpoint
from spheroid.core.detection.gldl.network import Network
from spheroid.core.detection.gldl.optimizer import Optimizer
from spheroid.core.detection.gldl.settings import Settings, parse
from spheroid.core.detection.gldl.state import State
from spheroid.core.errors import InputError
from spheroid.core.io.atomic import replacing
from spheroid.core.io.checks import FileError, reading

_OPTIMIZER = "optimizer."


def write_model(folder: Path, network: Network, settings: Settings) -> None:
    """The checkpoint goes last, so a kill on the way leaves a training that can be finished again."""
    with replacing(folder / SETTINGS) as text, replacing(folder / WEIGHTS) as weights:
        text.write_text(settings.model_dump_json(indent=2) + "\n", encoding="utf-8")
        weights.write_bytes(_serialised(network.state_dict()))
    (folder / CHECKPOINT).unlink(missing_ok=True)


def read_model(folder: Path) -> tuple[Network, Settings]:
    if has_checkpoint(folder) and not (folder / SETTINGS).exists():
        raise InputError(f"{folder}: its training is not finished. Run it again with --resume.")
    with reading(folder / SETTINGS, "JSON"):
        settings = parse(Settings, (folder / SETTINGS).read_bytes(), folder / SETTINGS)
    network = Network(settings.backbone, len(settings.labels), settings.width)
    with reading(folder / WEIGHTS, "safetensors"):
        _fill(network, safetensors.torch.load_file(folder / WEIGHTS))
    return network, settings


def write_checkpoint(folder: Path, network: Network, optimizer: Optimizer, state: State) -> None:
    """One file, so that its parts can never be of different steps."""
    moments = {_OPTIMIZER + name: value for name, value in optimizer.tensors().items()}
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"{folder}: cannot be made as a folder: {error.strerror or error}.") from error
    with replacing(folder / CHECKPOINT) as scratch:
        scratch.write_bytes(_serialised(network.state_dict() | moments, {"state": state.model_dump_json()}))


def restore_checkpoint(folder: Path, network: Network, optimizer: Optimizer) -> None:
    with reading(folder / CHECKPOINT, "checkpoint"):
        tensors = safetensors.torch.load((folder / CHECKPOINT).read_bytes())
        moments = [name for name in tensors if name.startswith(_OPTIMIZER)]
        optimizer.restore({name.removeprefix(_OPTIMIZER): tensors.pop(name) for name in moments})
        _fill(network, tensors)


def imagenet_weights(backbone: str) -> dict[str, Tensor]:
    """timm's weights for a ResNet, without its classifier. Only a first use needs the network."""
    name = f"timm/{backbone}.a1_in1k"
    try:
        with quiet("huggingface_hub"):
            weights = safetensors.torch.load_file(hf_hub_download(name, "model.safetensors"))
    except Exception as error:  # The client's transports raise types with no common base.
        raise InputError(f"The weights {name} cannot be downloaded from the Hugging Face Hub.") from error
    return {key: value for key, value in weights.items() if not key.startswith("fc.")}


def _serialised(tensors: Mapping[str, Tensor], metadata: dict[str, str] | None = None) -> bytes:
    return safetensors.torch.save({name: each.cpu().contiguous() for name, each in tensors.items()}, metadata)


def _fill(network: Network, tensors: Mapping[str, Tensor]) -> None:
    shapes = {name: value.shape for name, value in network.state_dict().items()}
    if shapes != {name: value.shape for name, value in tensors.items()}:
        raise FileError("does not hold the weights of the network that its settings describe")
    if not all(torch.isfinite(value).all() for value in tensors.values()):
        raise FileError("is damaged: some of its weights are not numbers")
    network.load_state_dict(tensors)
