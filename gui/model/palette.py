"""The colours of a picture that depend on its background."""

from dataclasses import dataclass

import numpy as np
from PIL import ImageColor

from spheroid.core.records.arrays import Floats


@dataclass(frozen=True)
class Palette:
    """The colours of pictures on one background, as #rrggbb."""

    is_dark: bool
    background: str
    ink: str
    muted: str
    faint: str
    """Axes and grids."""
    clutter: str
    """What should recede, such as outliers."""
    accent: str
    good: str
    warning: str
    bad: str

    def resolve(self, colour: str) -> str:
        """Return the #rrggbb of `colour`, which is either that or the name of a field."""
        return colour if colour.startswith("#") else str(getattr(self, colour))


def rgb(colour: str) -> Floats:
    """Return a colour's red, green and blue, from 0 to 255."""
    return np.array(ImageColor.getrgb(colour), dtype=float)


LIGHT = Palette(
    is_dark=False,
    background="#ffffff",
    ink="#242b36",
    muted="#667080",
    faint="#a9b1bc",
    clutter="#b9bec6",
    accent="#1b6cc0",
    good="#16794c",
    warning="#9a5b00",
    bad="#b3261e",
)
DARK = Palette(
    is_dark=True,
    background="#171a20",
    ink="#e3e7ee",
    muted="#9ba5b4",
    faint="#5b6472",
    clutter="#596170",
    accent="#5aa7f2",
    good="#55c796",
    warning="#e8b45a",
    bad="#f5837a",
)
