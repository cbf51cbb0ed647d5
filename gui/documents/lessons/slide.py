"""What a lesson shows at one moment, and the drawings and colours that the lessons share."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from spheroid.core.records.boxes import Box
from spheroid.gui.documents import geometry
from spheroid.gui.documents.exports import Chart
from spheroid.gui.documents.figures import Figure, Lines

# Of middling lightness, to show on photographs and in both themes.
PREDICTION, TARGET = "#f5a000", "#2b95ee"
IOU, KL, GLDL, SMOOTH_L1 = "#14b383", "#9a78e8", "#f2652b", "#de6fb0"


@dataclass(frozen=True)
class Slide:
    chart: Chart
    figures: Sequence[Figure] = ()
    """For the panorama's own views."""
    readings: Sequence[tuple[str, str]] = ()
    """Captions and values. Tabs part a matrix's columns, and line breaks its rows."""
    remark: str = ""
    """What there is to notice about these very boxes."""


@dataclass(frozen=True)
class Frames(Sequence[Chart]):
    """The charts of an animation, made only when asked for, so that the window need not make them."""

    slide_at: Callable[[int], Slide]
    numbers: range

    def __len__(self) -> int:
        return len(self.numbers)

    def __getitem__(self, index: Any) -> Any:
        chosen = self.numbers[index]
        return replace(self, numbers=chosen) if isinstance(chosen, range) else self.slide_at(chosen).chart


def outline(box: Box, colour: str, width: float = 2.5) -> Lines:
    return Lines(geometry.outlines([box], 24), colour, width)


def on_photograph(figures: Sequence[Figure]) -> Iterator[Figure]:
    """Bold lines get a white rim, or blue would be lost in a sky."""
    for figure in figures:
        if isinstance(figure, Lines) and figure.width > 2:
            yield replace(figure, colours="#ffffff", width=figure.width + 2, opacity=0.85)
        yield figure
