"""Average precision as COCO defines it, on exact spherical IoU."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import chain, pairwise
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from spheroid.core.device import HOST, widest_float
from spheroid.core.errors import InputError
from spheroid.core.records.arrays import Floats, Integers
from spheroid.core.records.boxes import Box, folded
from spheroid.core.sphere.boxes import area
from spheroid.core.sphere.overlap import intersection

IOU_THRESHOLDS = np.linspace(0.5, 0.95, 10)
RECALLS = np.linspace(0, 1, 101)

_AT_50, _AT_75 = 0, 5
_PAIRS_AT_ONCE = 1 << 18
_ROUNDING = 1e-10  # An IoU that is a threshold exactly must reach it.

_Flags = NDArray[np.bool_]


@dataclass(frozen=True, eq=False)
class Curves:
    """Precision-recall curves, and their areas from 0 to 1."""

    precision: Floats
    """`(10, 101)`: at each of `IOU_THRESHOLDS`, the best precision at or beyond each of `RECALLS`."""
    truths: int
    predictions: int

    @property
    def ap(self) -> float:
        return float(self.precision.mean())

    @property
    def ap50(self) -> float:
        return float(self.precision[_AT_50].mean())

    @property
    def ap75(self) -> float:
        return float(self.precision[_AT_75].mean())

    def to_dict(self) -> dict[str, Any]:
        return {
            "ap": self.ap,
            "ap50": self.ap50,
            "ap75": self.ap75,
            "truths": self.truths,
            "predictions": self.predictions,
            "precision50": self.precision[_AT_50].tolist(),
            "precision75": self.precision[_AT_75].tolist(),
        }


@dataclass(frozen=True, eq=False)
class Evaluation(Curves):
    """The mean over the classes that have a true box."""

    per_class: dict[str, Curves]
    warnings: tuple[str, ...]

    def to_dict(self) -> dict[str, Any]:
        return super().to_dict() | {
            "recall": RECALLS.round(2).tolist(),
            "per_class": {label: curves.to_dict() for label, curves in self.per_class.items()},
            "warnings": list(self.warnings),
        }


class Matches(NamedTuple):
    right: _Flags
    """For each prediction: it has a true box to itself."""
    excused: _Flags
    """For each prediction: it has none, but lies on a crowd region."""
    found: _Flags
    """For each true box."""


class _Table(NamedTuple):
    """Boxes by image and class, and within those surest first."""

    angles: Floats
    scores: Floats
    crowd: _Flags
    classes: Integers
    groups: Integers
    """One number for each pair of image and class."""
    places: Integers
    """Where each box stood in the caller's lists, end to end."""

    def rows(self, chosen: Integers | _Flags) -> "_Table":
        return _Table._make(column[chosen] for column in self)

    def ranks(self) -> Integers:
        return np.arange(len(self.groups)) - np.searchsorted(self.groups, self.groups)


def average_precision(
    truth: Sequence[Sequence[Box]],
    predicted: Sequence[Sequence[Box]],
    *,
    max_detections: int = 100,
    device: torch.device | str = "cpu",
) -> Evaluation:
    """Scores the predicted boxes of each image against its true ones. Labels match in any letter case.

    A box with no score is certain. Only the `max_detections` surest boxes of a class in an image count.
    A prediction on a crowd region of its class that matches nothing else is neither right nor wrong.
    """
    if len(truth) != len(predicted):
        raise InputError(f"There is truth for {len(truth)} images, but predictions for {len(predicted)}.")
    if max_detections < 1:
        raise InputError(f"The most detections must be at least 1, not {max_detections}.")
    labels = _labels([*truth, *predicted])
    true, offered = _table(truth, labels), _table(predicted, labels)
    if true.crowd.all():
        raise InputError("There is no true box to score against.")
    found = offered.rows(offered.ranks() < max_detections)
    right, excused, _ = _match(found, true, torch.device(device))

    truths = np.bincount(true.classes[~true.crowd], minlength=len(labels))
    order = np.lexsort((-found.scores, found.classes))
    by_class = np.split(order, np.searchsorted(found.classes[order], np.arange(1, len(labels))))
    per_class, unscored = {}, []
    for label, count, rows in zip(labels, truths.tolist(), by_class, strict=True):
        if count:
            per_class[label] = Curves(_precision(right[rows], excused[rows], count), count, len(rows))
        elif len(rows):
            unscored.append(label)

    warnings = []
    if unscored:
        warnings.append(f"These predicted classes have no true box, and do not count: {', '.join(unscored)}.")
    if dropped := len(offered.scores) - len(found.scores):
        warnings.append(
            f"Only {max_detections} boxes of a class count in an image, which leaves out {dropped}."
        )
    mean = np.mean([curves.precision for curves in per_class.values()], axis=0)
    scored = sum(curves.predictions for curves in per_class.values())
    return Evaluation(mean, int(truths.sum()), scored, per_class, tuple(warnings))


