"""Noticing when a named shape only mimics an object of another kind, as a sphere does a band of a pipe."""

from dataclasses import replace

import numpy as np

from spheroid.core.fitting.em import SurfaceEM
from spheroid.core.fitting.evidence import Candidate
from spheroid.core.fitting.mixture import Mixture
from spheroid.core.fitting.race import race
from spheroid.core.fitting.search import Finding
from spheroid.core.fitting.selection import leaders_of, simplest
from spheroid.core.fitting.shapes import PRIMITIVES
from spheroid.core.fitting.starts import starts_around, starts_on
from spheroid.core.fitting.survey import Survey


def challenged(finding: Finding, rng: np.random.Generator) -> Finding:
    """With its `better_kind`, if it fits only roughly and some other kind of shape fits far better."""
    best, survey = finding.best, finding.survey
    if (
        not best.is_surface
        or best.mixture.share > 0.7
        or not (best.mixture.misfit or _is_tangent(best, survey))
    ):
        return finding
    found = []
    for em in (SurfaceEM(each) for each in PRIMITIVES.values() if each is not best.em.primitive):
        starts = [
            starts_on(em, survey, best.mixture, 4, rng),
            starts_around(em, survey, best.mixture, 4, rng),
        ]
        found += race(em, survey, Mixture.join(starts), heat_steps=5, heat_points=600)
    better = [
        other
        for other in found
        if other.evidence > 1.5 * best.evidence
        and other.probability.minimum(best.probability).sum() > 0.85 * best.inliers
        and other.mixture.sigma < 1.1 * best.mixture.sigma
    ]
    return replace(finding, better_kind=simplest(leaders_of(better), survey)) if better else finding


def _is_tangent(best: Candidate, survey: Survey) -> bool:
    """Whether the points just off the shell keep to one side, as those of a surface that it touches do."""
    deviation = best.em.measure(best.mixture, survey.sample.points, 0).distance[0] / best.mixture.sigma[0]
    sides = deviation[(deviation.abs() > 3) & (deviation.abs() < 10)].sign()
    return abs(float(sides.sum())) > max(3.5 * len(sides) ** 0.5, best.inliers / 10)
