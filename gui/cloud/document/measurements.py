"""Which measurements the selection has, which are kept, and which are drawn."""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from itertools import combinations
from typing import NamedTuple

from spheroid.core.fitting.options import MAX_SHAPES
from spheroid.core.measurement import measure_between, measure_size
from spheroid.core.measurement.pairs import are_opposite
from spheroid.core.records.formatting import format_quantity
from spheroid.core.records.measurements import Measurement
from spheroid.core.records.quantities import unit_symbol
from spheroid.core.records.shapes import Plane
from spheroid.gui.cloud.document.listing import ListedShape
from spheroid.gui.cloud.document.result import FitResult
from spheroid.gui.cloud.document.segments import PackedSegment
from spheroid.gui.cloud.document.state import KeptMeasurement

Measured = Mapping[PackedSegment, tuple[Measurement, ...]]
"""The measurements of some shapes, with those that need all their points."""

_MAX_MAIN_SHAPES = 16
_sizes, _between = lru_cache(2 * MAX_SHAPES)(measure_size), lru_cache(1000)(measure_between)


class KeptValue(NamedTuple):
    kept: KeptMeasurement
    shapes: list[ListedShape]
    value: Measurement | None
    """None where it does not apply to the shapes as they now are, or the worker has yet to make it."""


def short_text(measurement: Measurement, unit: str) -> str:
    """Return the value alone, to its first uncertain digit."""
    value, symbol = (
        format_quantity(measurement.value, 10 * measurement.error, "")[0],
        unit_symbol(unit, measurement.power),
    )
    return f"{value} {symbol}" if measurement.power else value + symbol


def sizes(segment: PackedSegment) -> tuple[Measurement, ...]:
    return _sizes(segment.fit, segment.count)


def of_shapes(result: FitResult, indices: Sequence[int], measured: Measured) -> tuple[Measurement, ...]:
    """Return the measurements of the one shape at `indices`, or between the two; none for more."""
    match [result.segments[index] for index in indices]:
        case [one]:
            return measured.get(one) or sizes(one)
        case [first, second]:
            return _between(first.fit, second.fit)
    return ()


def main_ones(found: Sequence[Measurement]) -> list[Measurement]:
    """Return those of a selection's measurements that are drawn before any is kept."""
    drawable = [each for each in found if each.dimension]
    names = [each.name for each in drawable[:2]]
    return drawable[: 2 if "length" in names else 1]


def main_dimensions(result: FitResult, listed: Sequence[ListedShape]) -> list[KeptMeasurement]:
    """Return the measurements that describe a part, among its largest reliable shapes that are on show."""
    shown = [index for index, each in enumerate(listed) if each.fit.reliable and not each.is_hidden]
    largest = sorted(shown, key=lambda index: -result.segments[index].count)[:_MAX_MAIN_SHAPES]
    largest.sort(key=lambda index: listed[index].number)
    pairs = [(i, j) for i, j in combinations(largest, 2) if are_opposite(listed[i].fit, listed[j].fit)]
    paired = {index for pair in pairs for index in pair}
    curved = [
        (index,)
        for index in largest
        if not isinstance(listed[index].fit.shape, Plane) and index not in paired
    ]
    return [
        KeptMeasurement(tuple(listed[index].number for index in indices), each.name)
        for indices in (*pairs, *curved)
        for each in main_ones(of_shapes(result, indices, {}))
    ]


def kept_values(
    result: FitResult | None,
    listed: Sequence[ListedShape],
    kept: Sequence[KeptMeasurement],
    measured: Measured,
) -> list[KeptValue]:
    """Return each kept measurement with its shapes and its value."""
    index_of, values = {each.number: index for index, each in enumerate(listed)} if kept else {}, []
    for each in kept:
        if result and all(number in index_of for number in each.numbers):
            indices = [index_of[number] for number in each.numbers]
            value = next((one for one in of_shapes(result, indices, measured) if one.name == each.name), None)
            values.append(KeptValue(each, [listed[index] for index in indices], value))
    return values


def drawn(
    result: FitResult | None,
    listed: Sequence[ListedShape],
    selection: Sequence[int],
    kept: Sequence[KeptMeasurement],
) -> tuple[Measurement, ...]:
    """Return the kept measurements that have a shape on show, and the selection's main ones."""
    values = kept_values(result, listed, kept, {})
    found = [value for _, shapes, value in values if value and not all(each.is_hidden for each in shapes)]
    if result and not all(listed[index].is_hidden for index in selection):
        found += main_ones(of_shapes(result, sorted(selection, key=lambda index: listed[index].number), {}))
    return tuple(each for each in dict.fromkeys(found) if each.dimension)
