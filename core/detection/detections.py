"""The interface of a detector, and its raw output before NMS and thresholds."""

from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from spheroid.core.progress import Progress

Pixels = NDArray[np.uint8]


@dataclass(frozen=True, eq=False)
class Detections:
    """N raw detections, on the CPU. An object usually has several."""

    boxes: Tensor
    """`(N, 5)` spherical boxes in float64."""
    scores: Tensor
    classes: Tensor
    """Indices into `labels`."""
    truncated: Tensor
    """True where the box is truncated: it touches a view's border, and may cover only part of its object."""
    labels: tuple[str, ...]
    score_thresh: float = 0.5
    """The default score threshold, which differs between detectors."""

    def __len__(self) -> int:
        return len(self.boxes)

    def __getitem__(self, rows: Tensor) -> "Detections":
        return replace(
            self,
            boxes=self.boxes[rows],
            scores=self.scores[rows],
            classes=self.classes[rows],
            truncated=self.truncated[rows],
        )

    def __add__(self, other: "Detections") -> "Detections":
        return Detections(
            torch.cat([self.boxes, other.boxes]),
            torch.cat([self.scores, other.scores]),
            torch.cat([self.classes, other.classes]),
            torch.cat([self.truncated, other.truncated]),
            self.labels,
            self.score_thresh,
        )


class Detector(Protocol):
    """An object detector for panoramas."""

    @property
    def labels(self) -> tuple[str, ...]:
        """The names of its classes."""

    def find(self, image: Pixels, quality: str, progress: Progress) -> Detections:
        """Return the raw detections in an equirectangular image `(H, W, 3)`."""
