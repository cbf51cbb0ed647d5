"""Boxes that ran into the border of a view, and so may be only pieces of their objects."""

from dataclasses import replace

import torch
from torch import Tensor

from spheroid.core.detection.findings import Findings
from spheroid.core.detection.lifting import box_round, ellipses_within
from spheroid.core.detection.merging import DOUBT
from spheroid.core.detection.overlaps import PART_OF, overlaps

_MUCH_OF = 1 / 3  # the IoU at which a piece shows enough of a whole box to vouch for its class
_SLANTED_PART_OF = 0.3
_LIKELY = 0.5  # the lowest score of a piece that is followed up
_TOUCHING = 0.2  # of a piece, shared with another of the same object


def without_parts(found: Findings) -> Findings:
    """Drops each piece within a whole box of its class. Being much of the surest, it lends its score."""
    explained, scores = _explained(found)
    return replace(found, scores=scores)[~explained]


def loose_pieces(found: Findings) -> list[Tensor]:
    """For each likely object that no view has shown whole, the indices of its pieces."""
    from scipy.sparse import coo_array  # Slow to import, and a preview does without.
    from scipy.sparse.csgraph import connected_components

    rows = (found.scores >= _LIKELY).nonzero()[:, 0]
    rows = rows[found.cut[rows] & ~_explained(found[rows])[0]]
    pairs = overlaps(found[rows])
    first, second, _, covered = (part.numpy() for part in pairs.where(pairs.covered >= _TOUCHING))
    count, groups = connected_components(coo_array((covered, (first, second)), shape=(len(rows),) * 2))
    return [rows[torch.from_numpy(groups == group)] for group in range(count)]


def box_of_pieces(pieces: Findings) -> Tensor:
    return box_round(ellipses_within(pieces.boxes).flatten(0, 1))


def with_pieces_joined(found: Findings, sources: Tensor) -> Findings:
    """Makes a whole box of an object's pieces, if they come from two or more of the `sources`."""
    joined, apart = [], torch.ones_like(found.cut)
    for rows in loose_pieces(found):
        surest = rows[found.scores[rows].argmax()]
        witnesses = rows[sources[rows] != sources[surest]]
        if len(witnesses):
            # It is as sure as the view that bears out the surest.
            second = found[witnesses[found.scores[witnesses].argmax(0, keepdim=True)]]
            joined.append(replace(second, boxes=box_of_pieces(found[rows])[None], cut=~second.cut))
            apart[rows] = False
    return sum(joined, found[apart])


def _explained(found: Findings) -> tuple[Tensor, Tensor]:
    """Which findings are pieces of a whole one, and the scores after such pieces have lent theirs."""
    pairs = overlaps(found)
    pairs = pairs.where(found.cut[pairs.first] & ~found.cut[pairs.second])
    piece, whole = found[pairs.first], found[pairs.second]
    # A piece that a view cut at a slant has a swollen box, which sticks out of its object's.
    shorter = piece.boxes[:, 2:4].amax(-1) < whole.boxes[:, 2:4].amax(-1)
    within = pairs.covered >= torch.where(shorter, _SLANTED_PART_OF, PART_OF)
    pairs = pairs.where(within & (DOUBT * piece.scores <= whole.scores))
    claims = pairs.highest(found.scores[pairs.second], len(found))
    lent = pairs.where((found.scores[pairs.second] == claims[pairs.first]) & (pairs.iou >= _MUCH_OF))
    return claims > 0, found.scores.scatter_reduce(0, lent.second, found.scores[lent.first], "amax")
