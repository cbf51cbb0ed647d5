"""The ellipsoid.

A step changes the quadric's coefficients in the frame where it is the unit sphere. Equal axes are then no
special case, and the long valley of fits to a partial scan is nearly straight.
"""

import math

import numpy as np
import torch
from torch import Tensor

from spheroid.core.fitting import coverage
from spheroid.core.fitting.projection import exact_foot, foot_direction
from spheroid.core.fitting.shapes.base import Measurement, Pose, Primitive, Spread, pointing_up, principal_axes, shortened
from spheroid.core.records.arrays import Floats
from spheroid.core.records.shapes import Ellipsoid, Shape

_FLATTEST = 300.0


class EllipsoidModel(Primitive):
    name = "ellipsoid"
    parameters = 9
    radii = 3

    def start(self, spread: Spread, hint: Tensor) -> Pose:
        variance, axes = principal_axes(spread.covariance)
        return Pose(spread.centroid, axes, (3 * variance.maximum(variance[:, -1:] / 400)).sqrt())

    def measure(self, pose: Pose, local: Tensor, spread: Spread, precision: int) -> Measurement:
        semi_axes = pose.size[:, :, None]
        inverse = semi_axes.reciprocal()
        if precision == 0:
            direction = local * inverse
            direction.mul_(direction.square().sum(1, keepdim=True).add_(1e-12).rsqrt_())
        elif precision == 1:
            direction, _ = foot_direction(local, semi_axes, 2)
        else:
            _, direction = exact_foot(local, semi_axes)
        gradient = direction * inverse
        squares = gradient.square()
        support = squares.sum(1).add_(1e-12).rsqrt_()
        # The distance to the tangent plane: an error in the foot enters it only squared.
        distance = gradient.mul_(local).sum(1).sub_(1).mul_(support)
        bending = inverse.square()
        across = ((bending.sum(1, keepdim=True) - bending).mT / 2 @ squares)[:, 0]
        slope = direction * -support[:, None]
        even = _area(pose.size).reciprocal()
        window = coverage.cap(direction, pose.local(spread.centroid) / pose.size).mul_(even)
        jacobian = [slope * direction, slope * direction.roll(1, 1), slope]
        return Measurement(distance, jacobian, window, even, across.mul_(support.pow(3)))

    def move(self, pose: Pose, step: Tensor, spread: Spread) -> Pose:
        # The new surface is u' F u - 2 shift' u = 1. A short step keeps F positive definite.
        stretch, shear, shift = shortened(step, step.norm(dim=1), 0.35).split(3, dim=1)
        lower = torch.diag_embed(shear).roll(-1, 2)
        form = torch.diag_embed(1 - 2 * stretch) - lower - lower.mT
        inverse = torch.linalg.inv_ex(form).inverse
        middle = (inverse @ shift[:, :, None])[:, :, 0]
        level = 1 + (middle * shift).sum(1, keepdim=True)
        # Decomposing in the old frame, where the matrix is nearly diagonal, keeps a short axis's digits.
        squares, turn = principal_axes(inverse * (pose.size * level)[:, :, None] * pose.size[:, None])
        squares = squares.maximum(squares[:, -1:] / _FLATTEST**2)
        return Pose(pose.offset(middle * pose.size), turn @ pose.axes, squares.sqrt())

    def record(self, origin: Floats, axes: Floats, size: Floats, extent: Floats) -> Shape:
        order = np.argsort(-size)
        first, second = (pointing_up(axes[index]) for index in order[:2])
        return Ellipsoid(origin, size[order], np.stack([first, second, np.cross(first, second)]))

    def pose(self, shape: Shape) -> tuple[Floats, Floats, Floats]:
        assert isinstance(shape, Ellipsoid)
        return shape.center, shape.axes, shape.semi_axes


def _area(semi_axes: Tensor) -> Tensor:
    """Thomsen's formula, good to about 1%."""
    return (semi_axes * semi_axes.roll(1, 1)).pow(1.6).mean(1, keepdim=True).pow(1 / 1.6) * (4 * math.pi)
