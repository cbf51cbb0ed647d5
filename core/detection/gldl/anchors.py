"""The detector's anchors, and which of them learn each object."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from spheroid.core import sphere
from spheroid.core.device import HOST

ASSIGNMENTS: dict[str, Callable[[Sequence[Tensor], Tensor], Tensor]] = {
    "gldl-atss": sphere.assign_by_gldl_atss,
    "iou-atss": sphere.assign_by_iou_atss,
    "fixed-iou": sphere.assign_by_iou,
}

_FINEST_STRIDE = 8
_COARSEST_ROWS = 8
_ANCHOR_CELLS = 3.0
_LARGEST_ANCHOR = 120.0


def anchor_levels(width: int) -> list[Tensor]:
    """The square anchors `(N, 5)` of each level, on the CPU, in the order of the network's outputs."""
    return [
        sphere.anchor_grid(
            rows, 2 * rows, [min(_ANCHOR_CELLS * 180 / rows, _LARGEST_ANCHOR)], device=HOST
        ).reshape(-1, 5)
        for rows in level_rows(width)
    ]


def level_rows(width: int) -> list[int]:
    rows = [width // 2 // _FINEST_STRIDE >> level for level in range(3)]
    while rows[-1] > _COARSEST_ROWS:
        rows.append(rows[-1] // 2)
    return rows


def assign(rule: str, levels: Sequence[Tensor], targets: Tensor) -> Tensor:
    """The rule's assignment, except that a target which it leaves out takes the most similar free anchor.

    ATSS leaves out a target whose best candidates are about equal, and it would be learnt as background.
    """
    assigned = ASSIGNMENTS[rule](levels, targets)
    left_out = set(range(len(targets))) - set(assigned[assigned >= 0].tolist())
    if left_out:
        anchors = torch.cat(list(levels))
        for target in sorted(left_out):
            divergence = sphere.kl_divergence(anchors, targets[target]).masked_fill(assigned >= 0, torch.inf)
            assigned[divergence.argmin()] = target
    return assigned
