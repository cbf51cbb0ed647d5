"""Convex polygons on the sphere, for drawing: `(N, 3)` unit vectors, joined by great circles."""

import torch
import torch.nn.functional as F
from torch import Tensor

from spheroid.core.sphere.boxes import corners


def overlap_polygon(first: Tensor, second: Tensor) -> Tensor:
    """Return the anticlockwise corners of the region that two `(5,)` boxes share: none if they are apart."""
    theirs = corners(second)
    return clip_polygon(corners(first), torch.linalg.cross(theirs, theirs.roll(-1, dims=0)))


def clip_polygon(polygon: Tensor, poles: Tensor) -> Tensor:
    """Return the part of a polygon that lies in the hemisphere round each of `(M, 3)` poles."""
    for pole in poles:
        following, height = polygon.roll(-1, dims=0), polygon @ pole
        next_height = height.roll(-1)
        crossing = polygon.lerp(following, (height / (height - next_height))[:, None])
        kept = torch.stack([height >= 0, height * next_height < 0], dim=1)
        polygon = F.normalize(torch.stack([polygon, crossing], dim=1)[kept], dim=-1)
    return polygon if len(polygon) >= 3 else polygon[:0]
