"""The diameters, lengths, area and volume of one shape."""

import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from spheroid.core.measurement.dimensions import across, beside, revolving
from spheroid.core.measurement.propagation import UncertainShape, middle, moved, propagate
from spheroid.core.records.arrays import Floats
from spheroid.core.records.fits import Fit
from spheroid.core.records.measurements import Dimension, Measurement
from spheroid.core.records.shapes import Cone, Cylinder, Ellipsoid, Plane, Sphere, Torus, frame_about


class _Gauge:
    """Measures one fit. Functions are given its shape moved to the origin."""

    def __init__(self, fit: Fit, count: int) -> None:
        self._uncertain = UncertainShape(moved(fit.shape, -middle(fit.shape)), fit)
        self._fit, self._count = fit, max(count, 1)

    def __call__(
        self,
        name: str,
        function: Callable[[Any], Any],
        dimension: Dimension | None = None,
        power: int = 1,
        extent_error: float = 0.0,
    ) -> Measurement:
        """Return the measurement. `extent_error` is what the unsure edges of the surface add to its error."""
        value, error = propagate(function, self._uncertain)
        if dimension and getattr(self._fit.shape, "arc_degrees", 360) == 360:
            dimension = revolving(dimension, self._fit.shape)
        return Measurement(name, value, math.hypot(error, extent_error), power, dimension)

    def extent_error(self, length: float, area: float) -> float:
        """Return the error of a `length` between the outermost points of a surface of this `area`.

        Noise blurs both edges, rows of a scanner's grid can stop short of them, and so do random points.
        """
        spacing = math.sqrt(area * self._fit.coverage / self._count)
        return math.hypot(2 * self._fit.sigma, spacing / 2, 2.5 * length / self._count)


@np.errstate(all="ignore")  # The volume of a huge shape overflows, and is then infinite.
def measure_size(fit: Fit, count: int) -> tuple[Measurement, ...]:
    """Return the sizes of a fit that has `count` points, the most telling first.

    A closed shape is measured whole, and an open one over the length that its points cover.
    """
    sizes = _SIZES.get(fit.shape.name)
    return tuple(sizes(fit.shape, _Gauge(fit, count))) if sizes else ()


def _sphere(shape: Sphere, gauge: _Gauge) -> Iterator[Measurement]:
    yield gauge("diameter", lambda s: 2 * s.radius, across(shape.center, shape.radius * np.eye(3)[0]))
    yield gauge("volume", lambda s: s.volume, power=3)
    yield gauge("area", lambda s: 4 * np.pi * np.square(s.radius), power=2)


def _ellipsoid(shape: Ellipsoid, gauge: _Gauge) -> Iterator[Measurement]:
    for index, name in enumerate(("long_diameter", "middle_diameter", "short_diameter")):
        line = across(shape.center, shape.semi_axes[index] * shape.axes[index])
        yield gauge(name, lambda s, index=index: 2 * s.semi_axes[index], line)  # type: ignore[misc]
    yield gauge("volume", lambda s: s.volume, power=3)
    yield gauge("area", lambda s: ellipsoid_area(s.semi_axes), power=2)


def ellipsoid_area(semi_axes: Floats) -> float:
    """Return an ellipsoid's surface area, by Carlson's symmetric elliptic integral of the second kind."""
    from scipy.special import elliprg

    a, b, c = semi_axes / (size := semi_axes.max())
    return float(4 * np.pi * size * size * elliprg((a * b) ** 2, (a * c) ** 2, (b * c) ** 2))


def _cylinder(shape: Cylinder, gauge: _Gauge) -> Iterator[Measurement]:
    side, half = frame_about(shape.axis)[:2] * shape.radius, shape.axis * shape.length / 2
    girth, section = 2 * np.pi * shape.radius, np.pi * np.square(shape.radius)
    error = gauge.extent_error(shape.length, girth * shape.length)
    yield gauge("diameter", lambda s: 2 * s.radius, across(shape.center + half, side[0]))
    edge = shape.center + side[0]
    yield gauge("length", lambda s: s.length, beside(edge - half, edge + half, side[0] / 2), 1, error)
    yield gauge("volume", lambda s: np.pi * np.square(s.radius) * s.length, None, 3, section * error)
    yield gauge("area", lambda s: 2 * np.pi * s.radius * s.length, None, 2, girth * error)


