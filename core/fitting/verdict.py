"""Whether a fit can be trusted, and if not, why."""

import math

import numpy as np

from spheroid.core.fitting.em import SurfaceEM
from spheroid.core.fitting.evidence import NOISIEST, SIGNIFICANT, relative_noise, widths
from spheroid.core.fitting.mixture import Mixture, Sample
from spheroid.core.fitting.refine import Refined
from spheroid.core.fitting.search import Finding
from spheroid.core.fitting.uncertainty import Variations
from spheroid.core.records.arrays import Floats

_LOOSEST = 0.085
"""The standard error of the surface where it is least known, as a share of the shape's size."""
_FARTHEST_RIVAL = 0.15
_MOST_TELLING = 1500
_THICK = 0.06
"""Of `relative_noise`. A thinner shell gains too little from the rim of a solid to be found there."""


def doubts(refined: Refined, finding: Finding, varied: Variations, surface: Floats) -> list[str]:
    """Each reason not to trust the fit, in plain words. `surface` is scaled points all over it."""
    em, mixture, name = refined.em, refined.mixture, refined.em.primitive.name
    radii, spread = mixture.size[0, : em.primitive.radii], widths(mixture)
    size = float(radii.mean()) if len(radii) else math.hypot(*spread) + 1e-30

    def gaps(other: Mixture) -> Floats:
        distance = em.measure(other.to(radii.dtype), radii.new_tensor(surface.T), precision=1).distance
        return (distance.abs() / size).numpy()

    reasons, sigma = [], float(mixture.sigma)
    inliers = float(refined.sums.inliers)
    if inliers < 2 * em.primitive.parameters:
        return [f"Only {inliers:.0f} points lie on the {name}: too few to check it against."]
    if finding.best.evidence < SIGNIFICANT:
        reasons.append(f"The {name} hardly stands out from the clutter, and may be a chance pattern.")
    elif not (noise := relative_noise(em, mixture)) <= NOISIEST:
        reasons.append(f"The points scatter by {noise:.0%} of the {name}'s size: they form no clear surface.")
    elif len(radii) and noise > _THICK and is_filled(em, mixture, finding.survey.sample):
        reasons.append(f"The points are as dense inside the {name} as on it: they fill a solid.")

    looseness = math.sqrt((varied.stretch**2 @ gaps(varied.mixture) ** 2).max())
    if relative_noise(em, mixture) > _THICK:
        looseness *= max(1, _bias_over_error(refined))
    # A sheet of noisy points also passes for a pancake, with half of them on each face.
    if (
        len(radii)
        and spread[0]
        < min(2.5 * sigma, max(1.5 * sigma, 0.1 * spread[1]), 0.25 * spread[1]) + 1e-5 * spread[-1]
    ):
        reasons.append(f"The points lie in a plane, which does not determine the {name}.")
    elif not looseness <= _LOOSEST:
        amount = f"{looseness:.0%} of its size" if looseness < 1 else "more than its size"
        reasons.append(
            f"Part of the {name} is uncertain by {amount}. Add points, above all from other sides."
        )
    elif any(gaps(rival.mixture).max() > _FARTHEST_RIVAL for rival in finding.rivals):
        reasons.append(f"A quite different {name} fits at least about as well.")

    low, high = em.radius_limits
    if low < high and ((radii <= low * 1.001) | (radii >= high / 1.001)).any():
        reasons.append("A limit on the radius holds the fit back; the points ask for another size.")
    elif low == high and len(radii) and (change := _wanted_change(refined)):
        reasons.append(f"The points do not have the known radius: they ask for one {change}.")
    if finding.better_kind:
        reasons.append(
            f"Another shape fits these points much better: {finding.better_kind.em.primitive.name}."
        )
    return reasons


def is_filled(em: SurfaceEM, mixture: Mixture, sample: Sample) -> bool:
    """Whether the layer beneath the covered part is nearly as dense as the shell itself."""
    measured = em.measure(mixture.to(sample.points), sample.points, precision=1)
    depth = measured.distance / -float(mixture.sigma)
    shrinkage = (1 + measured.curvature * measured.distance).clamp_min(0.3).square()
    weights = sample.weights * measured.window / shrinkage
    on, beneath = (float(weights[(depth - middle).abs() < 1].sum()) for middle in (0, 2.5))
    return beneath > 0.65 * on


def _bias_over_error(refined: Refined) -> float:
    """Clutter within a thick shell pulls at it, by an amount that more points do not shrink.

    On generated scans it is about the error of `_MOST_TELLING` inliers, times the share of information lost.
    """
    inliers = float(refined.sums.inliers)
    independent = inliers / (1 + float(refined.mixture.misfit) * inliers)
    return (1 - float(refined.sums.informative) / inliers) * math.sqrt(independent / _MOST_TELLING)


def _wanted_change(refined: Refined) -> str:
    """How a fixed radius would change if it were free, where that is both sure and large."""
    normal = refined.sums.normal[0].numpy()
    step = -np.linalg.lstsq(normal[:-1, :-1], normal[:-1, -1])[0]
    gain = -(step @ normal[:-1, -1]) / (normal[-1, -1] + 1e-300) * float(refined.sums.inliers)
    radii = step[: refined.em.primitive.radii]
    change = radii[np.abs(radii).argmax()]
    if gain < 25 * (1 + float(refined.mixture.misfit * refined.sums.inliers)) or abs(change) < 0.02:
        return ""
    return f"about {abs(change):.0%} {'larger' if change > 0 else 'smaller'}"
