"""From raw findings to one box for each object."""

from dataclasses import replace

import torch
from torch import Tensor

from spheroid.core import sphere
from spheroid.core.detection.findings import Findings
from spheroid.core.detection.options import DetectOptions
from spheroid.core.records.boxes import Box

_DOUBT = 0.6  # scales the score of a box that may be only a part of its object, or a repeat of it
_PART_OF = 0.7  # of a box's area, within another box
_MOST_OF = 0.5  # the IoU at which a cut box shows most of a whole one
_NESTED = 0.3  # of the merge overlap: the IoU at which a box within another is likely the same object
_SAME_OUTLINE = 0.75  # the IoU above which boxes of different classes are two names for one object


def select_boxes(found: Findings, options: DetectOptions) -> tuple[Box, ...]:
    """Merges the findings and keeps those that reach the lowest score, surest first."""
    found = _without_repeats(without_parts(found), options.merge_iou)
    found = found[found.scores >= (found.sure_score if options.min_score is None else options.min_score)]
    found = found[found.scores.argsort(descending=True, stable=True)]
    rows = zip(found.boxes.tolist(), found.classes.tolist(), found.scores.tolist(), strict=True)
    return tuple(
        Box(lon, lat, fov_x, fov_y, roll, found.labels[index], score)
        for (lon, lat, fov_x, fov_y, roll), index, score in rows
        if not options.classes or found.labels[index].casefold() in map(str.casefold, options.classes)
    )


def without_parts(found: Findings) -> Findings:
    """Drops each cut box within a whole one of its class. Being most of the surest, it lends its score."""
    cut, whole = found[found.cut], found[~found.cut]
    if not len(cut) or not len(whole):
        return found
    iou, covered = overlaps(cut, whole)
    # A piece that a view cut at a slant has a swollen box, which sticks out of its object's.
    shorter = cut.boxes[:, 2:4].amax(-1, keepdim=True) < whole.boxes[:, 2:4].amax(-1)
    centred = sphere.contains(whole.boxes, sphere.frame(cut.boxes)[:, None, 2])
    within = (covered >= _PART_OF) | ((covered > 0) & shorter & centred)
    explained = within & (_DOUBT * cut.scores[:, None] <= whole.scores)
    claims = explained * whole.scores
    owner = explained & (claims == claims.amax(-1, keepdim=True))
    support = (cut.scores[:, None] * (owner & (iou >= _MOST_OF))).amax(0)
    return replace(whole, scores=whole.scores.maximum(support)) + cut[~explained.any(-1)]


def overlaps(first: Findings, second: Findings) -> tuple[Tensor, Tensor]:
    """`(N, M)` each: the IoU, and the share of the first box that the second covers. Zero across classes."""
    iou = sphere.pairwise_iou(first.boxes, second.boxes) * (first.classes[:, None] == second.classes)
    areas = sphere.area(first.boxes)[:, None]
    return iou, iou / (1 + iou) * (areas + sphere.area(second.boxes)) / areas


def _without_repeats(found: Findings, merge_iou: float) -> Findings:
    found = _doubted(found, found.cut)
    found = found[sphere.nms(found.boxes, found.scores, merge_iou, found.classes)]
    found = found[sphere.nms(found.boxes, found.scores, max(merge_iou, _SAME_OUTLINE))]
    iou, covered = overlaps(found, found)
    within = covered >= _PART_OF
    # Views disagree on where a plant or a sofa ends. But one person may stand before another, so these stay.
    nested = (within | within.T) & (iou > _NESTED * merge_iou)
    areas = sphere.area(found.boxes)
    scraps = within & (areas[:, None] < areas) & (_DOUBT * found.scores[:, None] <= found.scores)
    return _doubted(found, nested.tril(-1).any(-1) & ~found.cut)[~(scraps.any(-1) & found.cut)]


def _doubted(found: Findings, rows: Tensor) -> Findings:
    return replace(found, scores=torch.where(rows, _DOUBT * found.scores, found.scores))
