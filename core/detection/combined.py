"""Running two detectors as one, such as a trained model and the default."""

from dataclasses import replace

import numpy as np
import torch

from spheroid.core.detection.detections import Detections, Detector, Pixels
from spheroid.core.progress import Progress, silent, sub_progress
from spheroid.core.records.boxes import folded


class CombinedDetector:
    """A `Detector` with the classes of `first`, and those of `second` that `first` lacks."""

    def __init__(self, first: Detector, second: Detector) -> None:
        self._first, self._second = first, second
        known = set(map(folded, first.labels))
        self.labels = (*first.labels, *(label for label in second.labels if folded(label) not in known))

    def find(self, image: Pixels, quality: str, progress: Progress = silent) -> Detections:
        """Return both detectors' raw detections.

        One threshold must serve both, so the first's scores are mapped piecewise linearly from its own
        default threshold to the second's.
        """
        first = self._first.find(image, quality, sub_progress(progress, 0, 0.3))
        second = self._second.find(image, quality, sub_progress(progress, 0.3, 1))
        scores = np.interp(first.scores.numpy(), [0, first.score_thresh, 1], [0, second.score_thresh, 1])
        first = replace(
            first, scores=torch.from_numpy(scores), labels=self.labels, score_thresh=second.score_thresh
        )
        added = {label: index for index, label in enumerate(self.labels) if index >= len(self._first.labels)}
        classes = second.classes.new_tensor([added.get(label, -1) for label in second.labels])[second.classes]
        return first + replace(second, classes=classes)[classes >= 0]
