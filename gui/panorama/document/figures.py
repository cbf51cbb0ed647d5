"""What can be drawn on the sphere, as plain data that every view and export knows how to show.

Points are 3-D. The globe shows those off the unit sphere where they are; the other views show their
directions. Colours are "#rrggbb", one for all or one for each. Sizes are in pixels of an ordinary screen.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from spheroid.core.records.arrays import Floats

Colours = str | Sequence[str]


@dataclass(frozen=True, eq=False)
class Lines:
    points: Floats
    """`(N, M, 3)`: N polylines. A loop repeats its first point."""
    colours: Colours
    width: float = 1.5
    opacity: float = 1.0


@dataclass(frozen=True, eq=False)
class Areas:
    """Convex regions, each filled from its middle to its rim."""

    rims: Floats
    """`(N, M, 3)`: the corners of each, in order."""
    colours: Colours
    opacity: float | Floats = 0.3
    """One for all, or `(N,)`."""
    on_sphere: bool = True
    """They bend to the sphere. Otherwise they are flat, like a tangent rectangle."""
    fading: tuple[float, ...] = (1.0,)
    """The share of the opacity at even steps from the middle to the rim."""


@dataclass(frozen=True, eq=False)
class Dots:
    points: Floats
    """`(N, 3)`"""
    colours: Colours
    size: float = 6.0


@dataclass(frozen=True, eq=False)
class Tag:
    """Plain text on a coloured plate, above its points `(M, 3)`. Where two collide, the earlier one stays."""

    points: Floats
    text: str
    colour: str = "#ffffff"


Figure = Lines | Areas | Dots | Tag


def each_colour(colours: Colours, count: int) -> Sequence[str]:
    return [colours] * count if isinstance(colours, str) else colours
