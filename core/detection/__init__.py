"""Finding objects in panoramas.

A `Detector` does the slow part and returns raw `Detections`. `select_boxes` applies NMS and thresholds,
and is quick enough to run again whenever an option changes. `detect` does both.
"""

from typing import TYPE_CHECKING

from spheroid.core.detection.options import DetectOptions
from spheroid.core.lazy import lazy_exports

if TYPE_CHECKING:
    from spheroid.core.detection.api import detect, load_detector
    from spheroid.core.detection.crops import crop, write_crops
    from spheroid.core.detection.detections import Detections, Detector
    from spheroid.core.detection.merging import select_boxes

__all__ = [
    "DetectOptions",
    "Detections",
    "Detector",
    "crop",
    "detect",
    "load_detector",
    "select_boxes",
    "write_crops",
]
__getattr__ = lazy_exports(
    __name__,
    {
        ".api": ["detect", "load_detector"],
        ".crops": ["crop", "write_crops"],
        ".detections": ["Detector", "Detections"],
        ".merging": ["select_boxes"],
    },
)
