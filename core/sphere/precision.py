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
    """The curves of each class that has a true box, and their mean."""

    per_class: dict[str, Curves]
    warnings: tuple[str, ...]

    def to_dict(self) -> dict[str, Any]:
        return super().to_dict() | {
            "recall": RECALLS.round(2).tolist(),
            "per_class": {label: curves.to_dict() for label, curves in self.per_class.items()},
            "warnings": list(self.warnings),
        }


class Matches(NamedTuple):
    """The outcome of matching predictions to true boxes."""

    right: _Flags
    """For each prediction: it is a true positive."""
    excused: _Flags
    """For each prediction: it is ignored, because it matches no true box but lies on a crowd region."""
    found: _Flags
    """For each true box: a prediction matches it."""


class _BoxTable(NamedTuple):
    """Boxes as columns, sorted by image and class, and within those by descending score."""

    angles: Floats
    scores: Floats
    crowd: _Flags
    classes: Integers
    groups: Integers
    """One number for each pair of image and class."""
    input_order: Integers
    """Each box's index in the caller's lists, concatenated."""

    def rows(self, chosen: Integers | _Flags) -> "_BoxTable":
        """Return the table of the chosen rows."""
        return _BoxTable._make(column[chosen] for column in self)

    def ranks(self) -> Integers:
        """Return each box's rank by score within its image and class, from 0."""
        return np.arange(len(self.groups)) - np.searchsorted(self.groups, self.groups)


def average_precision(
    truth: Sequence[Sequence[Box]],
    predicted: Sequence[Sequence[Box]],
    *,
    max_detections: int = 100,
    device: torch.device | str = "cpu",
) -> Evaluation:
    """Score the predicted boxes of each image against its true ones. Labels match in any letter case.

    A box with no score ranks first. Only the `max_detections` highest scores of a class in an image count.
    A prediction on a crowd region of its class that matches nothing else is ignored.
    """
    if len(truth) != len(predicted):
        raise InputError(f"There is truth for {len(truth)} images, but predictions for {len(predicted)}.")
    if max_detections < 1:
        raise InputError(f"The limit on detections must be at least 1, not {max_detections}.")
    labels = _class_labels([*truth, *predicted])
    true, predictions = _box_table(truth, labels), _box_table(predicted, labels)
    if true.crowd.all():
        raise InputError("There is no true box to score against.")
    kept = predictions.rows(predictions.ranks() < max_detections)
    true_positive, ignored, _ = _match(kept, true, torch.device(device))

    truths = np.bincount(true.classes[~true.crowd], minlength=len(labels))
    order = np.lexsort((-kept.scores, kept.classes))
    by_class = np.split(order, np.searchsorted(kept.classes[order], np.arange(1, len(labels))))
    per_class, unscored = {}, []
    for label, count, rows in zip(labels, truths.tolist(), by_class, strict=True):
        if count:
            per_class[label] = Curves(
                _precision_curves(true_positive[rows], ignored[rows], count), count, len(rows)
            )
        elif len(rows):
            unscored.append(label)

    warnings = []
    if unscored:
        warnings.append(f"These predicted classes have no true box, and do not count: {', '.join(unscored)}.")
    if dropped := len(predictions.scores) - len(kept.scores):
        warnings.append(
            f"Only {max_detections} boxes of a class count in an image, which leaves out {dropped}."
        )
    mean = np.mean([curves.precision for curves in per_class.values()], axis=0)
    scored = sum(curves.predictions for curves in per_class.values())
    return Evaluation(mean, int(truths.sum()), scored, per_class, tuple(warnings))


def match_boxes(truth: Sequence[Box], predicted: Sequence[Box]) -> Matches:
    """Match one image's predictions to its true boxes at IoU 0.5. Flags are in the order of the input."""
    labels = _class_labels([truth, predicted])
    true, predictions = _box_table([truth], labels), _box_table([predicted], labels)
    matches = zip(_match(predictions, true, HOST), (predictions, predictions, true), strict=True)
    return Matches._make(flags[table.input_order.argsort(), _AT_50] for flags, table in matches)


