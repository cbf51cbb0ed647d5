"""Several shapes in one cloud: found one after another, then refined together."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch

from spheroid.core.fitting.cloud import Cloud
from spheroid.core.fitting.em import SurfaceEM
from spheroid.core.fitting.mixture import Mixture
from spheroid.core.fitting.refine import Refined, evaluate, refine
from spheroid.core.fitting.search import Finding, resume, search
from spheroid.core.fitting.shapes import PRIMITIVES
from spheroid.core.progress import Progress, portion, silent
from spheroid.core.records.fits import Fit

_WORKING_SIZE = 100_000
_FEWEST_LEFT = 15
_MOST_BACKDROPS = 4


@dataclass(frozen=True, eq=False)
class _Part:
    finding: Finding
    mixture: Mixture
    share: float
    """Of the whole cloud."""
    wanted: bool


def find_shapes(
    ems: Sequence[SurfaceEM],
    cloud: Cloud,
    count: int,
    effort: str,
    starts: Sequence[Fit],
    rng: np.random.Generator,
    progress: Progress,
) -> list[tuple[Refined, Finding]]:
    """Up to `count` shapes that stand out from the clutter; a `count` of 1 gets the best there is."""

    def look(points: Cloud, index: int, report: Progress) -> Finding:
        warm = resume(ems, points, starts[index], rng) if index < len(starts) else None
        return warm or search(ems, points, effort, rng, report)

    first = look(cloud, 0, portion(progress, 0, 0.5 / count))
    if count > 1 or _is_backdrop(first):
        working = rest = cloud.thinned(_WORKING_SIZE, rng)
        parts: list[_Part] = []
        finding, found = first, 0
        while finding.best.is_surface:
            report = portion(progress, 0.6 * found / count, 0.6 * (found + 1) / count)
            wanted = not _is_backdrop(finding) or len(parts) - found >= _MOST_BACKDROPS
            if not wanted:
                finding = search([SurfaceEM(PRIMITIVES["plane"])], rest, effort, rng, report)
            part, rest = _take(finding, wanted, rest, len(working), rng)
            parts.append(part)
            found += wanted
            if found == count or len(rest) < _FEWEST_LEFT:
                break
            finding = look(rest, found, report)
        if found and len(parts) > 1:
            parts, _ = _refine_together(parts, working, rng, portion(progress, 0.6, 0.75))
            parts, results = _refine_together(parts, cloud, rng, portion(progress, 0.75, 1))
            return [
                (result, part.finding) for result, part in zip(results, parts, strict=True) if part.wanted
            ]
    if count > 1 and not first.best.is_surface:
        return []
    return [
        (
            refine(
                first.best.em,
                first.best.mixture,
                cloud,
                first.survey.background,
                rng,
                portion(progress, 0.6, 1),
            ),
            first,
        )
    ]


def _is_backdrop(finding: Finding) -> bool:
    """A curved shape that has flattened itself against a wall or a table, and may hide the real object."""
    return finding.best.em.primitive.radii > 0 and finding.best.is_flat


def _take(
    finding: Finding, wanted: bool, rest: Cloud, total: int, rng: np.random.Generator
) -> tuple[_Part, Cloud]:
    em, background = finding.best.em, finding.survey.background
    mixture = refine(em, finding.best.mixture, rest, background, rng, silent).mixture
    # Real noise has longer tails than a Gaussian. Left behind, they would be found as a second skin.
    wider = evaluate(em, mixture._replace(sigma=2 * mixture.sigma), rest, background)
    return _Part(finding, mixture, float(mixture.share) * len(rest) / total, wanted), rest.subset(
        wider.probability < 0.5
    )


def _refine_together(
    parts: Sequence[_Part], cloud: Cloud, rng: np.random.Generator, progress: Progress
) -> tuple[list[_Part], list[Refined]]:
    """Refine each shape in turn, with all the others as one more part of its background."""
    shells = []
    for part in parts:
        own = part.mixture._replace(share=torch.full_like(part.mixture.share, part.share))
        shells.append(evaluate(part.finding.best.em, own, cloud, part.finding.survey.background).shell)
    everything = sum(shells, np.zeros(len(cloud)))
    updated, results = list(parts), []
    for index, part in enumerate(parts):
        everything -= shells[index]
        others = max(sum(each.share for each in updated) - part.share, 1e-6)
        old, free = part.mixture, max(1 - part.share - others, 1e-3)
        clutter = torch.cat([old.clutter * (free / old.clutter.sum()), torch.full_like(old.share, others)], 1)
        result = refine(
            part.finding.best.em,
            old._replace(share=torch.full_like(old.share, part.share), clutter=clutter),
            replace(cloud, others=everything.clip(0) / others),
            part.finding.survey.background,
            rng,
            portion(progress, index / len(parts), (index + 1) / len(parts)),
        )
        everything += result.shell
        new = result.mixture
        updated[index] = replace(
            part, mixture=new._replace(clutter=new.clutter[:, :-1]), share=float(new.share)
        )
        results.append(result)
    return updated, results
