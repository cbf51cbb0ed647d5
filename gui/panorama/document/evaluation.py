"""Scoring boxes against the ground truth: their matches, AP and the precision-recall curve."""

from collections import defaultdict
from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

import numpy as np

from spheroid.core import sphere
from spheroid.core.records.boxes import Box, folded
from spheroid.gui.model.plot import Line, Plot
from spheroid.gui.panorama.document.state import PanoramaState

if TYPE_CHECKING:
    from spheroid.core.sphere import Evaluation

TRUE_POSITIVE, FALSE_POSITIVE, FALSE_NEGATIVE, IGNORED = "#4fd1ff", "#ff7a59", "#ffe14d", "#c9ced6"
"""The colour of each kind of match, distinct for colour-blind readers. AP does not count ignored boxes."""

_MAX_PER_CLASS = 100


@dataclass(frozen=True, eq=False)
class ImageMatches:
    """The matching of one image's boxes to its ground truth at an IoU of 0.5, as AP50 does it."""

    truth: tuple[Box, ...]
    boxes: tuple[Box, ...]
    colours: tuple[str, ...]
    """The kind of match of each of `boxes`, as its colour."""
    found: tuple[Box, ...]
    """The true boxes that have a match. `missed` has the others, less crowds."""
    missed: tuple[Box, ...]

    @classmethod
    def of(cls, truth: tuple[Box, ...], boxes: tuple[Box, ...]) -> Self:
        evaluated = _evaluated_indices(boxes)
        is_correct, is_ignored, is_found = sphere.match_boxes(truth, [boxes[index] for index in evaluated])
        colours = np.full(len(boxes), IGNORED)
        colours[evaluated] = np.where(
            is_correct, TRUE_POSITIVE, np.where(is_ignored, IGNORED, FALSE_POSITIVE)
        )
        found = tuple(box for box, flag in zip(truth, is_found, strict=True) if flag)
        missed = tuple(box for box, flag in zip(truth, is_found, strict=True) if not flag and not box.crowd)
        return cls(truth, boxes, tuple(colours.tolist()), found, missed)

    @property
    def legend(self) -> tuple[tuple[str, str], ...]:
        """A caption with its count, and a colour, for each kind of match."""
        return (
            (f"Hits: {self.colours.count(TRUE_POSITIVE)}", TRUE_POSITIVE),
            (f"False finds: {self.colours.count(FALSE_POSITIVE)}", FALSE_POSITIVE),
            (f"Misses: {len(self.missed)}", FALSE_NEGATIVE),
        )


def _evaluated_indices(boxes: tuple[Box, ...]) -> list[int]:
    """Return the indices of the boxes that AP counts: each class's best. No score counts as the highest."""
    max_score = max([1, *(box.score or 0 for box in boxes)])
    scores = np.array([max_score if box.score is None else box.score for box in boxes])
    classes = defaultdict(list)
    for index in np.argsort(-scores, kind="stable").tolist():
        classes[folded(boxes[index].label)].append(index)
    return [index for ranked in classes.values() for index in ranked[:_MAX_PER_CLASS]]


def evaluate(state: PanoramaState) -> "Evaluation | None":
    """Return the AP of the filtered boxes of all images with ground truth, or None if it has no object."""
    known = {
        index: annotations.truth
        for index, annotations in enumerate(state.images)
        if annotations.truth is not None
    }
    if all(box.crowd for truth in known.values() for box in truth):
        return None
    shown = [state.filtered(index).boxes for index in known]
    return sphere.average_precision(list(known.values()), shown, max_detections=_MAX_PER_CLASS)


def curve(evaluation: "Evaluation") -> Plot:
    """Return the plot of precision against recall, at IoUs of 0.5 and 0.75."""
    numbers = evaluation.to_dict()
    lines = tuple(
        Line(
            np.array(numbers["recall"]),
            np.array(numbers[f"precision{level}"]),
            colour,
            f"IoU 0.{level}: AP {numbers[f'ap{level}']:.3f}",
            dashed=level == 75,
            width=2,
        )
        for level, colour in ((50, "accent"), (75, "warning"))
    )
    return Plot("", "Recall", "Precision", lines, x_range=(0, 1), y_range=(0, 1.03))
