"""Exact intersection over union, and non-maximum suppression on it.

Whatever the input's type, the work is done in float64 where the device has it.
"""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from spheroid.core.device import widest_float
from spheroid.core.sphere.boxes import area, check_boxes, float_type, half_extents
from spheroid.core.sphere.clipping import shared_area
from spheroid.core.sphere.coordinates import directions

_PAIRS_ON_CPU = 1 << 13  # few enough to stay in the cache
_PAIRS_ON_GPU = 1 << 18
_CAP_TESTS = 1 << 20
_NMS_BLOCK = 256


def intersection(first: Tensor, second: Tensor) -> Tensor:
    """The steradians shared by each pair of boxes, which broadcast."""
    return _intersection(_widened(first), _widened(second)).clamp_min(0).to(float_type(first, second))


def iou(first: Tensor, second: Tensor) -> Tensor:
    """The intersection over union of each pair of boxes, which broadcast.

    First derivatives are exact, and one-sided where two edges coincide. Higher ones are not meaningful.
    """
    dtype = float_type(first, second)
    first, second = _widened(first), _widened(second)
    shared = _intersection(first, second)
    union = (area(first) + area(second) - shared).clamp_min(torch.finfo(shared.dtype).tiny)
    return (shared / union).clamp(0, 1).to(dtype)


def pairwise_iou(first: Tensor, second: Tensor) -> Tensor:
    """The IoU `(..., N, M)` of every box of `(..., N, 5)` with every box of `(..., M, 5)`."""
    if first.ndim < 2 or second.ndim < 2:
        raise ValueError("pairwise_iou takes lists of boxes, of the shapes (..., N, 5) and (..., M, 5).")
    batch = torch.broadcast_shapes(first.shape[:-2], second.shape[:-2])
    first, second = (boxes.expand(*batch, *boxes.shape[-2:]) for boxes in (first, second))
    shape = (*batch, first.shape[-2], second.shape[-2])
    matrix = torch.zeros(shape, device=first.device, dtype=float_type(first, second))
    for *item, rows, columns in _near_pairs(first, second):
        matrix[*item, rows, columns] = iou(first[*item, rows], second[*item, columns])
    return matrix


@torch.no_grad()
def nms(boxes: Tensor, scores: Tensor, iou_threshold: float = 0.5, labels: Tensor | None = None) -> Tensor:
    """Indices of the `(N, 5)` boxes that survive greedy non-maximum suppression, best score first.

    A box is dropped where its IoU with a better, kept box is above the threshold. Given `labels`, `(N,)`
    whole numbers, boxes suppress only their own class. Of equal scores the earlier box wins.
    """
    labels = torch.zeros_like(scores, dtype=torch.long) if labels is None else labels
    if boxes.ndim != 2 or not boxes.shape[:1] == scores.shape == labels.shape:
        raise ValueError("nms takes (N, 5) boxes, with one score, and one label if any, for each.")
    boxes = _widened(boxes)
    areas = area(boxes)

    def clashes(better: Tensor, worse: Tensor) -> Iterator[tuple[Tensor, Tensor]]:
        for rows, columns in _near_pairs(boxes[better], boxes[worse]):
            i, j = better[rows], worse[columns]
            # IoU cannot exceed the ratio of the areas.
            alike = torch.minimum(areas[i], areas[j]) >= iou_threshold * torch.maximum(areas[i], areas[j])
            suspects = (alike & (labels[i] == labels[j]) & (scores[i] >= scores[j])).nonzero()[:, 0]
            guilty = suspects[iou(boxes[i[suspects]], boxes[j[suspects]]) > iou_threshold]
            yield rows[guilty], columns[guilty]

    waiting = scores.argsort(descending=True, stable=True)
    kept = [waiting[:0]]
    # Settling the best boxes first spares most of the pairs within a pile of duplicates.
    while len(waiting):
        block, waiting = waiting[:_NMS_BLOCK], waiting[_NMS_BLOCK:]
        kept.append(block[_greedy_survivors(len(block), clashes(block, block)).to(block.device)])
        alive = torch.ones_like(waiting, dtype=torch.bool)
        for _, columns in clashes(kept[-1], waiting):
            alive[columns] = False
        waiting = waiting[alive]
    return torch.cat(kept)


def _greedy_survivors(count: int, clashes: Iterator[tuple[Tensor, Tensor]]) -> Tensor:
    beats = np.zeros((count, count), dtype=bool)
    for rows, columns in clashes:
        beats[rows.cpu().numpy(), columns.cpu().numpy()] = True
    alive = np.ones(count, dtype=bool)
    for index in range(count):
        if alive[index]:
            alive[index + 1 :] &= ~beats[index, index + 1 :]
    return torch.from_numpy(alive)


def _near_pairs(first: Tensor, second: Tensor) -> Iterator[tuple[Tensor, ...]]:
    """Indices (batch..., row, column) of the pairs whose bounding caps meet, a bounded number at a time."""
    ours, theirs = _caps(first), _caps(second)
    theirs[..., 3] *= -1
    step = max(1, _CAP_TESTS // max(1, second.shape[:-1].numel()))
    margin = 16 * torch.finfo(ours.dtype).eps
    for start in range(0, max(1, first.shape[-2]), step):
        # cos(distance) - cos(sum of the radii), in one product
        apart = ours[..., start : start + step, :] @ theirs.mT < -margin
        *item, rows, columns = (~apart).nonzero(as_tuple=True)
        yield *item, rows + start, columns


def _caps(boxes: Tensor) -> Tensor:
    """`(..., 5)`: the centre, then the cosine and sine of the angle from it to a corner."""
    boxes = _widened(boxes.detach())
    radius = half_extents(boxes).norm(dim=-1, keepdim=True).atan()
    return torch.cat([directions(boxes[..., 0], boxes[..., 1]), radius.cos(), radius.sin()], dim=-1)


def _intersection(first: Tensor, second: Tensor) -> Tensor:
    first, second = torch.broadcast_tensors(first, second)
    step = _PAIRS_ON_CPU if first.device.type == "cpu" else _PAIRS_ON_GPU
    chunks = zip(first.reshape(-1, 5).split(step), second.reshape(-1, 5).split(step), strict=True)
    return torch.cat([shared_area(*chunk) for chunk in chunks]).reshape(first.shape[:-1])


def _widened(boxes: Tensor) -> Tensor:
    check_boxes(boxes)
    return boxes.to(widest_float(boxes.device))
