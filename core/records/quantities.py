"""What the fields of a shape's record are. Its read-out, errors and validation follow from that."""

import math
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np

from spheroid.core.records.arrays import Floats

_LARGEST = 1e150
"""A number whose square is finite."""
LENGTH_UNITS = ("m", "cm", "mm", "µm", "nm", "km", "in", "ft", "ftUS")
"""The symbols of the units of length that are recognised. The last is the US survey foot."""
_UNIT_NAMES = {"um": "µm", "micron": "µm", "inch": "in", "inche": "in", "foot": "ft", "feet": "ft"} | {
    prefix + metre: symbol
    for prefix, symbol in zip(("", "centi", "milli", "micro", "nano", "kilo"), LENGTH_UNITS, strict=False)
    for metre in ("metre", "meter")
}


def length_unit(text: str) -> str:
    """Return the symbol in `LENGTH_UNITS` for a unit's symbol or English name, or "" for any other text."""
    key = text.strip().casefold()
    symbols = {symbol.casefold(): symbol for symbol in LENGTH_UNITS}
    return symbols.get(key) or _UNIT_NAMES.get(key.removesuffix("s"), "")


def unit_symbol(unit: str, power: int) -> str:
    """Return the symbol for this `power` of a `unit` of length, or "" without one. Power 0 is an angle."""
    return "°" if power == 0 else unit and unit + ("", "²", "³")[power - 1]


def finite_or_none(value: float | list[float]) -> Any:
    """Return a number, or a list of them, with None in place of each that is not finite."""
    if isinstance(value, list):
        return [finite_or_none(each) for each in value]
    return float(value) if math.isfinite(value) else None


@dataclass(frozen=True)
class Quantity:
    """The description of one field, given with `Annotated`. The name of an angle ends in "degrees"."""

    dimensions: tuple[int, ...] = ()
    """The shape of the array; empty for a number."""
    parts: Sequence[str] = ""
    """The names of a vector's components."""
    caption: str = ""
    """For the read-out. By default it is made from the field's name."""
    limits: tuple[float, float] = (-_LARGEST, _LARGEST)
    is_direction: bool = False
    """Whether it is a unit vector, or rows of them. Its errors are then angles."""
    is_radius: bool = False
    """Whether it holds radii, which are positive."""
    is_extent: bool = False
    """Whether it tells only which part of the surface has points. It then has no standard error."""
    is_measurement: bool = False
    """Whether the read-out has it among the measurements, and not among the parameters."""

    def title(self, name: str) -> str:
        """Return the caption of the field `name`."""
        return self.caption or name.removesuffix("_degrees").replace("_", " ").capitalize()

    def parse(self, name: str, value: Any) -> Floats | float:
        """Return the JSON `value` of the field `name` as an array or a number, or raise ValueError."""
        try:
            array = np.array(value, dtype=float)
        except (TypeError, ValueError, OverflowError) as error:
            raise ValueError(f"{name}: input should hold numbers") from error
        low, high = (sys.float_info.min, _LARGEST) if self.is_radius else self.limits
        if array.shape != self.dimensions:
            raise ValueError(
                f"{name}: input should hold {' by '.join(map(str, self.dimensions or (1,)))} numbers"
            )
        if not ((low <= array) & (array <= high)).all():
            raise ValueError(f"{name}: input should be from {low:g} to {high:g}")
        if self.is_direction and not np.allclose(np.linalg.norm(array, axis=-1), 1, atol=1e-3):
            raise ValueError(f"{name}: input should have a length of 1")
        return array if self.dimensions else float(array)


Center = Annotated[Floats, Quantity((3,), "xyz", "Centre")]
Direction = Annotated[Floats, Quantity((3,), "xyz", is_direction=True)]
Radius = Annotated[float, Quantity(is_radius=True)]
