"""Letting the views that show an object vote on its score and its box."""

from dataclasses import replace

import torch
from torch import Tensor

from spheroid.core import sphere
from spheroid.core.detection.findings import Findings
from spheroid.core.detection.lens import appearance
from spheroid.core.detection.lifting import Sightings
from spheroid.core.detection.overlaps import PART_OF, Overlaps, overlaps

INSIDE = 0.97  # the reach up to which a view shows a box whole

_SAME_OBJECT = 0.5  # IoU
_CLEAR_PIXELS = 64  # a view that shows an object smaller than this has less of a say
_OWN_SHARE = 0.5  # of a score. Networks miss things more often than they are sure of nothing at all.


def agreed(sightings: Sightings) -> Findings:
    """The same findings, each moved towards the mean of the views that show its place.

    A view that had the place in plain sight and found nothing votes zero, which sinks chance finds.
    """
    found, views, sources = sightings
    count, rows = len(found), torch.arange(len(found), device=sources.device)
    pairs = overlaps(found)
    alike = (pairs.iou > _SAME_OBJECT) | (found.cut[pairs.first] & (pairs.covered >= PART_OF))
    pairs = pairs.where(alike & (sources[pairs.first] != sources[pairs.second]))
    offers, ballots = found.scores[pairs.second], pairs.first * len(views) + sources[pairs.second]
    votes = offers.new_zeros(count * len(views)).scatter_reduce(0, ballots, offers, "amax")
    voters = pairs.where((offers == votes[ballots]) & ~found.cut[pairs.first] & ~found.cut[pairs.second])
    votes = votes.view(count, len(views))
    votes[rows, sources] = found.scores

    reach, pixels = appearance(found.boxes, views)
    sought = sources.new_tensor([-1 if view.only_class is None else view.only_class for view in views])
    shown = (reach < INSIDE) & ((sought < 0) | (sought == found.classes[:, None]))
    shown[rows, sources] = True
    say = shown * (pixels / _CLEAR_PIXELS).clamp(1e-3, 1)
    mean = (say * votes).sum(-1) / say.sum(-1)
    boxes = _mean_boxes(found.boxes, voters, found.scores**2 * say[rows, sources])
    return replace(found, boxes=boxes, scores=mean.lerp(found.scores, _OWN_SHARE))


def _mean_boxes(boxes: Tensor, voters: Overlaps, weights: Tensor) -> Tensor:
    frames = sphere.frame(boxes)
    # Across a pole, two upright boxes can be a quarter turn apart, and then their sides do not correspond.
    voters = voters.where((frames[voters.first, 0] * frames[voters.second, 0]).sum(-1).abs() > 0.9)
    terms = weights[:, None] * torch.cat([frames[:, 2], boxes[:, 2:], torch.ones_like(boxes[:, :1])], dim=-1)
    sums = terms.index_add(0, voters.first, terms[voters.second])
    return torch.cat([torch.stack(sphere.lon_lat(sums[:, :3]), dim=-1), sums[:, 3:6] / sums[:, 6:]], dim=-1)
