"""The options of the GLDL lessons."""

from dataclasses import dataclass, field

from spheroid.core.options import Control, check_options, option

PARAMETERS = {"longitude": "lon", "latitude": "lat", "width": "fov_x", "height": "fov_y", "roll": "roll"}
"""The name of a box's field for each parameter's title, in the order of `Box.angles`."""


@dataclass(frozen=True)
class GldlOptions:
    """The constants of the GLDL loss and of GLDL-ATSS."""

    tau: float = option(
        2.0,
        Control(
            "Loss's τ",
            "The loss is 1 − 1 / (τ + √KL), so a perfect match scores 1 − 1 / τ.",
            "number",
            limits=(1, 5),
        ),
    )
    c: float = option(
        2.0,
        Control(
            "Similarity's C",
            "GLDL-ATSS ranks anchors by 1 / (C + KL). A small C favours the very best.",
            "number",
            limits=(0.1, 10),
        ),
    )
    form: str = option(
        "2-D",
        Control(
            "Form of KL",
            "2-D carries one Gaussian into the other's plane. 3-D gives both a thickness instead.",
            "choice",
            choices=("2-D", "3-D"),
        ),
    )
    thickness: float = option(
        1.0,
        Control(
            "3-D variance",
            "The variance that the 3-D form adds along each box's centre.",
            "number",
            limits=(1e-7, 2),
            advanced=True,
        ),
    )

    def __post_init__(self) -> None:
        check_options(self)

    @property
    def radial_variance(self) -> float | None:
        """The argument of that name in `core.sphere`: None selects the 2-D form."""
        return self.thickness if self.form == "3-D" else None


@dataclass(frozen=True)
class SweepOptions:
    """Which of the prediction's parameters the Losses lesson plots against, and over what range."""

    parameter: str = option(
        "longitude",
        Control(
            "Plot against",
            "The prediction's number that changes along the plots. Drag in a plot to change it.",
            "choice",
            choices=tuple(PARAMETERS),
        ),
    )
    whole_range: bool = option(
        False, Control("Over its whole range", "Otherwise the plots stay near the target.", "switch")
    )

    def __post_init__(self) -> None:
        check_options(self)


@dataclass(frozen=True)
class LessonOptions:
    gldl: GldlOptions = field(default_factory=GldlOptions)
    sweep: SweepOptions = field(default_factory=SweepOptions)
