"""How the shapes on show are listed: their numbers and names, and which are hidden or kept."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

from spheroid.core.records.fits import Fit


@dataclass(frozen=True)
class ListedShape:
    """One row of the table of shapes."""

    fit: Fit
    number: int
    """From 1. It stays the same while other shapes come and go, and sets the colour."""
    name: str = ""
    """The name that the user gave it, if any."""
    is_hidden: bool = False
    is_kept: bool = False
    """Whether it survives a new search."""

    @property
    def title(self) -> str:
        """Its name, or one such as "Sphere 2"."""
        return self.name or f"{self.fit.shape.name.capitalize()} {self.number}"


@lru_cache(maxsize=4)
def numbered(fits: Sequence[Fit]) -> tuple[ListedShape, ...]:
    """Return `fits`, a tuple, listed with the numbers from 1."""
    return tuple(ListedShape(fit, number) for number, fit in enumerate(fits, 1))
