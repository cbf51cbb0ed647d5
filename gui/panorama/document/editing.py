"""Drawing, moving, resizing and rolling boxes, in terms of directions on the sphere."""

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

_POLAR = 70.0
"""Below this latitude a box keeps its roll as it moves. Beyond it north swings about, and would spin it."""
_FOV = (0.2, 179.0)


def tidied(box: Box, earlier: Box | None = None) -> Box:
    """To a hundredth of a degree, less than a pixel of any panorama. A size that was not changed stays."""
    lon, roll = (math.remainder(angle, 360) for angle in (box.lon, box.roll))
    fov_x, fov_y = (min(max(fov, _FOV[0]), _FOV[1]) for fov in (box.fov_x, box.fov_y))
    tidy = with_angles(box, [round(angle, 2) + 0.0 for angle in (lon, box.lat, fov_x, fov_y, roll)])
    return replace(
        tidy,
        fov_x=(box if earlier and box.fov_x == earlier.fov_x else tidy).fov_x,
        fov_y=(box if earlier and box.fov_y == earlier.fov_y else tidy).fov_y,
    )


def drawn(first: Floats, second: Floats, up: Floats | None = None, *, from_centre: bool = False) -> Box:
    """The box with two opposite corners. It is upright, or near a pole has its top towards `up`."""
    centre = first if from_centre else unit(first + second)
    lon, lat = geometry.lon_lat(centre).tolist()
    box = Box(lon, lat, 1, 1)
    if up is not None and abs(lat) > _POLAR:
        east, north, _ = geometry.frames([box])[0] @ up
        box = replace(box, roll=math.degrees(math.atan2(-east, north)))
    return _reaching(box, second)


def moved(boxes: Sequence[Box], start: Floats, end: Floats) -> list[Box]:
    """The boxes after the sphere has turned to bring `start`, a point of the first, to `end`."""
    if (turn := _upright_turn(boxes[0], start, end)) is not None:
        return _turned(boxes, turn, keeps_roll=True)
    return _turned(boxes, _shortest_turn(start, end), keeps_roll=False)


def nudged(boxes: Sequence[Box], right: float, up: float) -> list[Box]:
    """Moved by so many degrees of arc, to the east and north of the first."""
    east, north, centre = geometry.frames([replace(boxes[0], roll=0)])[0]
    step = math.tan(math.radians(right)) * east + math.tan(math.radians(up)) * north
    if not up and abs(boxes[0].lat) <= _POLAR:  # Along the parallel, not the great circle that leaves it.
        lon = right / math.cos(math.radians(boxes[0].lat))
        return [replace(box, lon=box.lon + lon) for box in boxes]
    return moved(boxes, centre, unit(centre + step))


def resized(box: Box, side: Side, to: Floats, *, from_centre: bool = False) -> Box:
    """With that corner or edge at `to`. The opposite one stays, or else the centre does."""
    if from_centre:
        wide = _reaching(box, to)
        return replace(wide, fov_x=(wide if side[0] else box).fov_x, fov_y=(wide if side[1] else box).fov_y)
    rows = geometry.frames([box])[0]
    anchor = unit(geometry.gaussian_points([box], -np.array([side], dtype=float))[0, 0])
    if not all(side):  # An edge slides along its axis, wherever beside it the pointer is.
        across = rows[1 if side[0] else 0]
        to = unit(to - (to @ across) * across)
    turn = _shortest_turn(rows[2], unit(anchor + to))
    wide = _reaching(_turned([box], turn, keeps_roll=not box.roll)[0], to)
    return replace(wide, fov_x=(wide if side[0] else box).fov_x, fov_y=(wide if side[1] else box).fov_y)


def rolled(box: Box, to: Floats, step: float | None = None) -> Box:
    """With its top towards `to`, to the nearest `step` degrees."""
    right, up, _ = geometry.frames([box])[0] @ to
    roll = box.roll + math.degrees(math.atan2(-right, up))
    return replace(box, roll=step * round(roll / step) if step else roll)


def _reaching(box: Box, corner: Floats) -> Box:
    right, up, ahead = geometry.frames([box])[0] @ corner
    fov_x, fov_y = (2 * math.degrees(math.atan2(abs(offset), ahead)) for offset in (right, up))
    return replace(box, fov_x=fov_x, fov_y=fov_y)


def _turned(boxes: Sequence[Box], turn: Floats, *, keeps_roll: bool) -> list[Box]:
    sizes = np.array([(box.fov_x, box.fov_y) for box in boxes], dtype=float)
    numbers = geometry.from_frames(geometry.frames(boxes) @ turn.T, sizes).tolist()
    turned = [with_angles(box, angles) for box, angles in zip(boxes, numbers, strict=True)]
    return [
        replace(new, roll=old.roll) if keeps_roll and max(abs(old.lat), abs(new.lat)) <= _POLAR else new
        for old, new in zip(boxes, turned, strict=True)
    ]


def _upright_turn(box: Box, start: Floats, end: Floats) -> Floats | None:
    """The turn that changes only the box's longitude and latitude, if there is one away from the poles."""
    rows = geometry.frames([replace(box, roll=0)])[0]
    east, north, ahead = rows @ start
    if abs(box.lat) > _POLAR or abs(end[2]) >= math.hypot(north, ahead):
        return None
    lat = math.asin(end[2] / math.hypot(north, ahead)) - math.atan2(north, ahead)
    beyond_pole = ahead * math.cos(math.radians(box.lat)) < north * math.sin(math.radians(box.lat))
    if abs(math.degrees(lat)) > _POLAR or beyond_pole:
        return None
    lon = math.atan2(end[1], end[0]) - math.atan2(east, ahead * math.cos(lat) - north * math.sin(lat))
    turn: Floats = geometry.frames([Box(math.degrees(lon), math.degrees(lat), 1, 1)])[0].T @ rows
    return turn


def _shortest_turn(start: Floats, end: Floats) -> Floats:
    """Two reflections: along `start`, and along the direction midway to `end`."""
    midway = unit(start + end)
    turn: Floats = (np.eye(3) - 2 * np.outer(midway, midway)) @ (np.eye(3) - 2 * np.outer(start, start))
    return turn


def with_angles(box: Box, angles: Sequence[float]) -> Box:
    lon, lat, fov_x, fov_y, roll = angles
    return replace(box, lon=lon, lat=lat, fov_x=fov_x, fov_y=fov_y, roll=roll)
