"""Standard errors, from the curvature of the likelihood, for any shape."""

from dataclasses import dataclass, fields, replace

import numpy as np
import torch

from spheroid.core.fitting.cloud import Cloud
from spheroid.core.fitting.mixture import Mixture
from spheroid.core.fitting.em import T
from spheroid.core.fitting.poses import records
from spheroid.core.fitting.refine import Refined
from spheroid.core.records.arrays import Floats
from spheroid.core.records.shapes import Ellipsoid, Plane, Shape

T.update(lo=0.4, hi=1.0)
_LONGEST_STEP = 0.05
_DIRECTIONS = ("axis", "axes", "normal")
_EXTENTS = ("length", "height_range", "size")


@dataclass(frozen=True, eq=False)
class Variations:
    """The fit moved along each principal direction of its error; `stretch` scales each move to one sigma."""

    mixture: Mixture
    stretch: Floats


def variations(refined: Refined) -> Variations:
    em, mixture, sums = refined.em, refined.mixture, refined.sums
    low, high = em.radius_limits
    first = em.primitive.radii if low == high else 0
    # The scatter that is there, which a noise level set by the user need not match.
    inliers = float(sums.inliers)
    variance = float(sums.normal[0, -1, -1]) / max(inliers - em.primitive.parameters, 0.01)
    variance *= 1 + float(mixture.misfit) * inliers
    strengths, directions = np.linalg.eigh(_information(refined, first))
    errors = np.sqrt(variance / strengths.clip(1e-14 * strengths[-1] + 1e-100))
    # Too short a step would drown in rounding, and too long a one leave the linear range.
    lengths = errors.clip(torch.finfo(mixture.sigma.dtype).eps ** 0.5, _LONGEST_STEP)
    steps = mixture.sigma.new_tensor(np.pad(directions.T * lengths[:, None], ((0, 0), (first, 0))))
    copies = mixture.repeat(len(steps))
    pose = em.primitive.move(copies.pose, steps, copies.spread)
    return Variations(copies.at(pose), errors / lengths)


def _information(refined: Refined, first: int) -> Floats:
    """The inverse of the sandwich covariance, in units of the variance, of the parameters from `first` on.

    Outliers just past the rim of a partial scan shake the fit without informing it, which the plain inverse
    curvature would miss. The curvature is itself noisy, so it is kept within bounds of the scatter.
    """
    curvature, scatter = (
        np.nan_to_num(matrix[first:, first:].cpu().numpy().astype(np.float64))
        for matrix in (refined.curvature, refined.scatter)
    )
    strengths, directions = np.linalg.eigh(scatter)
    roots = np.sqrt(strengths.clip(1e-14 * strengths[-1] + 1e-100))
    ratios, turns = np.linalg.eigh((directions / roots).T @ curvature @ (directions / roots))
    typical = np.clip(np.median(ratios), 0.2, 1)
    factor = (directions * roots) @ turns * ratios.clip(T["lo"] * typical, T["hi"] * typical)
    information: Floats = factor @ factor.T / typical
    return information


def standard_errors(
    refined: Refined, varied: Variations, shape: Shape, cloud: Cloud, extent: Floats
) -> dict[str, float | list[float]]:
    """Of each parameter but the extent. A direction's is the root mean square angle, in degrees."""
    shapes = records(refined.em.primitive, varied.mixture.pose, cloud, extent)
    changes: dict[str, Floats] = {}
    for name in (field.name for field in fields(shape)):
        if name in _EXTENTS or (name == "axes" and isinstance(shape, Plane)):
            continue
        value, moved = getattr(shape, name), np.array([getattr(other, name) for other in shapes])
        if name in _DIRECTIONS:
            moved *= np.where((moved * value).sum(axis=-1, keepdims=True) < 0, -1, 1)
            changes[name] = np.degrees(np.linalg.norm(moved - value, axis=-1))
        else:
            changes[name] = moved - value
        if isinstance(shape, Ellipsoid) and name == "axes":
            turns = (
                np.array([replace(shape, axes=axes).euler_degrees for axes in moved]) - shape.euler_degrees
            )
            changes["euler_degrees"] = (turns + 180) % 360 - 180
    return {name: np.sqrt(varied.stretch**2 @ change**2).tolist() for name, change in changes.items()}
