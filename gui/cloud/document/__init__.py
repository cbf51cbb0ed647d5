"""An open point cloud, with the options of its fit and the regions that take part in it."""

from dataclasses import dataclass, field, replace

from spheroid.core.fitting import FitOptions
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
    cancelled: bool = False
    """Whether it asks for the shapes that a cancelled search had found, and not for a search."""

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
        self.last_fit: tuple[object, FitResult] | None = None
        """The request and result that a project keeps. Cancelling its refit leaves a finished result."""
        self.notes: tuple[str, ...] = ()
        """What the user should know about how it was restored from a project."""

    def set_result(self, request: object, result: FitResult | None, error: str = "") -> None:
        is_finished = self.last_fit and self.last_fit[0] == request and not self.last_fit[1].cancelled
        if result is not None and not (result.cancelled and is_finished):
            self.last_fit = request, result
        super().set_result(request, result, error)

    @property
    def request(self) -> FitRequest:
        return FitRequest(self.state.options, self.state.regions)

    @property
    def regions(self) -> tuple[Region, ...]:
        return self.state.regions
