"""Figure 1 of the GLDL supplement: a Gaussian at the pole, turned by R and moved by T to its box."""

from collections.abc import Iterator
from functools import lru_cache

import numpy as np

from spheroid.core import sphere
from spheroid.core.records.arrays import Floats
from spheroid.core.records.boxes import Box
from spheroid.core.records.formatting import format_fixed
from spheroid.gui.model.camera import Camera
from spheroid.gui.model.exports import Chart
from spheroid.gui.model.plot import Line, Plot, Series, Text
from spheroid.gui.panorama.document import geometry
from spheroid.gui.panorama.document.figures import Areas, Figure, Lines, Markers, Tag
from spheroid.gui.panorama.lessons.document.content import (
    GLDL,
    IOU,
    PREDICTION,
    TARGET,
    LessonContent,
    outline,
)
from spheroid.gui.panorama.lessons.document.globe_diagram import GlobeDiagram

TURNED, MOVED = 20, 60
"""The frames at which R and T are complete."""

_DIGIT_SPACE = "\u2007"
_GREY = "#8d96a5"
_STAGES = {
    "Λ": "At the north pole the Gaussian lies flat, and its variances are the squares of the rectangle's "
    "half sides. Its ellipse at one sigma touches all four.",
    "R Λ Rᵀ": "R turns it about the pole by the box's roll. The mean stays, and the variances mix.",
    "T R Λ Rᵀ Tᵀ": "T carries it to the box's centre. It stays flat on the tangent plane, so Σ has rank 2.",
}


def gaussian_content(box: Box, frame: int) -> LessonContent:
    """Return the Gaussian lesson for a box at an animation frame, from 0 to `MOVED`."""
    from spheroid.core.sphere.placement import placement

    where, turn, move = placement(geometry.angles([box])[0], *_stage_fractions(frame))
    placed = Box(*where.tolist())
    formula, remark = list(_STAGES.items())[(frame > 0) + (frame > TURNED)]
    route = geometry.direction(box.lon, np.linspace(90, placed.lat, 31))
    figures = [outline(box, _GREY, 1.2), Lines(route[None], _GREY, 1.2), *_gaussian_figures(placed)]

    def chart() -> Chart:
        at_pole, turned = placed_box(box, 0), placed_box(box, min(frame, TURNED))
        mean, covariance = (part[0].numpy() for part in sphere.gaussian(geometry.angles([placed])))
        from_above, from_aside = _globes(box)
        plots = [
            from_above.diagram("Λ: at the pole", _gaussian_figures(at_pole)),
            from_above.diagram(
                f"R: turn by {format_fixed(box.roll, 0)}°",
                [_rectangle(at_pole, _GREY), *_gaussian_figures(turned)],
            ),
            from_aside.diagram("T: move to its place", [_rectangle(turned, _GREY), *figures]),
            _matrix_plot(f"Σ = {formula}", mean, covariance),
        ]
        caption = "A box's Gaussian has the mean μ at its centre, and the covariance Σ = T R Λ Rᵀ Tᵀ."
        return Chart("From box to Gaussian", plots, caption)

    return LessonContent(
        chart, figures, [("R", _matrix_text(turn.numpy())), ("T", _matrix_text(move.numpy()))], remark
    )


def placed_box(box: Box, frame: int) -> Box:
    """Return the box part of the way from the pole to its place, at an animation frame."""
    from spheroid.core.sphere.placement import placement

    return Box(*placement(geometry.angles([box])[0], *_stage_fractions(frame)).boxes.tolist())


def _stage_fractions(frame: int) -> tuple[float, float]:
    """Return how much of R and of T is applied at a frame, each from 0 to 1."""
    return min(frame / TURNED, 1), max((frame - TURNED) / (MOVED - TURNED), 0)


@lru_cache(maxsize=1)
def _globes(box: Box) -> tuple[GlobeDiagram, GlobeDiagram]:
    """Return two diagrams: one looking down on the pole, and one showing the box and its way there."""
    half_width = float(np.clip(np.linalg.norm(geometry.corners([box])[0, 0]), 1.18, 3))
    aside = Camera(box.lon - 25, min(box.lat + 25, 50))
    return GlobeDiagram(Camera(-50, 50), half_width=half_width), GlobeDiagram(aside, half_width=half_width)


def _rectangle(box: Box, colour: str) -> Lines:
    return Lines(geometry.subdivided(geometry.closed(geometry.corners([box])), 12), colour, 1.2)


def _gaussian_figures(box: Box) -> list[Figure]:
    """Return the box's Gaussian, tangent rectangle and three axes, as figures on the sphere."""
    rings = np.array([2, 1.5, 1, 0.5])[:, None, None] * geometry.circle(49)
    rims = geometry.gaussian_points([box], rings.reshape(-1, 2)).reshape(len(rings), -1, 3)
    axes = geometry.frames([box])[0]
    centre = axes[2]
    reach = np.abs((geometry.corners([box])[0, 0] - centre) @ axes.T)
    drawn: list[Figure] = [
        Areas(rims, PREDICTION, 0.17, on_sphere=False),
        _rectangle(box, PREDICTION),
        Lines(rims[2:3], PREDICTION, 2),
    ]
    lengths = np.clip(1.3 * reach, (0.5, 0.5, 0.4), 2)
    for name, axis, length, colour in zip("XYZ", axes, lengths, (GLDL, IOU, TARGET), strict=True):
        drawn.append(Lines(np.linspace(centre, centre + length * axis, 8)[None], colour, 1.8))
        drawn.append(Tag((centre + (length + 0.14) * axis)[None], name, colour))
    return [*drawn, Markers(centre[None], PREDICTION, 6)]


def _matrix_plot(title: str, mean: Floats, covariance: Floats) -> Plot:
    """Return a diagram of the mean above the covariance, whose common power of ten is factored out."""
    power = min(int(np.floor(np.log10(covariance.max()))) + 1, 0)
    factor = f" / 10{str(power).translate(str.maketrans('-0123456789', '⁻⁰¹²³⁴⁵⁶⁷⁸⁹'))}" if power else ""
    series = (
        *_bracketed("mean μ", mean[None], 0.85),
        *_bracketed(f"covariance Σ{factor}", covariance / 10.0**power, 0.1),
    )
    return Plot(title, series=series, x_range=(-1, 1), y_range=(-1, 1), is_diagram=True)


def _bracketed(name: str, matrix: Floats, top: float) -> Iterator[Series]:
    """Yield the text and lines of a named matrix in square brackets, from the height `top` down."""
    pitch = 0.27
    yield Text(0, top, name, "muted")
    for (row, column), value in np.ndenumerate(matrix):
        yield Text(
            0.63 * (column - 1), top - pitch * (row + 1), format_fixed(float(value), 3).rjust(6, _DIGIT_SPACE)
        )
    high, low = top - pitch / 2, top - pitch * (len(matrix) + 0.5)
    for side in (-1, 1):
        x = side * np.array([0.92, 0.98, 0.98, 0.92])
        yield Line(x, np.array([high, high, low, low]), "muted", width=1)


def _matrix_text(matrix: Floats) -> str:
    return "\n".join("\t".join(format_fixed(value, 3) for value in row) for row in matrix)