def match_boxes(truth: Sequence[Box], predicted: Sequence[Box]) -> Matches:
    """The hits and misses behind one image's AP50, in the order of the boxes given."""
    labels = _labels([truth, predicted])
    true, offered = _table([truth], labels), _table([predicted], labels)
    matches = zip(_match(offered, true, HOST), (offered, offered, true), strict=True)
    return Matches._make(flags[table.places.argsort(), _AT_50] for flags, table in matches)


def _labels(images: Iterable[Sequence[Box]]) -> list[str]:
    """Each class once, in alphabetical order, as it was first spelled."""
    spellings: dict[str, str] = {}
    for label in dict.fromkeys(box.label for boxes in images for box in boxes):
        spellings.setdefault(folded(label), label)
    return [spellings[key] for key in sorted(spellings)]


def _table(images: Sequence[Sequence[Box]], labels: Sequence[str]) -> _Table:
    index = {folded(label): number for number, label in enumerate(labels)}
    boxes = [box for listed in images for box in listed]
    scores = np.array([box.score for box in boxes], dtype=float)
    scores[np.isnan(scores)] = np.nanmax(scores, initial=1)
    names = [box.label for box in boxes]
    number_of = {name: index[folded(name)] for name in set(names)}
    classes = np.array([number_of[name] for name in names], dtype=np.int64)
    groups = np.repeat(np.arange(len(images)), [len(listed) for listed in images]) * len(index) + classes
    angles = np.fromiter(chain.from_iterable(box.angles for box in boxes), float).reshape(-1, 5)
    crowd = np.array([box.crowd for box in boxes], dtype=bool)
    table = _Table(angles, scores, crowd, classes, groups, np.arange(len(boxes)))
    return table.rows(np.lexsort((-scores, groups)))


def _match(found: _Table, true: _Table, device: torch.device) -> Matches:
    """With a column for each threshold."""
    rows, columns, overlap = _close_pairs(found, true, device)
    reaches = overlap[:, None] >= IOU_THRESHOLDS - _ROUNDING
    right, on_crowd = np.zeros((2, len(found.scores), len(IOU_THRESHOLDS)), dtype=bool)
    crowd = true.crowd[columns]
    np.logical_or.at(on_crowd, rows[crowd], reaches[crowd])

    # Predictions of one rank never compete, so in all images and classes they take their best box at once.
    ranks = found.ranks()[rows]
    order = np.lexsort((-columns, -overlap, rows, ranks))
    order = order[~crowd[order]]
    taken = np.zeros((len(true.scores), len(IOU_THRESHOLDS)), dtype=bool)
    for pairs in np.split(order, np.flatnonzero(np.diff(ranks[order])) + 1):
        for level in range(len(IOU_THRESHOLDS)):
            free = pairs[reaches[pairs, level] & ~taken[columns[pairs], level]]
            best = free[np.diff(rows[free], prepend=-1) > 0]
            right[rows[best], level] = taken[columns[best], level] = True
    return Matches(right, on_crowd & ~right, taken)


def _close_pairs(found: _Table, true: _Table, device: torch.device) -> tuple[Integers, Integers, Floats]:
    """The pairs of one image and class that reach the lowest threshold, with their overlap.

    That is the IoU, or for a crowd region the share of the prediction that lies on it.
    """
    first = np.searchsorted(true.groups, found.groups)
    counts = np.searchsorted(true.groups, found.groups, side="right") - first
    cuts = np.flatnonzero(np.diff(counts.cumsum() // _PAIRS_AT_ONCE)) + 1
    parts = []
    for start, end in pairwise([0, *cuts, len(counts)]):
        rows = np.repeat(np.arange(start, end), counts[start:end])
        columns = first[rows] + np.arange(len(rows)) - np.searchsorted(rows, rows)
        ours, theirs = (
            torch.as_tensor(angles, dtype=widest_float(device), device=device)
            for angles in (found.angles[rows], true.angles[columns])
        )
        shared = intersection(ours, theirs)
        crowd = torch.as_tensor(true.crowd[columns], device=device)
        overlap = (shared / (area(ours) + torch.where(crowd, 0, area(theirs) - shared))).cpu().numpy()
        close = overlap >= IOU_THRESHOLDS[0] - _ROUNDING
        parts.append((rows[close], columns[close], overlap[close]))
    rows, columns, overlap = map(np.concatenate, zip(*parts, strict=True))
    return rows, columns, overlap


def _precision(right: _Flags, excused: _Flags, truths: int) -> Floats:
    """The curves of one class, whose predictions come surest first."""
    curves = []
    for hit, skipped in zip(right.T, excused.T, strict=True):
        hits = hit[~skipped].cumsum()
        precision = np.append(hits / np.arange(1, len(hits) + 1), 0)
        curves.append(np.maximum.accumulate(precision[::-1])[::-1][np.searchsorted(hits / truths, RECALLS)])
    return np.array(curves)
