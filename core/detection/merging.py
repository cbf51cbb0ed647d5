"""Non-maximum suppression (NMS) and thresholds, which reduce raw detections to one box for each object."""

from functools import lru_cache

import torch
from torch import Tensor

from spheroid.core import sphere
from spheroid.core.detection.detections import Detections
from spheroid.core.detection.options import DetectOptions
from spheroid.core.detection.overlaps import CONTAINED_IOA, Overlaps, find_overlaps
from spheroid.core.records.boxes import Box, folded

SCORE_PENALTY = 0.6
"""The factor on the score of a box that is truncated, or nested with a higher-scoring box of its class."""

_NESTED_IOU_RATIO = 0.3  # times `merge_iou`: the IoU above which nested boxes are probably one object
_CROSS_CLASS_IOU = 0.75  # the NMS threshold between different classes


def select_boxes(detections: Detections, options: DetectOptions) -> tuple[Box, ...]:
    """Apply NMS, then the score threshold and the class filter. Return the boxes by descending score.

    The overlaps are cached, so further calls on the same detections are quick, whatever the options.
    """
    ranked, pairs = _sort_and_find_overlaps(detections)
    scores, keep = _suppress(ranked, pairs, options.merge_iou)
    keep &= scores >= (ranked.score_thresh if options.min_score is None else options.min_score)
    if wanted := set(map(folded, options.classes)):
        keep &= keep.new_tensor([folded(label) in wanted for label in ranked.labels])[ranked.classes]
    order = scores.argsort(descending=True, stable=True)
    order = order[keep[order]]
    rows = zip(*(column[order].tolist() for column in (ranked.boxes, ranked.classes, scores)), strict=True)
    return tuple(
        Box(lon, lat, fov_x, fov_y, roll, ranked.labels[index], score)
        for (lon, lat, fov_x, fov_y, roll), index, score in rows
    )


@lru_cache(maxsize=8)
def _sort_and_find_overlaps(detections: Detections) -> tuple[Detections, Overlaps]:
    """Return the detections by descending penalised score, and their overlaps."""
    ranked = detections[
        _penalise(detections.scores, detections.truncated).argsort(descending=True, stable=True)
    ]
    return ranked, find_overlaps(ranked, _CROSS_CLASS_IOU)


def _suppress(ranked: Detections, pairs: Overlaps, merge_iou: float) -> tuple[Tensor, Tensor]:
    """Run NMS within and then across classes. Return each detection's final score, and a mask of those kept.

    Of the survivors, a truncated box inside a larger one is dropped, and a nested box is penalised.
    """
    count, scores = len(ranked), _penalise(ranked.scores, ranked.truncated)
    same_class = ranked.classes[pairs.first] == ranked.classes[pairs.second]
    outranked = (pairs.second < pairs.first) & (pairs.iou > merge_iou)
    keep = _greedy_nms(pairs.select(outranked & same_class), torch.ones_like(ranked.truncated))
    keep = _greedy_nms(pairs.select(outranked & ~same_class), keep)

    both_kept = keep[pairs.first] & keep[pairs.second]
    inner, outer, iou, _ = pairs.select(same_class & both_kept & (pairs.ioa >= CONTAINED_IOA))
    # Nested boxes are often duplicates, but can be one person in front of another, so they are not dropped.
    nested = _index_mask(inner.maximum(outer)[iou > _NESTED_IOU_RATIO * merge_iou], count)
    areas = sphere.area(ranked.boxes)
    is_part = (areas[inner] < areas[outer]) & (SCORE_PENALTY * scores[inner] <= scores[outer])
    return _penalise(scores, nested & ~ranked.truncated), keep & ~(
        _index_mask(inner[is_part], count) & ranked.truncated
    )


def _greedy_nms(pairs: Overlaps, candidates: Tensor) -> Tensor:
    """Return the mask of `candidates` that survive, if each pair's second suppresses its first.

    A suppressed box suppresses no other. Iterating to a fixed point gives the result of sequential NMS.
    """
    keep = candidates
    while True:
        previous, keep = keep, candidates & ~_index_mask(pairs.first[keep[pairs.second]], len(keep))
        if keep.equal(previous):
            return keep


def _index_mask(indices: Tensor, length: int) -> Tensor:
    """Return a mask of this length that is true at `indices`."""
    return indices.bincount(minlength=length) > 0


def _penalise(scores: Tensor, mask: Tensor) -> Tensor:
    """Return the scores, multiplied by `SCORE_PENALTY` where `mask` is true."""
    return torch.where(mask, SCORE_PENALTY * scores, scores)
