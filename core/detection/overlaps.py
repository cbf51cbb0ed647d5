"""Which findings overlap. Few of all pairs do, so they are kept as a list."""

from typing import NamedTuple

import torch
from torch import Tensor

from spheroid.core import sphere
from spheroid.core.detection.findings import Findings

PART_OF = 0.7  # of a box's area, within another box

_ROWS_AT_ONCE = 512


class Overlaps(NamedTuple):
    """Pairs of findings by index, each in both orders."""

    first: Tensor
    second: Tensor
    iou: Tensor
    covered: Tensor
    """The share of the first box that the second covers."""

    def where(self, chosen: Tensor) -> "Overlaps":
        return Overlaps._make(column[chosen] for column in self)

    def highest(self, values: Tensor, count: int) -> Tensor:
        """For each of `count` findings, the highest value among the pairs that it is first of, or zero."""
        return values.new_zeros(count).scatter_reduce(0, self.first, values, "amax")


def overlaps(found: Findings, across_classes: float | None = None) -> Overlaps:
    """The overlapping pairs of one class; and those of two classes with an IoU above `across_classes`."""
    areas, centres = sphere.area(found.boxes), sphere.frame(found.boxes)[:, 2]
    radii = torch.deg2rad(found.boxes[:, 2:4] / 2).tan().norm(dim=-1).atan()
    candidates = []
    for rows in torch.arange(len(found), device=areas.device).split(_ROWS_AT_ONCE):
        near = (centres[rows] @ centres.T).clamp(-1, 1).acos() < radii[rows, None] + radii
        i, j = near.nonzero(as_tuple=True)
        i = rows[i]
        wanted = found.classes[i] == found.classes[j]
        if across_classes is not None:  # IoU cannot exceed the ratio of the areas.
            wanted |= areas[i].minimum(areas[j]) > across_classes * areas[i].maximum(areas[j])
        candidates.append(torch.stack([i, j])[:, wanted & (i < j)])
    i, j = torch.cat(candidates, dim=1)
    iou = sphere.iou(found.boxes[i], found.boxes[j])
    first, second, iou = torch.cat([i, j]), torch.cat([j, i]), iou.repeat(2)
    pairs = Overlaps(first, second, iou, iou / (1 + iou) * (1 + areas[second] / areas[first]))
    return pairs.where(iou > (found.classes[first] != found.classes[second]) * (across_classes or 0))
