"""An open point cloud, with the options of its fit and the regions that take part in it."""

from dataclasses import dataclass, field, replace

from spheroid.core.fitting import FitOptions
from spheroid.core.records.fits import Fit
from spheroid.gui.cloud.document.fitted import FittedDocument, FittedState
from spheroid.gui.cloud.document.region import Region
from spheroid.gui.cloud.document.result import FitResult
from spheroid.gui.cloud.document.sample import PointSample
from spheroid.gui.model.document import Source


@dataclass(frozen=True)
class FitRequest:
    """All that a fit depends on besides the points."""

    options: FitOptions = field(default_factory=FitOptions)
    regions: tuple[Region, ...] = ()

    @property
    def automatic(self) -> "FitRequest":
        """This request with automatic noise and outlier share. Its fit is the warm start for the others."""
        return replace(self, options=replace(self.options, noise=None, outlier_share=None))


@dataclass(frozen=True)
class CloudState(FittedState):
    options: FitOptions = field(default_factory=FitOptions)
    regions: tuple[Region, ...] = ()


class CloudDocument(FittedDocument[CloudState]):
    kind = "cloud"

    def __init__(self, source: Source, sample: PointSample, state: CloudState | None = None) -> None:
        super().__init__(source, sample, state or CloudState())
        self.last_fit: tuple[object, tuple[Fit, ...]] | None = None
        """The request and the fits of the last fit that succeeded. A failed or cancelled one leaves it."""
        self.notes: tuple[str, ...] = ()
        """What the user should know about how it was restored from a project."""

    def set_result(self, request: object, result: FitResult | None, error: str = "") -> None:
        if result is not None:
            self.last_fit = request, result.fits
        super().set_result(request, result, error)

    @property
    def request(self) -> FitRequest:
        return FitRequest(self.state.options, self.state.regions)

    @property
    def regions(self) -> tuple[Region, ...]:
        return self.state.regions
