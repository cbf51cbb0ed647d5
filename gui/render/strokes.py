"""Anti-aliased lines, arrowheads and dots, in pixels from the picture's lower left corner."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from spheroid.core.records.arrays import Floats
from spheroid.gui.model.palette import rgb

_BANDS = np.array([(-1, -0.5, 0), (-1, 0.5, 1), (1, -0.5, 1), (1, 0.5, 0)])
"""Across a stroke: each edge's side, its offset in pixels from the stroke's outline, and its opacity."""


@dataclass(frozen=True, eq=False)
class Stroke:
    """Polylines `(N, M, 2)` of one colour. `width` is in pixels, for all or for each of the M points."""

    lines: Floats
    colour: str
    width: float | Floats
    opacity: float = 1.0

    @classmethod
    def circles(cls, centres: Floats, radius: float, colour: str, width: float | None = None) -> Self:
        """Return circles about `centres` `(N, 2)`, with a line of that `width` or else filled."""
        turns = np.linspace(0, 2 * np.pi, 25)
        ring = np.column_stack([np.cos(turns), np.sin(turns)]) * (radius if width else radius / 2)
        return cls(centres[:, None] + ring, colour, width or radius)

    @classmethod
    def arrowheads(cls, tips: Floats, directions: Floats, length: float, colour: str) -> Self:
        """Return arrowheads with `tips` `(N, 2)` that point along unit `directions` `(N, 2)`."""
        return cls(np.stack([tips - length * directions, tips], axis=1), colour, np.array([0.56 * length, 0]))

    def patches(self) -> tuple[Floats, Floats]:
        """Return a grid of points `(N, M, 4, 2)` for each line, and their RGBA `(N, M, 4, 4)`.

        The outer two of the four points across a line are transparent, which smooths its edges.
        """
        lines = self.lines[(np.abs(self.lines) < 1e6).all(axis=(1, 2))]
        along = np.gradient(lines, axis=1)
        across = along[..., ::-1] * (-1, 1) / (np.linalg.norm(along, axis=-1, keepdims=True) + 1e-12)
        sides, offsets, opacities = _BANDS.T
        widths = np.maximum(np.broadcast_to(self.width, lines.shape[1]), 1)
        points = lines[:, :, None] + across[:, :, None] * (widths[:, None] / 2 * sides + offsets)[..., None]
        colours = np.column_stack([np.tile(rgb(self.colour), (4, 1)), 255 * self.opacity * opacities])
        return points, np.broadcast_to(colours, (*points.shape[:-1], 4))


def with_halos(strokes: list[Stroke], colour: str, margin: float) -> list[Stroke]:
    """Return `strokes` over wider ones of `colour`, which set them off from any background."""
    halos = [
        replace(each, colour=colour, width=each.width + 2 * margin, opacity=0.75 * each.opacity)
        for each in strokes
    ]
    return halos + strokes
