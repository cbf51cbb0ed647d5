"""The ordinary fit that the robust ones are compared with: least squares of the orthogonal distances."""

import numpy as np
import torch
from numpy.typing import ArrayLike
from scipy.spatial.transform import Rotation
from torch import Tensor

from spheroid.core.device import single_threaded
from spheroid.core.fitting.cloud import prepare
from spheroid.core.fitting.poses import unscaled
from spheroid.core.fitting.shapes import PRIMITIVES
from spheroid.core.fitting.shapes.base import Pose, Primitive, Spread
from spheroid.core.progress import Progress, portion, silent
from spheroid.core.records.shapes import Shape

_STARTS = 12
_SEARCH_POINTS = 400
_SEARCH_STEPS, _MOST_STEPS = 15, 100
_RUNAWAY = 3


@torch.inference_mode()
def fit_least_squares(points: ArrayLike, shape: str = "ellipsoid", progress: Progress = silent) -> Shape:
    """Every point counts alike, so outliers pull the shape away. On clean points it is the best there is.

    Several starts are tried, so that a poor answer is the criterion's fault and not the search's. Among
    outliers the nearest ellipsoid is often an endless tube; then the algebraic fit is returned instead.
    """
    primitive = PRIMITIVES[shape]
    cloud = prepare(points, None, primitive.parameters, "cpu")
    rng = np.random.default_rng(0)
    with single_threaded(True):
        few = cloud.draw(_SEARCH_POINTS, rng, torch.float64).points
        hints = few.new_tensor(Rotation.random(_STARTS, random_state=rng).as_matrix())
        starts = primitive.start(_spread(few, _STARTS), hints)
        poses, costs = _descend(primitive, starts, few, _SEARCH_STEPS, portion(progress, 0, 0.5))
        best = Pose(*(field[costs.argmin(0, keepdim=True)] for field in poses))
        everything = cloud.batch(slice(None), torch.float64).points
        quadric = primitive.algebraic(everything.T.numpy())
        longest = np.inf if quadric is None else _RUNAWAY * float(quadric.size.max())
        best, _ = _descend(primitive, best, everything, _MOST_STEPS, portion(progress, 0.5, 1), longest)
    if quadric is not None and best.size.max() > longest:
        best = quadric
    origin, axes, size = (field[0] for field in unscaled(primitive, best, cloud))
    return primitive.record(origin, axes, size, primitive.extent(size, (cloud.points - origin) @ axes.T))


def _spread(points: Tensor, count: int) -> Spread:
    return Spread(points.mean(1).repeat(count, 1), points.cov().repeat(count, 1, 1))


def _descend(
    primitive: Primitive, pose: Pose, points: Tensor, steps: int, progress: Progress, longest: float = np.inf
) -> tuple[Pose, Tensor]:
    """Levenberg and Marquardt's method on each pose, and the sums of squares that it ends with.

    It gives up once a size passes `longest`.
    """
    pose = Pose(*(field.clone() for field in pose))
    spread = _spread(points, len(pose.origin))

    def moments(at: Pose) -> Tensor:
        """Of the Jacobian's rows and, last, the distances."""
        measured = primitive.measure(at, at.axes @ (points - at.origin[..., None]), spread, 2)
        blocks = [block.expand(len(at.origin), -1, -1) for block in measured.jacobian]
        rows = torch.cat([*blocks, measured.distance[:, None]], 1)
        return rows @ rows.mT

    sums = moments(pose)
    damping = torch.full_like(sums[:, :1, 0], 1e-3)
    for index in range(steps):
        progress(index / steps, "Fitting by least squares")
        normal, cost = sums[:, :-1, :-1], sums[:, -1, -1]
        ridge = torch.diag_embed(damping * normal.diagonal(dim1=1, dim2=2) + 1e-12)
        step = -torch.linalg.solve_ex(normal + ridge, sums[:, :-1, -1]).result.nan_to_num(0, 0, 0)
        trial = primitive.move(pose, step, spread)
        trial_sums = moments(trial)
        gain = cost - trial_sums[:, -1, -1]
        better = gain > 0
        for field, new in zip((*pose, sums), (*trial, trial_sums), strict=True):
            field[better] = new[better]
        damping *= torch.where(better, 0.2, 8.0)[:, None]
        if (gain.abs() <= 1e-9 * cost + 1e-24).all() or (pose.size > longest).any():
            break
    return pose, sums[:, -1, -1].nan_to_num(torch.inf)
