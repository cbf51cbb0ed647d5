"""Views of the sphere, on a tangent plane.

They are stereographic. A pinhole camera of 90 degrees spends most of its pixels on its rim and stretches
what is there; this lens keeps shapes true and the scale nearly even, and can look wider than a hemisphere.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from spheroid.core import sphere


class View(NamedTuple):
    """An upright picture of `width` by `height` pixels, centred on `lon`, `lat`."""

    lon: float
    lat: float
    across: float
    """Degrees from the left edge to the right."""
    width: int
    height: int
    only_class: int | None = None
    """A very wide view is coarse and bent, so it counts only for the class at which it was aimed."""
    mirrored: bool = False

    @property
    def focal_length(self) -> float:
        """Pixels from the centre to a direction 90 degrees off it."""
        return self.width / 2 / math.tan(math.radians(self.across) / 4)

    def rays(self, x: Tensor, y: Tensor) -> Tensor:
        """Directions `(..., 3)`, not of unit length, through points at these shares from left and top."""
        right = (0.5 - x if self.mirrored else x - 0.5) * (self.width / self.focal_length)
        up = (0.5 - y) * (self.height / self.focal_length)
        local = torch.stack(torch.broadcast_tensors(2 * right, 2 * up, 1 - right**2 - up**2), dim=-1)
        return local @ sphere.frame(x.new_tensor([self.lon, self.lat, 0, 0, 0]))


def appearance(boxes: Tensor, views: Sequence[View]) -> tuple[Tensor, Tensor]:
    """How each of N boxes lies in each of V views, as `(N, V)` tensors.

    First its reach, which is 0 at the view's centre and 1 where the box touches the border; then its size
    in pixels.
    """
    frames = sphere.frame(boxes.new_tensor([(view.lon, view.lat, 0, 0, 0) for view in views]).reshape(-1, 5))
    optics = boxes.new_tensor([(view.width, view.height, view.focal_length) for view in views]).reshape(-1, 3)
    ends = F.normalize(sphere.from_plane(boxes, boxes.new_tensor([[1, 0], [0, 1], [-1, 0], [0, -1]])), dim=-1)
    local = torch.einsum("nkc,vac->nvka", ends, frames)
    pixels = optics[:, None, 2:] * local[..., :2] / (1 + local[..., 2:]).clamp_min(1e-9)
    reach = (2 * pixels.abs() / optics[:, None, :2]).amax((-1, -2))
    return reach, (pixels[:, :, :2] - pixels[:, :, 2:]).norm(dim=-1).prod(-1).sqrt()
