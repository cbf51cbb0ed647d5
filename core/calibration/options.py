"""What users can tell a calibration. Free of torch, so that `--help` and the panels can be built from it."""

from dataclasses import dataclass

from spheroid.core.calibration.units import UNITS, known_unit
from spheroid.core.options import Control, check_options, option


@dataclass(frozen=True)
class CalibrationOptions:
    """The options of a calibration. Every field is a keyword of `calibrate`. None means automatic."""

    field: float | None = option(
        None,
        Control(
            "Field strength",
            "The length that calibrated samples should have. Without it, they keep their scale.",
            "length",
        ),
    )
    unit: str | None = option(
        None,
        Control(
            "Unit",
            "The unit of the samples, which some exports need. Without it, the header's.",
            "choice",
            choices=UNITS,
        ),
    )
    seed: int = option(
        0,
        Control(
            "Seed", "The same seed gives the same result.", "integer", limits=(0, 2**31 - 1), advanced=True
        ),
    )
    device: str = "auto"

    def __post_init__(self) -> None:
        if isinstance(self.unit, str):
            object.__setattr__(self, "unit", known_unit(self.unit) or self.unit or None)
        check_options(self)
