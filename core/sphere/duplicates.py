"""Finding the detections that mark an object which a person has already labelled."""

from collections.abc import Iterable, Sequence

import numpy as np
import torch
from numpy.typing import NDArray

from spheroid.core.device import HOST
from spheroid.core.records.boxes import Box, folded
from spheroid.core.sphere.overlap import pairwise_iou

# The IoUs with a drawn box above which a detection duplicates it.
_SAME_CLASS_IOU = 0.5
_OTHER_CLASS_IOU = 0.75
_BEST_MATCH_IOU = 0.3  # for the closest detection of its class, which may outline the object differently


def find_duplicates(
    detections: Sequence[Box], drawn: Sequence[Box], model_labels: Iterable[str]
) -> NDArray[np.bool_]:
    """Return whether each detection marks the same object as one of the `drawn` boxes.

    A drawn label that is not among `model_labels` matches any class, since the model could not have given it.
    """
    if not drawn or not detections:
        return np.zeros(len(detections), dtype=bool)
    angles = (
        torch.tensor([box.angles for box in boxes], dtype=torch.float64, device=HOST)
        for boxes in (drawn, detections)
    )
    overlap = pairwise_iou(*angles).numpy()
    drawn_labels, labels = (np.array([folded(box.label) for box in boxes]) for boxes in (drawn, detections))
    same_class = drawn_labels[:, None] == labels
    unknown_class = ~np.isin(drawn_labels, [*map(folded, model_labels)])[:, None]
    duplicates = overlap > np.where(same_class | unknown_class, _SAME_CLASS_IOU, _OTHER_CLASS_IOU)
    within_class = overlap * same_class
    duplicates |= (within_class > _BEST_MATCH_IOU) & (within_class == within_class.max(axis=1, keepdims=True))
    return np.asarray(duplicates.any(axis=0))
