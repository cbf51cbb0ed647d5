"""Finding the best shape on a sample: one race after another, for as long as the answer is unclear."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch

from spheroid.core.device import single_threaded
from spheroid.core.fitting.cloud import Cloud
from spheroid.core.fitting.em import SurfaceEM
from spheroid.core.fitting.evidence import SIGNIFICANT, Candidate
from spheroid.core.fitting.layers import peeled
from spheroid.core.fitting.mixture import Mixture
from spheroid.core.fitting.race import final, imitations, least_squares, race
from spheroid.core.fitting.selection import leaders_of, simplest
from spheroid.core.fitting.starts import (
    random_starts,
    reheated,
    start_at,
    starts_around,
    starts_on,
    starts_on_clumps,
)
from spheroid.core.fitting.survey import Survey
from spheroid.core.progress import Progress
from spheroid.core.records.fits import Fit


class _Round(NamedTuple):
    starts: int
    heat_steps: int
    heat_points: int
    survey_size: int


_GLANCE, _LOOK = _Round(10, 5, 400, 1000), _Round(32, 6, 1200, 1200)
_ROUNDS = {
    "quick": (_GLANCE,),
    "auto": (_GLANCE, _LOOK, *[_Round(96, 6, 1200, 3000)] * 2, _Round(96, 6, 3000, 3000)),
    "thorough": (_LOOK, *[_Round(128, 8, 1200, 3000)] * 4, *[_Round(64, 8, 8000, 8000)] * 3),
}
_CLUMPS_ROUND = 2
"""The first whose survey is large enough to show a small object."""
_HANDFUL = 200
_WARM_SURVEY_SIZE = 500


@dataclass(frozen=True, eq=False)
class Finding:
    best: Candidate
    rivals: tuple[Candidate, ...]
    """Other answers of the same kind that are about as good."""
    survey: Survey
    better_kind: Candidate | None = None
    """A shape of a kind not asked for, of which the best answer is only a tangent band or a rough copy."""


@single_threaded()
def search(
    ems: Sequence[SurfaceEM],
    cloud: Cloud,
    effort: str,
    rng: np.random.Generator,
    progress: Progress,
    places: int = 1,
) -> Finding:
    """The best answer among the kinds of shape in `ems`, or one that is surely among the best `places`."""
    # Several kinds share the work, since what one finds is shown to the others.
    shared = len(ems) > 1 and effort == "auto"
    rounds = (_GLANCE, _LOOK, _LOOK._replace(survey_size=3000)) if shared else _ROUNDS[effort]
    found: list[Candidate] = []
    surveyed = 0
    for index, (count, heat_steps, heat_points, survey_size) in enumerate(rounds):
        leaders = leaders_of(found)
        if surveyed < min(survey_size, len(cloud)):
            # Evidence from another sample does not compare; the leaders run again on this one.
            survey, surveyed, found = Survey.of(cloud, survey_size, rng), survey_size, []
        for em in ems:
            progress(index / len(rounds), f"Searching for the {em.primitive.name}")
            starts = [random_starts(em, survey, count, rng)]
            starts += [reheated(em, survey, leader.mixture) for leader in leaders if leader.em is em]
            starts += [starts_around(em, survey, leader.mixture, 12, rng) for leader in leaders[:1]]
            if index == _CLUMPS_ROUND:
                starts.append(starts_on_clumps(em, survey, rng))
            # At first, a simple shape gets no more steps than it has parameters.
            steps = heat_steps if index else min(heat_steps, em.primitive.parameters)
            found += race(em, survey, Mixture.join(starts), steps, heat_points)
            if index == 0 and len(survey) < _HANDFUL:
                found += least_squares(em, survey, random_starts(em, survey, 4, rng))
        # Whichever kind found the points, each other kind gets its chance on them.
        leader, *others = leaders_of(found)
        for other in others:
            if not other.agrees_with(leader):
                again = starts_on(other.em, survey, leader.mixture, 4, rng)
                found += race(other.em, survey, again, heat_steps, heat_points)
        best = simplest(leaders_of(found), survey)
        if effort == "auto" and _is_clear(best, found, places, first_round=index == 0):
            break
    # A simpler kind may have lost only for having settled on a part, as a cylinder can to a cone of no taper.
    for other in leaders_of(found):
        is_simpler = (
            other.em.primitive.radii > 0 and other.em.primitive.parameters < best.em.primitive.parameters
        )
        if is_simpler and best.is_surface and not other.agrees_with(best):
            found += imitations(other, survey, best, starts_on(other.em, survey, best.mixture, 4, rng))
    best = peeled(simplest(leaders_of(found), survey), survey)
    close = (other for other in found if other.em is best.em and abs(other.evidence - best.evidence) < 3)
    return Finding(best, tuple(other for other in close if not other.agrees_with(best)), survey)


def resume(ems: Sequence[SurfaceEM], cloud: Cloud, start: Fit, rng: np.random.Generator) -> Finding | None:
    """Go on from an earlier fit; None if it is of another kind, was in doubt, or no longer fits."""
    em = next((em for em in ems if em.primitive.name == start.shape.name), None)
    if em is None or not start.reliable:
        return None
    survey = Survey.of(cloud, _WARM_SURVEY_SIZE, rng)
    (best,) = final(em, survey, start_at(em, survey, start, cloud, torch.float32))
    # Where it keeps only some of its points, the object has moved and a patch of it is all that matches.
    kept = float(best.mixture.share) > 0.75 * start.inlier_fraction or em.noise or em.share
    return Finding(best, (), survey) if best.is_surface and kept else None


def _is_clear(best: Candidate, found: Sequence[Candidate], places: int, *, first_round: bool) -> bool:
    """Several starts agree on a strong shape, and either nothing better can be left or none turned up."""
    unexplained = float(best.mixture.clutter[0, 1:].sum() / best.mixture.share)
    is_exact = not best.mixture.misfit
    if is_exact and unexplained < 0.02 and best.evidence > 15 * SIGNIFICANT:
        return True  # Nothing but noise about it and even clutter beside it: that needs no second opinion.
    votes = sum(other.agrees_with(best) for other in found)
    if best.evidence < 2 * SIGNIFICANT or votes < 2:
        return False
    if is_exact and unexplained < places - 1 and best.evidence > 15 * SIGNIFICANT:
        return True  # There is room for it even after all that could be larger.
    return (unexplained < 0.33 and is_exact) if first_round else (unexplained < 0.33 or votes >= 4)
