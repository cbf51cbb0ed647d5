"""The worker's tasks for the playground: making its points, fitting them, and measuring the errors."""

import math
from dataclasses import replace
from functools import lru_cache
from typing import TYPE_CHECKING

import numpy as np

from spheroid.core import fitting
from spheroid.core.progress import Progress, sub_progress
from spheroid.core.records.arrays import Floats
from spheroid.core.records.clouds import Cloud
from spheroid.core.records.shapes import Shape, frame_about
from spheroid.gui.cloud.document.result import FitResult
from spheroid.gui.cloud.document.sample import PointSample
from spheroid.gui.cloud.playground.document import (
    MAX_POINTS,
    Comparison,
    Estimate,
    GeneratorOptions,
    PlaygroundDocument,
    PlaygroundState,
)
from spheroid.gui.jobs.store import Store
from spheroid.gui.model.document import Source

if TYPE_CHECKING:
    from spheroid.core.fitting.synthetic_scans import SyntheticScan

_RINGS = 6
_TRIAL_RAYS, _MIN_RAYS = 600, 60
_POOL_SIZE = 10 * MAX_POINTS
"""Enough surface points for the largest count at the least coverage."""


def open_playground(source: Source, store: Store, progress: Progress) -> PlaygroundDocument:
    return PlaygroundDocument(
        source, start_comparison(GeneratorOptions(), store, progress), PlaygroundState()
    )


def start_comparison(options: GeneratorOptions, store: Store, progress: Progress) -> Comparison:
    """Generate the points, and run the two methods that are quick enough to follow a slider."""
    truth, points = generate(options)
    comparison = Comparison(options, truth, PointSample.of(Cloud(points)), {})
    robust = run_em(comparison, "surface", store, sub_progress(progress, 0, 0.6))
    plain = fitting.fit_least_squares(comparison.sample.points, options.shape, sub_progress(progress, 0.6, 1))
    return replace(
        comparison, estimates={"surface": robust, "least_squares": Estimate(plain, errors(plain, truth))}
    )


def finish_comparison(comparison: Comparison, store: Store, progress: Progress) -> Comparison:
    """Return `comparison` with the template method's estimate, if that applies."""
    if comparison.is_complete:
        return comparison
    return comparison.with_template(run_em(comparison, "template", store, progress))


def run_em(comparison: Comparison, method: str, store: Store, progress: Progress) -> Estimate:
    """Run an EM method on the comparison's points. It is told only the kind of shape."""
    points = comparison.sample.points
    kind = "ellipsoid" if method == "template" else comparison.options.shape
    whole = fitting.fit_many(points, 1, kind, method, progress=progress, device=store.device)
    shape = whole[0].shape
    return Estimate(shape, errors(shape, comparison.truth), FitResult.of(whole, np.arange(len(points))))


def generate(options: GeneratorOptions) -> tuple[Shape, Floats]:
    """Return a shape of radius 1 and its points `(N, 3)`.

    Under round noise, a slider adds, removes or shifts the same points.
    """
    if options.noise_model != "round":
        return _scan(options)
    truth, surface, ranks, noise, clutter = _point_pool(
        options.shape, options.axis_ratio, options.clumped, options.seed
    )
    outliers = round(options.count * options.outlier_share)
    rows = np.flatnonzero(ranks < options.coverage * _POOL_SIZE)[: options.count - outliers]
    return truth, np.concatenate([surface[rows] + options.noise * noise[rows], clutter[:outliers]])


def errors(found: Shape, truth: Shape) -> dict[str, float]:
    """Return the RMS distance from the true surface to the found one, and the parameters' errors, by name."""
    away = found.distances_and_normals(truth.lattice(400))[0]
    return {"Surface": float(np.sqrt(np.mean(away**2))), **truth.errors_of(found)}


def _scan(options: GeneratorOptions) -> tuple[Shape, Floats]:
    """Return a shape of radius 1, and about `options.count` points of a scan of it."""
    from spheroid.core.fitting.synthetic_scans import make_scan

    def scan(rays: float) -> "SyntheticScan":
        rings = _RINGS if options.noise_model == "rings" else round(rays**0.5)
        return make_scan(
            options.shape,
            rings=rings,
            columns=math.ceil(rays / rings),
            noise=options.noise,
            outlier_share=options.outlier_share,
            clumped=options.clumped,
            axis_ratio=options.axis_ratio,
            seed=options.seed,
        )

    # A first scan tells how many rays give a point.
    made = scan(max(_TRIAL_RAYS * options.count / max(len(scan(_TRIAL_RAYS).points), 1), _MIN_RAYS))
    return made.truth, made.points


@lru_cache(maxsize=1)
def _point_pool(
    shape: str, ratio: int, clumped: bool, seed: int
) -> tuple[Shape, Floats, Floats, Floats, Floats]:
    """Return the true shape, surface points, their ranks in a growing scan, unit noise, and clutter."""
    from spheroid.core.fitting.synthetic import make_cloud, sample_surface

    scene = make_cloud(
        shape, count=MAX_POINTS, outlier_share=1, axis_ratio=ratio, clumped=clumped, offset=0, seed=seed
    )
    truth, random = scene.truth, np.random.default_rng([seed, 1])
    surface = sample_surface(truth, _POOL_SIZE, random)
    if hasattr(truth, "axis"):  # A scanner sees one side, from end to end.
        across = (surface - surface.mean(axis=0)) @ frame_about(truth.axis)[:2].T
        reached = np.abs(np.arctan2(*across.T))
    elif hasattr(truth, "axes"):  # From one end, where the gap shows from the broad side.
        reached = surface @ ((0.8, 0.6) @ truth.axes[:2])
    else:
        reached = -surface[:, 2]
    return truth, surface, reached.argsort().argsort(), random.normal(size=surface.shape), scene.points