def _cone(shape: Cone, gauge: _Gauge) -> Iterator[Measurement]:
    def radii(cone: Cone) -> Floats:
        return np.asarray(cone.height_range * np.tan(np.radians(cone.half_angle_degrees)))

    def volume(cone: Cone) -> Any:
        return np.pi / 3 * np.diff(np.square(radii(cone)) * cone.height_range)[0]

    def area(cone: Cone) -> Any:
        return np.pi * np.diff(np.square(radii(cone)))[0] / np.sin(np.radians(cone.half_angle_degrees))

    angle, (small, large) = np.radians(shape.half_angle_degrees), radii(shape)
    top, base = shape.apex + shape.height_range[:, None] * shape.axis
    side, height = frame_about(shape.axis)[0], float(np.ptp(shape.height_range))
    slant_error = gauge.extent_error(height / np.cos(angle), area(shape))
    # Each end has half of the height's error. Few points lie near a tip, which makes that end less sure.
    near_tip = min(
        math.sqrt(area(shape) / np.pi / np.sin(angle)), slant_error * math.sqrt(large / max(small, 1e-300))
    )
    ends = np.array([near_tip, slant_error]) / 2
    rim, arm = base + large * side, (base + top) / 2 - shape.apex
    reach = side * (small + large) / 2
    arc = Dimension(shape.apex + arm - reach, shape.apex + arm + reach, shape.apex)
    yield gauge("cone_angle_degrees", lambda s: 2 * s.half_angle_degrees, arc, 0)
    widening = 2 * np.sin(angle) * ends
    yield gauge("large_diameter", lambda s: 2 * radii(s)[1], across(base, large * side), 1, widening[1])
    yield gauge("small_diameter", lambda s: 2 * radii(s)[0], None, 1, widening[0])
    start, end = top + 1.3 * large * side, base + 1.3 * large * side
    line = Dimension(start, end, None, ((top + small * side, start), (rim, end)))
    yield gauge("height", lambda s: np.ptp(s.height_range), line, 1, ends.sum() * np.cos(angle))
    yield gauge("volume", volume, None, 3, np.pi * np.square(radii(shape)) @ ends * np.cos(angle))
    yield gauge("area", area, None, 2, 2 * np.pi * radii(shape) @ ends)


def _torus(shape: Torus, gauge: _Gauge) -> Iterator[Measurement]:
    spoke = shape.major_radius * shape.arc_middle
    tube = across(shape.center + spoke, shape.minor_radius * shape.axis)
    yield gauge("tube_diameter", lambda s: 2 * s.minor_radius, tube)
    yield gauge("ring_diameter", lambda s: 2 * s.major_radius, across(shape.center, spoke))
    # An elbow or a fillet encloses nothing.
    is_ring = shape.arc_degrees == 360 and shape.major_radius >= shape.minor_radius
    if is_ring and np.ptp(shape.tube_range_degrees) >= 180:
        yield gauge("volume", lambda s: 2 * np.pi**2 * s.major_radius * np.square(s.minor_radius), power=3)
        yield gauge("area", lambda s: 4 * np.pi**2 * s.major_radius * s.minor_radius, power=2)


def _plane(shape: Plane, gauge: _Gauge) -> Iterator[Measurement]:
    halves = shape.axes * shape.size[:, None] / 2
    for index, name in enumerate(("length", "width")):
        along, out, side = halves[index], halves[1 - index], float(shape.size[index])
        edge, gap = shape.center + out, shape.axes[1 - index] * shape.size.mean() / 10
        error = gauge.extent_error(side, float(shape.size.prod()))
        yield Measurement(name, side, error, 1, beside(edge - along, edge + along, gap))


_SIZES: dict[str, Callable[[Any, _Gauge], Iterator[Measurement]]] = {
    "ellipsoid": _ellipsoid,
    "sphere": _sphere,
    "cylinder": _cylinder,
    "cone": _cone,
    "torus": _torus,
    "plane": _plane,
}
