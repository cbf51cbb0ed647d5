"""The torus, whole or in part, as an elbow or a fillet.

The size is the minor radius, and the major radius over it. That ratio is below 1 for a tight fillet. A step
is the change of both log radii, a shift across the axis in major radii, one along it in minor radii, and a
tilt. The major radius grows about the inliers' centroid, so that an elbow stays on its points.
"""

import math

import numpy as np
import torch
from torch import Tensor

from spheroid.core.fitting.coverage import cap_density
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
from spheroid.core.records.shapes import Shape, Torus, canonical_direction

_RATIO_LIMITS = (1e-4, 1e4)
"""Of the major radius to the minor. Beyond them a torus is a sphere or a cylinder."""


class TorusModel(Primitive):
    name = "torus"
    parameters = 7
    sizes = 2
    radii = 1

    def start(self, moments: Moments, random_axes: Tensor) -> Pose:
        variances, axes = principal_axes(moments.covariance)
        thin, middle, long = variances.clamp_min(1e-8).split(1, dim=1)
        # An arc's width over its length grows nearly in proportion to its angle. Moments do not tell to which
        # side it bends, so that is random. Every third start is a whole ring.
        half_angle = (math.pi * ((middle - 0.8 * thin) / (long - 0.8 * thin)).sqrt()).clamp_min(0.5)
        half_angle[::3] = math.pi
        mean_cosine = half_angle.sin() / half_angle
        major = ((long + middle - thin) / (1 - mean_cosine.square())).sqrt()
        side = torch.linalg.vecdot(axes[:, 1], random_axes[:, 0]).sign()[:, None]
        origin = moments.centroid + side * major * mean_cosine * axes[:, 1]
        minor = (2 * thin).sqrt().minimum(major / 2)
        return Pose(origin, axes.flip(1), torch.cat([minor, major / minor], 1))

    def estimate(self, sample: OrientedPoints) -> Pose:
        (origin, axes, _), profile = sample.axis_of_revolution()
        center, minor = sample.circle(profile)
        ratio = (center[:, :1] / minor).clamp(0.02, _RATIO_LIMITS[1])
        return Pose(origin + center[:, 1:] * axes[:, 2], axes, torch.cat([minor, ratio], 1))

    def distance(self, size: Tensor, local: Tensor) -> Tensor:
        minor, ratio = size.split(1, dim=1)
        excess = local[:, 0].square().addcmul_(local[:, 1], local[:, 1]).sqrt_().sub_(minor * ratio)
        return excess.square_().addcmul_(local[:, 2], local[:, 2]).sqrt_().sub_(minor)

    def linearize(self, pose: Pose, local: Tensor, centroid: Tensor) -> list[Tensor]:
        return _linearize(pose, local, pose.local(centroid))[0]

    def measure(self, pose: Pose, local: Tensor, moments: Moments, precision: int) -> Measurement:
        minor, ratio = pose.size.split(1, dim=1)
        centroid = pose.local(moments.centroid)
        (*jacobian, distance), direction, cos, sin = _linearize(pose, local, centroid)
        # The inliers' mean squares, in minor radii, give their mean distance from the axis, and the mean and
        # variance of the cosine of their angle around the tube.
        squares = (pose.axes.bmm(moments.covariance) * pose.axes).sum(2).addcmul_(centroid, centroid)
        squares.div_(minor.square())
        rms_radius = squares[:, :2].sum(1, keepdim=True).clamp_min_(1e-12).sqrt_()
        mean_radius = (squares.sum(1, keepdim=True) + ratio.square() - 1) / (2 * ratio)
        mean_radius.clamp_(0.9 * rms_radius, rms_radius)  # That is inexact where the ratio is small.
        mean_cos = mean_radius - ratio
        variance = (1 - squares[:, 2:] - mean_cos.square()).clamp_min_(0)
        # The outside of the tube has more area, and so more points, even where all of it is covered.
        tube_mean = torch.cat([mean_cos - variance / ratio.clamp_min(1), centroid[:, 2:] / minor], 1)
        area = 4 * math.pi**2 * minor.square()
        window = cap_density(direction, centroid[:, :2] / (minor * mean_radius))
        window.mul_(cap_density(torch.cat([cos, sin], 1), tube_mean)).div_(area * mean_radius)
        curvature = (cos[:, 0] / (cos[:, 0] + ratio).clamp_min_(0.05)).add_(1).div_(2 * minor)
        return Measurement(distance[:, 0], jacobian, window, 1 / (area * ratio.clamp_min(0.5)), curvature)

    def move(self, pose: Pose, step: Tensor, moments: Moments) -> Pose:
        step = clip_norm(step, 0.5)
        minor, ratio = pose.size.split(1, dim=1)
        across = (step[:, 2:4] * (minor * ratio)).addcmul_(
            step[:, 1:2], _pivot(pose, pose.local(moments.centroid)), value=-1
        )
        origin = pose.position_at(torch.cat([across, step[:, 4:5] * minor], 1))
        growth = 1 + step[:, :1]
        size = torch.cat([minor * growth, (ratio * (1 + step[:, 1:2]) / growth).clamp(*_RATIO_LIMITS)], 1)
        return Pose(origin, tilted(pose.axes, step[:, 5:]), size)

    def extent(self, size: Floats, inliers: Floats) -> Floats:
        x, y, z = inliers.T
        tube_angles = np.arctan2(z, np.hypot(x, y) - size[0] * size[1])
        return np.stack([_covered_arc(np.arctan2(y, x)), _covered_arc(tube_angles)])

    def record(self, origin: Floats, axes: Floats, size: Floats, extent: Floats) -> Shape:
        (minor, ratio), (arc, tube), axis = size, extent, canonical_direction(axes[2])
        tube = np.sort(tube * np.sign(axis @ axes[2]))
        if ratio < 1:  # The tube reaches the axis, and the surface ends there.
            tube = tube.clip(-math.acos(-ratio), math.acos(-ratio))
        middle = math.cos(arc.mean()) * axes[0] + math.sin(arc.mean()) * axes[1]
        radii = float(minor * ratio), float(minor)
        return Torus(origin, axis, *radii, middle, math.degrees(np.ptp(arc)), np.degrees(tube))

    def pose(self, shape: Shape) -> tuple[Floats, Floats, Floats]:
        assert isinstance(shape, Torus)
        size = np.array([shape.minor_radius, shape.major_radius / shape.minor_radius])
        return shape.center, shape.frame, size


