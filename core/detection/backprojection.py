"""Back-projecting a network's 2-D boxes to spherical boxes.

Each 2-D box is represented by its inscribed ellipse. Objects seldom fill their corners, and projecting the
corners would inflate the spherical box wherever the view is rotated against the local north.
"""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from spheroid.core import sphere
from spheroid.core.detection.detections import Detections
from spheroid.core.detection.views import TangentView

_ELLIPSE_POINTS = 32
_BORDER_MARGIN = 0.012  # of the image's side: a truncated object's box ends a few pixels inside the border
_MAX_AREA = 0.9  # of the image
_FOV_LIMITS = (0.01, 179.0)


class PlanarDetections(NamedTuple):
    """A network's N detections in one ordinary image, on the CPU."""

    boxes: Tensor
    """`(N, 4)`: left, top, right and bottom, from 0 to 1."""
    scores: Tensor
    classes: Tensor

    def select(self, rows: Tensor) -> "PlanarDetections":
        """Return the detections that a mask or indices select."""
        return PlanarDetections._make(column[rows] for column in self)


class ViewDetections(NamedTuple):
    """Spherical detections, with the views that produced them."""

    detections: Detections
    views: tuple[TangentView, ...]
    view_indices: Tensor
    """`(N,)`: each detection's index into `views`."""

    def concatenate(self, other: "ViewDetections") -> "ViewDetections":
        """Return these detections and views, followed by those of `other`."""
        view_indices = torch.cat([self.view_indices, other.view_indices + len(self.views)])
        return ViewDetections(self.detections + other.detections, self.views + other.views, view_indices)


def backproject_views(
    per_view: Sequence[PlanarDetections], views: Sequence[TangentView], labels: tuple[str, ...]
) -> ViewDetections:
    """Convert the 2-D detections of one or more tangent views to spherical detections."""
    # A box that fills the image classifies the scene, not an object: a ceiling as a clock, for example.
    per_view = [
        each.select((each.boxes[:, 2:] - each.boxes[:, :2]).prod(-1) < _MAX_AREA) for each in per_view
    ]
    outlines = [view.rays(*_planar_ellipses(each.boxes)) for each, view in zip(per_view, views, strict=True)]
    boxes, scores, classes = map(torch.cat, zip(*per_view, strict=True))
    detections = Detections(
        bounding_box(torch.cat(outlines)), scores, classes, _touches_border(boxes), labels
    )
    view_indices = torch.cat([torch.full_like(each.classes, index) for index, each in enumerate(per_view)])
    return ViewDetections(detections, tuple(views), view_indices)


def backproject_equirectangular(planar: PlanarDetections, span: float, labels: tuple[str, ...]) -> Detections:
    """Convert 2-D detections to spherical ones, for an equirectangular image `span` degrees wide about 0."""
    x, y = _planar_ellipses(planar.boxes)
    boxes = bounding_box(sphere.directions((x - 0.5) * span, (0.5 - y) * 180))
    # Only the left and right borders truncate objects. The top and bottom are the poles.
    return Detections(boxes, planar.scores, planar.classes, _touches_border(planar.boxes[:, ::2]), labels)


def bounding_box(directions: Tensor) -> Tensor:
    """Return the box `(..., 5)` with no roll that encloses `(..., N, 3)` directions, at most 179° wide."""
    boxes = sphere.enclosing_box(directions)
    boxes[..., 2:4].clamp_(*_FOV_LIMITS)
    return boxes


def inscribed_ellipses(boxes: Tensor) -> Tensor:
    """Return directions `(..., 32, 3)` along the ellipse inscribed in each spherical box `(..., 5)`."""
    return sphere.from_plane(boxes, _unit_circle(boxes))


def _unit_circle(like: Tensor) -> Tensor:
    """Return `(32, 2)` points on the unit circle, with the dtype and device of `like`."""
    steps = torch.arange(_ELLIPSE_POINTS, device=like.device, dtype=like.dtype)
    angle = steps * 2 * torch.pi / _ELLIPSE_POINTS
    return torch.stack([angle.cos(), angle.sin()], dim=-1)


def _planar_ellipses(boxes: Tensor) -> tuple[Tensor, ...]:
    """Return x and y `(N, 32)` along the ellipse inscribed in each 2-D box, clipped to the image."""
    corners = boxes.clamp(0, 1)[:, None]
    return corners[..., :2].lerp(corners[..., 2:], (1 + _unit_circle(boxes)) / 2).unbind(-1)


def _touches_border(coordinates: Tensor) -> Tensor:
    """Return, for each row of normalised image coordinates, whether any is at the image's border."""
    return ((coordinates < _BORDER_MARGIN) | (coordinates > 1 - _BORDER_MARGIN)).any(-1)
