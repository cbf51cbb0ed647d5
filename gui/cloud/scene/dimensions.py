"""Measurements, drawn as on an engineering drawing: extension lines, arrows or an arc, and a label."""

from collections.abc import Iterator, Sequence

import numpy as np
from PIL import Image

from spheroid.core.records.arrays import Floats
from spheroid.core.records.measurements import Dimension, Measurement
from spheroid.gui.cloud.scene import annotations
from spheroid.gui.cloud.scene.transform import SceneTransform, is_unclipped
from spheroid.gui.model.camera import Camera
from spheroid.gui.render.depth import DepthImage
from spheroid.gui.render.overlay import Marks
from spheroid.gui.render.scene import Frame
from spheroid.gui.render.sprites import Sprite
from spheroid.gui.render.strokes import Stroke, with_halos

_ARROW = 10
"""An arrowhead's length in logical pixels."""
_PATH_POINTS = 33


def dimension_marks(
    measurements: Sequence[Measurement],
    unit: str,
    transform: SceneTransform,
    planes: Floats,
    depths: DepthImage,
    frame: Frame,
    obstacles: Sequence[Sprite] = (),
) -> Marks:
    """Return the marks of the `measurements` that have a dimension, unless all of it is clipped away.

    Labels keep clear of one another and of `obstacles`, and where they can, of what is drawn.
    """
    camera, scale, palette, side = depths.camera, frame.scale, frame.palette, 1
    strokes: list[Stroke] = []
    labels: list[Sprite] = []
    for measurement in measurements:
        if (dimension := measurement.dimension) is None:
            continue
        witnesses = transform.apply(np.reshape(dimension.witnesses, (-1, 3)))
        path = transform.apply(_path(dimension))
        if dimension.pivot is not None:
            pivot = transform.apply(dimension.pivot)
            axis = None if dimension.axis is None else transform.turn(dimension.axis)
            turn = _turn_face_on(path[[0, -1]] - pivot, axis, planes, camera, side)
            path, witnesses = (pivot + (each - pivot) @ turn for each in (path, witnesses))
            side = -side if dimension.witnesses else side  # The next one stands on the other side.
        pixels = camera.project(path, frame.size)
        is_in_view = np.isfinite(pixels).all() and ((pixels >= 0) & (pixels < frame.size)).all(axis=1).any()
        if not (is_in_view and is_unclipped(np.concatenate([path, witnesses]), planes).any()):
            continue
        strokes.append(
            Stroke(camera.project(witnesses, frame.size).reshape(-1, 2, 2), palette.ink, scale, 0.7)
        )
        strokes += _arrows(pixels, scale, palette.ink)
        image = annotations.measurement_label(measurement.title, measurement.text(unit), scale, palette)
        places = list(_label_places(image, pixels, frame, past_ends=not dimension.witnesses))
        labels.append(
            min(
                places,
                key=lambda each: (any(map(each.overlaps, [*labels, *obstacles])), _covers(each, depths)),
            )
        )
    return Marks(labels, with_halos(strokes, palette.background, scale))


def _path(dimension: Dimension) -> Floats:
    """Return points `(N, 3)` along the dimension's line or arc, in file coordinates."""
    line = np.linspace(dimension.start, dimension.end, _PATH_POINTS)
    if dimension.vertex is None:
        return line
    first, last = line[[0, -1]] - dimension.vertex
    angle = np.arctan2(np.linalg.norm(np.cross(first, last)), first @ last)
    if np.sin(angle) < 1e-9:
        return line
    weights = np.sin(np.linspace(0, angle, _PATH_POINTS))[:, None] / np.sin(angle)
    return np.asarray(dimension.vertex + weights[::-1] * first + weights * last)


