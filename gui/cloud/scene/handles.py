"""The handles of the clipping box and the section: where they are, how they look, and what a drag does."""

from dataclasses import dataclass, replace
from itertools import product
from typing import Literal

import numpy as np

from spheroid.core.records.arrays import Floats
from spheroid.gui.cloud.document.clipping import Clipping, ClippingBox
from spheroid.gui.cloud.document.region import vector
from spheroid.gui.cloud.scene.extent import Extent, turn_about_z
from spheroid.gui.cloud.scene.transform import SceneTransform
from spheroid.gui.model.camera import Camera, Size
from spheroid.gui.render.scene import Frame
from spheroid.gui.render.strokes import Stroke, with_halos

_REACH = 11
"""A handle is under the pointer within this many logical pixels."""
_ARM = 56
"""The length of the section's arrow, in logical pixels."""
_SNAP = np.cos(np.radians(3))
_CORNERS = np.array(list(product((-1, 1), repeat=3)))
_EDGES = np.argwhere(np.triu((_CORNERS[:, None] != _CORNERS).sum(axis=2) == 1))


@dataclass(frozen=True, eq=False)
class Handle:
    """A point that can be dragged, in scene coordinates."""

    kind: Literal["face", "turn", "slide", "tilt"]
    """It moves a face of the box, turns the box, moves the section, or tilts the section."""
    place: Floats
    direction: Floats
    """The unit vector along which it moves. For a tilt, it is the whole arrow."""


def handles(
    clipping: Clipping, transform: SceneTransform, camera: Camera, size: Size, scale: float = 1
) -> list[Handle]:
    """Return the handles of `clipping`, for a picture with `scale` pixels to a logical one."""
    found = []
    if box := clipping.box:
        centre, arms = transform.apply(np.array(box.center)), _arms(box, transform)
        found += [Handle("face", centre + arm, _unit(arm)) for arm in (*arms, *-arms)]
        upright = _CORNERS[_CORNERS @ arms[:, 2] >= np.median(_CORNERS @ arms[:, 2])] @ arms
        corner = upright[(upright @ camera.axes[2]).argmax()]  # The nearest one moves across the view.
        found.append(Handle("turn", centre + corner, _unit(np.cross((0, 0, 1), corner))))
    if section := clipping.section:
        point, normal = transform.apply(np.array(section.point)), transform.turn(np.array(section.normal))
        arrow = normal * _ARM * scale * camera.distance / camera.focal_length(size)
        found += [Handle("slide", point, normal), Handle("tilt", point + arrow, arrow)]
    return found


def handle_at(among: list[Handle], x: float, y: float, camera: Camera, size: Size) -> Handle | None:
    """Return the handle nearest to a pixel, if one is within reach."""
    away = np.linalg.norm(
        camera.project(np.reshape([each.place for each in among], (-1, 3)), size) - (x, y), axis=1
    )
    return among[int(np.nanargmin(away.round()))] if (away < _REACH).any() else None


def dragged(
    clipping: Clipping,
    handle: Handle,
    pixels: Floats,
    transform: SceneTransform,
    camera: Camera,
    size: Size,
    *,
    whole_box: bool = False,
) -> Clipping:
    """Return `clipping` after a drag of `handle` from the first of `pixels` `(2, 2)` to the second."""
    box, section, way = clipping.box, clipping.section, handle.direction @ transform.rotation
    step = (pixels[1] - pixels[0]) * camera.distance / camera.focal_length(size)
    if handle.kind == "tilt" and section:
        # The arrow's tip follows the pointer over a ball, on the side on which it started.
        arm, seen = np.linalg.norm(handle.direction), camera.axes @ handle.direction
        across = (seen[:2] + step) / arm
        height = np.copysign(np.sqrt(max(1 - across @ across, 0)), seen[2])
        normal = _unit(np.append(across, height) @ camera.axes @ transform.rotation)
        normal = normal.round() if np.abs(normal).max() > _SNAP else normal
        return replace(clipping, section=replace(section, normal=vector(normal)))
    shift = transform.radius * _travel(handle, pixels, camera, size)
    if handle.kind == "slide" and section:
        return replace(clipping, section=replace(section, point=vector(section.point + shift * way)))
    if not box:
        return clipping
    axes = np.array(box.axes)
    if handle.kind == "turn":
        arm = transform.radius * np.hypot(*(handle.place - transform.apply(np.array(box.center)))[:2])
        turned = transform.turn(axes) @ turn_about_z(shift / arm) @ transform.rotation
        first, second, third = map(vector, turned)
        return replace(clipping, box=replace(box, axes=(first, second, third)))
    if whole_box:
        return replace(clipping, box=replace(box, center=vector(box.center + shift * way)))
    half_sizes, axis = np.array(box.half_sizes), np.abs(axes @ way).argmax()
    growth = max(shift / 2, 1e-3 * transform.radius - half_sizes[axis])
    half_sizes[axis] += growth
    return replace(clipping, box=ClippingBox(vector(box.center + growth * way), box.axes, vector(half_sizes)))


