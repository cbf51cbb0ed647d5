"""From raw findings to one box for each object."""

import torch
from torch import Tensor

from spheroid.core import sphere
from spheroid.core.detection.findings import Findings
from spheroid.core.detection.options import DetectOptions
from spheroid.core.records.boxes import Box

_CUT_TRUST = 0.6
_PART_OF = 0.7  # of a box's area, within another box
_SAME_OUTLINE = 0.75  # the IoU above which boxes of different classes are two names for one object


def select_boxes(found: Findings, options: DetectOptions) -> tuple[Box, ...]:
    """Merges the findings and keeps those that reach the lowest score, surest first."""
    found = without_parts(found)
    scores = _trust(found)
    rows = sphere.nms(found.boxes, scores, options.merge_iou, found.classes)
    rows = rows[sphere.nms(found.boxes[rows], scores[rows], max(options.merge_iou, _SAME_OUTLINE))]
    rows = rows[scores[rows] >= options.min_score]
    columns = found.boxes[rows].tolist(), found.classes[rows].tolist(), scores[rows].tolist()
    return tuple(
        Box(*angles, label=found.labels[index], score=score)
        for angles, index, score in zip(*columns, strict=True)
    )


def without_parts(found: Findings) -> Findings:
    """Drops each cut box that lies within a whole one of its class."""
    cut, whole = found[found.cut], found[~found.cut]
    explained = (
        (covered_share(cut.boxes, whole.boxes) >= _PART_OF)
        & (cut.classes[:, None] == whole.classes)
        & (_trust(cut)[:, None] <= whole.scores)
    )
    return whole + cut[~explained.any(-1)]


def covered_share(boxes: Tensor, covers: Tensor) -> Tensor:
    """`(N, M)`: the share of each box's area that lies within each cover."""
    iou, areas = sphere.pairwise_iou(boxes, covers), sphere.area(boxes)[:, None]
    return iou / (1 + iou) * (areas + sphere.area(covers)) / areas


def _trust(found: Findings) -> Tensor:
    return torch.where(found.cut, _CUT_TRUST * found.scores, found.scores)
