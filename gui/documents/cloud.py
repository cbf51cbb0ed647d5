"""An open point cloud, with the options of its fit and the shapes found."""

from dataclasses import dataclass, field, replace

from spheroid.core.fitting import FitOptions
from spheroid.core.options import Control, check_options, option
from spheroid.core.records.fits import Segmentation
from spheroid.gui.documents.base import Document, Source
from spheroid.gui.documents.sample import Sample


@dataclass(frozen=True)
class CloudDisplay:
    up: str = option(
        "auto",
        Control(
            "Up",
            "The axis of the file that points up; auto goes by the format and the coordinates.",
            "choice",
            choices=("auto", "z", "y", "x", "-z", "-y", "-x"),
        ),
    )
    shapes: bool = option(True, Control("Shapes", "Draw the fitted shapes and their axes.", "switch"))
    outliers: bool = option(True, Control("Outliers", "Draw the points that belong to no shape.", "switch"))

    def __post_init__(self) -> None:
        check_options(self)


@dataclass(frozen=True)
class CloudState:
    options: FitOptions = field(default_factory=FitOptions)
    display: CloudDisplay = field(default_factory=CloudDisplay)


def is_automatic(options: FitOptions) -> bool:
    return options.noise is None and options.outlier_share is None


def is_small_change(old: FitOptions, new: FitOptions) -> bool:
    """With both values automatic the search starts afresh, so that a reset gives the first answer again."""
    return not is_automatic(new) and replace(old, noise=new.noise, outlier_share=new.outlier_share) == new


class CloudDocument(Document[CloudState]):
    def __init__(self, source: Source, sample: Sample, state: CloudState | None = None) -> None:
        super().__init__(source, state or CloudState())
        self.sample = sample
        self.result: Segmentation | None = None
        """The last fit, thinned to the sample. It stays on screen while its successor is computed."""
        self.problem = ""
        """Why there is no result, where a fit failed or was cancelled."""
        self.selected = 0
        self._settled_for: FitOptions | None = None

    @property
    def needs_fit(self) -> bool:
        return self._settled_for != self.state.options

    def expect_fit(self) -> None:
        self._settled_for = None
        self._notify()

    def settle(self, options: FitOptions, result: Segmentation | None, problem: str = "") -> None:
        """Record how a fit ended. In a drag, its `options` may be a step behind the present ones."""
        self.result, self.problem, self._settled_for = result, problem, options
        self.select(self.selected if self.selected < len(result or ()) else 0)

    def select(self, index: int) -> None:
        self.selected = index
        self._notify()
