"""What a lesson shows at one moment, and the drawings and colours that the lessons share."""

from collections.abc import Sequence
from dataclasses import dataclass

from spheroid.core.records.boxes import Box
from spheroid.gui.documents import geometry
from spheroid.gui.documents.exports import Chart
from spheroid.gui.documents.figures import Figure, Lines, Tag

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


def outline(box: Box, colour: str, width: float = 2.5) -> Lines:
    return Lines(geometry.outlines([box], 24), colour, width)


def tag(box: Box, text: str, colour: str, away_from: Box) -> Tag:
    """Within the box, on the side that is farthest from another."""
    places = geometry.unit(geometry.gaussian_points([box], 0.55 * geometry.circle(9))[0])
    return Tag(places[None, (places @ geometry.centres([away_from])[0]).argmin()], text, colour)
