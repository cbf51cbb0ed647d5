"""The plane, whose normal is its frame's last axis. A step is a shift along the normal, and a tilt."""

import numpy as np
import torch
from scipy.spatial import ConvexHull
from torch import Tensor

from spheroid.core.fitting import coverage
from spheroid.core.fitting.shapes.base import (
    Measurement,
    Pose,
    Primitive,
    Spread,
    covered_interval,
    pointing_up,
    principal_axes,
    shortened,
    tilted,
)
from spheroid.core.records.arrays import Floats
from spheroid.core.records.shapes import Plane, Shape


class PlaneModel(Primitive):
    name = "plane"
    parameters = 3
    radii = 0

    def start(self, spread: Spread, hint: Tensor) -> Pose:
        axes = principal_axes(spread.covariance)[1].flip(1)
        # Among many outliers the flattest direction says little, so every second start ignores it.
        axes[1::2] = hint[1::2]
        return Pose(spread.centroid, axes, spread.centroid[:, :0])

    def measure(self, pose: Pose, local: Tensor, spread: Spread, precision: int) -> Measurement:
        flat, distance = local[:, :2], local[:, 2]
        covariance = pose.axes[:, :2] @ spread.covariance @ pose.axes[:, :2].mT
        (xx, xy), (_, yy) = (row.unbind(1) for row in covariance[..., None].unbind(1))
        # A plane through one scan line must not gain from being narrow.
        padding = (xx + yy).clamp_min(1e-8) * 1e-3
        xx, yy = xx.clamp_min(0) + padding, yy + padding
        rest = (yy - xy * xy / xx).maximum(padding)
        x, y = (flat - pose.local(spread.centroid)[:, :2, None]).unbind(1)
        squared = x.square().div_(xx) + y.addcmul(x, -xy / xx).square_().div_(rest)
        window, elsewhere = (density.mul_((xx * rest).rsqrt()) for density in coverage.patch(squared, 2))
        jacobian = [local.new_full((1, 1, 1), -1).expand(len(local), 1, local.shape[2]), flat]
        return Measurement(distance, jacobian, window, elsewhere, local.new_zeros(1, 1))

    def move(self, pose: Pose, step: Tensor, spread: Spread) -> Pose:
        step = shortened(step, 0.5)
        axes = tilted(pose.axes, step[:, 1:])
        through = pose.origin + step[:, :1] * pose.axes[:, 2]
        height = torch.linalg.vecdot(spread.centroid - through, axes[:, 2])
        return Pose(spread.centroid - height[:, None] * axes[:, 2], axes, pose.size)

    def extent(self, size: Floats, inliers: Floats) -> Floats:
        turn = _tightest_turn(inliers[:, :2])
        return np.stack([turn, [covered_interval(values) for values in turn @ inliers[:, :2].T]])

    def record(self, origin: Floats, axes: Floats, size: Floats, extent: Floats) -> Shape:
        turn, intervals = extent
        sides, directions = np.ptp(intervals, axis=1), turn @ axes[:2]
        normal, rows = pointing_up(axes[2]), directions[np.argsort(-sides)]
        rows[0] = pointing_up(rows[0])
        rows[1] *= np.sign(np.linalg.det([*rows, normal]))
        center = origin + intervals.mean(axis=1) @ directions
        return Plane(center, normal, rows, np.sort(sides)[::-1].copy())

    def pose(self, shape: Shape) -> tuple[Floats, Floats, Floats]:
        assert isinstance(shape, Plane)
        return shape.center, np.vstack([shape.axes, shape.normal]), np.empty(0)


def _tightest_turn(points: Floats) -> Floats:
    """Rows along the sides of the smallest rectangle, one of which lies on an edge of the hull."""
    if len(points) < 4:
        return np.eye(2)
    hull = points[ConvexHull(points, qhull_options="QJ").vertices] @ np.array([1, 1j])
    angles = np.angle(hull - np.roll(hull, 1))
    turned = hull * np.exp(-1j * angles[:, None])
    best = angles[(np.ptp(turned.real, axis=1) * np.ptp(turned.imag, axis=1)).argmin()]
    return np.array([[np.cos(best), np.sin(best)], [-np.sin(best), np.cos(best)]])
