"""The cone, and the cylinder as a cone that does not taper.

The size is the radius at the origin, which follows the inliers along the axis, and the half angle. With no
apex among the parameters, a cone passes smoothly through the cylinder. A step is the change of log radius, a
shift across the axis in radii, a tilt, and for the cone a change of angle. Like the sphere, it grows about
its inliers' centroid.
"""

import math

import numpy as np
import torch
from torch import Tensor

from spheroid.core.fitting.coverage import cap_density, patch_densities
from spheroid.core.fitting.moments import trace
from spheroid.core.fitting.shapes.base import (
    Measurement,
    Moments,
    OrientedPoints,
    Pose,
    Primitive,
    clip_norm,
    covered_interval,
    principal_axes,
    tilted,
)
from spheroid.core.records.arrays import Floats
from spheroid.core.records.shapes import Cone, Cylinder, Shape, canonical_direction, frame_about

_MAX_HALF_ANGLE = math.radians(89.5)


class CylinderModel(Primitive):
    name = "cylinder"
    parameters = 5
    sizes = 2
    radii = 1

    def start(self, moments: Moments, random_axes: Tensor) -> Pose:
        # Long, short and squat cylinders have their axes along different principal directions, or none.
        axes = principal_axes(moments.covariance)[1]
        axes[1::4], axes[2::4] = axes[1::4].roll(1, 1), axes[2::4].roll(2, 1)
        axes[3::4] = random_axes[3::4]
        radius = trace(axes[:, :2] @ moments.covariance @ axes[:, :2].mT).clamp_min(1e-8).sqrt()
        return Pose(moments.centroid, axes, torch.stack([radius, torch.zeros_like(radius)], 1))

    def estimate(self, sample: OrientedPoints) -> Pose:
        axes = principal_axes(sample.scatter(sample.normals))[1].flip(1)
        center, radius = sample.circle(axes[:, :2] @ sample.points)
        return Pose((center[:, None] @ axes[:, :2])[:, 0], axes, torch.cat([radius, 0 * radius], 1))

    def distance(self, size: Tensor, local: Tensor) -> Tensor:
        radius, angle = size.split(1, dim=1)
        excess = local[:, 0].square().addcmul_(local[:, 1], local[:, 1]).sqrt_().sub_(radius)
        return excess.mul_(angle.cos()).addcmul_(local[:, 2], -angle.sin())

    def level(self, size: Tensor, local: Tensor) -> Tensor:
        radius = size[:, :1].addcmul(local[:, 2], size[:, 1:].tan())
        return local[:, :2].square().sum(1).addcmul_(radius, radius.abs(), value=-1)

    def linearize(self, pose: Pose, local: Tensor, centroid: Tensor) -> list[Tensor]:
        return self._linearize(pose, local, pose.local(centroid))[0]

    def _linearize(self, pose: Pose, local: Tensor, centroid: Tensor) -> tuple[list[Tensor], Tensor, Tensor]:
        """Return the blocks of `linearize`, and where on the surface each closest point is.

        That is its direction `(H, 2, N)` from the axis, and how far `(H, 1, N)` it lies back along the slant
        from the origin's level. `centroid` is in the shape's frame.
        """
        radius, angle = pose.size[:, :, None].split(1, dim=1)
        cos, sin = angle.cos(), angle.sin()
        across, height = local[:, :2], local[:, 2:]
        length = across.square().sum(1, keepdim=True).add_(1e-30).sqrt_()
        direction, excess = across / length, length.sub_(radius)
        back = (height * -cos).addcmul_(excess, sin, value=-1)
        growth = centroid[:, None, :2].bmm(direction).sub_(radius).mul_(cos)
        jacobian = [
            growth,
            direction * (-radius * cos),
            direction * (back - radius * sin),
            back,
        ]
        distance = excess.mul_(cos).addcmul_(height, sin, value=-1)
        return [*jacobian[: self.parameters - 2], distance], direction, back

    def measure(self, pose: Pose, local: Tensor, moments: Moments, precision: int) -> Measurement:
        radius, angle = pose.size.split(1, dim=1)
        cos, sin, centroid = angle.cos(), angle.sin(), pose.local(moments.centroid)
        (*jacobian, distance), direction, back = self._linearize(pose, local, centroid)
        distance, back = distance[:, 0], back[:, 0]
        surface_radius = radius.addcmul(back, sin, value=-1)
        if precision == 2:
            behind_apex = (surface_radius.clamp_max(0) / sin).nan_to_num_(0)
            distance = distance.hypot(behind_apex).copysign(distance)

        variance = (pose.axes[:, 2:] @ moments.covariance @ pose.axes[:, 2:].mT)[:, 0] / cos.square()
        # Regularise the variance, or a ring through one scan line would get an unbounded density.
        variance = variance.clamp_min(0) + 1e-3 * trace(moments.covariance).clamp_min(1e-8)[:, None]
        uniform = variance.rsqrt() / (2 * math.pi * radius)
        window, tail = patch_densities((back + centroid[:, 2:] / cos).square_().div_(variance), 1)
        window.mul_(cap_density(direction, centroid[:, :2] / radius)).mul_(uniform)
        curvature = (cos / 2) / surface_radius.clamp_min_(radius / 20)
        return Measurement(distance, jacobian, window, tail.mul_(uniform), curvature)

    def move(self, pose: Pose, step: Tensor, moments: Moments) -> Pose:
        step = clip_norm(step, 0.5)
        radius, angle = pose.size.split(1, dim=1)
        shift = (step[:, 1:3] * radius).addcmul_(step[:, :1], pose.local(moments.centroid)[:, :2], value=-1)
        origin = pose.origin + (shift[:, None] @ pose.axes[:, :2])[:, 0]
        axes = tilted(pose.axes, step[:, 3:5])
        angle = (angle + step[:, 5:].sum(1, keepdim=True)).clamp(-_MAX_HALF_ANGLE, _MAX_HALF_ANGLE)
        slide = torch.linalg.vecdot(moments.centroid - origin, axes[:, 2])[:, None]
        radius = (radius * (1 + step[:, :1]) + slide * angle.tan()).maximum(radius / 4)
        return Pose(origin + slide * axes[:, 2], axes, torch.cat([radius, angle], 1))

    def extent(self, size: Floats, inliers: Floats) -> Floats:
        # Trim in the area up to each height, in which points that cover a cone evenly are uniform.
        radius, taper = size[0], math.tan(size[1])
        heights = inliers[:, 2]
        radii = (radius + taper * heights).clip(0)
        area = covered_interval(heights * (radius + radii) / 2)
        ends: Floats = 2 * area / (radius + np.sqrt((radius**2 + 2 * taper * area).clip(0)))
        return ends

    def record(self, origin: Floats, axes: Floats, size: Floats, extent: Floats) -> Shape:
        low, high = extent
        return Cylinder(
            origin + (low + high) / 2 * axes[2],
            canonical_direction(axes[2]),
            float(size[0]),
            float(high - low),
        )

    def pose(self, shape: Shape) -> tuple[Floats, Floats, Floats]:
        assert isinstance(shape, Cylinder)
        return shape.center, frame_about(shape.axis), np.array([shape.radius, 0.0])


