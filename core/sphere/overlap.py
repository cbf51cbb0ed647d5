"""Exact intersection over union, and non-maximum suppression on it.

Whatever the input's type, the work is done in float64 where the device has it. A field of view is clamped
to [0, 180), so a box with a negative side is empty.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from spheroid.core.device import widest_float
from spheroid.core.sphere.boxes import area, clamp_fov, float_type, fov_penalty, half_extents
from spheroid.core.sphere.clipping import shared_area
from spheroid.core.sphere.coordinates import direction_parts


class _ChunkSizes(NamedTuple):
    """How many items each step takes at once: few enough for a CPU's cache, or enough to fill a GPU."""

    clipped_pairs: int
    aligned_pairs: int
    cap_tests: int
    nms_boxes: int


_CPU_CHUNKS = _ChunkSizes(clipped_pairs=1 << 13, aligned_pairs=1 << 16, cap_tests=1 << 20, nms_boxes=256)
_GPU_CHUNKS = _ChunkSizes(clipped_pairs=1 << 19, aligned_pairs=1 << 22, cap_tests=1 << 24, nms_boxes=4096)

_Measure = Callable[[Tensor, Tensor], Tensor]


def intersection(first: Tensor, second: Tensor) -> Tensor:
    """Return the steradians shared by each pair of boxes, which broadcast."""
    return _measure_aligned(shared_area, first, second).clamp_min(0)


def iou(first: Tensor, second: Tensor) -> Tensor:
    """Return the intersection over union of each pair of boxes, which broadcast.

    First derivatives are exact, and one-sided where two edges coincide. Higher ones are not meaningful.
    """
    return _measure_aligned(_iou, first, second)


def iou_loss(predicted: Tensor, target: Tensor) -> Tensor:
    """Return 1 - IoU for each pair. It has no gradient while the boxes are apart.

    A predicted field of view outside (0, 180) adds its excess in radians.
    """
    return 1 - iou(predicted, target) + fov_penalty(predicted).to(float_type(predicted, target))


def pairwise_iou(first: Tensor, second: Tensor) -> Tensor:
    """Return the IoU `(..., N, M)` of every box of `(..., N, 5)` with every box of `(..., M, 5)`."""
    if first.ndim < 2 or second.ndim < 2:
        raise ValueError("pairwise_iou takes lists of boxes, of the shapes (..., N, 5) and (..., M, 5).")
    dtype = float_type(first, second)
    batch = torch.Size(np.broadcast_shapes(first.shape[:-2], second.shape[:-2]))  # torch's loads SymPy.
    first, second = (_prepared(boxes).expand(*batch, *boxes.shape[-2:]) for boxes in (first, second))
    height, width = first.shape[-2], second.shape[-2]
    matrix = torch.zeros(batch.numel() * height * width, device=first.device, dtype=dtype)
    caps = (_bounding_caps(boxes).reshape(batch.numel(), *boxes.shape[-2:]) for boxes in (first, second))
    first, second = first.reshape(-1, 5), second.reshape(-1, 5)
    for items, rows, columns in _near_pairs(*caps):
        rows = rows + items * height
        values = _measure_indexed(_iou, first, second, rows, columns + items * width)
        matrix.index_copy_(0, rows * width + columns, values.to(dtype))
    return matrix.reshape(*batch, height, width)


@torch.no_grad()
def nms(boxes: Tensor, scores: Tensor, iou_threshold: float = 0.5, labels: Tensor | None = None) -> Tensor:
    """Return indices of the `(N, 5)` boxes that survive greedy non-maximum suppression, best score first.

    A box is dropped where its IoU with a better, kept box is above the threshold. Given `labels`, `(N,)`
    whole numbers, boxes suppress only their own class. Of equal scores the earlier box wins.
    """
    labels = torch.zeros_like(scores, dtype=torch.long) if labels is None else labels
    if boxes.ndim != 2 or not boxes.shape[:1] == scores.shape == labels.shape:
        raise ValueError("nms takes (N, 5) boxes, with one score, and one label if any, for each.")
    boxes = _prepared(boxes)
    areas, caps = area(boxes), _bounding_caps(boxes)
    # Any great circle through a box's centre halves it, so a box that covers over half holds that centre.
    reached = _bounding_caps(boxes * boxes.new_tensor([1, 1, 0, 0, 0])) if iou_threshold >= 0.5 else caps

    def overlapping_pairs(better: Tensor, worse: Tensor) -> Iterator[tuple[Tensor, Tensor]]:
        """Yield positions in `better` and `worse` of the pairs in which the first suppresses the second."""
        for rows, columns in _near_pairs(caps[better], reached[worse]):
            i, j = better[rows], worse[columns]
            # IoU cannot exceed the ratio of the areas.
            similar_area = torch.minimum(areas[i], areas[j]) >= iou_threshold * torch.maximum(
                areas[i], areas[j]
            )
            candidates = (similar_area & (labels[i] == labels[j]) & (scores[i] >= scores[j])).nonzero()[:, 0]
            above = candidates[
                _measure_indexed(_iou, boxes, boxes, i[candidates], j[candidates]) > iou_threshold
            ]
            yield rows[above], columns[above]

    remaining = scores.argsort(descending=True, stable=True)
    kept = [remaining[:0]]
    # Suppressing by the best boxes first avoids most of the pairs within a cluster of duplicates.
    while len(remaining):
        block, remaining = remaining.tensor_split([_chunk_sizes(boxes).nms_boxes])
        kept.append(block[_greedy_survivors(len(block), overlapping_pairs(block, block)).to(block.device)])
        alive = torch.ones_like(remaining, dtype=torch.bool)
        for _, columns in overlapping_pairs(kept[-1], remaining):
            alive[columns] = False
        remaining = remaining[alive]
    return torch.cat(kept)