def _turn_face_on(ends: Floats, axis: Floats | None, planes: Floats, camera: Camera, side: int) -> Floats:
    """Return the rotation of row vectors about `axis`, or any, that lays `ends` `(2, 3)` across the view.

    They go to the right if `side` is 1, and into a section among `planes` that runs along the axis.
    """
    if axis is None:
        axis = np.cross(ends[1], camera.axes[0])
        axis = axis / np.linalg.norm(axis) if np.linalg.norm(axis) > 1e-12 else camera.axes[1]
        wanted = camera.axes[0]
    else:
        cuts = planes[(np.abs(planes[:, :3] @ axis) < 0.1) & (len(planes) <= 2), :3]  # A box has six.
        wanted = np.cross(axis, cuts[0] if len(cuts) else camera.axes[2])
        if np.linalg.norm(wanted) < 0.2:  # The axis points at the eye.
            wanted = camera.axes[0]
    wanted = wanted * np.copysign(1, side * wanted @ (camera.axes[0] + 0.5 * camera.axes[1]))
    present, wanted = (each - (each @ axis) * axis for each in (ends[1], wanted))
    angle = np.arctan2(np.cross(present, wanted) @ axis, present @ wanted)
    along = np.outer(axis, axis)
    return np.asarray(along + np.cos(angle) * (np.eye(3) - along) + np.sin(angle) * np.cross(axis, np.eye(3)))


def _covers(label: Sprite, depths: DepthImage) -> bool:
    """Return whether a label would cover much of what is drawn."""
    return depths.drawn_share(label.x, label.y, *label.image.size) > 0.1


def _outwards(pixels: Floats) -> Floats:
    """Return the unit directions `(2, 2)` in which a path `(N, 2)` leaves its two ends."""
    steps = pixels[[0, -1]] - pixels[[1, -2]]
    lengths = np.linalg.norm(steps, axis=1, keepdims=True)
    return np.asarray(steps / lengths if lengths.min() > 1e-9 else [(-1.0, 0.0), (1.0, 0.0)])


def _length(pixels: Floats) -> float:
    return float(np.linalg.norm(np.diff(pixels, axis=0), axis=1).sum())


def _arrows(pixels: Floats, scale: float, ink: str) -> list[Stroke]:
    """Return a path with an arrowhead at each end. Where they would not fit, they point in from outside."""
    ends, outwards, arrow = pixels[[0, -1]], _outwards(pixels), _ARROW * scale
    line = Stroke(pixels[None], ink, 1.4 * scale)
    if _length(pixels) > 3 * arrow:
        return [line, Stroke.arrowheads(ends, outwards, arrow, ink)]
    tails = Stroke(np.stack([ends, ends + 2.2 * arrow * outwards], axis=1), ink, 1.4 * scale)
    return [line, tails, Stroke.arrowheads(ends, -outwards, arrow, ink)]


def _label_places(image: Image.Image, pixels: Floats, frame: Frame, *, past_ends: bool) -> Iterator[Sprite]:
    """Yield places for a path's label within the picture, the best first.

    They are beside it and, for a short path or with `past_ends`, beyond its ends.
    """
    half, gap = np.array(image.size) / 2, 5 * frame.scale
    is_short = _length(pixels) <= 3 * _ARROW * frame.scale
    beyond = [
        end + way * (2.2 * _ARROW * frame.scale * is_short + gap + (half / np.abs(way).clip(1e-9)).min())
        for end, way in zip(pixels[[0, -1]], _outwards(pixels), strict=True)
    ]
    beside = []
    for index in (np.array([0.5, 0.3, 0.7]) * _PATH_POINTS).astype(int):
        across = _outwards(pixels[index - 1 : index + 2])[1, ::-1] * (-1, 1)
        # The label goes on the outside of an arc, and otherwise away from the picture's middle.
        bulge = pixels[index] - pixels[[0, -1]].mean(axis=0)
        away = (
            bulge @ across if abs(bulge @ across) > 1 else (pixels[index] - np.array(frame.size) / 2) @ across
        )
        offset = np.copysign(gap + half @ np.abs(across), away) * across
        beside += [pixels[index] + offset, pixels[index] - offset]
    beyond.sort(key=lambda place: -np.linalg.norm(place - np.array(frame.size) / 2))
    for middle in beyond + beside if is_short else beside + beyond * past_ends:
        yield Sprite(image, *np.minimum(middle - half, frame.size - 2 * half - gap).clip(gap))
