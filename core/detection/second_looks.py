"""Aiming further views at the objects that no view has shown whole."""

from typing import NamedTuple

import torch
from torch import Tensor

from spheroid.core import sphere
from spheroid.core.detection.findings import Findings
from spheroid.core.detection.merging import overlaps, without_parts

MOST_LOOKS = 6

_LOOKS_A_ROUND = 3
_WORTH_A_LOOK = 0.5  # the lowest score
_SCRAP = 15.0  # degrees: a smaller object was most likely whole in the next view, so it can wait
_SAME_OBJECT = 0.3  # of the smaller piece, shared with the larger
_ROOM = 1.6  # a view's width over its object's, which may go on beyond what was seen of it
_FOV_LIMITS = (70.0, 150.0)
_WIDE = 100.0
_WELL_INSIDE = 0.85  # of a view's field
_SAME_VIEW = 0.8  # IoU


class Look(NamedTuple):
    view: Tensor
    only_class: int | None
    """A wide view is coarse and stretched, so it counts only for the class at which it was aimed."""


def aim_second_looks(found: Findings, taken: list[Look]) -> list[Look]:
    """The next few square views, each centred on the pieces of one cut object, most urgent first.

    An object that one of the looks already `taken` cut as well gets a wider one.
    """
    found = without_parts(found[found.scores >= _WORTH_A_LOOK])
    pieces = found[found.cut]
    _, covered = overlaps(pieces, pieces)
    touching = covered.maximum(covered.T) >= _SAME_OBJECT
    urgency = pieces.scores * (pieces.boxes[:, 2:4].amax(-1) / _SCRAP).clamp_max(1)
    rims = sphere.outline(pieces.boxes, samples_per_edge=4)

    looks: list[Look] = []
    for piece in urgency.argsort(descending=True, stable=True):
        if len(looks) >= min(_LOOKS_A_ROUND, MOST_LOOKS - len(taken)):
            break
        sought = int(pieces.classes[piece])
        earlier = [look.view for look in taken + looks if look.only_class in (None, sought)]
        if any(_shows_well(view, rims[piece]) for view in earlier):
            continue
        # Pieces from opposite ends of an object are linked only through those between them.
        view = _view_of(rims[touching[touching[piece]].any(0)].flatten(0, 1))
        if not any(sphere.iou(view, other) > _SAME_VIEW for other in earlier):
            looks.append(Look(view, sought if view[2] > _WIDE else None))
    return looks


def _shows_well(view: Tensor, directions: Tensor) -> bool:
    middle = view * view.new_tensor([1, 1, _WELL_INSIDE, _WELL_INSIDE, 1])
    return bool(sphere.contains(middle, directions).all())


def _view_of(directions: Tensor) -> Tensor:
    view = sphere.enclosing_box(directions)
    half = torch.deg2rad(view[2:4].max() / 2)
    view[2:4] = torch.rad2deg(2 * torch.atan2(_ROOM * half.sin(), half.cos())).clamp(*_FOV_LIMITS)
    return view
