"""The plane, whose normal is its frame's last axis. A step is a shift along the normal, and a tilt."""

import numpy as np
import torch
from scipy.spatial import ConvexHull
from torch import Tensor

from spheroid.core.fitting.coverage import patch_densities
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
from spheroid.core.records.shapes import Plane, Shape, canonical_direction


class PlaneModel(Primitive):
    name = "plane"
    parameters = 3
    sizes = 0
    radii = 0

    def start(self, moments: Moments, random_axes: Tensor) -> Pose:
        axes = principal_axes(moments.covariance)[1].flip(1)
        # Among many outliers the flattest direction says little, so every second start ignores it.
        axes[1::2] = random_axes[1::2]
        return Pose(moments.centroid, axes, moments.centroid[:, :0])

    def estimate(self, sample: OrientedPoints) -> Pose:
        origin = sample.points.new_zeros(len(sample.points), 3)
        return Pose(origin, principal_axes(sample.scatter(sample.normals))[1], origin[:, :0])

    def distance(self, size: Tensor, local: Tensor) -> Tensor:
        return local[:, 2]

    def linearize(self, pose: Pose, local: Tensor, centroid: Tensor) -> list[Tensor]:
        return [local.new_full((1, 1, 1), -1).expand_as(local[:, :1]), local]

    def measure(self, pose: Pose, local: Tensor, moments: Moments, precision: int) -> Measurement:
        shift, _ = self.linearize(pose, local, moments.centroid)
        flat, distance = local[:, :2], local[:, 2]
        covariance = pose.axes[:, :2] @ moments.covariance @ pose.axes[:, :2].mT
        (xx, xy), (_, yy) = (row.unbind(1) for row in covariance[..., None].unbind(1))
        # Regularise the covariance, or a plane through one scan line would get an unbounded density.
        padding = (xx + yy).clamp_min(1e-8) * 1e-3
        xx, yy = xx.clamp_min(0) + padding, yy + padding
        rest = (yy - xy * xy / xx).maximum(padding)
        x, y = (flat - pose.local(moments.centroid)[:, :2, None]).unbind(1)
        squared = x.square().div_(xx) + y.addcmul(x, -xy / xx).square_().div_(rest)
        window, tail = (density.mul_((xx * rest).rsqrt()) for density in patch_densities(squared, 2))
        return Measurement(distance, [shift, flat], window, tail, local.new_zeros(1, 1))

    def move(self, pose: Pose, step: Tensor, moments: Moments) -> Pose:
        step = clip_norm(step, 0.5)
        axes = tilted(pose.axes, step[:, 1:])
        through = pose.origin + step[:, :1] * pose.axes[:, 2]
        height = torch.linalg.vecdot(moments.centroid - through, axes[:, 2])
        return Pose(moments.centroid - height[:, None] * axes[:, 2], axes, pose.size)

    def extent(self, size: Floats, inliers: Floats) -> Floats:
        rotation = _min_rectangle_axes(inliers[:, :2])
        return np.stack([rotation, [covered_interval(values) for values in rotation @ inliers[:, :2].T]])

    def record(self, origin: Floats, axes: Floats, size: Floats, extent: Floats) -> Shape:
        rotation, intervals = extent
        sides, directions = np.ptp(intervals, axis=1), rotation @ axes[:2]
        normal, rows = canonical_direction(axes[2]), directions[np.argsort(-sides)]
        rows[0] = canonical_direction(rows[0])
        rows[1] *= np.sign(np.linalg.det([*rows, normal]))
        center = origin + intervals.mean(axis=1) @ directions
        return Plane(center, normal, rows, np.sort(sides)[::-1].copy())

    def pose(self, shape: Shape) -> tuple[Floats, Floats, Floats]:
        assert isinstance(shape, Plane)
        return shape.center, np.vstack([shape.axes, shape.normal]), np.empty(0)


def _min_rectangle_axes(points: Floats) -> Floats:
    """Return unit rows `(2, 2)` along the sides of the smallest rectangle around `points` `(N, 2)`."""
    if len(points) < 4:
        return np.eye(2)
    hull = points[ConvexHull(points, qhull_options="QJ").vertices] @ np.array([1, 1j])
    angles = np.angle(hull - np.roll(hull, 1))
    rotated = hull * np.exp(-1j * angles[:, None])
    best = angles[(np.ptp(rotated.real, axis=1) * np.ptp(rotated.imag, axis=1)).argmin()]
    return np.array([[np.cos(best), np.sin(best)], [-np.sin(best), np.cos(best)]])
