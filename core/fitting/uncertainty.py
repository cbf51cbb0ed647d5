"""Standard errors, from the curvature of the likelihood, for any shape."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace

import numpy as np
import torch

from spheroid.core.fitting.mixture import Mixture
from spheroid.core.fitting.refine import Refined
from spheroid.core.records.arrays import Floats
from spheroid.core.records.shapes import Ellipsoid, Plane, Shape

_LONGEST_STEP = 0.05
_DIRECTIONS = ("axis", "axes", "normal")
_EXTENTS = ("length", "height_range", "size")


@dataclass(frozen=True, eq=False)
class Variations:
    """The fit moved along each principal direction of its error; `stretch` scales each move to one sigma."""

    mixture: Mixture
    stretch: Floats


def variations(refined: Refined) -> Variations:
    em, mixture, inliers = refined.em, refined.mixture, float(refined.sums.inliers)
    low, high = em.radius_limits
    fixed = em.primitive.radii if low == high else 0
    # The scatter that is there, which a noise level set by the user need not match.
    variance = float(refined.sums.normal[0, -1, -1]) / max(inliers - em.primitive.parameters, 0.01)
    design_effect = 1 + float(mixture.misfit) * inliers
    curvature, scatter = (
        matrix[fixed:, fixed:].nan_to_num().numpy() for matrix in (refined.curvature, refined.scatter)
    )
    roots, directions = _roots(_information(curvature, scatter, design_effect))
    errors = (np.sqrt(max(variance, 1e-32)) / roots).clip(max=1e12)
    # Too short a step would drown in rounding, and too long a one leave the linear range.
    lengths = errors.clip(torch.finfo(mixture.sigma.dtype).eps ** 0.5, _LONGEST_STEP)
    steps = mixture.sigma.new_tensor(np.pad((directions * lengths).T, ((0, 0), (fixed, 0))))
    copies = mixture.repeat(len(steps))
    return Variations(copies.at(em.primitive.move(copies.pose, steps, copies.spread)), errors / lengths)


def standard_errors(
    varied: Variations, shape: Shape, moved: Sequence[Shape]
) -> dict[str, float | list[float]]:
    """Of each parameter but the extent. A direction's is the root mean square angle, in degrees."""
    changes: dict[str, Floats] = {}
    for name in (field.name for field in fields(shape)):
        if name in _EXTENTS or (name == "axes" and isinstance(shape, Plane)):
            continue
        value, values = getattr(shape, name), np.array([getattr(other, name) for other in moved])
        if name in _DIRECTIONS:
            values *= np.where((values * value).sum(axis=-1, keepdims=True) < 0, -1, 1)
            changes[name] = np.degrees(np.linalg.norm(values - value, axis=-1))
        else:
            changes[name] = values - value
        if name == "axes" and isinstance(shape, Ellipsoid):
            turns = np.array([replace(shape, axes=axes).euler_degrees for axes in values])
            changes["euler_degrees"] = (turns - shape.euler_degrees + 180) % 360 - 180
    return {name: np.sqrt(varied.stretch**2 @ change**2).tolist() for name, change in changes.items()}


def _information(curvature: Floats, scatter: Floats, design_effect: float) -> Floats:
    """The inverse of the sandwich covariance, times the variance.

    Outliers just past the rim of a partial scan shake the fit without informing it, which the curvature
    alone would miss. The curvature is itself noisy, so it is kept within bounds of the scatter; on a rough
    object it mostly shows the misfit, which the design effect has already counted.
    """
    roots, directions = _roots(scatter)
    ratios, turns = np.linalg.eigh((directions / roots).T @ curvature @ (directions / roots))
    typical = np.clip(np.median(ratios), 0.2, 1)
    factor = (directions * roots) @ turns * ratios.clip(min(0.33 * design_effect**0.5, 1) * typical, typical)
    information: Floats = factor @ factor.T / (typical * design_effect)
    return information


def _roots(matrix: Floats) -> tuple[Floats, Floats]:
    """Square roots of the eigenvalues, kept positive, and the eigenvectors."""
    values, vectors = np.linalg.eigh(matrix)
    return np.sqrt(values.clip(1e-14 * abs(values[-1]) + 1e-100)), vectors
