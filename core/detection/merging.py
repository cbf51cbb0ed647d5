"""From raw findings to one box for each object."""

from functools import lru_cache

import torch
from torch import Tensor

from spheroid.core import sphere
from spheroid.core.detection.findings import Findings
from spheroid.core.detection.options import DetectOptions
from spheroid.core.detection.overlaps import PART_OF, Overlaps, overlaps
from spheroid.core.records.boxes import Box

DOUBT = 0.6  # scales the score of a box that may be only a part of its object, or a repeat of it

_NESTED = 0.3  # of the merge overlap: the IoU at which a box within another is likely the same object
_SAME_OUTLINE = 0.75  # the IoU above which boxes of different classes are two names for one object


def select_boxes(found: Findings, options: DetectOptions) -> tuple[Box, ...]:
    """Merges the findings, then keeps those of the wanted classes that reach the lowest score, surest first.

    Further calls on the same findings are quick, whatever the options.
    """
    ranked, pairs = _ranked(found)
    scores, kept = _merged(ranked, pairs, options.merge_iou)
    kept &= scores >= (found.sure_score if options.min_score is None else options.min_score)
    if wanted := {name.casefold() for name in options.classes}:
        kept &= kept.new_tensor([label.casefold() in wanted for label in found.labels])[ranked.classes]
    order = scores.argsort(descending=True, stable=True)
    order = order[kept[order]]
    rows = zip(*(column[order].tolist() for column in (ranked.boxes, ranked.classes, scores)), strict=True)
    return tuple(
        Box(lon, lat, fov_x, fov_y, roll, found.labels[index], score)
        for (lon, lat, fov_x, fov_y, roll), index, score in rows
    )


@lru_cache(maxsize=8)
def _ranked(found: Findings) -> tuple[Findings, Overlaps]:
    """The findings with the most trusted first, and their overlaps, which take nearly all the time."""
    ranked = found[_doubted(found.scores, found.cut).argsort(descending=True, stable=True)]
    return ranked, overlaps(ranked, _SAME_OUTLINE)


def _merged(ranked: Findings, pairs: Overlaps, merge_iou: float) -> tuple[Tensor, Tensor]:
    """Each finding's final score, and whether it stays."""
    count, scores = len(ranked), _doubted(ranked.scores, ranked.cut)
    one_class = ranked.classes[pairs.first] == ranked.classes[pairs.second]
    beaten = (pairs.second < pairs.first) & (pairs.iou > merge_iou)
    kept = _survivors(pairs.where(beaten & one_class), torch.ones_like(ranked.cut))
    kept = _survivors(pairs.where(beaten & ~one_class), kept)

    inner, outer, iou, _ = pairs.where(
        one_class & kept[pairs.first] & kept[pairs.second] & (pairs.covered >= PART_OF)
    )
    # Views disagree on where a plant or a sofa ends. But one person may stand before another, so these stay.
    nested = _marked(inner.maximum(outer)[iou > _NESTED * merge_iou], count)
    areas = sphere.area(ranked.boxes)
    scraps = _marked(inner[(areas[inner] < areas[outer]) & (DOUBT * scores[inner] <= scores[outer])], count)
    return _doubted(scores, nested & ~ranked.cut), kept & ~(scraps & ranked.cut)


def _survivors(beaten: Overlaps, entrants: Tensor) -> Tensor:
    """Greedy suppression, where the first of each pair gives way to the second if that one survives."""
    alive = entrants
    while True:
        earlier, alive = alive, entrants & ~_marked(beaten.first[alive[beaten.second]], len(alive))
        if alive.equal(earlier):
            return alive


def _marked(rows: Tensor, count: int) -> Tensor:
    return rows.bincount(minlength=count) > 0


def _doubted(scores: Tensor, rows: Tensor) -> Tensor:
    return torch.where(rows, DOUBT * scores, scores)
