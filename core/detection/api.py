"""Loading a detector, and running it on a panorama."""

from pathlib import Path

import numpy as np
import torch

from spheroid.core.detection import gldl
from spheroid.core.detection.detr import Detr
from spheroid.core.detection.download import model_folder
from spheroid.core.detection.findings import Detector, Pixels
from spheroid.core.detection.merging import select_boxes
from spheroid.core.detection.options import DEFAULT_MODEL, DetectOptions
from spheroid.core.detection.pretrained import PretrainedNetwork
from spheroid.core.detection.transformers_model import TransformersModel
from spheroid.core.detection.views import TOO_LITTLE_MEMORY, ViewDetector
from spheroid.core.device import pick_device
from spheroid.core.errors import InputError
from spheroid.core.progress import Progress, portion, silent
from spheroid.core.records.boxes import Box


def load_detector(model: str = DEFAULT_MODEL, device: str = "auto", progress: Progress = silent) -> Detector:
    """The detector in a folder, or the one of that name on the Hugging Face Hub, downloaded on first use."""
    chosen = pick_device(device)
    if gldl.is_trained_model(model):
        return gldl.load_trained(Path(model).expanduser(), chosen)
    return ViewDetector(load_network(model, chosen, progress))


def load_network(model: str, device: torch.device, progress: Progress = silent) -> PretrainedNetwork:
    """A detector for flat pictures."""
    folder = model_folder(model, portion(progress, 0, 0.9))
    progress(0.9, "Loading the model")
    kind = Detr if model == DEFAULT_MODEL and not Path(model).is_dir() else TransformersModel
    try:
        network = PretrainedNetwork(kind(folder, device), device)
    except torch.OutOfMemoryError as error:
        raise InputError(TOO_LITTLE_MEMORY) from error
    progress(1, "Loading the model")
    return network


def detect(
    image: Pixels, detector: Detector, options: DetectOptions | None = None, progress: Progress = silent
) -> tuple[Box, ...]:
    """One box for each object in an equirectangular image `(H, W, 3)` of bytes, surest first."""
    if image.dtype != np.uint8 or image.ndim != 3 or image.shape[2] != 3 or not image.size:
        raise InputError(f"A panorama must be (H, W, 3) uint8, not {image.shape} {image.dtype}.")
    options = options or DetectOptions()
    _check_classes(options.classes, detector)
    return select_boxes(detector.find(image, options.quality, progress), options)


def _check_classes(wanted: tuple[str, ...], detector: Detector) -> None:
    for name in wanted:
        if name.casefold() not in map(str.casefold, detector.labels):
            known = ", ".join(sorted(set(detector.labels)))
            raise InputError(f"The model knows no class {name!r}. Its classes are: {known}.")