def _linearize(pose: Pose, local: Tensor, centroid: Tensor) -> tuple[list[Tensor], Tensor, Tensor, Tensor]:
    """Return the blocks of `Primitive.linearize`, and where on the torus each closest point is.

    That is its direction `(H, 2, N)` from the axis, and the cosine and sine `(H, 1, N)` of its angle around
    the tube. `centroid` is in the shape's frame.
    """
    minor, ratio = pose.size[:, :, None].split(1, dim=1)
    major, across, height = minor * ratio, local[:, :2], local[:, 2:]
    length = across.square().sum(1, keepdim=True).add_(1e-30).sqrt_()
    direction, excess = across / length, length.sub_(major)
    tube = excess.square().addcmul_(height, height).add_(1e-30).sqrt_()
    cos, sin = excess.div_(tube), height / tube
    blocks = [
        (-minor).expand_as(cos),
        _pivot(pose, centroid)[:, None].bmm(direction).sub_(major).mul_(cos),
        direction * (cos * -major),
        sin * -minor,
        direction * (sin * major),
        tube.sub_(minor),
    ]
    return blocks, direction, cos, sin


def _pivot(pose: Pose, centroid: Tensor) -> Tensor:
    """Return the point `(H, 2)` about which the major radius grows: near `centroid`, within the ring."""
    ratio = pose.size[:, 1:]
    return centroid[:, :2] * (ratio / (ratio + 1))


def _covered_arc(angles: Floats) -> Floats:
    """Return the range `(2,)` that `angles`, in radians, cover. Its middle is within a half turn of 0."""
    ordered = np.sort(angles)
    count, skipped = len(ordered), len(ordered) // 50 + 1
    # Cut the circle where the angles are sparsest. The widest gap alone could be split by a stray point.
    spans = np.r_[ordered[skipped:], ordered[:skipped] + math.tau] - ordered
    cut = ordered[spans.argmax()] + spans.max() / 2
    arc = covered_interval((angles - cut) % math.tau) + cut
    # Chance leaves a gap of about log(count) mean spacings in a whole circle.
    if np.ptp(arc) > math.tau * max(1 - 8 * math.log(count + 1) / count, 0.85):
        return np.array([-math.pi, math.pi])
    centred: Floats = arc - math.tau * round(arc.mean() / math.tau)
    return centred
