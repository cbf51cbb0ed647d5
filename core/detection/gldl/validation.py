"""Scoring a detector on labelled panoramas, and finding the lowest score at which to trust it."""

from collections.abc import Sequence

import numpy as np
import torch

from spheroid.core import sphere
from spheroid.core.device import HOST
from spheroid.core.records.boxes import Box

_RECALL_WEIGHT = 3.0  # A wrong box takes one key to delete; a missing one has to be drawn.
_THRESHOLDS = np.linspace(0.05, 0.7, 66)
_NEARLY = 0.99


def best_threshold(truth: Sequence[Sequence[Box]], found: Sequence[Sequence[Box]]) -> float:
    """The lowest score to keep for the best balance of precision and recall, at an IoU of 0.5.

    `found` is surest first. Few images leave a range of thresholds about as good, and this is its middle.
    """
    outcomes = [outcome for pair in zip(truth, found, strict=True) for outcome in _outcomes(*pair)]
    scores, right = np.array(outcomes).reshape(-1, 2).T
    kept = scores >= _THRESHOLDS[:, None]
    objects = sum(not box.crowd for boxes in truth for box in boxes)
    merit = (kept @ right) / (_RECALL_WEIGHT * objects + kept.sum(1))
    return round(float(np.median(_THRESHOLDS[merit >= _NEARLY * merit.max()])), 2)


def _outcomes(truth: Sequence[Box], found: Sequence[Box]) -> list[tuple[float, bool]]:
    """Each found box's score, and whether it is the first on an object. Those on crowds are left out."""
    ours, theirs = (
        torch.tensor([box.angles for box in boxes], dtype=torch.float64, device=HOST).reshape(-1, 5)
        for boxes in (found, truth)
    )
    overlaps = sphere.pairwise_iou(ours, theirs).tolist()
    within = sphere.contains(theirs, sphere.directions(ours[:, :1], ours[:, 1:2])).tolist()
    outcomes, taken = [], set()
    for box, overlap, inside in zip(found, overlaps, within, strict=True):
        alike = [index for index, true in enumerate(truth) if true.label == box.label and index not in taken]
        hits = [index for index in alike if overlap[index] >= 0.5 and not truth[index].crowd]
        if hits:
            taken.add(max(hits, key=overlap.__getitem__))
        if hits or not any(inside[index] and truth[index].crowd for index in alike):
            outcomes.append((box.score or 0.0, bool(hits)))
    return outcomes
