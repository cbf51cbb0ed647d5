"""Plots of an EM run's convergence, and of the points' distances from its shape."""

from functools import lru_cache
from typing import Any

import numpy as np

from spheroid.core.records.fits import Iteration
from spheroid.gui.cloud.document.fitted import FittedDocument, round_length
from spheroid.gui.cloud.document.solid_plots import solid_plots
from spheroid.gui.model.exports import Animation, Chart, Export
from spheroid.gui.model.plot import Bars, Line, Plot, Rule

_BINS = 50
_MAX_FRAMES = 70
REPLAY_SECONDS = 4.0
ABOUT_LIKELIHOOD = (
    "The mean over the points. Early steps see only a sample, whose curve is shifted to meet the next one."
)


def _animation_steps(steps: int) -> tuple[list[int], float]:
    """Return which of `steps` iterations to animate, and the seconds per frame.

    A long run is thinned most towards its end, where it has nearly converged.
    """
    if steps <= _MAX_FRAMES:
        return list(range(steps)), min(REPLAY_SECONDS / max(steps, 1), 0.25)
    shares = np.linspace(0, 1, _MAX_FRAMES)
    played = np.arange(_MAX_FRAMES) + np.round((steps - _MAX_FRAMES) * shares**2).astype(int)
    return played.tolist(), REPLAY_SECONDS / _MAX_FRAMES


def plots(document: FittedDocument[Any]) -> tuple[Plot, Plot, Plot]:
    """Return the plots of log likelihood and sigma by step, and the histogram of distances."""
    if document.fit and document.fit.method == "solid":
        return solid_plots(document)
    likelihood, sigma = _curves(document.history)
    mark = () if document.step is None else (Rule(document.step + 1, "ink"),)
    return (
        Plot("Log likelihood", "Step", "", (*likelihood, *mark), whole_x=True),
        Plot("Noise σ", "Step", "", (*sigma, *mark), y_range=_range_from_zero(sigma), whole_x=True),
        _histogram(document),
    )


def exports(document: FittedDocument[Any]) -> list[Export]:
    """Return the charts and the animation that the export dialog offers for the document's fit."""
    if not document.result:
        return []
    likelihood, sigma, distances = plots(document)
    histogram = Chart("Distances", (distances,))
    if len(document.history) < 2:
        return [histogram]
    steps, seconds = _animation_steps(len(document.history))
    still, method = document.snapshot(), "EM" if document.history[0].iou is None else "Solid"

    def frames() -> list[FittedDocument[Any]]:
        made = [still.snapshot() for _ in steps]
        for frame, step in zip(made, steps, strict=True):
            frame.go_to(step)
        return made

    return [
        Chart(f"{method} plots", (likelihood, sigma, distances)),
        Chart("Convergence", (likelihood, sigma)),
        histogram,
        Animation(f"{method} run", frames, seconds),
    ]


@lru_cache(maxsize=1)
def _curves(history: tuple[Iteration, ...]) -> tuple[tuple[Line, ...], tuple[Line, ...]]:
    """Return the series of the log likelihood and of sigma, each empty for fewer than two steps.

    Likelihoods on different samples are not comparable, so each sample's part is shifted to meet the next.
    """
    if len(history) < 2:
        return (), ()
    steps = np.arange(1.0, len(history) + 1)
    likelihoods, sigmas, points = np.array(
        [(step.log_likelihood, step.sigma, step.points) for step in history]
    ).T
    jumps = np.append(np.diff(likelihoods) * (np.diff(points) != 0), 0)
    return (Line(steps, likelihoods + jumps[::-1].cumsum()[::-1]),), (Line(steps, sigmas),)


def _range_from_zero(lines: tuple[Line, ...]) -> tuple[float, float] | None:
    return (0, 1.1 * float(lines[0].y.max())) if lines else None


def _histogram(document: FittedDocument[Any]) -> Plot:
    """Return the histogram of signed distances, with the fitted Gaussian.

    Each drawn point counts towards the inliers by its inlier probability.
    """
    displayed, index = document.displayed, 0 if document.iteration else document.selected
    if not displayed:
        return Plot("Distances")
    sigma = displayed[index].sigma
    reach = round_length(4.5 * sigma)
    own = displayed.nearest == index
    distances = displayed.distance[own]
    if len(displayed) > 1:  # An outlier's recorded distance may be NaN, or from another shape.
        with np.errstate(all="ignore"):
            distances = displayed[index].shape.distances_and_normals(document.sample.points[: len(own)][own])[
                0
            ]
    shares = distances / np.float64(reach)
    within = np.abs(shares) < 1
    bins = ((shares[within] + 1) * (_BINS / 2)).astype(int).clip(0, _BINS - 1)
    everything = np.bincount(bins, minlength=_BINS).astype(float)
    inliers = np.bincount(bins, displayed.probability[own][within], _BINS).astype(float)
    edges, x = np.linspace(-reach, reach, _BINS + 1), np.linspace(-reach, reach, 101)
    curve = (
        inliers.sum() * (2 * reach / _BINS) * np.exp(-0.5 * (x / sigma) ** 2) / (np.sqrt(2 * np.pi) * sigma)
    )
    series = (
        Bars(edges, everything, "clutter", "Outliers", opacity=1),
        Bars(edges, inliers, "accent", "Inliers", opacity=1),
        Line(x, curve, "ink", width=1),
    )
    return Plot("Distances", "Signed distance", "", series, x_range=(-reach, reach))
