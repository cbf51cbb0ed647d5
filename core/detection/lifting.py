"""From rectangles in a flat picture to boxes on the sphere.

What is lifted is the ellipse within each rectangle. Objects seldom fill their corners, and a view that is
turned against the object's own north would swell a box drawn round them.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from spheroid.core import sphere
from spheroid.core.detection.findings import Findings

_ELLIPSE_POINTS = 64
_BORDER = 0.012  # of the picture's side: a network stops a few pixels short of where an object is cut
_FOV_LIMITS = (0.01, 179.0)


class Rectangles(NamedTuple):
    """What a network found in one picture, on the CPU."""

    edges: Tensor
    """`(N, 4)`: left, top, right and bottom, as shares of the picture's sides."""
    scores: Tensor
    classes: Tensor


def lift_from_view(found: Rectangles, view: Tensor, labels: tuple[str, ...]) -> Findings:
    """Findings from the tangent view that fills the box `view`."""
    x, y = _ellipses(found.edges)
    rims = sphere.from_plane(view, torch.stack([2 * x - 1, 1 - 2 * y], dim=-1))
    return _findings(found, rims, _at_border(found.edges), labels)


def lift_from_flat(found: Rectangles, span: float, labels: tuple[str, ...]) -> Findings:
    """Findings from an equirectangular picture that covers `span` degrees of longitude about 0."""
    x, y = _ellipses(found.edges)
    rims = sphere.directions((x - 0.5) * span, (0.5 - y) * 180)
    # Its top and bottom are the poles, beyond which nothing is hidden.
    return _findings(found, rims, _at_border(found.edges[:, ::2]), labels)


def _ellipses(edges: Tensor) -> tuple[Tensor, Tensor]:
    left, top, right, bottom = edges.clamp(0, 1)[..., None].unbind(-2)
    angle = (
        torch.arange(_ELLIPSE_POINTS, device=edges.device, dtype=edges.dtype) * 2 * torch.pi / _ELLIPSE_POINTS
    )
    return left.lerp(right, (1 + angle.cos()) / 2), top.lerp(bottom, (1 + angle.sin()) / 2)


def _at_border(edges: Tensor) -> Tensor:
    return ((edges < _BORDER) | (edges > 1 - _BORDER)).any(-1)


def _findings(found: Rectangles, rims: Tensor, cut: Tensor, labels: tuple[str, ...]) -> Findings:
    boxes = sphere.enclosing_box(rims)
    smallest, largest = _FOV_LIMITS
    boxes[:, 2:4].clamp_(max=largest)
    return Findings(boxes, found.scores, found.classes, cut, labels)[(boxes[:, 2:4] >= smallest).all(-1)]
