"""Finding several shapes in one cloud, one after another, and then refining them together."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
import torch.nn.functional as F

from spheroid.core.fitting.background import Background
from spheroid.core.fitting.cloud import ScaledCloud
from spheroid.core.fitting.em import SurfaceEM
from spheroid.core.fitting.evidence import SIGNIFICANT_EVIDENCE
from spheroid.core.fitting.heaps import WEAK_EVIDENCE, is_dense_clutter
from spheroid.core.fitting.mimicry import with_better_kind
from spheroid.core.fitting.mixture import Mixture
from spheroid.core.fitting.refine import RefinedFit, float32_suffices, full_e_step, refine
from spheroid.core.fitting.search import SearchResult, search, warm_start
from spheroid.core.fitting.shapes import PRIMITIVES
from spheroid.core.progress import Progress, silent, sub_progress
from spheroid.core.records.fits import Fit

_WORKING_SIZE = 100_000
_MIN_POINTS_LEFT = 15
_MAX_UNWANTED, _MAX_CLUSTERS = 12, 2
"""How many unwanted shapes are taken away: before a single shape, and among a scene's leftover points."""


@dataclass(frozen=True, eq=False)
class _Component:
    """One shape of the joint mixture."""

    searched: SearchResult
    mixture: Mixture
    """Its mixing weight is a share of the whole cloud."""
    wanted: bool
    """Whether it is reported. Others, such as a table under a named shape, only take points away."""


def find_shapes(
    ems: Sequence[SurfaceEM],
    cloud: ScaledCloud,
    count: int,
    effort: str,
    starts: Sequence[Fit],
    rng: np.random.Generator,
    progress: Progress,
    scene_sigma: float | None = None,
) -> list[tuple[RefinedFit, SearchResult]]:
    """Return up to `count` shapes that stand out from the clutter, each with the search that found it.

    For one shape, the best candidate is returned even if it does not stand out. For a scene's faint shapes,
    `scene_sigma` is the sigma of its other shapes, or 0. `starts` are earlier fits to warm-start from.
    """

    def step(index: int) -> Progress:
        return sub_progress(progress, 0.6 * index / count, 0.6 * (index + 1) / count)

    def search_next(points: ScaledCloud, index: int) -> SearchResult:
        warm = warm_start(ems, points, starts[index], rng) if index < len(starts) else None
        searched = warm or search(ems, points, effort, rng, step(index), places=count - index)
        return (
            searched if warm or len(ems) > 1 or _is_flattened(searched) else with_better_kind(searched, rng)
        )

    is_scene = scene_sigma is not None
    planes = [em for em in ems if not em.primitive.radii]
    first = searched = search_next(cloud, 0)
    if is_scene or _is_flattened(first):
        working = rest = replace(cloud.thinned(_WORKING_SIZE, rng), scanners=None)
        parts: list[_Component] = []
        found, max_sigma = 0, scene_sigma or 0.0
        while searched.best.is_surface:
            in_clutter = is_scene and max_sigma > 0 and is_dense_clutter(searched, max_sigma)
            wanted = not (in_clutter or _is_flattened(searched) or searched.better_kind)
            if not wanted and len(parts) - found == (_MAX_CLUSTERS if is_scene else _MAX_UNWANTED):
                break
            if in_clutter:
                if searched.best.evidence < WEAK_EVIDENCE:
                    break  # A real object would have had more evidence, so none is left.
            elif searched.better_kind:
                searched = SearchResult(searched.better_kind, (), searched.sample)
            elif not wanted:
                searched = search(planes or [SurfaceEM(PRIMITIVES["plane"])], rest, effort, rng, step(found))
                wanted = bool(planes)
            mixture, rest = _extract_shape(searched, rest, len(working), rng)
            parts.append(_Component(searched, mixture, wanted))
            found += wanted
            max_sigma = max_sigma if in_clutter else max(max_sigma, float(mixture.sigma))
            if found == count or len(rest) < _MIN_POINTS_LEFT:
                break
            searched = search_next(rest, found)
        if found and len(parts) > 1:
            whole = first.sample.background
            rough = _refine_together(parts, working, whole, rng, sub_progress(progress, 0.6, 0.75))
            use_float32 = all(float32_suffices(result.history[-1], cloud) for result in rough)
            everything = cloud.with_float32(use_float32)
            wanted_parts = [part for part in parts if part.wanted]
            results = _refine_together(
                parts, everything, whole, rng, sub_progress(progress, 0.75, 1), final=True
            )
            kept = [
                (result, _without_neighbours(part.searched) if is_scene else part.searched)
                for result, part in zip(results, wanted_parts, strict=True)
                if _is_needed(result)
            ]
            if kept:
                return kept
        elif found:
            first = parts[0].searched
    best = first.best
    if is_scene and (not best.is_surface or _is_flattened(first) or first.better_kind):
        return []
    return [
        (
            refine(
                best.em, best.mixture, cloud, first.sample.background, rng, sub_progress(progress, 0.6, 1)
            ),
            first,
        )
    ]