class ConeModel(CylinderModel):
    name = "cone"
    parameters = 6

    def estimate(self, sample: OrientedPoints) -> Pose:
        (origin, axes, _), profile = sample.axis_of_revolution()
        mean = (profile * sample.weights).sum(2, keepdim=True)
        (radial, mixed), (_, axial) = (row.unbind(1) for row in sample.scatter(profile - mean).unbind(1))
        angle = (torch.atan2(2 * mixed, axial - radial) / 2).clamp_(-_MAX_HALF_ANGLE, _MAX_HALF_ANGLE)
        return Pose(origin + mean[:, 1] * axes[:, 2], axes, torch.stack([mean[:, 0, 0], angle], 1))

    def record(self, origin: Floats, axes: Floats, size: Floats, extent: Floats) -> Shape:
        side, angle = math.copysign(1, size[1]), max(abs(size[1]), 1e-9)
        apex_distance = size[0] / math.tan(angle)
        heights = np.sort(apex_distance + side * extent).clip(0)
        axis = side * axes[2]
        return Cone(origin - apex_distance * axis, axis, math.degrees(angle), heights)

    def pose(self, shape: Shape) -> tuple[Floats, Floats, Floats]:
        assert isinstance(shape, Cone)
        height, angle = shape.height_range.mean(), math.radians(shape.half_angle_degrees)
        return (
            shape.apex + height * shape.axis,
            frame_about(shape.axis),
            np.array([height * math.tan(angle), angle]),
        )
