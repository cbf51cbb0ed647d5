"""Least squares of the orthogonal distances: the baseline for robust fits, and a refit to known inliers."""

from collections.abc import Mapping

import numpy as np
import torch
from numpy.typing import ArrayLike
from scipy.spatial.transform import Rotation
from torch import Tensor

from spheroid.core.device import HOST, single_threaded
from spheroid.core.fitting.cloud import ScaledCloud, prepare_cloud
from spheroid.core.fitting.em import SurfaceEM
from spheroid.core.fitting.poses import to_input_units, to_scaled_pose
from spheroid.core.fitting.shapes import PRIMITIVES
from spheroid.core.fitting.shapes.base import Moments, Pose, Primitive, covered_interval
from spheroid.core.fitting.uncertainty import undetermined_radii
from spheroid.core.progress import Progress, silent, sub_progress
from spheroid.core.records.arrays import Floats
from spheroid.core.records.shapes import Shape

_STARTS = 12
_SEARCH_POINTS = 400
_SEARCH_STEPS, _MAX_STEPS = 15, 100
_MAX_SIZE_RATIO = 3
"""A fit that outgrows the algebraic one by this factor has diverged."""
_MAX_SCATTER_GROWTH = 1.2


@torch.inference_mode()
def fit_least_squares(points: ArrayLike, shape: str = "ellipsoid", progress: Progress = silent) -> Shape:
    """Return the shape that minimises the squared orthogonal distances of all `points` `(N, 3)`.

    It is optimal on clean points, and outliers pull it away. Several starts are tried, so that a poor result
    is due to the criterion and not to a local optimum. Among outliers the nearest ellipsoid is often an
    endless tube; then the algebraic fit is returned instead.
    """
    primitive = PRIMITIVES[shape]
    em = SurfaceEM(primitive)
    cloud = prepare_cloud(points, None, primitive.parameters, "cpu")
    rng = np.random.default_rng(0)
    with single_threaded(True):
        subsample = cloud.draw(_SEARCH_POINTS, rng, torch.float64).points
        random_axes = subsample.new_tensor(Rotation.random(_STARTS, random_state=rng).as_matrix())
        starts = primitive.start(_repeated_moments(subsample, _STARTS), random_axes)
        poses, costs = _levenberg_marquardt(
            em, starts, subsample, _SEARCH_STEPS, sub_progress(progress, 0, 0.5)
        )
        best = Pose(*(field[costs.argmin(0, keepdim=True)] for field in poses))
        all_points = cloud.batch(slice(None), torch.float64).points
        quadric = primitive.algebraic(all_points.T.numpy())
        max_size = np.inf if quadric is None else _MAX_SIZE_RATIO * float(quadric.size.max())
        best, _ = _levenberg_marquardt(
            em, best, all_points, _MAX_STEPS, sub_progress(progress, 0.5, 1), max_size
        )
    if quadric is not None and best.size.max() > max_size:
        best = quadric
    return _record(primitive, best, cloud)


@torch.inference_mode()
def stop_at_extent(
    shape: Shape, std_errors: Mapping[str, float | list[float]], inliers: Floats
) -> Shape | None:
    """Return `shape` refitted to its `inliers` `(N, 3)`, with no radius above their largest extent.

    Returns None unless a radius that they do not determine is above it. It is None too if all the radii are
    above it and must be, as on a wall, whose points say only that a sphere is very large.
    """
    primitive = PRIMITIVES[shape.name]
    radii = primitive.pose(shape)[2][: primitive.radii]
    undetermined = undetermined_radii(shape, std_errors)
    if not len(radii) or not undetermined or len(inliers) < 2 * primitive.parameters:
        return None
    centroid = inliers.mean(axis=0)
    offsets = inliers - centroid
    principal = np.linalg.svd(offsets, full_matrices=False).Vh
    extent = max(float(np.ptp(covered_interval(values))) for values in principal @ offsets.T)
    if not 0 < extent < min(radii.max(), max(undetermined.values())):
        return None
    cloud = ScaledCloud(inliers, None, None, centroid, extent, HOST)
    points = cloud.draw(_SEARCH_POINTS * 5, np.random.default_rng(0), torch.float64).points
    em = SurfaceEM(primitive, radius_limits=(0, 1))
    # A spike's centre can be far from its points, so their moments give a second start.
    old = to_scaled_pose(primitive, shape, cloud, torch.float64)
    starts = Pose(
        *map(torch.cat, zip(old, primitive.start(_repeated_moments(points, 1), old.axes), strict=True))
    )
    poses, costs = _levenberg_marquardt(
        em, em.clamp_radii(starts, points.new_zeros(1, 1)), points, 2 * _SEARCH_STEPS, silent
    )
    limited = _record(primitive, Pose(*(field[costs.argmin(0, keepdim=True)] for field in poses)), cloud)
    before, after = (np.linalg.norm(each.distances_and_normals(inliers)[0]) for each in (shape, limited))
    return limited if radii.min() < extent or after < _MAX_SCATTER_GROWTH * before else None


def _record(primitive: Primitive, pose: Pose, cloud: ScaledCloud) -> Shape:
    """Return one `pose` as a record whose extent covers all of `cloud`."""
    origin, axes, size = (field[0] for field in to_input_units(primitive, pose, cloud))
    return primitive.record(origin, axes, size, primitive.extent(size, (cloud.points - origin) @ axes.T))


def _repeated_moments(points: Tensor, count: int) -> Moments:
    """Return `count` copies of the mean and covariance of `points` `(D, N)`."""
    return Moments(points.mean(1).repeat(count, 1), points.cov().repeat(count, 1, 1))


def _levenberg_marquardt(
    em: SurfaceEM, pose: Pose, points: Tensor, steps: int, progress: Progress, max_size: float = np.inf
) -> tuple[Pose, Tensor]:
    """Return each pose after at most `steps` steps on `points` `(D, N)`, and its sum of squares `(H,)`.

    The radii stay within the limits of `em`. It stops early once a size exceeds `max_size`.
    """
    primitive = em.primitive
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
        ridge = damping * normal.diagonal(dim1=1, dim2=2) + 1e-12
        step = em.bounded_step(normal, ridge, -gram[:, :-1, -1], pose.size)
        trial = em.clamp_radii(primitive.move(pose, step, moments), points.new_zeros(1, 1))
        trial_gram = gram_at(trial)
        gain = cost - trial_gram[:, -1, -1]
        better = gain > 0
        for field, new in zip((*pose, gram), (*trial, trial_gram), strict=True):
            field[better] = new[better]
        damping *= torch.where(better, 0.2, 8.0)[:, None]
        if (gain.abs() <= 1e-9 * cost + 1e-24).all() or (pose.size > max_size).any():
            break
    return pose, gram[:, -1, -1].nan_to_num(torch.inf)
