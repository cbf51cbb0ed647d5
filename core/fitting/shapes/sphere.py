"""The sphere.

A step is the change of log radius, and a shift in radii. The sphere grows about its inliers' centroid: on a
shallow cap, growing about the centre is so like a shift that float32 could not tell them apart.
"""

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
        middle = _middle(pose, spread)
        window = coverage.cap(direction, middle).mul_(even)
        inward = -radius[:, :, None]
        jacobian = [middle[:, None].bmm(direction).sub_(1).mul_(-inward), direction * inward]
        return Measurement(length - radius, jacobian, window, even, radius.reciprocal())

    def move(self, pose: Pose, step: Tensor, spread: Spread) -> Pose:
        step = shortened(step, 0.5)
        shift = step[:, 1:].addcmul(step[:, :1], _middle(pose, spread), value=-1)
        return Pose(pose.offset(shift * pose.size), pose.axes, pose.size * (1 + step[:, :1]))

    def record(self, origin: Floats, axes: Floats, size: Floats, extent: Floats) -> Shape:
        return Sphere(origin, float(size[0]))

    def pose(self, shape: Shape) -> tuple[Floats, Floats, Floats]:
        assert isinstance(shape, Sphere)
        return shape.center, np.eye(3), np.array([shape.radius])


def _middle(pose: Pose, spread: Spread) -> Tensor:
    return pose.local(spread.centroid) / pose.size
