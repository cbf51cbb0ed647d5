"""Choosing a model's default score threshold from its detections on validation images."""

from collections.abc import Sequence

import numpy as np
import torch

from spheroid.core import sphere
from spheroid.core.device import HOST
from spheroid.core.records.boxes import Box

_RECALL_WEIGHT = 3.0  # beta squared: deleting a false box is less work than drawing a missed one
_THRESHOLDS = np.linspace(0.05, 0.7, 66)
_NEAR_BEST = 0.99  # of the highest F-score


def best_threshold(truth: Sequence[Sequence[Box]], predictions: Sequence[Sequence[Box]]) -> float:
    """Return the score threshold with the best F-beta score at an IoU of 0.5.

    Each image's `predictions` are by descending score. If many thresholds are nearly best, as with few
    images, return their median.
    """
    matches = [match for pair in zip(truth, predictions, strict=True) for match in _match_predictions(*pair)]
    scores, true_positives = np.array(matches).reshape(-1, 2).T
    kept = scores >= _THRESHOLDS[:, None]
    objects = sum(not box.crowd for boxes in truth for box in boxes)
    f_scores = (kept @ true_positives) / (_RECALL_WEIGHT * objects + kept.sum(1))  # up to a constant factor
    return round(float(np.median(_THRESHOLDS[f_scores >= _NEAR_BEST * f_scores.max()])), 2)


def _match_predictions(truth: Sequence[Box], predictions: Sequence[Box]) -> list[tuple[float, bool]]:
    """Return each prediction's score and whether it is a true positive, omitting those ignored in crowds."""
    predicted, true = (
        torch.tensor([box.angles for box in boxes], dtype=torch.float64, device=HOST).reshape(-1, 5)
        for boxes in (predictions, truth)
    )
    ious = sphere.pairwise_iou(predicted, true).tolist()
    centre_inside = sphere.contains(true, sphere.directions(predicted[:, :1], predicted[:, 1:2])).tolist()
    matches, matched = [], set()
    for box, iou, inside in zip(predictions, ious, centre_inside, strict=True):
        candidates = [i for i, each in enumerate(truth) if each.label == box.label and i not in matched]
        hits = [i for i in candidates if iou[i] >= 0.5 and not truth[i].crowd]
        if hits:
            matched.add(max(hits, key=iou.__getitem__))
        if hits or not any(inside[i] and truth[i].crowd for i in candidates):
            matches.append((box.score or 0.0, bool(hits)))
    return matches
