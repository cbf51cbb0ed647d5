"""Choosing the richest model that a log determines."""

from contextlib import suppress
from dataclasses import replace
from enum import Enum, auto

import numpy as np

from spheroid.core.calibration.estimates import Estimate, estimate
from spheroid.core.calibration.stillness import still_samples
from spheroid.core.calibration.surfaces import Job
from spheroid.core.calibration.thinning import View, is_flat, views
from spheroid.core.errors import InputError
from spheroid.core.records.arrays import Floats
from spheroid.core.records.calibrations import Model

FEWEST = 12
_FEWEST_LEVELS = 6
"""A resting sensor's last bits flicker among fewer values, and those can lie on a sphere exactly."""
_CLEAN, _ROUGHEST_PART, _ROUGHEST = 0.03, 0.055, 0.13
"""Spreads. The last is allowed only where half of all directions were seen."""
_MOST_STRETCHED = 4.0
"""Longest semi-axis over shortest. Strong soft iron reaches about 2."""
_LEAST_BREADTH: dict[Model, float] = {"full": 0.1, "diagonal": 0.13, "planar": 0.1, "offset": 0.13}
"""In the order of preference. These are about a cap of 65 degrees about its middle, and one of 40."""
_SHAKEN = 0.015
"""A spread above which the log may be an accelerometer's, shaken between its poses."""
_ROUND = 1.25
"""An accelerometer's axes agree better than this. The ellipsoid through six stops on a walk does not."""
_LOOSEST = 0.04
_MOST_LEAK = 0.16
_LEAST_RING = 0.35
"""Of all headings. Any few poses lie near some plane, and on some ellipse in it."""


class Flaw(Enum):
    NO_SURFACE = auto()
    FEW_SAMPLES = auto()
    FEW_DIRECTIONS = auto()


def choose(samples: Floats, job: Job) -> tuple[Estimate | None, list[Estimate]]:
    """The richest estimate without a flaw, if any, and all that were tried."""
    if samples.shape[1] == 2:
        return _richest(["planar"], samples, job)
    best, tried = _richest(list(_LEAST_BREADTH), samples, job)
    if best and best.plane and any(_is_tumble(other) and other.radius < best.radius / 2 for other in tried):
        best = None  # The ring is the path of a strong magnet, beside which the tumble passed for a rest.
    is_doubtful = not best or best.spread > _SHAKEN or (best.share < 0.95 and best.cells.share < 0.5)
    if is_doubtful and (still := still_samples(samples)) is not None:
        posed, _ = _richest(["full", "diagonal"], samples[still], job)
        # Every pose must fit: a choice among the slow moments of a rough log is tidy as well.
        is_sound = posed and np.linalg.cond(posed.matrix) < _ROUND and posed.share > 0.95
        if posed and is_sound and _beats(posed, best, samples[still]):
            return replace(posed, still=still, disturbed=()), tried
    return best, tried


def _beats(posed: Estimate, other: Estimate | None, poses: Floats) -> bool:
    return not other or posed.spread < other.spread / 2 or posed.share_of(poses) > other.share_of(poses) + 0.1


def _richest(models: list[Model], samples: Floats, job: Job) -> tuple[Estimate | None, list[Estimate]]:
    best, tried = None, []

    def improve(view: View) -> None:
        """Try the models that are richer than the best so far."""
        nonlocal best
        flat = is_flat(samples, view)
        for model in models[: models.index(best.model)] if best else models:
            if flat and model in ("full", "diagonal"):
                continue
            # An error means that too few of this view's samples differ, or that they lie on a line.
            with suppress(InputError):
                if found := estimate(model, samples, view, job):
                    tried.append(found)
                    if not flaw(found) and not (best and _is_narrower(found, best, samples)):
                        best = found
                        return

    seen, minority = [], None
    for view in views(samples):
        improve(view)
        seen.append(view)
        if best and best.model == models[0]:
            if best.share_of(samples) > 0.5:
                return best, tried
            # The rest may be a long pause, or the same sphere with no magnet beside the sensor.
            minority, best = minority or best, None
    if minority and not (best and best.share_of(samples) > 0.5):
        return minority, tried
    # A few long poses are thinned until the handling between them outweighs them.
    if not best and seen and seen[0].weights.mean() < 0.5:
        improve(seen[0]._replace(weights=np.ones(len(samples))))
    # A simple model is harder to mislead, and what it rejects may be what misled the richer ones.
    if best and best.model in ("diagonal", "offset") and best.share < 0.95:
        improve(seen[0]._replace(near=best.probability(samples) >= 0.5))
    return best, tried


def _is_narrower(richer: Estimate, simpler: Estimate, samples: Floats) -> bool:
    """Whether it sees far fewer directions and explains no more, as a fit to a magnet's path does."""
    sees_less = simpler.plane is None and richer.cells.share < 0.75 * simpler.cells.share
    return sees_less and richer.share_of(samples) <= simpler.share_of(samples)


def flaw(found: Estimate) -> Flaw | None:
    """Why the estimate cannot be trusted, if it cannot. A low spread alone shows nothing."""
    if not _is_surface(found):
        return Flaw.NO_SURFACE
    if found.distinct < max(FEWEST, 2 * found.parameters) or found.levels < _FEWEST_LEVELS:
        return Flaw.FEW_SAMPLES
    determined = (
        found.breadth >= max(_LEAST_BREADTH[found.model], 2.5 * found.spread)
        and found.looseness <= _LOOSEST
        and found.leak.max() <= _MOST_LEAK
        and (found.plane is None or found.cells.share >= _LEAST_RING)
    )
    return None if determined else Flaw.FEW_DIRECTIONS


def _is_tumble(found: Estimate) -> bool:
    return found.model != "planar" and found.cells.share >= 0.5 and found.spread <= _ROUGHEST


def _is_surface(found: Estimate) -> bool:
    """Some ellipsoid passes near a part of any path. The more is left out, the better the rest must be."""
    is_clean, is_surrounded = found.spread <= _CLEAN, found.model != "planar" and found.cells.share >= 0.55
    least_share = 0.5 if is_surrounded else 0.6 if is_clean else 0.8
    return bool(
        found.spread <= (_ROUGHEST if found.cells.share >= 0.5 else _ROUGHEST_PART)
        and found.share >= least_share
        and np.linalg.cond(found.matrix) <= _MOST_STRETCHED
    )
