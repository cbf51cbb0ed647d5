"""Placing dimension lines and arcs."""

from dataclasses import replace
from typing import Any

import numpy as np

from spheroid.core.records.arrays import Floats
from spheroid.core.records.measurements import Dimension
from spheroid.core.records.shapes import Cone, Ellipsoid, Plane


def across(center: Floats, half: Floats) -> Dimension:
    """Return the line that reaches `half` to either side of `center`."""
    return Dimension(center - half, center + half)


def beside(start: Floats, end: Floats, shift: Floats) -> Dimension:
    """Return the line from `start` to `end`, set off by `shift` on extension lines."""
    return Dimension(start + shift, end + shift, None, ((start, start + shift), (end, end + shift)))


def off_face(face: Plane, offset: Floats) -> Dimension:
    """Return the line that spans `offset` from a face, set off from any of its corners.

    A face that is as wide as it is long may be round, so the line turns about it instead.
    """
    halves, gap = face.axes * face.size[:, None] / 2, face.size.mean() / 7
    if face.size[0] < 1.1 * face.size[1]:
        rim = face.center + halves[1]
        return revolving(beside(rim, rim + offset, 2 * gap * face.axes[1]), face)
    first, *others = (
        beside(corner := face.center + signs @ halves, corner + offset, gap * outwards)
        for signs in np.array([(1, 1), (1, -1), (-1, 1), (-1, -1)])
        for outwards in signs[:, None] * face.axes
    )
    return replace(first, alternatives=tuple(others))


def arc(vertex: Floats, first: Floats, second: Floats, radius: float) -> Dimension:
    """Return the arc about `vertex` between two directions, with its arms as extension lines."""
    start, end = (vertex + radius * unit(each) for each in (first, second))
    return Dimension(start, end, vertex, ((vertex, start), (vertex, end)))


def revolving(dimension: Dimension, shape: Any) -> Dimension:
    """Return `dimension`, free to turn with the symmetry of `shape`. An ellipsoid has none."""
    if isinstance(shape, Ellipsoid):
        return dimension
    axis = getattr(shape, "axis", getattr(shape, "normal", None))
    return replace(dimension, pivot=shape.apex if isinstance(shape, Cone) else shape.center, axis=axis)


def translated(dimension: Dimension, shift: Floats) -> Dimension:
    vertex, pivot = (None if each is None else each + shift for each in (dimension.vertex, dimension.pivot))
    witnesses = tuple((start + shift, end + shift) for start, end in dimension.witnesses)
    others = tuple(translated(each, shift) for each in dimension.alternatives)
    start, end = dimension.start + shift, dimension.end + shift
    return Dimension(start, end, vertex, witnesses, pivot, dimension.axis, others)


def unit(vector: Floats) -> Floats:
    """Return `vector` with a length of 1, or zeros if it has none."""
    return np.asarray(vector / max(float(np.hypot.reduce(vector)), 1e-300))