def _is_flattened(searched: SearchResult) -> bool:
    """Return whether the best candidate is a curved shape fitted to a plane, such as a wall or a table."""
    return searched.best.em.primitive.radii > 0 and searched.best.is_flat


def _is_needed(result: RefinedFit) -> bool:
    """Return whether the joint likelihood would fall significantly without this shape."""
    probabilities = torch.from_numpy(result.responsibilities).clamp_max(1 - 1e-6)
    gain = -float(probabilities.neg().log1p_().add_(probabilities).sum())
    return gain > SIGNIFICANT_EVIDENCE + 4 * result.em.primitive.parameters


def _without_neighbours(searched: SearchResult) -> SearchResult:
    """Return `searched` without the rivals that lie on other points, which are only other objects."""
    best = searched.best
    rivals = (
        one for one in searched.rivals if one.responsibilities @ best.responsibilities > 0.25 * best.inliers
    )
    return replace(searched, rivals=tuple(rivals))


def _extract_shape(
    searched: SearchResult, rest: ScaledCloud, total: int, rng: np.random.Generator
) -> tuple[Mixture, ScaledCloud]:
    """Refine the best candidate on `rest`, and return its mixture and the points that it leaves.

    The mixing weight returned is a share of `total` points.
    """
    em, background = searched.best.em, searched.sample.background
    mixture = refine(em, searched.best.mixture, rest, background, rng, silent).mixture
    # Remove points with sigma doubled. Real noise has long tails, which would be found as a second layer.
    wider = full_e_step(em, mixture._replace(sigma=2 * mixture.sigma), rest, background)
    rescaled = mixture._replace(mixing_weight=mixture.mixing_weight * len(rest) / total)
    return rescaled, rest.subset(wider.responsibilities < 0.5)


def _refine_together(
    parts: list[_Component],
    cloud: ScaledCloud,
    whole: Background,
    rng: np.random.Generator,
    progress: Progress,
    *,
    final: bool = False,
) -> list[RefinedFit]:
    """Refine each of `parts` in place, with all the others as one more component of its background.

    The `final` round refines and returns only those that are wanted.
    """
    backgrounds = [part.searched.sample.background.with_uniform_of(whole) for part in parts]
    shape_densities = []
    for index, (part, background) in enumerate(zip(parts, backgrounds, strict=True)):
        report = sub_progress(progress, 0.2 * index / len(parts), 0.2 * (index + 1) / len(parts))
        shape_densities.append(
            full_e_step(part.searched.best.em, part.mixture, cloud, background, report).shape_density
        )
    everything = sum(shape_densities, np.zeros(len(cloud)))
    results = []
    for index, (part, background) in enumerate(zip(parts, backgrounds, strict=True)):
        if final and not part.wanted:
            continue
        everything -= shape_densities[index]
        old, taken = part.mixture, sum(float(each.mixture.mixing_weight) for each in parts)
        others = max(taken - float(old.mixing_weight), 1e-6)
        background_weights = F.pad(
            old.background_weights * (max(1 - taken, 1e-3) / old.background_weights.sum()),
            (0, 1),
            value=others,
        )
        result = refine(
            part.searched.best.em,
            old._replace(background_weights=background_weights),
            replace(cloud, other_density=everything.clip(0) / others),
            background,
            rng,
            sub_progress(progress, 0.2 + 0.8 * index / len(parts), 0.2 + 0.8 * (index + 1) / len(parts)),
        )
        everything += result.shape_density
        parts[index] = replace(
            part,
            mixture=result.mixture._replace(background_weights=result.mixture.background_weights[:, :-1]),
        )
        results.append(result)
    return results