def _greedy_survivors(count: int, overlapping_pairs: Iterator[tuple[Tensor, Tensor]]) -> Tensor:
    """Return which of `count` boxes, sorted by score, no kept box suppresses."""
    suppresses = np.zeros((count, count), dtype=bool)
    for rows, columns in overlapping_pairs:
        suppresses[rows.cpu().numpy(), columns.cpu().numpy()] = True
    alive = np.ones(count, dtype=bool)
    for index in range(count):
        if alive[index]:
            alive[index + 1 :] &= ~suppresses[index, index + 1 :]
    return torch.from_numpy(alive)


def _iou(first: Tensor, second: Tensor) -> Tensor:
    """Return the IoU `(N,)` of aligned `(N, 5)` boxes."""
    shared = shared_area(first, second)
    union = (area(first) + area(second) - shared).clamp_min(torch.finfo(shared.dtype).tiny)
    return (shared / union).clamp(0, 1)


def _measure_aligned(measure: _Measure, first: Tensor, second: Tensor) -> Tensor:
    """Return `measure` of each pair of boxes, which broadcast: zero where their bounding caps are apart."""
    dtype = float_type(first, second)
    first, second = torch.broadcast_tensors(_prepared(first), _prepared(second))
    parts = []
    for first_part, second_part in zip(
        *(boxes.reshape(-1, 5).split(_chunk_sizes(first).aligned_pairs) for boxes in (first, second)),
        strict=True,
    ):
        near = _near_rows(first_part, second_part)
        values = _measure_indexed(measure, first_part, second_part, near, near)
        parts.append(values.new_zeros(len(first_part)).index_copy(0, near, values))
    return torch.cat(parts).reshape(first.shape[:-1]).to(dtype)


def _measure_indexed(
    measure: _Measure, first: Tensor, second: Tensor, rows: Tensor, columns: Tensor
) -> Tensor:
    """Return `measure` of `first[rows]` and `second[columns]`, computed in chunks of equal size."""
    count = len(rows) // _chunk_sizes(first).clipped_pairs + 1
    chunks = zip(rows.tensor_split(count), columns.tensor_split(count), strict=True)
    return torch.cat(
        [
            measure(_column_major(first.index_select(0, i)), _column_major(second.index_select(0, j)))
            for i, j in chunks
        ]
    )


def _column_major(boxes: Tensor) -> Tensor:
    """Return the same values with each column contiguous, which torch needs in order to vectorise."""
    return torch.stack(boxes.unbind(-1)).movedim(0, -1)


@torch.no_grad()
def _near_rows(first: Tensor, second: Tensor) -> Tensor:
    """Return the indices of the aligned pairs that may overlap."""
    if first.device.type != "cpu":  # Waiting for a GPU to count the pairs costs more than it saves.
        return torch.arange(len(first), device=first.device)
    products = _bounding_caps(first).mul_(_bounding_caps(second))
    return _caps_intersect(products[:, :4].sum(-1) - products[:, 4]).nonzero()[:, 0]


def _near_pairs(first: Tensor, second: Tensor) -> Iterator[tuple[Tensor, ...]]:
    """Yield indices (batch..., row, column) of the pairs of bounding caps that intersect, in chunks."""
    second = second * second.new_tensor([1, 1, 1, 1, -1])
    step = max(1, _chunk_sizes(first).cap_tests // max(1, second.shape[:-1].numel()))
    for start in range(0, max(1, first.shape[-2]), step):
        *item, rows, columns = _caps_intersect(first[..., start : start + step, :] @ second.mT).nonzero(
            as_tuple=True
        )
        yield *item, rows + start, columns


def _caps_intersect(closeness: Tensor) -> Tensor:
    """Return whether caps intersect, given cos(distance) - cos(sum of their radii).

    NaN counts as intersecting, so that it shows in the result.
    """
    return ~(closeness < -16 * torch.finfo(closeness.dtype).eps)


def _bounding_caps(boxes: Tensor) -> Tensor:
    """Return bounding caps `(..., 5)`: the centre, then the sine and cosine of the angle to a corner."""
    boxes = _column_major(boxes.detach())
    x, y = half_extents(boxes).unbind(-1)
    squared = torch.addcmul(x * x, y, y)
    cos = (squared + 1).rsqrt_()
    centre = direction_parts(boxes[..., 0], boxes[..., 1])
    return torch.stack([*centre, squared.sqrt_().mul_(cos), cos]).movedim(0, -1)


def _chunk_sizes(boxes: Tensor) -> _ChunkSizes:
    return _CPU_CHUNKS if boxes.device.type == "cpu" else _GPU_CHUNKS


def _prepared(boxes: Tensor) -> Tensor:
    """Return the boxes in the device's widest float, with fields of view clamped to [0, 180)."""
    return clamp_fov(boxes.to(widest_float(boxes.device)), lowest=0)
