"""The sphere.

A step is the change of log radius, and a shift in radii. The sphere grows about its inliers' centroid: on a
shallow cap, growing about the centre is so like a shift that float32 could not tell them apart.
"""

import math

import numpy as np
import torch
from torch import Tensor

from spheroid.core.fitting.coverage import cap_density
from spheroid.core.fitting.moments import trace
from spheroid.core.fitting.shapes.base import Measurement, Moments, OrientedPoints, Pose, Primitive, clip_norm
from spheroid.core.records.arrays import Floats
from spheroid.core.records.shapes import Shape, Sphere


class SphereModel(Primitive):
    name = "sphere"
    parameters = 4
    sizes = 1
    radii = 1

    def start(self, moments: Moments, random_axes: Tensor) -> Pose:
        return Pose(moments.centroid, random_axes, trace(moments.covariance).sqrt()[:, None])

    def estimate(self, sample: OrientedPoints) -> Pose:
        center, radius = sample.circle(sample.points)
        return Pose(center, torch.diag_embed(torch.ones_like(center)), radius)

    def distance(self, size: Tensor, local: Tensor) -> Tensor:
        return local.square().sum(1).sqrt_().sub_(size)

    def linearize(self, pose: Pose, local: Tensor, centroid: Tensor) -> list[Tensor]:
        return _linearize(pose, local, pose.local(centroid))[0]

    def measure(self, pose: Pose, local: Tensor, moments: Moments, precision: int) -> Measurement:
        radius, centroid = pose.size, pose.local(moments.centroid)
        (*jacobian, distance), direction = _linearize(pose, local, centroid)
        uniform = 1 / (4 * math.pi * radius**2)
        window = cap_density(direction, centroid / radius).mul_(uniform)
        return Measurement(distance[:, 0], jacobian, window, uniform, radius.reciprocal())

    def move(self, pose: Pose, step: Tensor, moments: Moments) -> Pose:
        step = clip_norm(step, 0.5)
        shift = (step[:, 1:] * pose.size).addcmul_(step[:, :1], pose.local(moments.centroid), value=-1)
        return Pose(pose.position_at(shift), pose.axes, pose.size * (1 + step[:, :1]))

    def record(self, origin: Floats, axes: Floats, size: Floats, extent: Floats) -> Shape:
        return Sphere(origin, float(size[0]))

    def pose(self, shape: Shape) -> tuple[Floats, Floats, Floats]:
        assert isinstance(shape, Sphere)
        return shape.center, np.eye(3), np.array([shape.radius])


def _linearize(pose: Pose, local: Tensor, centroid: Tensor) -> tuple[list[Tensor], Tensor]:
    """Return the blocks of `Primitive.linearize`, and the points' directions `(H, 3, N)` from the centre.

    `centroid` is in the shape's frame.
    """
    length, radius = local.square().sum(1, keepdim=True).add_(1e-30).sqrt_(), pose.size[:, :, None]
    direction = local / length
    return [
        centroid[:, None].bmm(direction).sub_(radius),
        direction * -radius,
        length.sub_(radius),
    ], direction
