"""A detector that users train on their own boxes, after Xu et al. (GLDL, CVPR 2023).

It is a RetinaNet on the equirectangular image, with spherical anchors. Only `train` and `load_trained`
import torch.
"""

from typing import TYPE_CHECKING

from spheroid.core.detection.gldl.folder import has_checkpoint, is_trained_model
from spheroid.core.detection.gldl.options import TrainOptions
from spheroid.core.detection.gldl.reports import Report, Reporter, Summary
from spheroid.core.lazy import lazy_exports

if TYPE_CHECKING:
    from spheroid.core.detection.gldl.data import check_images
    from spheroid.core.detection.gldl.detector import load_trained
    from spheroid.core.detection.gldl.state import read_state
    from spheroid.core.detection.gldl.training import train

__all__ = [
    "Report",
    "Reporter",
    "Summary",
    "TrainOptions",
    "check_images",
    "has_checkpoint",
    "is_trained_model",
    "load_trained",
    "read_state",
    "train",
]
__getattr__ = lazy_exports(
    __name__,
    {
        ".data": ["check_images"],
        ".detector": ["load_trained"],
        ".state": ["read_state"],
        ".training": ["train"],
    },
)
