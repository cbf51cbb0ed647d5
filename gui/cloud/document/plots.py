"""How an EM run went, and how the points lie about its shape."""

from functools import lru_cache
from typing import Any

import numpy as np

from spheroid.core.records.fits import Iteration
from spheroid.gui.cloud.document.fitted import FittedDocument, rounded
from spheroid.gui.model.exports import Animation, Chart, Export
from spheroid.gui.model.plot import Bars, Line, Plot, Rule

_BINS = 50
_MOST_FRAMES = 70
SECONDS_A_RUN = 4.0
ABOUT_LIKELIHOOD = (
    "The mean over the points. Early steps see only a sample, whose curve is shifted to meet the next one."
)


def _pace(steps: int) -> tuple[list[int], float]:
    """The steps to play, and the seconds for each. A long run skips most where it has nearly settled."""
    if steps <= _MOST_FRAMES:
        return list(range(steps)), min(SECONDS_A_RUN / max(steps, 1), 0.25)
    shares = np.linspace(0, 1, _MOST_FRAMES)
    played = np.arange(_MOST_FRAMES) + np.round((steps - _MOST_FRAMES) * shares**2).astype(int)
    return played.tolist(), SECONDS_A_RUN / _MOST_FRAMES


def plots(document: FittedDocument[Any]) -> tuple[Plot, Plot, Plot]:
    """The likelihood and sigma at each step, and the histogram of distances."""
    likelihood, sigma = _curves(document.history)
    mark = () if document.step is None else (Rule(document.step + 1, "ink"),)
    return (
        Plot("Log likelihood", "Step", "", (*likelihood, *mark), whole_x=True),
        Plot("Noise σ", "Step", "", (*sigma, *mark), y_range=_from_zero(sigma), whole_x=True),
        _histogram(document),
    )


def exports(document: FittedDocument[Any]) -> list[Export]:
    if not document.result:
        return []
    likelihood, sigma, distances = plots(document)
    histogram = Chart("Distances", (distances,))
    if len(document.history) < 2:
        return [histogram]
    steps, seconds = _pace(len(document.history))
    still = document.snapshot()

    def frames() -> list[FittedDocument[Any]]:
        made = [still.snapshot() for _ in steps]
        for frame, step in zip(made, steps, strict=True):
            frame.go_to(step)
        return made

    return [
        Chart("EM plots", (likelihood, sigma, distances)),
        Chart("Convergence", (likelihood, sigma)),
        histogram,
        Animation("EM run", frames, seconds),
    ]


@lru_cache(maxsize=1)
def _curves(history: tuple[Iteration, ...]) -> tuple[tuple[Line, ...], tuple[Line, ...]]:
    if not history:
        return (), ()
    steps = np.arange(1.0, len(history) + 1)
    likelihoods, sigmas, points = np.array(
        [(step.log_likelihood, step.sigma, step.points) for step in history]
    ).T
    jumps = np.append(np.diff(likelihoods) * (np.diff(points) != 0), 0)
    return (Line(steps, likelihoods + jumps[::-1].cumsum()[::-1]),), (Line(steps, sigmas),)


def _from_zero(lines: tuple[Line, ...]) -> tuple[float, float] | None:
    return (0, 1.1 * float(lines[0].y.max())) if lines else None


def _histogram(document: FittedDocument[Any]) -> Plot:
    """Each drawn point counts as an inlier by its probability. The curve is the noise that was fitted."""
    shown, index = document.shown, 0 if document.iteration else document.selected
    if not shown:
        return Plot("Distances")
    sigma = shown[index].sigma
    reach = rounded(4.5 * sigma)
    own = shown.nearest == index
    shares = shown.distance[own] / np.float64(reach)
    within = np.abs(shares) < 1
    bins = ((shares[within] + 1) * (_BINS / 2)).astype(int).clip(0, _BINS - 1)
    everything = np.bincount(bins, minlength=_BINS).astype(float)
    inliers = np.bincount(bins, shown.probability[own][within], _BINS).astype(float)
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
