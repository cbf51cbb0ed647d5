"""The sphere. A step is the change of log radius, and of the centre in radii."""

import math

import numpy as np
from torch import Tensor

from spheroid.core.fitting import coverage
from spheroid.core.fitting.moments import trace
from spheroid.core.fitting.shapes.base import Measurement, Pose, Primitive, Spread, shortened
from spheroid.core.records.arrays import Floats
from spheroid.core.records.shapes import Shape, Sphere


class SphereModel(Primitive):
    name = "sphere"
    parameters = 4
    radii = 1

    def start(self, spread: Spread, hint: Tensor) -> Pose:
        return Pose(spread.centroid, hint, trace(spread.covariance).sqrt()[:, None])

    def measure(self, pose: Pose, local: Tensor, spread: Spread, precision: int) -> Measurement:
        radius = pose.size
        length = local.square().sum(1).add_(1e-30).sqrt_()
        direction = local / length[:, None]
        even = 1 / (4 * math.pi * radius**2)
        window = coverage.cap(direction, pose.local(spread.centroid) / radius).mul_(even)
        inward = -radius[:, :, None]
        jacobian = [inward.expand(-1, -1, local.shape[2]), direction * inward]
        return Measurement(length - radius, jacobian, window, even, radius.reciprocal())

    def move(self, pose: Pose, step: Tensor, spread: Spread) -> Pose:
        step = shortened(step, 0.5)
        return Pose(pose.offset(step[:, 1:] * pose.size), pose.axes, pose.size * (1 + step[:, :1]))

    def record(self, origin: Floats, axes: Floats, size: Floats, extent: Floats) -> Shape:
        return Sphere(origin, float(size[0]))

    def pose(self, shape: Shape) -> tuple[Floats, Floats, Floats]:
        assert isinstance(shape, Sphere)
        return shape.center, np.eye(3), np.array([shape.radius])
