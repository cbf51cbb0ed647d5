"""The worker's tasks for the playground: making its points, fitting them, and measuring the errors."""

from dataclasses import replace
from functools import lru_cache

import numpy as np

from spheroid.core import fitting
from spheroid.core.progress import Progress, portion
from spheroid.core.records.arrays import Floats
from spheroid.core.records.clouds import Cloud
from spheroid.core.records.feet import distances_and_feet
from spheroid.core.records.shapes import Cone, Cylinder, Ellipsoid, Plane, Shape, Sphere, frame_about
from spheroid.gui.cloud.document.result import Found
from spheroid.gui.cloud.document.sample import Sample
from spheroid.gui.cloud.playground.document import (
    MOST_POINTS,
    Attempt,
    PlaygroundDocument,
    PlaygroundState,
    Recipe,
    Trial,
)
from spheroid.gui.jobs.store import Store
from spheroid.gui.model.document import Source

_POOL = 10 * MOST_POINTS
"""Enough surface points for the largest count at the least coverage."""


def open_playground(source: Source, store: Store, progress: Progress) -> PlaygroundDocument:
    return PlaygroundDocument(source, start_trial(Recipe(), store, progress), PlaygroundState())


def start_trial(recipe: Recipe, store: Store, progress: Progress) -> Trial:
    """The points, with the two methods that are quick enough to follow a slider."""
    from spheroid.core.fitting.least_squares import fit_least_squares

    truth, points = generate(recipe)
    trial = Trial(recipe, truth, Sample.of(Cloud(points)), {})
    robust = run_em(trial, "surface", store, portion(progress, 0, 0.6))
    plain = fit_least_squares(trial.sample.points, recipe.shape, portion(progress, 0.6, 1))
    return replace(trial, attempts={"surface": robust, "least_squares": Attempt(plain, errors(plain, truth))})


def finish_trial(trial: Trial, store: Store, progress: Progress) -> Trial:
    if trial.is_complete:
        return trial
    return trial.with_template(run_em(trial, "template", store, progress))


def run_em(trial: Trial, method: str, store: Store, progress: Progress) -> Attempt:
    """The method is told the kind of shape, and nothing else."""
    points, kind = trial.sample.points, "ellipsoid" if method == "template" else trial.recipe.shape
    whole = fitting.fit_many(points, 1, kind, method, progress=progress, device=store.device)
    shape = whole[0].shape
    return Attempt(shape, errors(shape, trial.truth), Found.of(whole, np.arange(len(points))))


def generate(recipe: Recipe) -> tuple[Shape, Floats]:
    """A shape of radius 1, and its points. Each keeps its place as the sliders move."""
    truth, surface, ranks, shakes, clutter = _pool(
        recipe.shape, recipe.axis_ratio, recipe.clumped, recipe.seed
    )
    outliers = round(recipe.count * recipe.outlier_share)
    rows = np.flatnonzero(ranks < recipe.coverage * _POOL)[: recipe.count - outliers]
    return truth, np.concatenate([surface[rows] + recipe.noise * shakes[rows], clutter[:outliers]])


def errors(found: Shape, truth: Shape) -> dict[str, float]:
    """How far the true surface is from the one found, in RMS; then the errors of the parameters."""
    from spheroid.core.fitting.poses import probes

    away = distances_and_feet(found, probes(truth, 400))[0]
    measured = {"Surface": np.sqrt(np.mean(away**2))}
    match found, truth:
        case Ellipsoid() | Sphere(), Ellipsoid() | Sphere():
            measured["Centre"] = np.linalg.norm(found.center - truth.center)
            worst = np.abs(_radii(found) - _radii(truth)).max()
            measured["Radius" if isinstance(truth, Sphere) else "Semi-axes"] = worst
            if isinstance(found, Ellipsoid) and isinstance(truth, Ellipsoid) and np.ptp(truth.semi_axes):
                measured["Long axis °"] = _degrees(found.axes[0], truth.axes[0])
        case Cylinder(), Cylinder():
            measured["Centre"] = np.linalg.norm(np.cross(found.center - truth.center, found.axis))
            measured["Radius"] = abs(found.radius - truth.radius)
            measured["Axis °"] = _degrees(found.axis, truth.axis)
        case Cone(), Cone():
            measured["Apex"] = np.linalg.norm(found.apex - truth.apex)
            measured["Half angle °"] = abs(found.half_angle_degrees - truth.half_angle_degrees)
            measured["Axis °"] = _degrees(found.axis, truth.axis)
        case Plane(), Plane():
            measured["Offset"] = abs((found.center - truth.center) @ found.normal)
            measured["Normal °"] = _degrees(found.normal, truth.normal)
    return {name: float(value) for name, value in measured.items()}


@lru_cache(maxsize=1)
def _pool(shape: str, ratio: int, clumped: bool, seed: int) -> tuple[Shape, Floats, Floats, Floats, Floats]:
    """The truth; points on it, the order in which a growing scan reaches them, and their noise; clutter."""
    from spheroid.core.fitting.synthetic import make_scene, sample_surface

    scene = make_scene(
        shape, count=MOST_POINTS, outlier_share=1, axis_ratio=ratio, clumped=clumped, offset=0, seed=seed
    )
    truth, random = scene.truth, np.random.default_rng([seed, 1])
    surface = sample_surface(truth, _POOL, random)
    if isinstance(truth, Cylinder | Cone):  # A scanner sees one side of these, from end to end.
        across = (surface - surface.mean(axis=0)) @ frame_about(truth.axis)[:2].T
        reached = np.abs(np.arctan2(*across.T))
    elif isinstance(truth, Ellipsoid | Plane):  # From one end, where the gap shows from the broad side.
        reached = surface @ ((0.8, 0.6) @ truth.axes[:2])
    else:
        reached = -surface[:, 2]
    return truth, surface, reached.argsort().argsort(), random.normal(size=surface.shape), scene.points


def _radii(shape: Ellipsoid | Sphere) -> Floats:
    return shape.semi_axes if isinstance(shape, Ellipsoid) else np.full(3, shape.radius)


def _degrees(first: Floats, second: Floats) -> float:
    return float(np.degrees(np.arctan2(np.linalg.norm(np.cross(first, second)), abs(first @ second))))
