"""Measurements of shapes, and the geometry to draw them."""

from dataclasses import dataclass
from typing import Any

from spheroid.core.records.arrays import Floats
from spheroid.core.records.formatting import Row, format_quantity
from spheroid.core.records.quantities import Quantity, finite_or_none, unit_symbol


@dataclass(frozen=True, eq=False)
class Dimension:
    """A dimension line from `start` to `end`, or with a `vertex` the arc about it. Points are `(3,)`."""

    start: Floats
    end: Floats
    vertex: Floats | None = None
    witnesses: tuple[tuple[Floats, Floats], ...] = ()
    """The ends of each extension line, which leads from the shape to the dimension."""
    pivot: Floats | None = None
    """If given, the dimension holds as well when turned about this point, so it can be drawn face on."""
    axis: Floats | None = None
    """The unit direction through `pivot` about which it may turn; None for any."""
    alternatives: tuple["Dimension", ...] = ()
    """Other places where it holds as well, of which a view may take the clearest."""


@dataclass(frozen=True, eq=False)
class Measurement:
    """One measured value, in the input's units or in degrees."""

    name: str
    """As in the JSON, such as "wall_thickness". That of an angle ends in "degrees"."""
    value: float
    error: float
    """The standard error: infinite if the points do not fix the value, and NaN if the method gives none."""
    power: int = 1
    """Of the unit of length: 0 for an angle, 2 for an area and 3 for a volume."""
    dimension: Dimension | None = None

    @property
    def title(self) -> str:
        return Quantity().title(self.name)

    def row(self, unit: str = "") -> Row:
        """Return the read-out's row. `unit` is that of lengths."""
        return self.title, "", *format_quantity(self.value, self.error, unit_symbol(unit, self.power))

    def text(self, unit: str = "") -> str:
        """Return the value with its error, such as "66.20 ± 0.10 mm"."""
        _, _, value, error = self.row(unit)
        return f"{value} ({error})" if error[:1].isalpha() else f"{value} {error}".strip()

    def to_dict(self) -> dict[str, Any]:
        """Return the name, value and standard error as plain JSON values; None for one that is not finite."""
        return {
            "name": self.name,
            "value": finite_or_none(self.value),
            "std_error": finite_or_none(self.error),
        }
