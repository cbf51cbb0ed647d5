"""From a refined shape to the result that users get, with a verdict on whether to trust it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from scipy.spatial import KDTree

from spheroid.core.fitting.cloud import Cloud
from spheroid.core.fitting.em import T
from spheroid.core.fitting.mixture import Mixture, Step
from spheroid.core.fitting.poses import probes, records, unscaled
from spheroid.core.fitting.race import NOISIEST, SIGNIFICANT, relative_noise
from spheroid.core.fitting.refine import Refined
from spheroid.core.fitting.search import Finding
from spheroid.core.fitting.shapes.base import Pose, principal_axes
from spheroid.core.fitting.uncertainty import standard_errors, variations
from spheroid.core.records.arrays import Floats
from spheroid.core.records.fits import Fit, Iteration
from spheroid.core.records.shapes import Shape

_MOST_INLIERS = 20_000
_PROBES = 100


@dataclass(frozen=True)
class Diagnosis:
    """What the verdict rests on. Lengths are shares of the shape's size."""

    evidence: float
    clear: bool
    inliers: float
    noise: float
    thickness: float
    looseness: float
    rival_gap: float
    at_limit: bool


def report(refined: Refined, finding: Finding, cloud: Cloud) -> Fit:
    em, mixture, sums = refined.em, refined.mixture, refined.sums
    inliers = _some_inliers(refined, cloud)
    origin, axes, size = (field[0] for field in unscaled(em.primitive, mixture.pose, cloud))
    extent = em.primitive.extent(size, (inliers - origin) @ axes.T)
    shape = em.primitive.record(origin, axes, size, extent)
    varied = variations(refined)

    surface = (probes(shape, _PROBES) - cloud.origin) / cloud.scale
    rivals = [
        rival.mixture.to(cloud.precise)
        for rival in finding.rivals
        if rival.evidence > finding.best.evidence - 3
    ]
    moved = Mixture.join([each._replace(clutter=each.share) for each in (varied.mixture, *rivals)])
    gaps = em.measure(moved, mixture.sigma.new_tensor(surface.T), precision=1).distance.abs().cpu().numpy()
    widths = principal_axes(mixture.covariance)[0][0].clamp_min(0).sqrt()
    radii = mixture.size[0, : em.primitive.radii]
    reach = float(radii.mean() if len(radii) else widths.norm()) + 1e-30
    low, high = em.radius_limits
    diagnosis = Diagnosis(
        evidence=finding.best.evidence,
        clear=finding.clear,
        inliers=float(sums.inliers),
        noise=relative_noise(em, mixture),
        thickness=float(widths[0] / (mixture.sigma + 1e-5 * widths[-1])),
        looseness=math.sqrt((varied.stretch**2 @ gaps[: len(varied.stretch)] ** 2).max()) / reach,
        rival_gap=float(gaps[len(varied.stretch) :].max(initial=0)) / reach,
        at_limit=low < high and bool(((radii <= low * 1.001) | (radii >= high / 1.001)).any()),
    )
    T["last"] = diagnosis
    doubts = _doubts(diagnosis, em.primitive.name, em.primitive.parameters, curved=len(radii) > 0)
    notes = [f"{cloud.dropped:,} rows were not finite and were left out."] if cloud.dropped else []
    return Fit(
        shape=shape,
        method="surface",
        sigma=float(mixture.sigma) * cloud.scale,
        inlier_fraction=float(sums.inliers / sums.total),
        coverage=_coverage(shape, inliers),
        reliable=not doubts,
        warnings=(*doubts, *notes),
        std_errors=standard_errors(refined, varied, shape, cloud, extent),
        dropped=cloud.dropped,
        inlier_probability=cloud.per_input_row(refined.probability, 0),
        distance=cloud.per_input_row(refined.distance * np.float32(cloud.scale), np.nan),
        history=_playback((*finding.best.history, *refined.history), refined, cloud, extent),
    )


def _doubts(facts: Diagnosis, name: str, parameters: int, *, curved: bool) -> list[str]:
    doubts = []
    if facts.inliers < 2 * parameters:
        doubts.append(f"Only {facts.inliers:.0f} points lie on the {name}: too few to check it against.")
    elif facts.evidence < SIGNIFICANT:
        doubts.append(f"The {name} hardly stands out from the clutter, and may be a chance pattern.")
    if curved and facts.thickness < 1.5:
        doubts.append(f"The points lie in a plane, which does not determine the {name}.")
    elif facts.looseness > 0.07:
        amount = f"{facts.looseness:.0%} of its size" if facts.looseness < 1 else "more than its size"
        doubts.append(f"Part of the {name} is uncertain by {amount}. Add points, above all from other sides.")
    elif facts.rival_gap > 0.2:
        doubts.append(f"A quite different {name} fits about as well.")
    if facts.noise > NOISIEST:
        doubts.append(
            f"The points scatter by {facts.noise:.0%} of the {name}'s size: they form no clear surface."
        )
    if facts.at_limit:
        doubts.append("A limit on the radius holds the fit back; the points ask for another size.")
    return doubts


def _some_inliers(refined: Refined, cloud: Cloud) -> Floats:
    rows = np.flatnonzero(refined.probability >= min(0.5, float(refined.probability.max()) / 2))
    if len(rows) > _MOST_INLIERS:
        rows = np.random.default_rng(0).choice(rows, _MOST_INLIERS, replace=False)
    return cloud.points[rows].astype(np.float64)


def _coverage(shape: Shape, inliers: Floats) -> float:
    """The share of equal cells that are occupied. There are few enough for chance to leave none empty."""
    inliers = inliers[:: -(-len(inliers) // 3000)]
    cells = min(max(len(inliers) // 8, 12), 300)
    _, nearest = KDTree(probes(shape, cells)).query(inliers)
    counts = np.bincount(nearest, minlength=cells)
    # Cells on the rim of the covered part count in part.
    return float(np.minimum(counts / (0.4 * np.median(counts[counts > 0])), 1).mean())


def _playback(steps: Sequence[Step], refined: Refined, cloud: Cloud, extent: Floats) -> tuple[Iteration, ...]:
    def column(values: Sequence[torch.Tensor]) -> torch.Tensor:
        return torch.stack(
            [value[step.row].to(cloud.precise) for value, step in zip(values, steps, strict=True)]
        )

    pose = Pose(*(column(values) for values in zip(*(step.mixture.pose for step in steps), strict=True)))
    sigmas = column([step.mixture.sigma for step in steps])[:, 0] * cloud.scale
    shares = column([step.mixture.share for step in steps])[:, 0]
    likelihoods = column([step.sums.log_likelihood / step.sums.total for step in steps]) - 3 * math.log(
        cloud.scale
    )
    shapes = records(refined.em.primitive, pose, cloud, extent)
    return tuple(map(Iteration, shapes, sigmas.tolist(), shares.tolist(), likelihoods.tolist()))
