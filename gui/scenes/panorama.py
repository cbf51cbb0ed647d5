"""A panorama on a globe, and each box as its outline, its tangent rectangle and its Gaussian."""

from collections.abc import Iterator, Sequence
from functools import lru_cache

import numpy as np
import pyvista as pv
from pyvista.plotting import BasePlotter

from spheroid.core.records.boxes import Box
from spheroid.gui.documents import geometry
from spheroid.gui.documents.camera import Camera, Size
from spheroid.gui.documents.panorama import PanoramaDocument
from spheroid.gui.scenes import lettering
from spheroid.gui.scenes.base import Frame, Scene
from spheroid.gui.scenes.colours import box_colours, rgb
from spheroid.gui.scenes.layers import Layer, quads, surface, with_opacity
from spheroid.gui.scenes.lettering import Sprite

_LIFT = 1.002
"""What lies on the globe is drawn a little above it, or the two would flicker through each other."""
_WIDE = 0.6
"""From a box's centre to its corner, on the tangent plane."""
_RINGS = np.linspace(0, 2.4, 13)
"""Where the density is sampled, in sigmas."""


class PanoramaScene(Scene[PanoramaDocument]):
    nearest = 1.3

    def __init__(self, plotter: BasePlotter, document: PanoramaDocument) -> None:
        super().__init__(plotter, document)
        globe = Layer(self._renderer, lighting=True, ambient=0.86, diffuse=0.2, color="white")
        globe.show(_globe())
        globe.actor.prop.culling = "back"
        globe.actor.texture = texture = pv.Texture(document.image)
        texture.mipmap = texture.interpolate = True
        # VTK filters anisotropically by default, which can stall software OpenGL for minutes at the rim.
        texture.SetMaximumAnisotropicFiltering(1)
        texture.wrap = pv.Texture.WrapType.CLAMP_TO_EDGE
        self._outlines = Layer(self._renderer)
        self._selection = Layer(self._renderer)
        self._panes = Layer(self._renderer)
        self._densities = Layer(self._renderer)
        self._rectangles = Layer(self._renderer)
        self._ellipses = Layer(self._renderer)

    def home(self, size: Size, angles: tuple[float, float] | None = None) -> Camera:
        return Camera(*angles) if angles else globe_camera(self.document.state.boxes)

    def orbit_rate(self, camera: Camera) -> float:
        return min((camera.distance - 1) / 6, 1)  # Close up, the surface keeps pace with the pointer.

    def pointed_at(self, x: float, y: float, size: Size) -> tuple[float, float] | None:
        """The longitude and latitude under a pixel, if the globe is there."""
        camera = self.camera(size)
        eye, ray = camera.position, camera.ray(x, y, size)
        nearest = eye - (eye @ ray) * ray
        if nearest @ nearest > 1 or eye @ ray > 0:
            return None
        lon, lat = geometry.lon_lat(nearest - np.sqrt(1 - nearest @ nearest) * ray)
        return float(lon), float(lat)

    def _update(self, frame: Frame, camera: Camera) -> list[Sprite]:
        state = self.document.state
        if self._is_new("boxes", state.boxes, state.display):
            self._show_boxes(state.boxes)
        selected = [] if state.box is None or frame.for_export else [state.box]
        if self._is_new("selection", selected):
            rim = geometry.outlines(selected, 24) * (_LIFT + 0.002)
            self._selection.show_lines(rim, np.full((len(selected), 3), 255.0))
        widths = {self._outlines: 2.2, self._selection: 2.8, self._rectangles: 0.9, self._ellipses: 1.2}
        for layer, width in widths.items():
            layer.actor.prop.line_width = width * frame.scale
        return lettering.uncrowded(self._labels(frame, camera)) if state.display.labels else []

    def _show_boxes(self, boxes: Sequence[Box]) -> None:
        display = self.document.state.display
        colours = np.array([rgb(colour) for colour in box_colours(boxes)]).reshape(-1, 3)
        self._centres, self._corners = geometry.centres(boxes), geometry.corners(boxes)
        few = len(boxes) <= 100
        # A wide Gaussian is thin; at full strength it would tint the whole picture.
        reach = np.linalg.norm(self._corners[:, 0] - self._centres, axis=1)
        thinning = (_WIDE / np.maximum(reach, _WIDE)) ** 2
        self._outlines.show_lines(geometry.outlines(boxes, 24 if few else 12) * _LIFT, colours)
        self._rectangles.show_lines(geometry.closed(self._corners) * _LIFT, with_opacity(colours, 0.95))
        self._panes.show_patches(
            self._corners * _LIFT, np.array([[0, 1, 2, 3]]), with_opacity(colours, 0.05 * thinning)
        )

        self._ellipses.show_lines(geometry.ellipses(boxes, 64) * _LIFT, with_opacity(colours, 0.95))
        radii, spokes = (_RINGS, 49) if few else (_RINGS[::4], 13)
        disc = geometry.gaussian_points(
            boxes, (radii[:, None, None] * geometry.circle(spokes)).reshape(-1, 2)
        )
        density = np.exp(-(radii**2) / 2)
        opacity = 0.32 * thinning[:, None] * np.repeat(density - density[-1], spokes)
        faces = quads(len(radii), spokes)
        self._densities.show_patches(disc * _LIFT, faces, with_opacity(colours[:, None], opacity))

        for is_wanted, layers in (
            (display.outlines, [self._outlines]),
            (display.rectangles, [self._rectangles, self._panes]),
            (display.gaussians, [self._ellipses, self._densities]),
        ):
            for layer in [] if is_wanted else layers:
                layer.hide()

    def _labels(self, frame: Frame, camera: Camera) -> Iterator[Sprite]:
        """Above each box on the near side, the most important first."""
        state = self.document.state
        colours = box_colours(state.boxes)
        is_near = self._centres @ camera.position > 1 + 0.25 * (camera.distance - 1)
        for index in by_importance(state.boxes, None if frame.for_export else state.selected):
            if not is_near[index]:
                continue
            corners = self._corners[index]
            if np.linalg.norm(corners[0] - self._centres[index]) > 2 * _WIDE:
                corners = np.tile(self._centres[index], (4, 1))  # Its corners are out of the picture.
            elif not state.display.rectangles:
                corners = corners / np.linalg.norm(corners, axis=1, keepdims=True)
            pixels = camera.project(corners, frame.size)
            x, y = pixels[np.argsort(pixels[:, 1])[2:]].mean(axis=0)[0], pixels[:, 1].max()
            image = lettering.tag(box_title(state.boxes[index]), colours[index], frame.scale)
            if 0 < x < frame.size[0] and y > 0:
                top = frame.size[1] - image.height - 4 * frame.scale
                yield Sprite(image, x - image.width / 2, min(y + 3 * frame.scale, top))


