"""Where the handles of the selected box are in a view, and which of them the pointer is on."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np

from spheroid.core.records.arrays import Floats
from spheroid.core.records.boxes import Box
from spheroid.gui.panorama.document import geometry
from spheroid.gui.panorama.document.editing import Side
from spheroid.gui.panorama.document.projections import InsideLens, Lens, Pixel

ROLL: Side = (0, 0)
"""The knob above the top edge."""

_SIDES: tuple[Side, ...] = ((-1, -1), (1, -1), (1, 1), (-1, 1), (0, -1), (1, 0), (0, 1), (-1, 0))
# In pixels.
_STEM = 20
_REACH = 8
_CRAMPED = 34
_TINY = 10
"""Handles would hide a smaller box. The inset has room for them."""


@dataclass(frozen=True, eq=False)
class Handles:
    box: Box
    lens: Lens
    points: Mapping[Side, Floats]
    pixels: Mapping[Side, Floats]
    """Of those that can be seen, and have room."""

    @classmethod
    def of(cls, box: Box, lens: Lens, scale: float = 1.0) -> Self:
        _, up, centre = geometry.frames([box])[0]
        # A pinhole magnifies what is far from its axis.
        sharpness = lens.sharpness
        if isinstance(lens, InsideLens):
            top = lens.pixels(geometry.gaussian_points([box], np.array([[0.0, 1.0]]))[0, 0])
            sharpness *= 1 + np.nan_to_num(math.dist(top, np.array(lens.size) / 2) / lens.focal) ** 2
        rise = math.radians(box.fov_y / 2 + min(_STEM * scale / sharpness, 25))
        rim = geometry.unit(geometry.gaussian_points([box], np.array(_SIDES))[0])
        points = np.vstack([rim, math.cos(rise) * centre + math.sin(rise) * up])
        pixels = lens.pixels(points)
        is_shown = np.isfinite(pixels[:, 0])
        edges = np.linalg.norm(pixels[:4] - pixels[[1, 2, 3, 0]], axis=1)
        is_shown[4:8] &= ~(edges < _CRAMPED * scale)
        is_shown &= not (edges < _TINY * scale).all()
        names = (*_SIDES, ROLL)
        shown = {names[index]: pixels[index] for index in np.flatnonzero(is_shown)}
        return cls(box, lens, dict(zip(names, points, strict=True)), shown)

    @property
    def stem(self) -> Floats:
        """`(1, M, 3)` from the top edge to the knob."""
        return geometry.unit(geometry.divided(np.array([[self.points[0, 1], self.points[ROLL]]]), 4))

    def at(self, pixel: Pixel) -> Side | None:
        gaps = {side: math.dist(place, pixel) for side, place in self.pixels.items()}
        nearest = min(gaps, key=gaps.__getitem__, default=None)
        if nearest is None or gaps[nearest] > _REACH:
            return None
        # The middle of a tiny box is left for moving it.
        middle = self.lens.pixels(geometry.centres([self.box]))[0]
        return None if math.dist(middle, pixel) < gaps[nearest] else nearest
