"""What a workspace can offer to the export dialog, beside its 3-D view."""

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
    """A snapshot, drawn in 3-D. A workspace that offers any names its 3-D views itself."""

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
        return sum(1.0 if plot.is_diagram else 1.5 if len(self.plots) == 1 else 1.2 for plot in self.plots)


@dataclass(frozen=True)
class Drawing:
    """Anything else that matplotlib draws. `draw` fills an empty figure, and is pickled."""

    title: str
    draw: "Callable[[Figure, Palette], object]"
    aspect: float
    """Width over height."""


Still = Document[Any] | Chart | Drawing


@dataclass(frozen=True)
class Animation:
    """`frames` is called only on export, and gives snapshots of a document, or charts."""

    title: str
    frames: Callable[[], Sequence[Still]]
    seconds_each: float = 0.1
    aspect: float | None = None
    """Width over height; by default that of the 3-D view."""


Export = View | Chart | Drawing | Animation
