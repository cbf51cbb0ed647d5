"""Running an ordinary object detector on flat pictures."""

from collections.abc import Mapping
from contextlib import nullcontext
from typing import Protocol

import torch
from torch import Tensor

from spheroid.core.detection.lifting import Rectangles

LOWEST_SCORE = 0.05

_MOST_IN_A_PICTURE = 100
_UNUSED_LABEL = "N/A"  # fills the gaps in COCO's class numbers
# A softmax over the classes and "nothing" is sure of itself. Models that score each class apart are not.
_SURE_OF_SOFTMAX, _SURE_OF_SIGMOID = 0.8, 0.5


class Answer(Protocol):
    """A model's raw output for a batch of pictures, under the names that transformers gives it."""

    logits: Tensor
    pred_boxes: Tensor


class Model(Protocol):
    has_nothing_class: bool

    @property
    def names(self) -> Mapping[int, str]:
        """Its classes, by number."""

    def __call__(self, pictures: Tensor) -> Answer:
        """Looks at `(B, H, W, 3)` pictures of bytes on its device."""

    def rectangles(self, answer: Answer, height: int, width: int) -> list[Rectangles]:
        """The guesses at each picture, with the model's own class numbers."""


class PretrainedNetwork:
    def __init__(self, model: Model, device: torch.device) -> None:
        self._model = model
        self.device = device
        # Cards older than Volta have no quick half precision.
        self.half_precision = device.type == "cuda" and torch.cuda.get_device_capability(device) >= (7, 0)
        self.sure_score = _SURE_OF_SOFTMAX if model.has_nothing_class else _SURE_OF_SIGMOID
        names = {number: name for number, name in sorted(model.names.items()) if name != _UNUSED_LABEL}
        self.labels = tuple(names.values())
        self._numbers = torch.tensor(list(names), dtype=torch.long, device="cpu")

    @torch.inference_mode()
    def __call__(self, pictures: Tensor) -> list[Rectangles]:
        guesses = self._model.rectangles(self._answer(pictures), *pictures.shape[1:3])
        return list(map(self._likely, guesses))

    def _answer(self, pictures: Tensor) -> Answer:
        """With its scores and boxes on the CPU, in full precision."""
        with torch.autocast(self.device.type, torch.float16) if self.half_precision else nullcontext():
            answer = self._model(pictures)
        answer.logits, answer.pred_boxes = answer.logits.float().cpu(), answer.pred_boxes.float().cpu()
        if self.half_precision and not (
            answer.logits.isfinite().all() and answer.pred_boxes.isfinite().all()
        ):
            self.half_precision = False  # This model overflows in it.
            return self._answer(pictures)
        return answer

    def _likely(self, guesses: Rectangles) -> Rectangles:
        """The surest first, with their classes as indices into `labels`."""
        guesses = guesses.rows((guesses.scores > LOWEST_SCORE) & torch.isin(guesses.classes, self._numbers))
        order = guesses.scores.argsort(descending=True, stable=True)
        edges, scores, classes = guesses.rows(order[:_MOST_IN_A_PICTURE])
        return Rectangles(edges.double(), scores.double(), torch.searchsorted(self._numbers, classes))
