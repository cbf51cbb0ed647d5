"""From rectangles in a flat picture to boxes on the sphere.

What is lifted is the ellipse within each rectangle. Objects seldom fill their corners, and a view that is
turned against the object's own north would swell a box drawn round them.
"""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from spheroid.core import sphere
from spheroid.core.detection.findings import Findings
from spheroid.core.detection.lens import View

_ELLIPSE_POINTS = 32
_BORDER = 0.012  # of the picture's side: a network stops a few pixels short of where an object is cut
_WHOLE_PICTURE = 0.9  # of its area
_FOV_LIMITS = (0.01, 179.0)


class Rectangles(NamedTuple):
    """What a network found in one picture, on the CPU."""

    edges: Tensor
    """`(N, 4)`: left, top, right and bottom, as shares of the picture's sides."""
    scores: Tensor
    classes: Tensor

    def rows(self, chosen: Tensor) -> "Rectangles":
        return Rectangles._make(column[chosen] for column in self)


class Sightings(NamedTuple):
    """Findings, with the views that were looked through."""

    found: Findings
    views: tuple[View, ...]
    sources: Tensor
    """For each finding, the index of its view."""

    def extended(self, later: "Sightings") -> "Sightings":
        sources = torch.cat([self.sources, later.sources + len(self.views)])
        return Sightings(self.found + later.found, self.views + later.views, sources)


def lift_from_views(seen: Sequence[Rectangles], views: Sequence[View], labels: tuple[str, ...]) -> Sightings:
    """What was seen in each of one or more views."""
    # A rectangle round the whole picture is a guess at the scene, such as a ceiling taken for a clock.
    seen = [found.rows((found.edges[:, 2:] - found.edges[:, :2]).prod(-1) < _WHOLE_PICTURE) for found in seen]
    rims = torch.cat([view.rays(*_ellipses(found.edges)) for found, view in zip(seen, views, strict=True)])
    edges, scores, classes = map(torch.cat, zip(*seen, strict=True))
    sources = torch.cat([torch.full_like(found.classes, index) for index, found in enumerate(seen)])
    return Sightings(
        Findings(box_round(rims), scores, classes, _at_border(edges), labels), tuple(views), sources
    )


def lift_from_flat(found: Rectangles, span: float, labels: tuple[str, ...]) -> Findings:
    """Findings from an equirectangular picture that covers `span` degrees of longitude about 0."""
    x, y = _ellipses(found.edges)
    boxes = box_round(sphere.directions((x - 0.5) * span, (0.5 - y) * 180))
    # Its top and bottom are the poles, beyond which nothing is hidden.
    return Findings(boxes, found.scores, found.classes, _at_border(found.edges[:, ::2]), labels)


def box_round(directions: Tensor) -> Tensor:
    """The upright box round `(..., N, 3)` directions, or as much of it as a box can be."""
    boxes = sphere.enclosing_box(directions)
    boxes[..., 2:4].clamp_(*_FOV_LIMITS)
    return boxes


def ellipses_within(boxes: Tensor) -> Tensor:
    """Directions `(..., N, 3)` round the ellipse that each box was drawn about."""
    return sphere.from_plane(boxes, _circle(boxes))


def _circle(like: Tensor) -> Tensor:
    angle = (
        torch.arange(_ELLIPSE_POINTS, device=like.device, dtype=like.dtype) * 2 * torch.pi / _ELLIPSE_POINTS
    )
    return torch.stack([angle.cos(), angle.sin()], dim=-1)


def _ellipses(edges: Tensor) -> tuple[Tensor, ...]:
    corners = edges.clamp(0, 1)[:, None]
    return corners[..., :2].lerp(corners[..., 2:], (1 + _circle(edges)) / 2).unbind(-1)


def _at_border(edges: Tensor) -> Tensor:
    return ((edges < _BORDER) | (edges > 1 - _BORDER)).any(-1)
