"""What every kind of detector returns, before any merging or threshold."""

from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from spheroid.core.progress import Progress

Pixels = NDArray[np.uint8]


@dataclass(frozen=True, eq=False)
class Findings:
    """N raw detections, on the CPU. An object is usually among them several times."""

    boxes: Tensor
    """`(N, 5)` spherical boxes in float64."""
    scores: Tensor
    classes: Tensor
    """Indices into `labels`."""
    cut: Tensor
    """True where the box ran into the border of what the network saw, so that it may be only a part."""
    labels: tuple[str, ...]
    sure_score: float = 0.5
    """The lowest score that is shown unless the user chooses one. Detectors score on different scales."""

    def __len__(self) -> int:
        return len(self.boxes)

    def __getitem__(self, rows: Tensor) -> "Findings":
        return replace(
            self,
            boxes=self.boxes[rows],
            scores=self.scores[rows],
            classes=self.classes[rows],
            cut=self.cut[rows],
        )

    def __add__(self, other: "Findings") -> "Findings":
        return Findings(
            torch.cat([self.boxes, other.boxes]),
            torch.cat([self.scores, other.scores]),
            torch.cat([self.classes, other.classes]),
            torch.cat([self.cut, other.cut]),
            self.labels,
            self.sure_score,
        )


class Detector(Protocol):
    @property
    def labels(self) -> tuple[str, ...]:
        """The classes that it knows."""

    def find(self, image: Pixels, quality: str, progress: Progress) -> Findings:
        """Everything that may be an object in an equirectangular image `(H, W, 3)`."""
