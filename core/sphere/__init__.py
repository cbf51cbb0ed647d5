"""Boxes on the sphere, in batched torch.

A box is five numbers in degrees: lon, lat, fov_x, fov_y, roll. Functions take `(..., 5)` tensors of any
batch shape, and answer on their device and in their floating-point type.
"""

from typing import TYPE_CHECKING

from spheroid.core.lazy import lazy_exports

if TYPE_CHECKING:
    from spheroid.core.sphere.boxes import area, contains, corners, enclosing_box, frame, from_plane, outline
    from spheroid.core.sphere.coordinates import directions, lon_lat, pixel_directions
    from spheroid.core.sphere.gaussians import gaussian, gldl_loss, kl_divergence
    from spheroid.core.sphere.overlap import intersection, iou, nms, pairwise_iou
    from spheroid.core.sphere.projection import sample_panorama, tangent_views, view_directions

__all__ = [
    "area",
    "contains",
    "corners",
    "directions",
    "enclosing_box",
    "frame",
    "from_plane",
    "gaussian",
    "gldl_loss",
    "intersection",
    "iou",
    "kl_divergence",
    "lon_lat",
    "nms",
    "outline",
    "pairwise_iou",
    "pixel_directions",
    "sample_panorama",
    "tangent_views",
    "view_directions",
]
__getattr__ = lazy_exports(
    __name__,
    {
        ".boxes": ["area", "contains", "corners", "enclosing_box", "frame", "from_plane", "outline"],
        ".coordinates": ["directions", "lon_lat", "pixel_directions"],
        ".gaussians": ["gaussian", "gldl_loss", "kl_divergence"],
        ".overlap": ["intersection", "iou", "nms", "pairwise_iou"],
        ".projection": ["sample_panorama", "tangent_views", "view_directions"],
    },
)
