"""The options of detection. Free of torch, so that `--help` and the panels can be built from it."""

from dataclasses import dataclass

from spheroid.core.options import Control, check_options, option

DEFAULT_MODEL = "facebook/detr-resnet-50"


@dataclass(frozen=True)
class DetectOptions:
    """The options of detection. A `min_score` of None means the detector's own default.

    `model`, `with_default` and `device` choose the detector, and `quality` its views. The rest only filter
    its detections.
    """

    quality: str = option(
        "standard",
        Control(
            "Quality",
            "preview is one pass over the flat image; standard uses undistorted views in all directions; "
            "best adds finer views, and takes several times as long.",
            "choice",
            choices=("preview", "standard", "best"),
        ),
    )
    min_score: float | None = option(
        None,
        Control("Lowest score", "Leave out boxes with a lower score.", "share", limits=(0, 1)),
    )
    merge_iou: float = option(
        0.5,
        Control(
            "Merge overlap",
            "Boxes of one class with a higher IoU than this count as one object.",
            "share",
            limits=(0, 1),
            advanced=True,
        ),
    )
    classes: tuple[str, ...] = ()
    """The labels to keep, in any letter case. With none, all are kept."""
    model: str = DEFAULT_MODEL
    device: str = "auto"
    with_default: bool = option(
        False,
        Control(
            "Add everyday classes",
            "With another model, also find the default model's 80 classes, such as person and chair.",
            "switch",
        ),
    )

    @property
    def detector_name(self) -> str:
        """The model or models that these options run."""
        is_combined = self.with_default and self.model != DEFAULT_MODEL
        return f"{self.model} + {DEFAULT_MODEL}" if is_combined else self.model

    def __post_init__(self) -> None:
        check_options(self)
