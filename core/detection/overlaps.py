"""Finding the pairs of detections that overlap, as a sparse list."""

from typing import NamedTuple

import torch
from torch import Tensor

from spheroid.core import sphere
from spheroid.core.detection.detections import Detections

CONTAINED_IOA = 0.7
"""The IoA from which one box counts as contained in another."""

_CHUNK_ROWS = 512


class Overlaps(NamedTuple):
    """Pairs of overlapping detections, by index. Each pair is listed in both orders."""

    first: Tensor
    second: Tensor
    iou: Tensor
    ioa: Tensor
    """The intersection over the area of the first box."""

    def select(self, rows: Tensor) -> "Overlaps":
        """Return the pairs that a mask selects."""
        return Overlaps._make(column[rows] for column in self)


def find_overlaps(detections: Detections, cross_class_iou: float | None = None) -> Overlaps:
    """Return all overlapping pairs of one class, and pairs of two classes with IoU over `cross_class_iou`."""
    boxes, classes = detections.boxes, detections.classes
    areas, centres = sphere.area(boxes), sphere.frame(boxes)[:, 2]
    circumradii = torch.deg2rad(boxes[:, 2:4] / 2).tan().norm(dim=-1).atan()
    candidates = []
    for rows in torch.arange(len(boxes), device=areas.device).split(_CHUNK_ROWS):
        near = (centres[rows] @ centres.T).clamp(-1, 1).acos() < circumradii[rows, None] + circumradii
        i, j = near.nonzero(as_tuple=True)
        i = rows[i]
        wanted = classes[i] == classes[j]
        if cross_class_iou is not None:  # IoU cannot exceed the ratio of the areas.
            wanted |= areas[i].minimum(areas[j]) > cross_class_iou * areas[i].maximum(areas[j])
        candidates.append(torch.stack([i, j])[:, wanted & (i < j)])
    i, j = torch.cat(candidates, dim=1)
    first, second, iou = torch.cat([i, j]), torch.cat([j, i]), sphere.iou(boxes[i], boxes[j]).repeat(2)
    pairs = Overlaps(first, second, iou, iou / (1 + iou) * (1 + areas[second] / areas[first]))
    return pairs.select(iou > (classes[first] != classes[second]) * (cross_class_iou or 0))
