"""One file's shapes with their numbers, names and measurements: what tables and reports are made from."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

from spheroid.core.records.fits import Fit, Segmentation
from spheroid.core.records.measurements import Measurement

_HEADLINES = ("diameter", "large_diameter", "tube_diameter", "volume", "area", "length")


@dataclass(frozen=True, eq=False)
class InspectedShape:
    number: int
    """As users see it: from 1."""
    name: str
    fit: Fit
    """Without values for each row."""
    points: int
    measurements: tuple[Measurement, ...] = ()

    @property
    def headline(self) -> Measurement | None:
        """The one measurement that says most about the shape's size."""
        by_name = {each.name: each for each in self.measurements}
        return next((by_name[name] for name in _HEADLINES if name in by_name), None)


@dataclass(frozen=True, eq=False)
class Relation:
    """The measurements between two shapes."""

    first: InspectedShape
    second: InspectedShape
    measurements: tuple[Measurement, ...]


@dataclass(frozen=True, eq=False)
class Inspection:
    """The result for one file. Its size does not depend on the number of points."""

    file: str = ""
    unit: str = ""
    shapes: tuple[InspectedShape, ...] = ()
    relations: tuple[Relation, ...] = ()
    fitted: Mapping[str, Any] = field(default_factory=lambda: {"points": 0, "shapes": []}, repr=False)
    """`Segmentation.to_dict()`."""
    notes: tuple[str, ...] = ()
    error: str = ""
    """Why the file gave no result, if it did not."""
    settings: Mapping[str, str] = field(default_factory=dict)
    """For the report: each option's label and value."""
    picture: bytes = field(default=b"", repr=False)
    """For the report: a PNG image."""

    @classmethod
    def of(
        cls, found: Segmentation, numbers: Sequence[int] | None = None, names: Sequence[str] | None = None
    ) -> Self:
        """Return the shapes unmeasured. By default they are numbered from 1, and named like "Plane 1"."""
        numbers = range(1, len(found) + 1) if numbers is None else numbers
        rows = zip(numbers, names or [""] * len(found), found, found.point_counts.tolist(), strict=True)
        shapes = tuple(
            InspectedShape(
                int(number),
                name or f"{fit.shape.name.capitalize()} {number}",
                fit.without_row_values(),
                count,
            )
            for number, name, fit, count in rows
        )
        return cls(shapes=shapes, fitted=found.to_dict())

    def warnings(self) -> dict[str, list[int]]:
        """Return the numbers of the shapes that have each warning, the commonest first."""
        return grouped_warnings([each.fit for each in self.shapes], [each.number for each in self.shapes])

    def to_dict(self) -> dict[str, Any]:
        """Return `fitted` with the unit, the shapes' numbers and names, and one list of all measurements."""
        if self.error:
            return {**self.fitted, "error": self.error}
        groups = [([each.number], each.measurements) for each in self.shapes]
        groups += [([each.first.number, each.second.number], each.measurements) for each in self.relations]
        return {
            **self.fitted,
            "unit": self.unit or None,
            "numbers": [each.number for each in self.shapes],
            "names": [each.name for each in self.shapes],
            "measurements": [
                {"shapes": shapes, **one.to_dict()} for shapes, group in groups for one in group
            ],
        }


def files_to_dict(inspections: Sequence[Inspection]) -> dict[str, Any]:
    """Return the JSON of several files."""
    return {"files": [{"file": each.file, **each.to_dict()} for each in inspections]}


def grouped_warnings(fits: Sequence[Fit], numbers: Sequence[int]) -> dict[str, list[int]]:
    """Return the `numbers` of the fits that have each warning, the commonest first."""
    groups = defaultdict(list)
    for number, fit in zip(numbers, fits, strict=True):
        for warning in fit.warnings:
            groups[warning].append(number)
    return dict(sorted(groups.items(), key=lambda item: -len(item[1])))
