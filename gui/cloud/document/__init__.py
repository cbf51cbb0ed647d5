"""An open point cloud, with the options of its fit and the regions that take part in it."""

from dataclasses import dataclass, field, replace

from spheroid.core.fitting import FitOptions
from spheroid.gui.cloud.document.fitted import FittedDocument, FittedState
from spheroid.gui.cloud.document.region import Region
from spheroid.gui.cloud.document.sample import Sample
from spheroid.gui.model.document import Source


@dataclass(frozen=True)
class Request:
    """All that a fit depends on besides the points."""

    options: FitOptions = field(default_factory=FitOptions)
    regions: tuple[Region, ...] = ()

    @property
    def untuned(self) -> "Request":
        """With the noise and the outlier share automatic. Its fit is where the tuned ones start."""
        return replace(self, options=replace(self.options, noise=None, outlier_share=None))


@dataclass(frozen=True)
class CloudState(FittedState):
    options: FitOptions = field(default_factory=FitOptions)
    regions: tuple[Region, ...] = ()


class CloudDocument(FittedDocument[CloudState]):
    kind = "cloud"

    def __init__(self, source: Source, sample: Sample, state: CloudState | None = None) -> None:
        super().__init__(source, sample, state or CloudState())

    @property
    def request(self) -> Request:
        return Request(self.state.options, self.state.regions)

    @property
    def regions(self) -> tuple[Region, ...]:
        return self.state.regions
