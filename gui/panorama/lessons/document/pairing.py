"""Choosing the prediction and the target that a lesson compares."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from spheroid.core.records.boxes import Box
from spheroid.gui.panorama.document import geometry

ADDED_LABEL = "prediction"
"""The label of a box that a lesson adds."""


class Pair(NamedTuple):
    predicted: Box
    target: Box


def paired(earlier: Pair | None, boxes: Sequence[Box], selection: Sequence[int]) -> Pair | None:
    """Return the pair to compare, which stays `earlier` while either of its boxes is selected or moved.

    Two selected boxes are the prediction and the target, in order. Any other box pairs with its nearest.
    """
    if len(selection) > 1:
        return Pair(boxes[selection[0]], boxes[selection[-1]])
    if not selection:
        return earlier if earlier and all(box in boxes for box in earlier) else None
    selected, others = boxes[selection[0]], [*boxes[: selection[0]], *boxes[selection[0] + 1 :]]
    if earlier:
        predicted, target = earlier
        # Comparing a thousand whole boxes would slow a drag.
        has_predicted, has_target = (
            box in [each for each in others if each.lon == box.lon] for box in earlier
        )
        # The one of the two that is no longer to be found has just been changed.
        if has_target and (selected == predicted or not has_predicted):
            return Pair(selected, target)
        if has_predicted and (selected == target or not has_target):
            return Pair(predicted, selected)
    if not others:
        return None
    return Pair(selected, others[(geometry.centres(others) @ geometry.centres([selected])[0]).argmax()])


def far_miss(target: Box) -> Box:
    """Return a prediction like `near_miss`, but just clear of `target`, where the IoU loss has no slope."""
    near, (right, _, centre) = near_miss(target), geometry.frames([target])[0]
    for degrees in np.geomspace(target.fov_x, 180, 60):
        turn = math.radians(degrees)
        lon, lat = geometry.lon_lat(math.cos(turn) * centre - math.sin(turn) * right).round(2).tolist()
        if not overlap(Pair(miss := replace(near, lon=lon, lat=lat), target)):
            break
    return miss


def overlap(pair: Pair) -> bool:
    """Return whether the two boxes have any area in common."""
    return bool(geometry.pairwise_iou([pair.predicted], [pair.target])[0, 0] > 0)


def near_miss(target: Box) -> Box:
    """Return a prediction to start from: upright, squarer than `target`, and shifted towards a corner."""
    side = (target.fov_x * target.fov_y) ** 0.5
    lon, lat = geometry.lon_lat(geometry.corners([target])[0, 0] + geometry.centres([target])[0])
    fov_x, fov_y = (round((side + fov) / 2, 2) for fov in (target.fov_x, target.fov_y))
    return Box(round(float(lon), 2), round(float(lat), 2), fov_x, fov_y, label=ADDED_LABEL)
