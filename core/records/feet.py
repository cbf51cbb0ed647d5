"""The closest point of a fitted shape. It needs no torch, so the window can ask while the worker is busy."""

import numpy as np

from spheroid.core.records.arrays import Floats
from spheroid.core.records.shapes import Cone, Cylinder, Ellipsoid, Plane, Shape, Sphere, frame_about

_MAX_STEPS = 60


def distances_and_feet(shape: Shape, points: Floats) -> tuple[Floats, Floats]:
    """Return the signed distances `(N,)` of points `(N, 3)` from `shape`, and their closest points on it.

    Distances are positive outside, or on the normal's side of a plane. As in fitting, a plane, cylinder or
    cone extends beyond the part that its points cover.
    """
    match shape:
        case Ellipsoid():
            distances, normals = _from_ellipsoid(shape.axes @ (points - shape.center).T, shape.semi_axes)
            normals = normals.T @ shape.axes
        case Sphere():
            lengths, normals = _lengths_and_directions(points - shape.center, np.array([0.0, 0.0, 1.0]))
            distances = lengths - shape.radius
        case Cylinder():
            _, lengths, normals = _cylindrical(points - shape.center, shape.axis)
            distances = lengths - shape.radius
        case Cone():
            distances, normals = _from_cone(points - shape.apex, shape)
        case Plane():
            distances, normals = (points - shape.center) @ shape.normal, shape.normal
        case _:
            raise TypeError(f"No distance is defined for {shape!r}.")
    return distances, points - distances[:, None] * normals


def _lengths_and_directions(vectors: Floats, default: Floats) -> tuple[Floats, Floats]:
    """Return the lengths `(N,)` and unit directions of `vectors`. A zero vector's direction is `default`."""
    lengths = np.sqrt(np.einsum("ij,ij->i", vectors, vectors))[:, None]
    directions = np.divide(vectors, lengths, out=np.tile(default, (len(vectors), 1)), where=lengths > 0)
    return lengths[:, 0], directions


def _cylindrical(offsets: Floats, axis: Floats) -> tuple[Floats, Floats, Floats]:
    """Return the heights of `offsets` along `axis`, their distances from it, and directions away from it."""
    frame = frame_about(axis)
    local = offsets @ frame.T
    lengths, directions = _lengths_and_directions(local[:, :2], np.array([1.0, 0.0]))
    return local[:, 2], lengths, directions @ frame[:2]


def _from_cone(offsets: Floats, cone: Cone) -> tuple[Floats, Floats]:
    """Return the signed distances and outward normals of points at `offsets` `(N, 3)` from the apex."""
    heights, lengths, outwards = _cylindrical(offsets, cone.axis)
    angle = np.radians(cone.half_angle_degrees)
    distances = lengths * np.cos(angle) - heights * np.sin(angle)
    normals = outwards * np.cos(angle) - cone.axis * np.sin(angle)
    behind = heights * np.cos(angle) + lengths * np.sin(angle) < 0
    distances[behind], normals[behind] = _lengths_and_directions(offsets[behind], -cone.axis)
    return distances, normals


def _from_ellipsoid(local: Floats, semi_axes: Floats) -> tuple[Floats, Floats]:
    """Return the signed distances and outward normals `(3, N)` of points `(3, N)` in the ellipsoid's frame.

    `fitting.projection` derives the equation that is solved.
    """
    size = semi_axes.max()
    local, radii = local / size, semi_axes[:, None] / size
    gaps = radii**2 - radii.min() ** 2
    scaled = np.copysign(np.maximum(np.abs(local * radii), 1e-30), local)
    floors = (np.abs(scaled) - gaps).max(axis=0)
    roots, active = floors.copy(), np.arange(local.shape[1])
    for _ in range(_MAX_STEPS):
        shifted = roots[active] + gaps
        terms = (scaled.take(active, axis=1) / shifted) ** 2
        total = terms.sum(axis=0)
        steps = (np.sqrt(total) - 1) * total / (terms / shifted).sum(axis=0)
        roots[active] += steps
        active = active[steps > 1e-7 * roots[active]]
        if not len(active):
            break
    on_sphere = scaled / (roots + gaps)
    normals = on_sphere / radii
    normals /= np.sqrt((normals**2).sum(axis=0))
    return size * ((local - on_sphere * radii) * normals).sum(axis=0), normals
