"""Between the EM's scaled tensors and records in the user's units."""

from collections.abc import Sequence

import numpy as np
import torch

from spheroid.core.device import HOST
from spheroid.core.fitting.cloud import Cloud
from spheroid.core.fitting.shapes.base import Pose, Primitive
from spheroid.core.records.arrays import Floats
from spheroid.core.records.shapes import Shape

_GOLDEN = (5**0.5 - 1) / 2


def unscaled(primitive: Primitive, pose: Pose, cloud: Cloud) -> tuple[Floats, Floats, Floats]:
    origin, axes, size = (field.numpy().astype(np.float64) for field in pose)
    size[:, : primitive.radii] *= cloud.scale
    return origin * cloud.scale + cloud.origin, axes, size


def records(primitive: Primitive, pose: Pose, cloud: Cloud, extent: Floats) -> list[Shape]:
    return [primitive.record(*one, extent) for one in zip(*unscaled(primitive, pose, cloud), strict=True)]


def scaled(primitive: Primitive, shape: Shape, cloud: Cloud, dtype: torch.dtype) -> Pose:
    origin, axes, size = primitive.pose(shape)
    size = size.astype(np.float64)
    size[: primitive.radii] /= cloud.scale
    fields: Sequence[Floats] = ((origin - cloud.origin) / cloud.scale, axes, size)
    return Pose(*(torch.tensor(np.array([field]), dtype=dtype, device=HOST) for field in fields))


def probes(shape: Shape, count: int) -> Floats:
    """Points `(count, 3)` on a Fibonacci lattice, spread nearly evenly by area over the shape."""
    u, levels = np.meshgrid(np.arange(8) / 8, np.linspace(0, 1, 33))
    ring_area = shape.area_element(u[..., None], levels[..., None]).sum(axis=1)
    below = np.r_[0, np.cumsum(ring_area[1:] + ring_area[:-1])]
    index = np.arange(count)[:, None] + 0.5
    return shape.surface(index * _GOLDEN % 1, np.interp(index / count * below[-1], below, levels[:, 0]))
