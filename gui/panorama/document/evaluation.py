"""Comparing boxes with true ones: hits, misses and false finds, and the precision-recall curve."""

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

HIT, FALSE, MISS, EXCUSED = "#4fd1ff", "#ff7a59", "#ffe14d", "#c9ced6"
"""Colours that stay apart for colour-blind readers. A box that AP does not count is excused."""

_MOST_OF_A_CLASS = 100


@dataclass(frozen=True, eq=False)
class Outcomes:
    """At an IoU of 0.5, as AP50 counts them."""

    truth: tuple[Box, ...]
    boxes: tuple[Box, ...]
    colours: tuple[str, ...]
    """The outcome of each of `boxes`."""
    found: tuple[Box, ...]
    missed: tuple[Box, ...]

    @classmethod
    def of(cls, truth: tuple[Box, ...], boxes: tuple[Box, ...]) -> Self:
        counting = _counting(boxes)
        right, excused, is_found = sphere.match_boxes(truth, [boxes[index] for index in counting])
        colours = np.full(len(boxes), EXCUSED)
        colours[counting] = np.where(right, HIT, np.where(excused, EXCUSED, FALSE))
        found = tuple(box for box, flag in zip(truth, is_found, strict=True) if flag)
        missed = tuple(box for box, flag in zip(truth, is_found, strict=True) if not flag and not box.crowd)
        return cls(truth, boxes, tuple(colours.tolist()), found, missed)

    @property
    def key(self) -> tuple[tuple[str, str], ...]:
        """Names with counts, and their colours."""
        return (
            (f"Hits: {self.colours.count(HIT)}", HIT),
            (f"False finds: {self.colours.count(FALSE)}", FALSE),
            (f"Misses: {len(self.missed)}", MISS),
        )


def _counting(boxes: tuple[Box, ...]) -> list[int]:
    """AP takes only the surest boxes of each class, and one without a score is as sure as any."""
    surest = max([1, *(box.score or 0 for box in boxes)])
    scores = np.array([surest if box.score is None else box.score for box in boxes])
    classes = defaultdict(list)
    for index in np.argsort(-scores, kind="stable").tolist():
        classes[folded(boxes[index].label)].append(index)
    return [index for ranked in classes.values() for index in ranked[:_MOST_OF_A_CLASS]]


def evaluate(state: PanoramaState) -> "Evaluation | None":
    """The boxes as they are shown, in every panorama whose true boxes are known."""
    known = {index: sheet.truth for index, sheet in enumerate(state.sheets) if sheet.truth is not None}
    if all(box.crowd for truth in known.values() for box in truth):
        return None
    shown = [state.sifted(index).boxes for index in known]
    return sphere.average_precision(list(known.values()), shown, max_detections=_MOST_OF_A_CLASS)


def curve(evaluation: "Evaluation") -> Plot:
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
