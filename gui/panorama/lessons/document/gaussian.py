"""Figure 1 of the GLDL supplement: a Gaussian at the pole, turned by R and moved by T to its box."""

from collections.abc import Iterator
from functools import lru_cache

import numpy as np

from spheroid.core import sphere
from spheroid.core.records.arrays import Floats
from spheroid.core.records.boxes import Box
from spheroid.core.records.readout import signed
from spheroid.gui.model.camera import Camera
from spheroid.gui.model.exports import Chart
from spheroid.gui.model.plot import Line, Plot, Series, Text
from spheroid.gui.panorama.document import geometry
from spheroid.gui.panorama.document.figures import Areas, Dots, Figure, Lines, Tag
from spheroid.gui.panorama.lessons.document.globe_diagram import LittleGlobe
from spheroid.gui.panorama.lessons.document.slide import GLDL, IOU, PREDICTION, TARGET, Slide, outline

TURNED, MOVED = 20, 60
"""The frames at which R and T are complete."""

_DIGIT_SPACE = "\u2007"
_GHOST = "#8d96a5"
_STAGES = {
    "Λ": "At the north pole the Gaussian lies flat, and its variances are the squares of the rectangle's "
    "half sides. Its ellipse at one sigma touches all four.",
    "R Λ Rᵀ": "R turns it about the pole by the box's roll. The mean stays, and the variances mix.",
    "T R Λ Rᵀ Tᵀ": "T carries it to the box's centre. It stays flat on the tangent plane, so Σ has rank 2.",
}


def gaussian_slide(box: Box, frame: int) -> Slide:
    from spheroid.core.sphere.placement import placement

    where, turn, move = placement(geometry.angles([box])[0], *_shares(frame))
    placed = Box(*where.tolist())
    formula, remark = list(_STAGES.items())[(frame > 0) + (frame > TURNED)]
    way = geometry.direction(box.lon, np.linspace(90, placed.lat, 31))
    figures = [outline(box, _GHOST, 1.2), Lines(way[None], _GHOST, 1.2), *_gaussian(placed)]

    def chart() -> Chart:
        at_pole, turned = placed_box(box, 0), placed_box(box, min(frame, TURNED))
        mean, covariance = (part[0].numpy() for part in sphere.gaussian(geometry.angles([placed])))
        from_above, from_aside = _globes(box)
        plots = [
            from_above.diagram("Λ: at the pole", _gaussian(at_pole)),
            from_above.diagram(
                f"R: turn by {signed(box.roll, 0)}°", [_rectangle(at_pole, _GHOST), *_gaussian(turned)]
            ),
            from_aside.diagram("T: move to its place", [_rectangle(turned, _GHOST), *figures]),
            _numbers(f"Σ = {formula}", mean, covariance),
        ]
        caption = "A box's Gaussian has the mean μ at its centre, and the covariance Σ = T R Λ Rᵀ Tᵀ."
        return Chart("From box to Gaussian", plots, caption)

    return Slide(chart, figures, [("R", _matrix(turn.numpy())), ("T", _matrix(move.numpy()))], remark)


def placed_box(box: Box, frame: int) -> Box:
    from spheroid.core.sphere.placement import placement

    return Box(*placement(geometry.angles([box])[0], *_shares(frame)).boxes.tolist())


def _shares(frame: int) -> tuple[float, float]:
    return min(frame / TURNED, 1), max((frame - TURNED) / (MOVED - TURNED), 0)


@lru_cache(maxsize=1)
def _globes(box: Box) -> tuple[LittleGlobe, LittleGlobe]:
    """One that looks down on the pole, and one that sees the box and as much as it can of the way there."""
    room = float(np.clip(np.linalg.norm(geometry.corners([box])[0, 0]), 1.18, 3))
    aside = Camera(box.lon - 25, min(box.lat + 25, 50))
    return LittleGlobe(Camera(-50, 50), room=room), LittleGlobe(aside, room=room)


def _rectangle(box: Box, colour: str) -> Lines:
    return Lines(geometry.divided(geometry.closed(geometry.corners([box])), 12), colour, 1.2)


def _gaussian(box: Box) -> list[Figure]:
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
    return [*drawn, Dots(centre[None], PREDICTION, 6)]


def _numbers(title: str, mean: Floats, covariance: Floats) -> Plot:
    """The mean above the covariance, whose common power of ten is written apart."""
    power = min(int(np.floor(np.log10(covariance.max()))) + 1, 0)
    factor = f" / 10{str(power).translate(str.maketrans('-0123456789', '⁻⁰¹²³⁴⁵⁶⁷⁸⁹'))}" if power else ""
    series = (
        *_bracketed("mean μ", mean[None], 0.85),
        *_bracketed(f"covariance Σ{factor}", covariance / 10.0**power, 0.1),
    )
    return Plot(title, series=series, x_range=(-1, 1), y_range=(-1, 1), is_diagram=True)


def _bracketed(name: str, matrix: Floats, top: float) -> Iterator[Series]:
    pitch = 0.27
    yield Text(0, top, name, "muted")
    for (row, column), value in np.ndenumerate(matrix):
        yield Text(
            0.63 * (column - 1), top - pitch * (row + 1), signed(float(value), 3).rjust(6, _DIGIT_SPACE)
        )
    high, low = top - pitch / 2, top - pitch * (len(matrix) + 0.5)
    for side in (-1, 1):
        x = side * np.array([0.92, 0.98, 0.98, 0.92])
        yield Line(x, np.array([high, high, low, low]), "muted", width=1)


def _matrix(matrix: Floats) -> str:
    return "\n".join("\t".join(signed(value, 3) for value in row) for row in matrix)
