"""Standard errors, from the curvature of the likelihood, for any shape."""

from dataclasses import dataclass, fields, replace

import numpy as np
import torch

from spheroid.core.fitting.cloud import Cloud
from spheroid.core.fitting.em import Mixture
from spheroid.core.fitting.poses import records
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
    em, mixture, sums = refined.em, refined.mixture, refined.sums
    # The scatter that is there, which a noise level set by the user need not match.
    variance = float(sums.normal[0, -1, -1] / (sums.inliers[0] - em.primitive.parameters).clamp_min(0.01))
    information = sums.information[0, :-1, :-1].cpu().numpy().astype(np.float64) * max(float(sums.certainty), 0.05) * float(sums.inliers / sums.sure)
    low, high = em.radius_limits
    first = em.primitive.radii if low == high else 0
    strengths, directions = np.linalg.eigh(np.nan_to_num(information[first:, first:]))
    errors = np.sqrt(variance / strengths.clip(1e-14 * strengths[-1] + 1e-100))
    # Too short a step would drown in rounding, and too long a one leave the linear range.
    lengths = errors.clip(torch.finfo(mixture.sigma.dtype).eps ** 0.5, _LONGEST_STEP)
    steps = mixture.sigma.new_tensor(np.pad(directions.T * lengths[:, None], ((0, 0), (first, 0))))
    copies = mixture.select(torch.zeros(len(steps), dtype=torch.int64, device=steps.device))
    pose = em.primitive.move(copies.pose, steps, copies.spread)
    return Variations(copies._replace(**pose._asdict()), errors / lengths)


def standard_errors(refined: Refined, varied: Variations, shape: Shape, cloud: Cloud, extent: Floats) -> dict[str, float | list[float]]:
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
            turns = np.array([replace(shape, axes=axes).euler_degrees for axes in moved]) - shape.euler_degrees
            changes["euler_degrees"] = (turns + 180) % 360 - 180
    return {name: np.sqrt(varied.stretch**2 @ change**2).tolist() for name, change in changes.items()}
