"""Flat marks on a cloud's picture: its key and scale, the selection's outline and the clicked point."""

from typing import Any

import numpy as np

from spheroid.core.records.arrays import Floats
from spheroid.gui.cloud.document.fitted import FittedDocument, Probe
from spheroid.gui.cloud.document.region import vector
from spheroid.gui.cloud.scene import annotations
from spheroid.gui.cloud.scene.colouring import key_image
from spheroid.gui.cloud.scene.colours import TEMPLATE_POINTS
from spheroid.gui.cloud.scene.transform import SceneTransform
from spheroid.gui.model.camera import Camera
from spheroid.gui.render.depth import DepthImage
from spheroid.gui.render.overlay import Marks
from spheroid.gui.render.scene import Frame
from spheroid.gui.render.sprites import Sprite, legend_row_image
from spheroid.gui.render.strokes import Stroke, with_halos

_MARGIN = 10
_LEAST_WIDTH = 420
"""In a picture narrower than this many logical pixels, the key and the scale shrink so as not to meet."""
_HIDDEN_DEPTH = 0.04
"""A line that is further than this behind the drawn surface, in scene units, is hidden by it."""


def corner_sprites(
    document: FittedDocument[Any], transform: SceneTransform, camera: Camera, frame: Frame
) -> list[Sprite]:
    """Return the key at the lower left, the scale and axes at the lower right, and any notes at the top."""
    display, palette = document.state.display, frame.palette
    scale = min(frame.scale, max(frame.size[0] / _LEAST_WIDTH, 0.7 * frame.scale))
    margin, sprites = _MARGIN * scale, []
    if display.key and (key := key_image(document, scale, palette)):
        sprites.append(Sprite(key, margin, margin))
    if display.marks:
        axes = annotations.axes(tuple(map(vector, (camera.axes @ transform.rotation).T)), scale, palette)
        pixels_per_unit = camera.focal_length(frame.size) / camera.distance / transform.radius
        bar = annotations.scale_bar(pixels_per_unit, document.unit, scale, palette)
        left = frame.size[0] - axes.width - margin / 2
        sprites += [Sprite(axes, left, margin / 2), Sprite(bar, left - bar.width, margin)]
    if lines := _notes(document):
        note = annotations.note(lines, scale, palette)
        sprites.append(Sprite(note, margin, frame.size[1] - margin - note.height))
        if (step := document.iteration) and step.template is not None and display.key:
            key = legend_row_image((("●", "Template points", TEMPLATE_POINTS),), scale, palette)
            sprites.append(Sprite(key, margin, sprites[-1].y - key.height))
    return sprites


def _notes(document: FittedDocument[Any]) -> tuple[str, ...]:
    """Return the lines that tell a replay's step, or how well solids match their object."""
    step, result = document.iteration, document.result
    if step:
        score = (
            f"σ = {step.sigma:.3g}, inliers {step.inlier_fraction:.0%}"
            if step.iou is None
            else f"IoU {step.iou:.3f}"
        )
        return f"Step {(document.step or 0) + 1} of {len(document.history)}", score
    if result and result.union and document.state.display.key and document.state.display.shapes:
        return (f"{len(result)} ellipsoid{'s' * (len(result) > 1)}, IoU {result.union.iou:.2f}",)
    return ()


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
