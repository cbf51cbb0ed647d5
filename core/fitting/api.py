"""`fit` and `fit_many`."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from spheroid.core.device import HOST, is_out_of_memory, single_threaded
from spheroid.core.errors import InputError
from spheroid.core.fitting.cloud import Cloud, prepare
from spheroid.core.fitting.em import SurfaceEM
from spheroid.core.fitting.labelling import most_probable_labels
from spheroid.core.fitting.options import FitOptions
from spheroid.core.fitting.refine import hold
from spheroid.core.fitting.report import report
from spheroid.core.fitting.search import search
from spheroid.core.fitting.segmentation import find_shapes
from spheroid.core.fitting.shapes import PRIMITIVES
from spheroid.core.fitting.starts import start_at
from spheroid.core.fitting.template import fit_template
from spheroid.core.progress import Progress, portion, silent
from spheroid.core.records.fits import Fit, Segmentation

_WORTH_THREADS = 500_000
_SHORTEST, _LONGEST = 1e-9, 1e4
"""Of the cloud's radius: the lengths that users may set."""


def fit(
    points: ArrayLike | Tensor,
    shape: str = "ellipsoid",
    method: str = "surface",
    *,
    weights: ArrayLike | Tensor | None = None,
    start: Fit | None = None,
    progress: Progress = silent,
    **options: Any,
) -> Fit:
    """Fit one shape to points `(N, 3)` among any number of outliers. See `reliable` before trusting it.

    `options` are the fields of `FitOptions`. `weights` `(N,)` say how much each point counts. `start`, an
    earlier fit to much the same points, spares the surface method its search. Rows that are not finite are
    dropped. Raises ValueError for too few points, and for identical or collinear ones.
    """
    settings = FitOptions(shape=shape, method=method, **options)
    if settings.count != 1:
        raise InputError("fit returns one shape. Use fit_many for more.")
    return _fit(points, weights, settings, [] if start is None else [start], progress)[0]


def fit_many(
    points: ArrayLike | Tensor,
    count: int = 5,
    shape: str = "ellipsoid",
    method: str = "surface",
    *,
    weights: ArrayLike | Tensor | None = None,
    start: Segmentation | None = None,
    progress: Progress = silent,
    **options: Any,
) -> Segmentation:
    """Find up to `count` shapes and label each point; the arguments are otherwise those of `fit`.

    The search stops when only clutter is left, so there may be none. A `count` of 1 is the same as `fit`.
    """
    settings = FitOptions(shape=shape, count=count, method=method, **options)
    return _fit(points, weights, settings, start or [], progress)


@torch.inference_mode()
def _fit(
    points: ArrayLike | Tensor,
    weights: ArrayLike | Tensor | None,
    settings: FitOptions,
    starts: Sequence[Fit],
    progress: Progress,
) -> Segmentation:
    primitives = list(PRIMITIVES.values()) if settings.shape == "auto" else [PRIMITIVES[settings.shape]]
    cloud = prepare(points, weights, min(each.parameters for each in primitives), settings.device)
    low, high = settings.radius_limits
    for name, length in ("noise", settings.noise or 0), ("radius", low):
        if length > _LONGEST * cloud.scale:
            raise InputError(
                f"A {name} of {length:g} dwarfs the cloud, which is about {2 * cloud.scale:.3g} across."
            )
    if min(settings.noise or high, high) < _SHORTEST * cloud.scale:
        raise InputError(
            f"The noise or radius is lost in rounding beside a cloud {2 * cloud.scale:.3g} across."
        )
    noise = None if settings.noise is None else settings.noise / cloud.scale
    share = None if settings.outlier_share is None else 1 - settings.outlier_share
    ems = [SurfaceEM(each, noise, share, (low / cloud.scale, high / cloud.scale)) for each in primitives]
    try:
        fits = _fit_on(cloud, ems, settings, starts, progress)
    except RuntimeError as error:
        if not is_out_of_memory(error):
            raise
        fits = _fit_on(replace(cloud, device=HOST), ems, settings, starts, progress)
    progress(1, "Done")
    return Segmentation(tuple(fits), most_probable_labels(fits, len(cloud) + cloud.dropped), cloud.dropped)


def _fit_on(
    cloud: Cloud, ems: Sequence[SurfaceEM], settings: FitOptions, starts: Sequence[Fit], progress: Progress
) -> list[Fit]:
    rng = np.random.default_rng(settings.seed)
    with single_threaded(len(cloud) < _WORTH_THREADS):
        if settings.method == "template":
            return _fit_templates(ems[0], cloud, settings, rng, progress)
        found = find_shapes(ems, cloud, settings.count, settings.effort, starts, rng, progress)
        return [report(refined, finding, cloud) for refined, finding in found]


def _fit_templates(
    em: SurfaceEM, cloud: Cloud, settings: FitOptions, rng: np.random.Generator, progress: Progress
) -> list[Fit]:
    """As in the paper, each further ellipsoid is fitted to what the earlier ones leave."""
    fits: list[Fit] = []
    left = np.ones(len(cloud), dtype=bool)
    for index in range(settings.count):
        report_step = portion(progress, index / settings.count, (index + 1) / settings.count)
        rest = cloud.subset(left)
        history = fit_template(
            em, rest, settings.template_size, settings.accelerate, rng, portion(report_step, 0, 0.8)
        )
        # The surface model measures the answer, and its own search checks it.
        finding = search([em], rest, "quick", rng, portion(report_step, 0.8, 1))
        if fits and not finding.best.is_surface:
            break
        mixture = start_at(em, finding.survey, history[-1], cloud, torch.float64)
        refined = hold(em, mixture, cloud, finding.survey.background, rng)
        checked = replace(finding, rivals=(finding.best,))
        fits.append(replace(report(refined, checked, cloud), method="template", history=history))
        left &= refined.probability < 0.5
        if left.sum() < 3 * em.primitive.parameters:
            break
    return fits
