"""Measurements, drawn as on an engineering drawing: extension lines, arrows or an arc, and a label."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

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
from spheroid.gui.render.sprites import Sprite, spots
from spheroid.gui.render.strokes import Stroke, with_halos

_ARROW = 10
"""An arrowhead's length in logical pixels."""
_PATH_POINTS = 33


class PlacedDimension(NamedTuple):
    """A measurement with its line or arc `(N, 3)` and its extension lines `(W, 2, 3)`, in the scene."""

    measurement: Measurement
    path: Floats
    witnesses: Floats


def place_dimensions(
    measurements: Sequence[Measurement], transform: SceneTransform, planes: Floats, camera: Camera
) -> list[PlacedDimension]:
    """Return the dimensions of `measurements` where the camera sees them best, unless clipped away."""
    placed, side = [], 1
    for measurement in measurements:
        first = measurement.dimension
        choices = (
            [each for each in (first, *first.alternatives) if _is_shown(each, transform, planes)]
            if first
            else []
        )
        if not choices:
            continue
        dimension = _clearest(choices, transform, camera)
        path, witnesses = (
            transform.apply(_path(dimension)),
            transform.apply(np.reshape(dimension.witnesses, (-1, 2, 3))),
        )
        if dimension.pivot is not None:
            pivot = transform.apply(dimension.pivot)
            axis = None if dimension.axis is None else transform.turn(dimension.axis)
            turn = _turn_face_on(path[[0, -1]] - pivot, axis, planes, camera, side)
            path, witnesses = (pivot + (each - pivot) @ turn for each in (path, witnesses))
            side = -side if dimension.witnesses else side  # The next one stands on the other side.
        placed.append(PlacedDimension(measurement, path, witnesses))
    return placed


def dimension_marks(
    placed: Sequence[PlacedDimension],
    unit: str,
    depths: DepthImage,
    frame: Frame,
    obstacles: Sequence[Sprite] = (),
) -> Marks:
    """Return the lines and labels of the dimensions that are in view.

    Labels keep clear of one another, of `obstacles` and of arrowheads, and where they can, of what is drawn.
    """
    camera, scale, palette = depths.camera, frame.scale, frame.palette
    projected = ((each, camera.project(each.path, frame.size)) for each in placed)
    in_view = [
        (each, pixels)
        for each, pixels in projected
        if np.isfinite(pixels).all() and ((pixels >= 0) & (pixels < frame.size)).all(axis=1).any()
    ]
    tips = spots((end for _, pixels in in_view for end in pixels[[0, -1]]), 8 * scale)
    strokes: list[Stroke] = []
    labels: list[Sprite] = []

    def crowding(label: Sprite) -> tuple[bool, ...]:
        covers = depths.drawn_share(label.x, label.y, *label.image.size) > 0.1
        return any(map(label.overlaps, [*labels, *obstacles])), any(map(label.overlaps, tips)), covers

    for (measurement, _, witnesses), pixels in in_view:
        extensions = camera.project(witnesses.reshape(-1, 3), frame.size).reshape(-1, 2, 2)
        strokes += [Stroke(extensions, palette.ink, scale, 0.7), *_arrows(pixels, scale, palette.ink)]
        image = annotations.measurement_label(measurement.title, measurement.text(unit), scale, palette)
        past_ends = not len(witnesses) or _length(pixels) < image.width
        labels.append(min(_label_places(image, pixels, frame, past_ends=past_ends), key=crowding))
    return Marks(labels, with_halos(strokes, palette.background, scale))


def _is_shown(dimension: Dimension, transform: SceneTransform, planes: Floats) -> bool:
    """Return whether any of a dimension is left by the clipping `planes`, however it is turned."""
    if not len(planes):
        return True
    points = np.concatenate([_path(dimension), np.reshape(dimension.witnesses, (-1, 3))])
    if dimension.pivot is not None and (axis := dimension.axis) is not None:
        offsets = points - dimension.pivot
        along, turned = np.outer(offsets @ axis, axis), np.cross(axis, offsets)
        points = dimension.pivot + np.concatenate(
            [offsets, along + turned, along - turned, 2 * along - offsets]
        )
    return bool(is_unclipped(transform.apply(points), planes).any())


def _clearest(choices: Sequence[Dimension], transform: SceneTransform, camera: Camera) -> Dimension:
    """Return the placement that lies farthest to one side of the cloud's middle, and of equals the nearer."""
    ends = transform.apply(np.array([(each.start, each.end) for each in choices])) @ camera.axes.T
    (right, up, _), middles = ends[0, 1] - ends[0, 0], ends.mean(axis=1)
    sideways = np.abs(middles[:, :2] @ (-up, right)) / (np.hypot(right, up) + 1e-12)
    return choices[int((sideways + 0.25 * middles[:, 2]).argmax())]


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
        cuts = planes[(np.abs(planes[:, :3] @ axis) < 0.5) & (len(planes) <= 2), :3]  # A box has six.
        wanted = np.cross(axis, cuts[0] if len(cuts) else camera.axes[2])
        if np.linalg.norm(wanted) < 0.2:  # The axis points at the eye.
            wanted = camera.axes[0]
    wanted = wanted * np.copysign(1, side * wanted @ (camera.axes[0] + 0.5 * camera.axes[1]))
    present, wanted = (each - (each @ axis) * axis for each in (ends[1], wanted))
    angle = np.arctan2(np.cross(present, wanted) @ axis, present @ wanted)
    along = np.outer(axis, axis)
    return np.asarray(along + np.cos(angle) * (np.eye(3) - along) + np.sin(angle) * np.cross(axis, np.eye(3)))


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
        distances = np.copysign(np.array([gap, 3.5 * gap]) + half @ np.abs(across), away)
        beside += list(pixels[index] + np.outer([*distances, -distances[0]], across))
    beyond.sort(key=lambda place: -np.linalg.norm(place - np.array(frame.size) / 2))
    for middle in beyond + beside if is_short else beside + beyond * past_ends:
        yield Sprite(image, *np.minimum(middle - half, frame.size - 2 * half - gap).clip(gap))