def _class_labels(images: Iterable[Sequence[Box]]) -> list[str]:
    """Return each class once, in alphabetical order, as it was first spelled."""
    spellings: dict[str, str] = {}
    for label in dict.fromkeys(box.label for boxes in images for box in boxes):
        spellings.setdefault(folded(label), label)
    return [spellings[key] for key in sorted(spellings)]


def _box_table(images: Sequence[Sequence[Box]], labels: Sequence[str]) -> _BoxTable:
    """Return the boxes of all images as one table, with classes numbered by their place in `labels`."""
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
    table = _BoxTable(angles, scores, crowd, classes, groups, np.arange(len(boxes)))
    return table.rows(np.lexsort((-scores, groups)))


def _match(predictions: _BoxTable, true: _BoxTable, device: torch.device) -> Matches:
    """Match predictions to true boxes greedily by score, with one column of flags for each IoU threshold."""
    rows, columns, overlap = _overlapping_pairs(predictions, true, device)
    reaches = overlap[:, None] >= IOU_THRESHOLDS - _ROUNDING
    right, on_crowd = np.zeros((2, len(predictions.scores), len(IOU_THRESHOLDS)), dtype=bool)
    crowd = true.crowd[columns]
    np.logical_or.at(on_crowd, rows[crowd], reaches[crowd])

    # Predictions of one rank never compete, so in all images and classes they take their best box at once.
    ranks = predictions.ranks()[rows]
    order = np.lexsort((-columns, -overlap, rows, ranks))
    order = order[~crowd[order]]
    taken = np.zeros((len(true.scores), len(IOU_THRESHOLDS)), dtype=bool)
    for pairs in np.split(order, np.flatnonzero(np.diff(ranks[order])) + 1):
        for level in range(len(IOU_THRESHOLDS)):
            free = pairs[reaches[pairs, level] & ~taken[columns[pairs], level]]
            best = free[np.diff(rows[free], prepend=-1) > 0]
            right[rows[best], level] = taken[columns[best], level] = True
    return Matches(right, on_crowd & ~right, taken)


def _overlapping_pairs(
    predictions: _BoxTable, true: _BoxTable, device: torch.device
) -> tuple[Integers, Integers, Floats]:
    """Return the rows, columns and overlaps of the pairs in one image and class that overlap by 0.5.

    The overlap is the IoU, or for a crowd region the fraction of the prediction that lies on it.
    """
    first = np.searchsorted(true.groups, predictions.groups)
    counts = np.searchsorted(true.groups, predictions.groups, side="right") - first
    cuts = np.flatnonzero(np.diff(counts.cumsum() // _PAIRS_AT_ONCE)) + 1
    parts = []
    for start, end in pairwise([0, *cuts, len(counts)]):
        rows = np.repeat(np.arange(start, end), counts[start:end])
        columns = first[rows] + np.arange(len(rows)) - np.searchsorted(rows, rows)
        ours, theirs = (
            torch.as_tensor(angles, dtype=widest_float(device), device=device)
            for angles in (predictions.angles[rows], true.angles[columns])
        )
        shared = intersection(ours, theirs)
        crowd = torch.as_tensor(true.crowd[columns], device=device)
        overlap = (shared / (area(ours) + torch.where(crowd, 0, area(theirs) - shared))).cpu().numpy()
        close = overlap >= IOU_THRESHOLDS[0] - _ROUNDING
        parts.append((rows[close], columns[close], overlap[close]))
    rows, columns, overlap = map(np.concatenate, zip(*parts, strict=True))
    return rows, columns, overlap


def _precision_curves(true_positive: _Flags, ignored: _Flags, truths: int) -> Floats:
    """Return one class's interpolated precision `(10, 101)`, from predictions in descending score."""
    curves = []
    for hit, skipped in zip(true_positive.T, ignored.T, strict=True):
        hits = hit[~skipped].cumsum()
        precision = np.append(hits / np.arange(1, len(hits) + 1), 0)
        curves.append(np.maximum.accumulate(precision[::-1])[::-1][np.searchsorted(hits / truths, RECALLS)])
    return np.array(curves)
