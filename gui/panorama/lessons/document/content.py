"""What a lesson shows at one moment, and the drawings and colours that the lessons share."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from spheroid.core.records.boxes import Box
from spheroid.gui.model.exports import Chart
from spheroid.gui.panorama.document import geometry
from spheroid.gui.panorama.document.figures import Areas, Figure, Lines, Tag, each_colour
from spheroid.gui.panorama.lessons.document.pairing import ADDED_LABEL

# Mid-tones, which show on photographs and in both themes.
PREDICTION, TARGET = "#f5a000", "#2b95ee"
IOU, KL, GLDL, SMOOTH_L1 = "#14b383", "#9a78e8", "#f2652b", "#de6fb0"


@dataclass(frozen=True)
class LessonContent:
    """What a lesson shows for one set of boxes and one animation frame."""

    make_chart: Callable[[], Chart]
    """Builds the chart, which most frames of a drag never need."""
    figures: Sequence[Figure] = ()
    """What to draw in the panorama's views."""
    readings: Sequence[tuple[str, str]] = ()
    """Captions and values. In a matrix, tabs separate the columns and line breaks the rows."""
    remark: str = ""
    """A sentence about these particular boxes."""

    @cached_property
    def chart(self) -> Chart:
        return self.make_chart()


@dataclass(frozen=True)
class ChartSequence(Sequence[Chart]):
    """The charts of an animation, each built when it is indexed, so that the render worker builds them."""

    content_at: Callable[[int], LessonContent]
    numbers: range

    def __len__(self) -> int:
        return len(self.numbers)

    def __getitem__(self, index: Any) -> Any:
        selected = self.numbers[index]
        if isinstance(selected, range):
            return replace(self, numbers=selected)
        return self.content_at(selected).chart


def outline(box: Box, colour: str, width: float = 2.5) -> Lines:
    return Lines(geometry.outlines([box], 24), colour, width)


def role_tags(predicted: Box, target: Box) -> list[Tag]:
    """Return the "target" and "prediction" tags, each above its box's side farthest from the other box."""

    def tag(box: Box, other: Box, text: str, colour: str) -> Tag:
        rim = geometry.outlines([box], 24)[0]
        places = geometry.unit(geometry.gaussian_points([box], 0.7 * geometry.circle(9))[0])
        return Tag(np.vstack([places[(places @ geometry.centres([other])[0]).argmin()], rim]), text, colour)

    return [tag(target, predicted, "target", TARGET), tag(predicted, target, ADDED_LABEL, PREDICTION)]


def on_photograph(figures: Sequence[Figure]) -> list[Figure]:
    """Return figures ready for a photograph: bold lines get a white rim, and like lines are batched."""
    alike: dict[tuple[float, float, int], list[Lines]] = defaultdict(list)
    for figure in figures:
        if isinstance(figure, Lines):
            alike[figure.width, figure.opacity, figure.points.shape[1]].append(figure)
    drawn: list[Figure] = [each for each in figures if isinstance(each, Areas)]
    for (width, opacity, _), lines in alike.items():
        points = np.concatenate([each.points for each in lines])
        colours = [colour for each in lines for colour in each_colour(each.colours, len(each.points))]
        if width > 2:
            drawn.append(Lines(points, "#ffffff", width + 2, 0.85))
        drawn.append(Lines(points, colours, width, opacity))
    return drawn + [each for each in figures if not isinstance(each, Areas | Lines)]
