"""Finding the best shape on a sample: races between many starts, and more of them while the answer is unclear."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch

from spheroid.core.fitting.cloud import Cloud
from spheroid.core.fitting.em import SurfaceEM
from spheroid.core.fitting.mixture import Mixture
from spheroid.core.fitting.poses import scaled
from spheroid.core.fitting.race import SIGNIFICANT, Candidate, race
from spheroid.core.fitting.starts import Survey, random_starts, restarts, start_at
from spheroid.core.progress import Progress
from spheroid.core.records.fits import Fit

SURVEY_SIZE = 1200


class Round(NamedTuple):
    starts: int
    heat_points: int
    """How many points the early steps see."""
    survey_size: int = SURVEY_SIZE


_ROUNDS = {
    "quick": (Round(10, 400),),
    "auto": (
        Round(10, 400),
        Round(32, 1200),
        Round(96, 1200, 3000),
        Round(96, 1200, 3000),
        Round(96, 3000, 3000),
    ),
    "thorough": (Round(128, 1200, 3000),) * 4 + (Round(128, 3000, 3000),) * 4,
}
_SIMPLER_BY = 0.1
"""Nats an inlier, or a tenth of sigma, that a more complex shape must gain. No real object is exact."""


@dataclass(frozen=True, eq=False)
class Finding:
    best: Candidate
    rivals: tuple[Candidate, ...]
    """Other answers of the same kind that the search reached."""
    survey: Survey
    clear: bool


def search(
    ems: Sequence[SurfaceEM], cloud: Cloud, effort: str, rng: np.random.Generator, progress: Progress
) -> Finding:
    """The best answer among the kinds of shape in `ems`, which come simplest first."""
    rounds = _ROUNDS[effort]
    survey, surveyed = Survey.of(cloud, rounds[0].survey_size, rng), rounds[0].survey_size
    found: list[Candidate] = []
    for index, (starts, heat_points, survey_size) in enumerate(rounds):
        leaders = _leaders(found)
        if surveyed < min(survey_size, len(cloud)):
            survey, surveyed = Survey.of(cloud, survey_size, rng), survey_size
            found = []
        for em in ems:
            progress(index / len(rounds), f"Searching for the {em.primitive.name}")
            own = [leader for leader in leaders if leader is leaders[0] or leader.em is em]
            again = [restarts(em, survey, leader.mixture, leader.em is em, rng) for leader in own]
            found += race(
                em, survey, Mixture.join([*again, random_starts(em, survey, starts, rng)]), heat_points
            )
        if len(ems) > 1:
            # Whichever kind found the points, each other kind gets its chance on them.
            leader = _leaders(found)[0]
            for em in ems:
                if em is not leader.em:
                    found += race(em, survey, restarts(em, survey, leader.mixture, False, rng), heat_points)
        best = _simplest(_leaders(found), ems)
        clear = _is_clear(best, found, index)
        if clear and effort == "auto":
            break
    rivals = tuple(other for other in found if other.em is best.em and not other.agrees_with(best))
    return Finding(best, rivals, survey, clear)


def resume(ems: Sequence[SurfaceEM], cloud: Cloud, start: Fit, rng: np.random.Generator) -> Finding | None:
    """Go on from an earlier fit; None if it is of another kind, was in doubt, or no longer fits."""
    em = next((em for em in ems if em.primitive.name == start.shape.name), None)
    if em is None or not start.reliable:
        return None
    survey = Survey.of(cloud, SURVEY_SIZE // 2, rng)
    pose = scaled(em.primitive, start.shape, cloud, torch.float32)
    (best,) = race(
        em, survey, start_at(survey, pose, start.shape, start.sigma, start.inlier_fraction, cloud), 0
    )
    return Finding(best, (), survey, clear=True) if best.is_surface else None


def _leaders(found: Sequence[Candidate]) -> list[Candidate]:
    """The best candidate of each kind, best first."""
    leaders: dict[str, Candidate] = {}
    for candidate in sorted(found, key=lambda candidate: -candidate.evidence):
        leaders.setdefault(candidate.em.primitive.name, candidate)
    return list(leaders.values())


def _simplest(leaders: Sequence[Candidate], ems: Sequence[SurfaceEM]) -> Candidate:
    best = leaders[0]
    least = best.evidence - min(_SIMPLER_BY * best.inliers, best.evidence / 4)
    good = [
        c for c in leaders if c is best or c.evidence >= least or (best.is_flat and not c.em.primitive.radii)
    ]
    return min(good, key=lambda candidate: ems.index(candidate.em))


def _is_clear(best: Candidate, found: Sequence[Candidate], earlier_rounds: int) -> bool:
    """Several starts agree on a strong shape, and either nothing better can be left or none turned up."""
    votes = sum(other.agrees_with(best) for other in found)
    if best.evidence < 2 * SIGNIFICANT or votes < 2:
        return False
    unexplained = float(best.mixture.clutter[0, 1:].sum())
    return (unexplained < float(best.mixture.share) / 3 and (earlier_rounds or not best.mixture.misfit)) or (
        earlier_rounds >= 1 and votes >= 4
    )
