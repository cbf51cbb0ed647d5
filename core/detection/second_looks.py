"""Aiming further views at the objects that no view has shown whole."""

import torch
from torch import Tensor

from spheroid.core import sphere
from spheroid.core.detection.findings import Findings
from spheroid.core.detection.merging import covered_share, without_parts

MOST_LOOKS = 6

_WORTH_A_LOOK = 0.5  # the lowest score
_SAME_OBJECT = 0.3  # of the smaller piece, shared with the larger
_ROOM = 1.5  # a view's field over its object's: the object may go on beyond what was seen of it
_FOV_LIMITS = (70.0, 140.0)
_WELL_INSIDE = 0.85  # of a view's field


def aim_second_looks(found: Findings) -> Tensor:
    """Square views `(K, 5)`, each centred on the pieces of one cut object, surest first."""
    found = without_parts(found[found.scores >= _WORTH_A_LOOK])
    pieces = found[found.cut]
    covered = covered_share(pieces.boxes, pieces.boxes)
    together = (torch.maximum(covered, covered.T) >= _SAME_OBJECT) & (
        pieces.classes[:, None] == pieces.classes
    )
    rims = sphere.outline(pieces.boxes, samples_per_edge=4)

    views = pieces.boxes[:0]
    waiting = torch.ones_like(pieces.cut)
    while waiting.any() and len(views) < MOST_LOOKS:
        group = together[(pieces.scores * waiting).argmax()] & waiting
        view = sphere.enclosing_box(rims[group].flatten(0, 1))
        view[2:4] = (_ROOM * view[2:4].max()).clamp(*_FOV_LIMITS)
        views = torch.cat([views, view[None]])
        middle = view * view.new_tensor([1, 1, _WELL_INSIDE, _WELL_INSIDE, 1])
        waiting &= ~group & ~sphere.contains(middle, rims).all(-1)
    return views