def handle_strokes(clipping: Clipping, extent: Extent, camera: Camera, frame: Frame) -> list[Stroke]:
    """Return the frames and handles of `clipping`."""
    transform, palette, scale, lines = extent.transform, frame.palette, frame.scale, []
    if box := clipping.box:
        lines.append((transform.apply(np.array(box.center)) + _CORNERS @ _arms(box, transform))[_EDGES])
    if section := clipping.section:
        corners = extent.corners(section)
        lines.append(np.stack([corners, np.roll(corners, 1, axis=0)], axis=1))
    # Edges are drawn in pieces, so that one that passes behind the camera keeps its visible part.
    starts, ends = np.concatenate(lines).swapaxes(0, 1)
    pieces = np.linspace(starts, ends, 17, axis=1)
    pieces = np.stack([pieces[:, :-1], pieces[:, 1:]], axis=2).reshape(-1, 3)
    strokes = [
        Stroke(camera.project(pieces, frame.size).reshape(-1, 2, 2), palette.accent, 1.2 * scale, 0.75)
    ]
    knobs, holes = [], []
    for handle in handles(clipping, transform, camera, frame.size, scale):
        place = camera.project(handle.place[None], frame.size)
        is_far = handle.kind == "face" and handle.direction @ (camera.viewpoint - handle.place) < 0
        if handle.kind == "tilt":
            arm = camera.project(np.array([handle.place - handle.direction, handle.place]), frame.size)
            knobs.append(Stroke(arm[None], palette.accent, 2 * scale))
        if handle.kind in ("tilt", "turn"):
            holes.append(Stroke.circles(place, 3.2 * scale, palette.background))
        knobs.append(Stroke.circles(place, (3.5 if is_far else 5.5) * scale, palette.accent))
    return strokes + with_halos(knobs, palette.background, 1.5 * scale) + holes


def _travel(handle: Handle, pixels: Floats, camera: Camera, size: Size) -> float:
    """Return how far along its direction a handle follows a drag, in scene units."""
    rays = [(camera.eye(x, y, size), camera.ray(x, y, size)) for x, y in pixels]
    cosines = [float(ray @ handle.direction) for _, ray in rays]
    if abs(cosines[0]) > 0.97:  # It points at the eye, so a drag upwards pushes it away.
        return float(
            np.sign(cosines[0]) * (pixels[1, 1] - pixels[0, 1]) * camera.distance / camera.focal_length(size)
        )
    start, end = (
        (eye - handle.place) @ (handle.direction - cosine * ray) / max(1 - cosine**2, 1e-3)
        for (eye, ray), cosine in zip(rays, cosines, strict=True)
    )
    return float(end - start)


def _arms(box: ClippingBox, transform: SceneTransform) -> Floats:
    """Return the vectors `(3, 3)` from the box's centre to three of its faces, in the scene."""
    return transform.turn(np.array(box.axes) * np.array(box.half_sizes)[:, None] / transform.radius)


def _unit(direction: Floats) -> Floats:
    return np.asarray(direction / (np.linalg.norm(direction) + 1e-300))
