"""What a workspace can offer in the export dialog, besides its 3-D view."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from spheroid.gui.model.document import Document
from spheroid.gui.model.plot import Plot

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from spheroid.gui.model.palette import Palette


@dataclass(frozen=True)
class View:
    """A document's snapshot, drawn in 3-D. If a workspace offers any, they replace the default 3-D view."""

    title: str
    document: Document[Any]


@dataclass(frozen=True)
class Chart:
    """Plots side by side."""

    title: str
    plots: Sequence[Plot]
    caption: str = ""

    @property
    def aspect(self) -> float:
        """Width over height."""
        return sum(1.0 if plot.is_diagram else 1.5 if len(self.plots) == 1 else 1.2 for plot in self.plots)


@dataclass(frozen=True)
class Drawing:
    """A matplotlib figure that is not a chart. `draw` fills an empty figure, and must be picklable."""

    title: str
    draw: "Callable[[Figure, Palette], object]"
    aspect: float
    """Width over height."""


Still = Document[Any] | Chart | Drawing


@dataclass(frozen=True)
class Animation:
    """A sequence of stills. `frames` returns them, and is called only for an export or its preview."""

    title: str
    frames: Callable[[], Sequence[Still]]
    seconds_each: float = 0.1
    aspect: float | None = None
    """Width over height; by default that of the 3-D view."""


Export = View | Chart | Drawing | Animation
