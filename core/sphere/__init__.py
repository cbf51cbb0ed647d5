"""Boxes on the sphere, in batched torch.

A box is five numbers in degrees: lon, lat, fov_x, fov_y, roll. Functions take `(..., 5)` tensors of any
batch shape, and return results on their device and in their floating-point type.
"""

from typing import TYPE_CHECKING

from spheroid.core.lazy import lazy_exports

if TYPE_CHECKING:
    from spheroid.core.sphere.anchors import (
        BACKGROUND,
        IGNORED,
        anchor_grid,
        assign_by_gldl_atss,
        assign_by_iou,
        assign_by_iou_atss,
    )
    from spheroid.core.sphere.boxes import (
        area,
        canonical,
        contains,
        corners,
        frame,
        from_frame,
        from_plane,
        half_extents,
        outline,
        rotate,
    )
    from spheroid.core.sphere.coordinates import directions, lon_lat, pixel_directions
    from spheroid.core.sphere.descent import descend, smooth_l1_loss
    from spheroid.core.sphere.duplicates import find_duplicates
    from spheroid.core.sphere.enclosing import enclosing_box
    from spheroid.core.sphere.gaussians import gaussian, gldl_loss, kl_divergence
    from spheroid.core.sphere.overlap import intersection, iou, iou_loss, nms, pairwise_iou
    from spheroid.core.sphere.polygons import overlap_polygon
    from spheroid.core.sphere.precision import Evaluation, average_precision, match_boxes
    from spheroid.core.sphere.projection import sample_panorama, tangent_views, view_directions

__all__ = [
    "BACKGROUND",
    "IGNORED",
    "Evaluation",
    "anchor_grid",
    "area",
    "assign_by_gldl_atss",
    "assign_by_iou",
    "assign_by_iou_atss",
    "average_precision",
    "canonical",
    "contains",
    "corners",
    "descend",
    "directions",
    "enclosing_box",
    "find_duplicates",
    "frame",
    "from_frame",
    "from_plane",
    "gaussian",
    "gldl_loss",
    "half_extents",
    "intersection",
    "iou",
    "iou_loss",
    "kl_divergence",
    "lon_lat",
    "match_boxes",
    "nms",
    "outline",
    "overlap_polygon",
    "pairwise_iou",
    "pixel_directions",
    "rotate",
    "sample_panorama",
    "smooth_l1_loss",
    "tangent_views",
    "view_directions",
]
__getattr__ = lazy_exports(
    __name__,
    {
        ".anchors": [
            "BACKGROUND",
            "IGNORED",
            "anchor_grid",
            "assign_by_gldl_atss",
            "assign_by_iou",
            "assign_by_iou_atss",
        ],
        ".boxes": [
            "area",
            "canonical",
            "contains",
            "corners",
            "frame",
            "from_frame",
            "from_plane",
            "half_extents",
            "outline",
            "rotate",
        ],
        ".coordinates": ["directions", "lon_lat", "pixel_directions"],
        ".descent": ["descend", "smooth_l1_loss"],
        ".duplicates": ["find_duplicates"],
        ".enclosing": ["enclosing_box"],
        ".gaussians": ["gaussian", "gldl_loss", "kl_divergence"],
        ".overlap": ["intersection", "iou", "iou_loss", "nms", "pairwise_iou"],
        ".polygons": ["overlap_polygon"],
        ".precision": ["Evaluation", "average_precision", "match_boxes"],
        ".projection": ["sample_panorama", "tangent_views", "view_directions"],
    },
)
