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
from spheroid.gui.panorama.document.projections import InsideProjection, Pixel, Projection

ROLL: Side = (0, 0)
"""The handle above the top edge, which rolls the box."""

_SIDES: tuple[Side, ...] = ((-1, -1), (1, -1), (1, 1), (-1, 1), (0, -1), (1, 0), (0, 1), (-1, 0))
# In pixels.
_STEM_LENGTH = 20
_GRAB_RADIUS = 8
_MIN_EDGE_FOR_MIDPOINT = 34
_MIN_BOX_SIZE = 10
"""A smaller box gets no handles, which would hide it."""


@dataclass(frozen=True, eq=False)
class Handles:
    """A box's resize and roll handles in one view."""

    box: Box
    projection: Projection
    points: Mapping[Side, Floats]
    """The direction of every handle."""
    pixels: Mapping[Side, Floats]
    """The position of each handle that is visible and has room."""

    @classmethod
    def of(cls, box: Box, projection: Projection, scale: float = 1.0) -> Self:
        """Lay out the handles of `box`. `scale` is the device's pixels to a logical one."""
        _, up, centre = geometry.frames([box])[0]
        # A perspective view magnifies what is far from its axis, so the stem's angle must shrink there.
        pixels_per_degree = projection.pixels_per_degree
        if isinstance(projection, InsideProjection):
            top = projection.pixels(geometry.gaussian_points([box], np.array([[0.0, 1.0]]))[0, 0])
            pixels_per_degree *= (
                1 + np.nan_to_num(math.dist(top, np.array(projection.size) / 2) / projection.focal) ** 2
            )
        rise = math.radians(box.fov_y / 2 + min(_STEM_LENGTH * scale / pixels_per_degree, 25))
        rim = geometry.unit(geometry.gaussian_points([box], np.array(_SIDES))[0])
        points = np.vstack([rim, math.cos(rise) * centre + math.sin(rise) * up])
        pixels = projection.pixels(points)
        is_shown = np.isfinite(pixels[:, 0])
        edges = np.linalg.norm(pixels[:4] - pixels[[1, 2, 3, 0]], axis=1)
        is_shown[4:8] &= ~(edges < _MIN_EDGE_FOR_MIDPOINT * scale)
        is_shown &= not (edges < _MIN_BOX_SIZE * scale).all()
        names = (*_SIDES, ROLL)
        shown = {names[index]: pixels[index] for index in np.flatnonzero(is_shown)}
        return cls(box, projection, dict(zip(names, points, strict=True)), shown)

    @property
    def stem(self) -> Floats:
        """The line `(1, M, 3)` from the top edge to the roll handle."""
        return geometry.unit(geometry.subdivided(np.array([[self.points[0, 1], self.points[ROLL]]]), 4))

    def at(self, pixel: Pixel) -> Side | None:
        """Return the handle under `pixel`, if any."""
        distances = {side: math.dist(place, pixel) for side, place in self.pixels.items()}
        nearest = min(distances, key=distances.__getitem__, default=None)
        if nearest is None or distances[nearest] > _GRAB_RADIUS:
            return None
        # The middle of a tiny box is left for moving it.
        middle = self.projection.pixels(geometry.centres([self.box]))[0]
        return None if math.dist(middle, pixel) < distances[nearest] else nearest