def box_title(box: Box) -> str:
    return box.label if box.score is None else f"{box.label} {box.score:.2f}"


def by_importance(boxes: Sequence[Box], selected: int | None) -> list[int]:
    """Whose label wins where two collide: the selected box, then the user's own, then by score."""
    scores = [2 if box.score is None else box.score for box in boxes]
    return sorted(range(len(boxes)), key=lambda index: (index != selected, -scores[index]))


@lru_cache(maxsize=1)
def globe_camera(boxes: tuple[Box, ...]) -> Camera:
    """It faces the side of the globe that shows the most boxes well."""
    if not boxes:
        return Camera()
    centres = geometry.centres(boxes[:2000])
    weights = np.array([np.sqrt(min(box.fov_x, box.fov_y, 30)) for box in boxes[:2000]])
    sides = centres
    for _ in range(5):  # Mean shift: from each box, climb towards the middle of those in good view.
        in_view = (sides @ centres.T > 0.5) * weights
        sides = in_view @ centres
        sides /= np.linalg.norm(sides, axis=1, keepdims=True)
    return Camera.facing(sides[in_view.sum(axis=1).argmax()])


def _globe() -> pv.PolyData:
    """Longitude grows to the right both in the image and seen from outside, so writing is not mirrored."""
    across, up = np.meshgrid(np.linspace(0, 1, 193), np.linspace(0, 1, 97))
    points = geometry.direction(360 * across - 180, 180 * up - 90).reshape(-1, 3)
    globe = surface(points, quads(*across.shape))
    globe.active_texture_coordinates = np.stack([across.ravel(), up.ravel()], axis=-1)
    globe.point_data.active_normals = points.astype(float)
    return globe
