"""A plot as plain data, which a widget shows live and an export draws as vectors.

Each colour is #rrggbb or the name of a palette's field. Series that have a name make the legend.
"""

from dataclasses import dataclass
from typing import Literal

from spheroid.core.records.arrays import Floats

Range = tuple[float, float]


@dataclass(frozen=True, eq=False)
class Line:
    """A polyline, with a gap at each NaN."""

    x: Floats
    y: Floats
    colour: str = "accent"
    name: str = ""
    dashed: bool = False
    width: float = 1.5
    opacity: float = 1.0


@dataclass(frozen=True, eq=False)
class Dots:
    """A scatter of markers, `size` pixels across."""

    x: Floats
    y: Floats
    colour: str = "accent"
    name: str = ""
    mark: Literal["o", "x"] = "o"
    size: float = 6


@dataclass(frozen=True, eq=False)
class Bars:
    """A histogram, with one more edge than heights."""

    edges: Floats
    heights: Floats
    colour: str = "accent"
    name: str = ""
    opacity: float = 0.8


@dataclass(frozen=True, eq=False)
class Area:
    """A filled polygon."""

    x: Floats
    y: Floats
    colour: str = "accent"
    name: str = ""
    opacity: float = 0.3


@dataclass(frozen=True)
class Rule:
    """A dashed line across the whole plot."""

    at: float
    colour: str = "muted"
    name: str = ""
    vertical: bool = True


@dataclass(frozen=True)
class Text:
    """A label centred on `x` and `y`."""

    x: float
    y: float
    text: str
    colour: str = "ink"


Series = Line | Dots | Bars | Area | Rule | Text


@dataclass(frozen=True)
class Plot:
    title: str = ""
    x_label: str = ""
    y_label: str = ""
    series: tuple[Series, ...] = ()
    log_x: bool = False
    log_y: bool = False
    x_range: Range | None = None
    y_range: Range | None = None
    whole_x: bool = False
    """Whether x has only integer ticks."""
    is_diagram: bool = False
    """Whether it is drawn without axes, and with one scale for x and y."""

    @property
    def key(self) -> list[tuple[str, str]]:
        """The name and colour of each entry in the legend."""
        named = {each.name: each.colour for each in self.series if not isinstance(each, Text) and each.name}
        return list(named.items())
