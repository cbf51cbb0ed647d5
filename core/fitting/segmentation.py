"""Several shapes in one cloud: found one after another, then refined together."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
import torch.nn.functional as F

from spheroid.core.fitting import heaps
from spheroid.core.fitting.background import Background
from spheroid.core.fitting.cloud import Cloud
from spheroid.core.fitting.em import SurfaceEM
from spheroid.core.fitting.evidence import SIGNIFICANT
from spheroid.core.fitting.mimicry import challenged
from spheroid.core.fitting.mixture import Mixture
from spheroid.core.fitting.refine import Refined, bears_rounding, evaluate, refine
from spheroid.core.fitting.search import Finding, resume, search
from spheroid.core.fitting.shapes import PRIMITIVES
from spheroid.core.progress import Progress, portion, silent
from spheroid.core.records.fits import Fit

_WORKING_SIZE = 100_000
_FEWEST_LEFT = 15
_MOST_BACKDROPS = 12


@dataclass(frozen=True, eq=False)
class _Part:
    finding: Finding
    mixture: Mixture
    """Its share is of the whole cloud."""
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

    def step(index: int) -> Progress:
        return portion(progress, 0.6 * index / count, 0.6 * (index + 1) / count)

    def look(points: Cloud, index: int) -> Finding:
        warm = resume(ems, points, starts[index], rng) if index < len(starts) else None
        finding = warm or search(ems, points, effort, rng, step(index), places=count - index)
        return finding if warm or len(ems) > 1 or _is_backdrop(finding) else challenged(finding, rng)

    planes = [em for em in ems if not em.primitive.radii]
    first = finding = look(cloud, 0)
    if count > 1 or _is_backdrop(first):
        working = rest = cloud.thinned(_WORKING_SIZE, rng)
        parts: list[_Part] = []
        found, noisiest = 0, 0.0
        while finding.best.is_surface:
            is_heap = count > 1 and bool(parts) and heaps.is_heap(finding, noisiest)
            wanted = not (is_heap or _is_backdrop(finding) or finding.better_kind)
            if not wanted and len(parts) - found == _MOST_BACKDROPS:
                break
            if is_heap:
                if finding.best.evidence < heaps.FAINT:
                    break  # Any real object would have outdone it.
            elif finding.better_kind:
                finding = Finding(finding.better_kind, (), finding.survey)
            elif not wanted:
                finding = search(planes or [SurfaceEM(PRIMITIVES["plane"])], rest, effort, rng, step(found))
                wanted = bool(planes)
            mixture, rest = _take(finding, rest, len(working), rng)
            parts.append(_Part(finding, mixture, wanted))
            found += wanted
            noisiest = noisiest if is_heap else max(noisiest, float(mixture.sigma))
            if found == count or len(rest) < _FEWEST_LEFT:
                break
            finding = look(rest, found)
        if found and len(parts) > 1:
            whole = first.survey.background
            rough = _refine_together(parts, working, whole, rng, portion(progress, 0.6, 0.75))
            single = all(bears_rounding(result.history[-1], cloud) for result in rough)
            everything = cloud.rounded(single)
            wanted_parts = [part for part in parts if part.wanted]
            results = _refine_together(parts, everything, whole, rng, portion(progress, 0.75, 1), final=True)
            kept = [
                (result, _without_neighbours(part.finding) if count > 1 else part.finding)
                for result, part in zip(results, wanted_parts, strict=True)
                if _is_needed(result)
            ]
            if kept:
                return kept
        elif found:
            first = parts[0].finding
    best = first.best
    if count > 1 and (not best.is_surface or _is_backdrop(first) or first.better_kind):
        return []
    return [
        (refine(best.em, best.mixture, cloud, first.survey.background, rng, portion(progress, 0.6, 1)), first)
    ]


def _is_backdrop(finding: Finding) -> bool:
    """A curved shape that has flattened itself against a wall or a table, and may hide the real object."""
    return finding.best.em.primitive.radii > 0 and finding.best.is_flat


def _is_needed(result: Refined) -> bool:
    """Whether the others would not do as well without it. They may have taken back all its points."""
    chance = torch.from_numpy(result.probability).clamp_max(1 - 1e-6)
    gain = -float(chance.neg().log1p_().add_(chance).sum())
    return gain > SIGNIFICANT + 4 * result.em.primitive.parameters


def _without_neighbours(finding: Finding) -> Finding:
    """Among several shapes, a rival on other points is only another of them."""
    best = finding.best
    rivals = (one for one in finding.rivals if one.probability @ best.probability > 0.25 * best.inliers)
    return replace(finding, rivals=tuple(rivals))


def _take(finding: Finding, rest: Cloud, total: int, rng: np.random.Generator) -> tuple[Mixture, Cloud]:
    """The refined shape with its share of `total` points, and the points that it leaves."""
    em, background = finding.best.em, finding.survey.background
    mixture = refine(em, finding.best.mixture, rest, background, rng, silent).mixture
    # Real noise has longer tails than a Gaussian. Left behind, they would be found as a second skin.
    wider = evaluate(em, mixture._replace(sigma=2 * mixture.sigma), rest, background)
    return mixture._replace(share=mixture.share * len(rest) / total), rest.subset(wider.probability < 0.5)


def _refine_together(
    parts: list[_Part],
    cloud: Cloud,
    whole: Background,
    rng: np.random.Generator,
    progress: Progress,
    *,
    final: bool = False,
) -> list[Refined]:
    """Refine each of `parts` in place, with all the others as one more part of its background.

    The `final` round refines only those that are wanted.
    """
    backgrounds = [part.finding.survey.background.within(whole) for part in parts]
    shells = []
    for index, (part, background) in enumerate(zip(parts, backgrounds, strict=True)):
        report = portion(progress, 0.2 * index / len(parts), 0.2 * (index + 1) / len(parts))
        shells.append(evaluate(part.finding.best.em, part.mixture, cloud, background, report).shell)
    everything = sum(shells, np.zeros(len(cloud)))
    results = []
    for index, (part, background) in enumerate(zip(parts, backgrounds, strict=True)):
        if final and not part.wanted:
            continue
        everything -= shells[index]
        old, taken = part.mixture, sum(float(each.mixture.share) for each in parts)
        others = max(taken - float(old.share), 1e-6)
        clutter = F.pad(old.clutter * (max(1 - taken, 1e-3) / old.clutter.sum()), (0, 1), value=others)
        result = refine(
            part.finding.best.em,
            old._replace(clutter=clutter),
            replace(cloud, others=everything.clip(0) / others),
            background,
            rng,
            portion(progress, 0.2 + 0.8 * index / len(parts), 0.2 + 0.8 * (index + 1) / len(parts)),
        )
        everything += result.shell
        parts[index] = replace(part, mixture=result.mixture._replace(clutter=result.mixture.clutter[:, :-1]))
        results.append(result)
    return results
