"""What users can tune in detection. Free of torch, so that `--help` and the panels can be built from it."""

from dataclasses import dataclass

from spheroid.core.options import Control, check_options, option

DEFAULT_MODEL = "facebook/detr-resnet-50"


@dataclass(frozen=True)
class DetectOptions:
    """`quality` decides what the network sees, and `model` and `device` which detector is loaded.

    The rest only choose among its findings. A `min_score` of None is the one that suits the detector.
    """

    quality: str = option(
        "standard",
        Control(
            "Quality",
            "preview is one pass over the flat image; standard looks through undistorted views all round; "
            "best looks closer, and takes several times as long.",
            "choice",
            choices=("preview", "standard", "best"),
        ),
    )
    min_score: float | None = option(
        None,
        Control("Lowest score", "Leave out boxes of which the model is less sure.", "share", limits=(0, 1)),
    )
    merge_iou: float = option(
        0.5,
        Control(
            "Merge overlap",
            "Boxes of one class with a higher IoU than this are taken for one object.",
            "share",
            limits=(0, 1),
            advanced=True,
        ),
    )
    classes: tuple[str, ...] = ()
    """The labels to keep, in any letter case. With none, all are kept."""
    model: str = DEFAULT_MODEL
    device: str = "auto"

    def __post_init__(self) -> None:
        check_options(self)
