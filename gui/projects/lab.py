"""What a project keeps of the settings for exploring GLDL."""

from typing import Self

from spheroid.gui.documents.lab import GldlOptions, LabState, SweepOptions
from spheroid.gui.projects.stored import Part


class StoredLab(Part):
    tau: float = 2.0
    c: float = 2.0
    kl_form: str = "2-D"
    radial_variance: float = 1.0
    plot_against: str = "longitude"
    whole_range: bool = False

    @classmethod
    def of(cls, lab: LabState) -> Self:
        return cls(
            tau=lab.gldl.tau,
            c=lab.gldl.c,
            kl_form=lab.gldl.form,
            radial_variance=lab.gldl.thickness,
            plot_against=lab.sweep.parameter,
            whole_range=lab.sweep.whole_range,
        )

    def restore(self) -> LabState:
        return LabState(
            GldlOptions(self.tau, self.c, self.kl_form, self.radial_variance),
            SweepOptions(self.plot_against, self.whole_range),
        )
