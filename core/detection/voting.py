"""Box voting: averaging each detection's score and box over the views that contain it."""

from dataclasses import replace

import torch
from torch import Tensor

from spheroid.core import sphere
from spheroid.core.detection.backprojection import ViewDetections
from spheroid.core.detection.detections import Detections
from spheroid.core.detection.overlaps import CONTAINED_IOA, Overlaps, find_overlaps
from spheroid.core.detection.views import project_boxes

_MAX_EXTENT = 0.97  # up to which a box is wholly inside a view
_MATCH_IOU = 0.5
_FULL_WEIGHT_PIXELS = 64  # A view in which the object is smaller gets proportionally less weight.
_OWN_SCORE_WEIGHT = 0.5  # against the views' mean, since misses are commoner than confident false positives


def box_voting(view_detections: ViewDetections) -> Detections:
    """Return the same detections, each with its box and score averaged with its matches in other views.

    A view that contains the box but has no match votes a score of zero, which lowers false positives.
    """
    detections, views, view_indices = view_detections
    scores, truncated = detections.scores, detections.truncated
    count, rows = len(detections), torch.arange(len(detections), device=view_indices.device)
    pairs = find_overlaps(detections)
    matches = (pairs.iou > _MATCH_IOU) | (truncated[pairs.first] & (pairs.ioa >= CONTAINED_IOA))
    pairs = pairs.select(matches & (view_indices[pairs.first] != view_indices[pairs.second]))
    # votes[n, v] is the highest score among detection n's matches in view v.
    match_scores, cells = scores[pairs.second], pairs.first * len(views) + view_indices[pairs.second]
    votes = match_scores.new_zeros(count * len(views)).scatter_reduce(0, cells, match_scores, "amax")
    voters = pairs.select((match_scores == votes[cells]) & ~truncated[pairs.first] & ~truncated[pairs.second])
    votes = votes.view(count, len(views))
    votes[rows, view_indices] = scores

    extents, sizes = project_boxes(detections.boxes, views)
    only_class = rows.new_tensor([-1 if view.only_class is None else view.only_class for view in views])
    visible = (extents < _MAX_EXTENT) & ((only_class < 0) | (only_class == detections.classes[:, None]))
    visible[rows, view_indices] = True
    weights = visible * (sizes / _FULL_WEIGHT_PIXELS).clamp(1e-3, 1)
    mean_scores = (weights * votes).sum(-1) / weights.sum(-1)
    boxes = _average_with_voters(detections.boxes, voters, scores**2 * weights[rows, view_indices])
    return replace(detections, boxes=boxes, scores=mean_scores.lerp(scores, _OWN_SCORE_WEIGHT))


def _average_with_voters(boxes: Tensor, voters: Overlaps, weights: Tensor) -> Tensor:
    """Return the weighted mean `(N, 5)` of each box and the boxes that `voters` pairs with it."""
    frames = sphere.frame(boxes)
    # Near a pole, two north-up boxes can be rotated against each other, so that their sides do not match.
    voters = voters.select((frames[voters.first, 0] * frames[voters.second, 0]).sum(-1).abs() > 0.9)
    terms = weights[:, None] * torch.cat([frames[:, 2], boxes[:, 2:], torch.ones_like(boxes[:, :1])], dim=-1)
    sums = terms.index_add(0, voters.first, terms[voters.second])
    return torch.cat([torch.stack(sphere.lon_lat(sums[:, :3]), dim=-1), sums[:, 3:6] / sums[:, 6:]], dim=-1)
