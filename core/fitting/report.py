"""From a refined shape to the result that users get."""

import math
from collections.abc import Callable, Sequence

import numpy as np
import torch
from scipy.spatial import KDTree
from torch import Tensor

from spheroid.core.fitting.cloud import Cloud
from spheroid.core.fitting.mixture import Step
from spheroid.core.fitting.poses import probes, records, unscaled
from spheroid.core.fitting.refine import Refined
from spheroid.core.fitting.search import Finding
from spheroid.core.fitting.shapes.base import Pose, Primitive
from spheroid.core.fitting.uncertainty import standard_errors, variations
from spheroid.core.fitting.verdict import doubts
from spheroid.core.records.arrays import Floats
from spheroid.core.records.fits import Fit, Iteration

_MOST_INLIERS = 20_000


def report(refined: Refined, finding: Finding, cloud: Cloud) -> Fit:
    primitive, mixture, sums = refined.em.primitive, refined.mixture, refined.sums
    inliers = _some_inliers(refined, cloud)
    origin, axes, size = (field[0] for field in unscaled(primitive, mixture.pose, cloud))
    extent = primitive.extent(size, (inliers - origin) @ axes.T)
    shape = primitive.record(origin, axes, size, extent)
    # Cells are few enough for chance to leave none of them empty.
    surface = probes(shape, min(max(len(inliers) // 8, 24), 200))
    varied = variations(refined)
    reasons = doubts(refined, finding, varied, (surface - cloud.origin) / cloud.scale)
    notes = [f"Rows left out because they are not finite: {cloud.dropped:,}."] if cloud.dropped else []
    return Fit(
        shape=shape,
        method="surface",
        sigma=float(mixture.sigma) * cloud.scale,
        inlier_fraction=float(sums.inliers / sums.total),
        coverage=_coverage(surface, inliers),
        reliable=not reasons,
        warnings=(*reasons, *notes),
        std_errors=standard_errors(varied, shape, records(primitive, varied.mixture.pose, cloud, extent)),
        dropped=cloud.dropped,
        inlier_probability=cloud.per_input_row(refined.probability, 0),
        distance=cloud.per_input_row(refined.distance, np.nan),
        history=_playback((*finding.best.history, *refined.history), primitive, cloud, extent),
    )


def _some_inliers(refined: Refined, cloud: Cloud) -> Floats:
    probability = refined.probability if cloud.weights is None else refined.probability * (cloud.weights > 0)
    likely = probability >= float(torch.from_numpy(probability).max()) / 2
    rng, count = np.random.default_rng(0), np.count_nonzero(likely)
    if count > _MOST_INLIERS:
        rows = np.unique(rng.integers(len(likely), size=_MOST_INLIERS * len(likely) // count))
        rows = rows[likely[rows]]
    else:
        rows = np.flatnonzero(likely)
    return cloud.points[rows].astype(np.float64)


def _coverage(cells: Floats, inliers: Floats) -> float:
    """The share of cells that are occupied. Those on the rim of the covered part count in part."""
    _, nearest = KDTree(cells).query(inliers[:: math.ceil(len(inliers) / (10 * len(cells)))])
    counts = np.bincount(nearest, minlength=len(cells))
    return float(np.minimum(counts / (0.4 * np.median(counts[counts > 0])), 1).mean())


def _playback(
    steps: Sequence[Step], primitive: Primitive, cloud: Cloud, extent: Floats
) -> tuple[Iteration, ...]:
    def column(pick: Callable[[Step], Tensor]) -> Tensor:
        return torch.stack([pick(step)[step.row] for step in steps])

    pose = Pose(
        column(lambda s: s.mixture.origin), column(lambda s: s.mixture.axes), column(lambda s: s.mixture.size)
    )
    sigmas = column(lambda s: s.mixture.sigma)[:, 0] * cloud.scale
    shares = column(lambda s: s.mixture.share)[:, 0]
    likelihoods = column(lambda s: s.sums.log_likelihood / s.sums.total) - 3 * math.log(cloud.scale)
    shapes = records(primitive, pose, cloud, extent)
    counts = [round(float(step.sums.total)) for step in steps]
    return tuple(map(Iteration, shapes, sigmas.tolist(), shares.tolist(), likelihoods.tolist(), counts))
