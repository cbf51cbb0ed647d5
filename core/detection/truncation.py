"""Handling truncated detections: those that touch a view's border, and may cover only part of an object."""

from dataclasses import replace

import torch
from torch import Tensor

from spheroid.core.detection.backprojection import bounding_box, inscribed_ellipses
from spheroid.core.detection.detections import Detections
from spheroid.core.detection.merging import SCORE_PENALTY
from spheroid.core.detection.overlaps import CONTAINED_IOA, find_overlaps

_SCORE_TRANSFER_IOU = 1 / 3  # from which a truncated box passes its score to the complete one
_LOOSELY_CONTAINED_IOA = 0.3
_MIN_GROUP_SCORE = 0.5
_GROUP_IOA = 0.2  # from which two truncated boxes belong to one object


def drop_redundant_truncated(detections: Detections) -> Detections:
    """Drop each truncated detection that lies inside a complete one of its class.

    If it covers much of the complete one, that takes the higher of their two scores.
    """
    redundant, scores = _match_truncated_to_complete(detections)
    return replace(detections, scores=scores)[~redundant]


def group_truncated(detections: Detections) -> list[Tensor]:
    """Return the indices of overlapping truncated detections, for each object that has no complete one."""
    from scipy.sparse import coo_array  # Slow to import, and a preview does not need it.
    from scipy.sparse.csgraph import connected_components

    rows = (detections.scores >= _MIN_GROUP_SCORE).nonzero()[:, 0]
    rows = rows[detections.truncated[rows] & ~_match_truncated_to_complete(detections[rows])[0]]
    pairs = find_overlaps(detections[rows])
    first, second, _, ioa = (column.numpy() for column in pairs.select(pairs.ioa >= _GROUP_IOA))
    count, groups = connected_components(coo_array((ioa, (first, second)), shape=(len(rows),) * 2))
    return [rows[torch.from_numpy(groups == group)] for group in range(count)]


def union_box(boxes: Tensor) -> Tensor:
    """Return one box `(5,)` that encloses the inscribed ellipses of `(N, 5)` boxes."""
    return bounding_box(inscribed_ellipses(boxes).flatten(0, 1))


def join_truncated(detections: Detections, view_indices: Tensor) -> Detections:
    """Replace each group of truncated detections from two or more views by one complete detection.

    Its score is that of the group's second-best view.
    """
    joined, keep = [], torch.ones_like(detections.truncated)
    for rows in group_truncated(detections):
        best = rows[detections.scores[rows].argmax()]
        others = rows[view_indices[rows] != view_indices[best]]
        if len(others):
            second = detections[others[detections.scores[others].argmax(0, keepdim=True)]]
            joined.append(
                replace(second, boxes=union_box(detections.boxes[rows])[None], truncated=~second.truncated)
            )
            keep[rows] = False
    return sum(joined, detections[keep])


def _match_truncated_to_complete(detections: Detections) -> tuple[Tensor, Tensor]:
    """Return a mask of the truncated detections inside complete ones, and all scores after their transfer."""
    scores, longer_sides = detections.scores, detections.boxes[:, 2:4].amax(-1)
    pairs = find_overlaps(detections)
    pairs = pairs.select(detections.truncated[pairs.first] & ~detections.truncated[pairs.second])
    # An oblique border inflates a truncated box beyond its object's, so a shorter one needs less overlap.
    shorter = longer_sides[pairs.first] < longer_sides[pairs.second]
    inside = pairs.ioa >= torch.where(shorter, _LOOSELY_CONTAINED_IOA, CONTAINED_IOA)
    pairs = pairs.select(inside & (SCORE_PENALTY * scores[pairs.first] <= scores[pairs.second]))
    best_match = torch.zeros_like(scores).scatter_reduce(0, pairs.first, scores[pairs.second], "amax")
    pairs = pairs.select(
        (scores[pairs.second] == best_match[pairs.first]) & (pairs.iou >= _SCORE_TRANSFER_IOU)
    )
    return best_match > 0, scores.scatter_reduce(0, pairs.second, scores[pairs.first], "amax")
