"""Drawing, moving, resizing and rolling boxes. Points are unit vectors `(3,)`, and angles are degrees."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from spheroid.core.records.arrays import Floats
from spheroid.core.records.boxes import Box
from spheroid.gui.panorama.document import geometry
from spheroid.gui.panorama.document.geometry import unit

Side = tuple[int, int]
"""A corner or the middle of an edge: -1, 0 or 1 along a box's right and its up."""

_POLAR_LATITUDE = 70.0
"""A box keeps its roll as it moves below this latitude. Nearer a pole, that would make it spin."""
_FOV_RANGE = (0.2, 179.0)


def rounded(box: Box, earlier: Box | None = None) -> Box:
    """Return the box in range and rounded to 0.01°. A side that equals `earlier`'s is left exact."""
    lon, roll = (math.remainder(angle, 360) for angle in (box.lon, box.roll))
    fov_x, fov_y = (min(max(fov, _FOV_RANGE[0]), _FOV_RANGE[1]) for fov in (box.fov_x, box.fov_y))
    result = with_angles(box, [round(angle, 2) + 0.0 for angle in (lon, box.lat, fov_x, fov_y, roll)])
    return replace(
        result,
        fov_x=(box if earlier and box.fov_x == earlier.fov_x else result).fov_x,
        fov_y=(box if earlier and box.fov_y == earlier.fov_y else result).fov_y,
    )


def from_corners(
    first: Floats, second: Floats, up: Floats | None = None, *, from_centre: bool = False
) -> Box:
    """Return the box with two opposite corners, or with `from_centre` its centre and a corner.

    It is upright or, near a pole, has its top towards `up`.
    """
    centre = first if from_centre else unit(first + second)
    lon, lat = geometry.lon_lat(centre).tolist()
    box = Box(lon, lat, 1, 1)
    if up is not None and abs(lat) > _POLAR_LATITUDE:
        east, north, _ = geometry.frames([box])[0] @ up
        box = replace(box, roll=math.degrees(math.atan2(-east, north)))
    return _sized_to_corner(box, second)


def moved(boxes: Sequence[Box], start: Floats, end: Floats) -> list[Box]:
    """Return the boxes after the rotation that takes `start`, a point in the first box, to `end`."""
    if (rotation := _upright_rotation(boxes[0], start, end)) is not None:
        return _rotated(boxes, rotation, keeps_roll=True)
    return _rotated(boxes, _shortest_rotation(start, end), keeps_roll=False)


def nudged(boxes: Sequence[Box], right: float, up: float) -> list[Box]:
    """Return the boxes moved by degrees of arc along the first box's east and north."""
    east, north, centre = geometry.frames([replace(boxes[0], roll=0)])[0]
    step = math.tan(math.radians(right)) * east + math.tan(math.radians(up)) * north
    if (
        not up and abs(boxes[0].lat) <= _POLAR_LATITUDE
    ):  # Along the parallel, not the great circle that leaves it.
        lon = right / math.cos(math.radians(boxes[0].lat))
        return [replace(box, lon=box.lon + lon) for box in boxes]
    return moved(boxes, centre, unit(centre + step))


def resized(box: Box, side: Side, to: Floats, *, from_centre: bool = False) -> Box:
    """Return the box with a corner or edge moved to `to`. The opposite one stays, or the centre does."""
    if from_centre:
        sized = _sized_to_corner(box, to)
        return replace(
            sized, fov_x=(sized if side[0] else box).fov_x, fov_y=(sized if side[1] else box).fov_y
        )
    rows = geometry.frames([box])[0]
    anchor = unit(geometry.gaussian_points([box], -np.array([side], dtype=float))[0, 0])
    if not all(side):  # An edge moves only along its own axis.
        across = rows[1 if side[0] else 0]
        to = unit(to - (to @ across) * across)
    rotation = _shortest_rotation(rows[2], unit(anchor + to))
    sized = _sized_to_corner(_rotated([box], rotation, keeps_roll=not box.roll)[0], to)
    return replace(sized, fov_x=(sized if side[0] else box).fov_x, fov_y=(sized if side[1] else box).fov_y)


def rolled(box: Box, to: Floats, step: float | None = None) -> Box:
    """Return the box rolled so that its top points at `to`, to the nearest `step` degrees."""
    right, up, _ = geometry.frames([box])[0] @ to
    roll = box.roll + math.degrees(math.atan2(-right, up))
    return replace(box, roll=step * round(roll / step) if step else roll)


def _sized_to_corner(box: Box, corner: Floats) -> Box:
    """Return the box with the same centre and roll, and with `corner` as one of its corners."""
    right, up, ahead = geometry.frames([box])[0] @ corner
    fov_x, fov_y = (2 * math.degrees(math.atan2(abs(offset), ahead)) for offset in (right, up))
    return replace(box, fov_x=fov_x, fov_y=fov_y)


def _rotated(boxes: Sequence[Box], rotation: Floats, *, keeps_roll: bool) -> list[Box]:
    """Return the boxes after a rotation `(3, 3)`. `keeps_roll` keeps the roll away from the poles."""
    sizes = np.array([(box.fov_x, box.fov_y) for box in boxes], dtype=float)
    numbers = geometry.from_frames(geometry.frames(boxes) @ rotation.T, sizes).tolist()
    rotated = [with_angles(box, angles) for box, angles in zip(boxes, numbers, strict=True)]
    return [
        replace(new, roll=old.roll)
        if keeps_roll and max(abs(old.lat), abs(new.lat)) <= _POLAR_LATITUDE
        else new
        for old, new in zip(boxes, rotated, strict=True)
    ]


def _upright_rotation(box: Box, start: Floats, end: Floats) -> Floats | None:
    """Return the rotation from `start` to `end` that keeps the box's roll, or None near a pole."""
    rows = geometry.frames([replace(box, roll=0)])[0]
    east, north, ahead = rows @ start
    if abs(box.lat) > _POLAR_LATITUDE or abs(end[2]) >= math.hypot(north, ahead):
        return None
    lat = math.asin(end[2] / math.hypot(north, ahead)) - math.atan2(north, ahead)
    beyond_pole = ahead * math.cos(math.radians(box.lat)) < north * math.sin(math.radians(box.lat))
    if abs(math.degrees(lat)) > _POLAR_LATITUDE or beyond_pole:
        return None
    lon = math.atan2(end[1], end[0]) - math.atan2(east, ahead * math.cos(lat) - north * math.sin(lat))
    rotation: Floats = geometry.frames([Box(math.degrees(lon), math.degrees(lat), 1, 1)])[0].T @ rows
    return rotation


def _shortest_rotation(start: Floats, end: Floats) -> Floats:
    """Return the smallest rotation `(3, 3)` from `start` to `end`, as two reflections."""
    midway = unit(start + end)
    rotation: Floats = (np.eye(3) - 2 * np.outer(midway, midway)) @ (np.eye(3) - 2 * np.outer(start, start))
    return rotation


def with_angles(box: Box, angles: Sequence[float]) -> Box:
    lon, lat, fov_x, fov_y, roll = angles
    return replace(box, lon=lon, lat=lat, fov_x=fov_x, fov_y=fov_y, roll=roll)
