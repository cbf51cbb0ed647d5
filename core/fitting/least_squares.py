"""The ordinary fit that the robust ones are compared with: least squares of the orthogonal distances."""

import numpy as np
import torch
from numpy.typing import ArrayLike
from scipy.spatial.transform import Rotation
from torch import Tensor

from spheroid.core.device import single_threaded
from spheroid.core.fitting.cloud import prepare_cloud
from spheroid.core.fitting.poses import to_input_units
from spheroid.core.fitting.shapes import PRIMITIVES
from spheroid.core.fitting.shapes.base import Moments, Pose, Primitive
from spheroid.core.progress import Progress, portion, silent
from spheroid.core.records.shapes import Shape

_STARTS = 12
_SEARCH_POINTS = 400
_SEARCH_STEPS, _MAX_STEPS = 15, 100
_MAX_SIZE_RATIO = 3
"""A fit that outgrows the algebraic one by this factor has diverged."""


@torch.inference_mode()
def fit_least_squares(points: ArrayLike, shape: str = "ellipsoid", progress: Progress = silent) -> Shape:
    """Return the shape that minimises the squared orthogonal distances of all `points` `(N, 3)`.

    It is optimal on clean points, and outliers pull it away. Several starts are tried, so that a poor result
    is due to the criterion and not to a local optimum. Among outliers the nearest ellipsoid is often an
    endless tube; then the algebraic fit is returned instead.
    """
    primitive = PRIMITIVES[shape]
    cloud = prepare_cloud(points, None, primitive.parameters, "cpu")
    rng = np.random.default_rng(0)
    with single_threaded(True):
        subsample = cloud.draw(_SEARCH_POINTS, rng, torch.float64).points
        random_axes = subsample.new_tensor(Rotation.random(_STARTS, random_state=rng).as_matrix())
        starts = primitive.start(_repeated_moments(subsample, _STARTS), random_axes)
        poses, costs = _levenberg_marquardt(
            primitive, starts, subsample, _SEARCH_STEPS, portion(progress, 0, 0.5)
        )
        best = Pose(*(field[costs.argmin(0, keepdim=True)] for field in poses))
        all_points = cloud.batch(slice(None), torch.float64).points
        quadric = primitive.algebraic(all_points.T.numpy())
        max_size = np.inf if quadric is None else _MAX_SIZE_RATIO * float(quadric.size.max())
        best, _ = _levenberg_marquardt(
            primitive, best, all_points, _MAX_STEPS, portion(progress, 0.5, 1), max_size
        )
    if quadric is not None and best.size.max() > max_size:
        best = quadric
    origin, axes, size = (field[0] for field in to_input_units(primitive, best, cloud))
    return primitive.record(origin, axes, size, primitive.extent(size, (cloud.points - origin) @ axes.T))


def _repeated_moments(points: Tensor, count: int) -> Moments:
    """Return `count` copies of the mean and covariance of `points` `(D, N)`."""
    return Moments(points.mean(1).repeat(count, 1), points.cov().repeat(count, 1, 1))


def _levenberg_marquardt(
    primitive: Primitive, pose: Pose, points: Tensor, steps: int, progress: Progress, max_size: float = np.inf
) -> tuple[Pose, Tensor]:
    """Return each pose after at most `steps` steps on `points` `(D, N)`, and its sum of squares `(H,)`.

    It stops early once a size exceeds `max_size`.
    """
    pose = Pose(*(field.clone() for field in pose))
    moments = _repeated_moments(points, len(pose.origin))

    def gram_at(at: Pose) -> Tensor:
        """Return the Gram matrix `(H, P + 1, P + 1)` of the Jacobian and, last, the distances."""
        measured = primitive.measure(at, at.axes @ (points - at.origin[..., None]), moments, 2)
        blocks = [block.expand(len(at.origin), -1, -1) for block in measured.jacobian]
        rows = torch.cat([*blocks, measured.distance[:, None]], 1)
        return rows @ rows.mT

    gram = gram_at(pose)
    damping = torch.full_like(gram[:, :1, 0], 1e-3)
    for index in range(steps):
        progress(index / steps, "Fitting by least squares")
        normal, cost = gram[:, :-1, :-1], gram[:, -1, -1]
        ridge = torch.diag_embed(damping * normal.diagonal(dim1=1, dim2=2) + 1e-12)
        step = -torch.linalg.solve_ex(normal + ridge, gram[:, :-1, -1]).result.nan_to_num(0, 0, 0)
        trial = primitive.move(pose, step, moments)
        trial_gram = gram_at(trial)
        gain = cost - trial_gram[:, -1, -1]
        better = gain > 0
        for field, new in zip((*pose, gram), (*trial, trial_gram), strict=True):
            field[better] = new[better]
        damping *= torch.where(better, 0.2, 8.0)[:, None]
        if (gain.abs() <= 1e-9 * cost + 1e-24).all() or (pose.size > max_size).any():
            break
    return pose, gram[:, -1, -1].nan_to_num(torch.inf)
