"""The relative density-based outlier score, which the paper starts its EM from."""

import torch
from torch import Tensor

_NEIGHBOURS = 100
_BANDWIDTH = 0.1


def outlier_scores(points: Tensor) -> Tensor:
    """Return each point's RDOS `(N,)`: the mean kernel density of its neighbours over its own.

    `points` `(N, D)` must have unit RMS radius. Neighbours are the k nearest, those that count the point
    among theirs, and those that share one with it.
    """
    distance = torch.cdist(points, points).fill_diagonal_(torch.inf)
    nearest = distance.topk(min(_NEIGHBOURS, len(points) - 1), largest=False, sorted=False).indices
    links = torch.zeros_like(distance).scatter_(1, nearest, 1.0)
    links = torch.addmm(links + links.T, links, links.T).clamp_max_(1).fill_diagonal_(0)
    counts = links.sum(1)
    kernel = distance.square_().div_(-2 * _BANDWIDTH).clamp_min_(-50).exp_()
    density = (kernel.mul_(links).sum(1) + 1) / (counts + 1)
    return links @ density / (counts * density)
