"""Flat marks on a cloud's picture: the outline of the selection, and the clicked point."""

import numpy as np

from spheroid.core.records.arrays import Floats
from spheroid.gui.cloud.document.fitted import Probe
from spheroid.gui.cloud.scene import annotations
from spheroid.gui.cloud.scene.transform import SceneTransform
from spheroid.gui.model.camera import Camera
from spheroid.gui.render.depth import DepthImage
from spheroid.gui.render.overlay import Marks
from spheroid.gui.render.scene import Frame
from spheroid.gui.render.sprites import Sprite
from spheroid.gui.render.strokes import Stroke, with_halos

_HIDDEN_DEPTH = 0.04
"""A line that is further than this behind the drawn surface, in scene units, is hidden by it."""


def selection_strokes(segments: Floats, depths: DepthImage, frame: Frame) -> list[Stroke]:
    """Return the outline of `segments` `(N, 2, 3)`: bold where it is seen, and faint where hidden."""
    is_seen, ink = depths.shows(segments.mean(axis=1), _HIDDEN_DEPTH), frame.palette.ink
    pixels = depths.camera.project(segments.reshape(-1, 3), frame.size).reshape(-1, 2, 2)
    return [Stroke(pixels[~is_seen], ink, frame.scale, 0.35), Stroke(pixels[is_seen], ink, 1.6 * frame.scale)]


def probe_marks(probe: Probe, unit: str, transform: SceneTransform, camera: Camera, frame: Frame) -> Marks:
    """Return a ring about the clicked point and, if it has a foot, a line to that with its length."""
    places = np.array([probe.point, probe.point if probe.foot is None else probe.foot])
    ends, scale, palette = camera.project(transform.apply(places), frame.size), frame.scale, frame.palette
    if not (np.abs(ends) < 1e6).all():
        return Marks()
    strokes, sprites = [Stroke.circles(ends[:1], 5.5 * scale, palette.ink, 1.6 * scale)], []
    if probe.foot is not None:
        strokes += [
            Stroke(ends[None], palette.ink, 1.8 * scale),
            Stroke.circles(ends[1:], 2.5 * scale, palette.ink),
        ]
        text = f"d = {probe.distance:+.3g} {unit}".replace("-", "−").strip()
        label, ((x, y), (foot, _)) = annotations.note((text,), scale, palette), ends
        left = x + 12 * scale if x >= foot else x - 12 * scale - label.width
        sprites.append(Sprite(label, left, y - label.height / 2))
    return Marks(sprites, with_halos(strokes, palette.background, 1.2 * scale))
