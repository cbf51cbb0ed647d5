"""Running a pretrained detector on ordinary images: mixed precision, class indices and top-k selection."""

from collections.abc import Mapping
from contextlib import nullcontext
from typing import Protocol

import torch
from torch import Tensor

from spheroid.core.detection.backprojection import PlanarDetections

MIN_SCORE = 0.05
"""The score below which no detection is kept, whatever threshold the user chooses."""

_DETECTIONS_PER_IMAGE = 100
_UNUSED_LABEL = "N/A"  # fills the gaps in COCO's class ids
# A softmax over the classes and "no object" gives higher scores than one sigmoid for each class.
_SOFTMAX_SCORE_THRESH, _SIGMOID_SCORE_THRESH = 0.8, 0.5


class ModelOutput(Protocol):
    """A model's raw output for a batch of images, under the names that transformers gives it."""

    logits: Tensor
    pred_boxes: Tensor


class PretrainedModel(Protocol):
    """A detection model with its own pre- and post-processing."""

    has_no_object_class: bool

    @property
    def id2label(self) -> Mapping[int, str]:
        """The label of each class id."""

    def __call__(self, images: Tensor) -> ModelOutput:
        """Run the model on uint8 images `(B, H, W, 3)` that are on its device."""

    def postprocess(self, output: ModelOutput, height: int, width: int) -> list[PlanarDetections]:
        """Return the detections in each image, with the model's own class ids."""


class PretrainedNetwork:
    """A `PlanarNetwork` made from a pretrained model."""

    def __init__(self, model: PretrainedModel, device: torch.device) -> None:
        self._model = model
        self.device = device
        # GPUs older than Volta have no fast float16.
        self.half_precision = device.type == "cuda" and torch.cuda.get_device_capability(device) >= (7, 0)
        self.score_thresh = _SOFTMAX_SCORE_THRESH if model.has_no_object_class else _SIGMOID_SCORE_THRESH
        used = {key: label for key, label in sorted(model.id2label.items()) if label != _UNUSED_LABEL}
        self.labels = tuple(used.values())
        self._class_ids = torch.tensor(list(used), dtype=torch.long, device="cpu")

    @torch.inference_mode()
    def __call__(self, images: Tensor) -> list[PlanarDetections]:
        """Return the detections in each of the uint8 images `(B, H, W, 3)`."""
        per_image = self._model.postprocess(self._forward(images), *images.shape[1:3])
        return list(map(self._top_detections, per_image))

    def _forward(self, images: Tensor) -> ModelOutput:
        """Return the model's output in float32 on the CPU. If float16 overflows, stop using it and rerun."""
        with torch.autocast(self.device.type, torch.float16) if self.half_precision else nullcontext():
            output = self._model(images)
        output.logits, output.pred_boxes = output.logits.float().cpu(), output.pred_boxes.float().cpu()
        if self.half_precision and not (
            output.logits.isfinite().all() and output.pred_boxes.isfinite().all()
        ):
            self.half_precision = False
            return self._forward(images)
        return output

    def _top_detections(self, planar: PlanarDetections) -> PlanarDetections:
        """Return the best detections by descending score, with their classes as indices into `labels`."""
        planar = planar.select((planar.scores > MIN_SCORE) & torch.isin(planar.classes, self._class_ids))
        order = planar.scores.argsort(descending=True, stable=True)
        boxes, scores, class_ids = planar.select(order[:_DETECTIONS_PER_IMAGE])
        classes = torch.searchsorted(self._class_ids, class_ids)
        return PlanarDetections(boxes.double(), scores.double(), classes)
