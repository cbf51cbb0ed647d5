"""What can be drawn on the sphere, as plain data that every view and export knows how to show.

Points are 3-D. The globe shows those off the unit sphere where they are; the other views show their
directions. Colours are "#rrggbb", one for all or one for each. Sizes are in pixels of an ordinary screen.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from spheroid.core.records.arrays import Floats

Colours = str | Sequence[str]


@dataclass(frozen=True, eq=False)
class Lines:
    """Polylines of one width."""

    points: Floats
    """`(N, M, 3)`: N polylines. A loop repeats its first point."""
    colours: Colours
    width: float = 1.5
    opacity: float = 1.0


@dataclass(frozen=True, eq=False)
class Areas:
    """Filled convex regions."""

    rims: Floats
    """`(N, M, 3)`: the corners of each, in order."""
    colours: Colours
    opacity: float | Floats = 0.3
    """One for all, or `(N,)`."""
    on_sphere: bool = True
    """Whether they follow the sphere's surface. Otherwise they are flat, like a tangent rectangle."""
    fading: tuple[float, ...] = (1.0,)
    """The fraction of `opacity` at even steps from the middle to the rim."""

    def layers(self) -> tuple[Floats, Floats]:
        """Return the relative radii and opacities of a stack of plain areas that fades as these do."""
        fading = np.array(self.fading)
        opacities = fading - np.append(fading[1:], 0)
        radii = np.minimum((np.arange(len(fading)) + 0.5) / max(len(fading) - 1, 0.5), 1)
        return radii[opacities > 0], opacities[opacities > 0]


@dataclass(frozen=True, eq=False)
class Markers:
    """Round markers of one size."""

    points: Floats
    """`(N, 3)`"""
    colours: Colours
    size: float = 6.0


@dataclass(frozen=True, eq=False)
class Tag:
    """A coloured text label above its points `(M, 3)`. Of two that overlap, only the first is shown."""

    points: Floats
    text: str
    colour: str = "#ffffff"


Figure = Lines | Areas | Markers | Tag


def each_colour(colours: Colours, count: int) -> Sequence[str]:
    """Return one colour for each of `count` items."""
    return [colours] * count if isinstance(colours, str) else colours
