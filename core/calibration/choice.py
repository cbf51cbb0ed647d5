"""Choosing the richest model that a log determines."""

from enum import Enum, auto

import numpy as np

from spheroid.core.calibration.estimates import Estimate, estimate
from spheroid.core.calibration.surfaces import Job
from spheroid.core.calibration.thinning import views
from spheroid.core.errors import InputError
from spheroid.core.records.arrays import Floats
from spheroid.core.records.calibrations import Model

FEWEST = 12
"""Distinct samples. A resting sensor's last bits flicker among fewer, which can lie on a sphere exactly."""
_CLEAN, _ROUGHEST_PART, _ROUGHEST = 0.03, 0.055, 0.13
"""Spreads. The last is allowed only where half of all directions were seen."""
_MOST_STRETCHED = 4.0
"""Longest semi-axis over shortest. Strong soft iron reaches about 2."""
_LEAST_BREADTH: dict[Model, float] = {"full": 0.1, "diagonal": 0.13, "planar": 0.1, "offset": 0.13}
"""In the order of preference. These are about a cap of 65 degrees about its middle, and one of 40."""
_LOOSEST = 0.04
_MOST_LEAK = 0.16
_LEAST_RING = 0.35
"""Of all headings. Any few poses lie near some plane, and on some ellipse in it."""


class Flaw(Enum):
    NO_SURFACE = auto()
    FEW_SAMPLES = auto()
    FEW_DIRECTIONS = auto()


def attempts(samples: Floats, job: Job) -> list[Estimate]:
    """Every estimate that was needed. Of those without a flaw, the last is the best."""
    models: list[Model] = list(_LEAST_BREADTH) if samples.shape[1] == 3 else ["planar"]
    tried = []
    for view in views(samples):
        for model in models:
            try:
                found = estimate(model, samples, view, job)
            except InputError:  # Too few of this view's samples differ, or they lie on a line.
                continue
            tried += [found] if found else []
            if found and not flaw(found):
                models = models[: models.index(model)]
                break
        if not models:
            break
    return tried


def flaw(found: Estimate) -> Flaw | None:
    """Why the estimate cannot be trusted, if it cannot. A low spread alone shows nothing."""
    if not _is_surface(found):
        return Flaw.NO_SURFACE
    if found.distinct < max(FEWEST, 2 * found.parameters):
        return Flaw.FEW_SAMPLES
    determined = (
        found.breadth >= max(_LEAST_BREADTH[found.model], 2.5 * found.spread)
        and found.looseness <= _LOOSEST
        and found.leak.max() <= _MOST_LEAK
        and (found.plane is None or found.cells.share >= _LEAST_RING)
    )
    return None if determined else Flaw.FEW_DIRECTIONS


def _is_surface(found: Estimate) -> bool:
    """Some ellipsoid passes near a part of any path. The more is left out, the better the rest must be."""
    is_clean, is_surrounded = found.spread <= _CLEAN, found.model == "full" and found.cells.share >= 0.65
    least_share = 0.5 if is_surrounded else 0.6 if is_clean else 0.8
    return bool(
        found.spread <= (_ROUGHEST if found.cells.share >= 0.5 else _ROUGHEST_PART)
        and found.share >= least_share
        and np.linalg.cond(found.matrix) <= _MOST_STRETCHED
    )
