"""Exact intersection over union, and non-maximum suppression on it.

Whatever the input's type, the work is done in float64 where the device has it.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from spheroid.core.device import widest_float
from spheroid.core.sphere.boxes import area, check_boxes, float_type, half_extents
from spheroid.core.sphere.clipping import shared_area
from spheroid.core.sphere.coordinates import direction_parts


class _Blocks(NamedTuple):
    """How much is done at once."""

    clipped: int
    aligned: int
    cap_tests: int
    suppressing: int


_IN_CACHE = _Blocks(clipped=1 << 13, aligned=1 << 16, cap_tests=1 << 20, suppressing=256)
_FILLING_A_GPU = _Blocks(clipped=1 << 19, aligned=1 << 22, cap_tests=1 << 24, suppressing=4096)

_Measure = Callable[[Tensor, Tensor], Tensor]


def intersection(first: Tensor, second: Tensor) -> Tensor:
    """The steradians shared by each pair of boxes, which broadcast."""
    return _aligned(shared_area, first, second).clamp_min(0)


def iou(first: Tensor, second: Tensor) -> Tensor:
    """The intersection over union of each pair of boxes, which broadcast.

    First derivatives are exact, and one-sided where two edges coincide. Higher ones are not meaningful.
    """
    return _aligned(_iou, first, second)


def iou_loss(predicted: Tensor, target: Tensor) -> Tensor:
    """1 - IoU for each pair. It has no gradient while the boxes are apart."""
    return 1 - iou(predicted, target)


def pairwise_iou(first: Tensor, second: Tensor) -> Tensor:
    """The IoU `(..., N, M)` of every box of `(..., N, 5)` with every box of `(..., M, 5)`."""
    if first.ndim < 2 or second.ndim < 2:
        raise ValueError("pairwise_iou takes lists of boxes, of the shapes (..., N, 5) and (..., M, 5).")
    dtype = float_type(first, second)
    batch = torch.Size(np.broadcast_shapes(first.shape[:-2], second.shape[:-2]))  # torch's imports SymPy.
    first, second = (_widened(boxes).expand(*batch, *boxes.shape[-2:]) for boxes in (first, second))
    height, width = first.shape[-2], second.shape[-2]
    matrix = torch.zeros(batch.numel() * height * width, device=first.device, dtype=dtype)
    caps = (_caps(boxes).reshape(batch.numel(), *boxes.shape[-2:]) for boxes in (first, second))
    first, second = first.reshape(-1, 5), second.reshape(-1, 5)
    for items, rows, columns in _near_pairs(*caps):
        rows = rows + items * height
        values = _measure(_iou, first, second, rows, columns + items * width)
        matrix.index_copy_(0, rows * width + columns, values.to(dtype))
    return matrix.reshape(*batch, height, width)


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
    areas, caps = area(boxes), _caps(boxes)
    # Any great circle through a box's centre halves it, so a box that covers over half holds that centre.
    reached = _caps(boxes * boxes.new_tensor([1, 1, 0, 0, 0])) if iou_threshold >= 0.5 else caps

    def clashes(better: Tensor, worse: Tensor) -> Iterator[tuple[Tensor, Tensor]]:
        for rows, columns in _near_pairs(caps[better], reached[worse]):
            i, j = better[rows], worse[columns]
            # IoU cannot exceed the ratio of the areas.
            alike = torch.minimum(areas[i], areas[j]) >= iou_threshold * torch.maximum(areas[i], areas[j])
            suspects = (alike & (labels[i] == labels[j]) & (scores[i] >= scores[j])).nonzero()[:, 0]
            guilty = suspects[_measure(_iou, boxes, boxes, i[suspects], j[suspects]) > iou_threshold]
            yield rows[guilty], columns[guilty]

    waiting = scores.argsort(descending=True, stable=True)
    kept = [waiting[:0]]
    # Settling the best boxes first spares most of the pairs within a pile of duplicates.
    while len(waiting):
        block, waiting = waiting.tensor_split([_blocks(boxes).suppressing])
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


def _iou(first: Tensor, second: Tensor) -> Tensor:
    shared = shared_area(first, second)
    union = (area(first) + area(second) - shared).clamp_min(torch.finfo(shared.dtype).tiny)
    return (shared / union).clamp(0, 1)


def _aligned(measure: _Measure, first: Tensor, second: Tensor) -> Tensor:
    dtype = float_type(first, second)
    first, second = torch.broadcast_tensors(_widened(first), _widened(second))
    parts = []
    for ours, theirs in zip(
        *(boxes.reshape(-1, 5).split(_blocks(first).aligned) for boxes in (first, second)), strict=True
    ):
        near = _near_rows(ours, theirs)
        values = _measure(measure, ours, theirs, near, near)
        parts.append(values.new_zeros(len(ours)).index_copy(0, near, values))
    return torch.cat(parts).reshape(first.shape[:-1]).to(dtype)


def _measure(measure: _Measure, first: Tensor, second: Tensor, rows: Tensor, columns: Tensor) -> Tensor:
    """The measure of `first[rows]` and `second[columns]`, in even chunks."""
    count = len(rows) // _blocks(first).clipped + 1
    chunks = zip(rows.tensor_split(count), columns.tensor_split(count), strict=True)
    return torch.cat(
        [
            measure(_by_column(first.index_select(0, i)), _by_column(second.index_select(0, j)))
            for i, j in chunks
        ]
    )


def _by_column(boxes: Tensor) -> Tensor:
    """The same values with each column in one piece, without which torch does not vectorise."""
    return torch.stack(boxes.unbind(-1)).movedim(0, -1)


@torch.no_grad()
def _near_rows(first: Tensor, second: Tensor) -> Tensor:
    """Indices of the aligned pairs that may overlap."""
    if first.device.type != "cpu":  # Waiting for a GPU to count the pairs costs more than it saves.
        return torch.arange(len(first), device=first.device)
    products = _caps(first).mul_(_caps(second))
    return _meeting(products[:, :4].sum(-1) - products[:, 4]).nonzero()[:, 0]


def _near_pairs(ours: Tensor, theirs: Tensor) -> Iterator[tuple[Tensor, ...]]:
    """Indices (batch..., row, column) of the pairs of caps that meet, a bounded number at a time."""
    theirs = theirs * theirs.new_tensor([1, 1, 1, 1, -1])
    step = max(1, _blocks(ours).cap_tests // max(1, theirs.shape[:-1].numel()))
    for start in range(0, max(1, ours.shape[-2]), step):
        *item, rows, columns = _meeting(ours[..., start : start + step, :] @ theirs.mT).nonzero(as_tuple=True)
        yield *item, rows + start, columns


def _meeting(closeness: Tensor) -> Tensor:
    """From cos(distance) - cos(sum of the radii). NaN counts as meeting, so that it shows in the result."""
    return ~(closeness < -16 * torch.finfo(closeness.dtype).eps)


def _caps(boxes: Tensor) -> Tensor:
    """The bounding caps `(..., 5)`: the centre, then the sine and cosine of the angle from it to a corner."""
    boxes = _by_column(boxes.detach())
    x, y = half_extents(boxes).unbind(-1)
    squared = torch.addcmul(x * x, y, y)
    cos = (squared + 1).rsqrt_()
    centre = direction_parts(boxes[..., 0], boxes[..., 1])
    return torch.stack([*centre, squared.sqrt_().mul_(cos), cos]).movedim(0, -1)


def _blocks(boxes: Tensor) -> _Blocks:
    return _IN_CACHE if boxes.device.type == "cpu" else _FILLING_A_GPU


def _widened(boxes: Tensor) -> Tensor:
    check_boxes(boxes)
    return boxes.to(widest_float(boxes.device))
