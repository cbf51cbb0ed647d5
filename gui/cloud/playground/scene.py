"""The playground's scene: the true shape as a translucent surface, and each estimate's silhouette."""

import numpy as np
from pyvista.plotting import BasePlotter

from spheroid.core.records.arrays import Floats
from spheroid.core.records.shapes import Ellipsoid
from spheroid.gui.cloud.playground.document import TITLES, PlaygroundDocument
from spheroid.gui.cloud.scene import CloudScene
from spheroid.gui.cloud.scene.colours import METHOD_COLOURS, rgb_table
from spheroid.gui.cloud.scene.shapes import Outline
from spheroid.gui.cloud.scene.transform import SceneTransform
from spheroid.gui.model.camera import Camera
from spheroid.gui.render.scene import Frame
from spheroid.gui.render.sprites import Sprite, legend_image

# Line widths in drawing order. The wider lines lie underneath, so that coincident silhouettes all show.
_WIDTHS = {"truth": 5.4, "least_squares": 2.2, "template": 3.6, "surface": 2.0}
_TRANSFORM = SceneTransform(np.zeros(3), 1.5, np.eye(3), is_depth_image=False)


class PlaygroundScene(CloudScene[PlaygroundDocument]):
    def __init__(self, plotter: BasePlotter, document: PlaygroundDocument) -> None:
        super().__init__(plotter, document)
        self._outlines = {name: Outline(self._renderer) for name in _WIDTHS}

    @property
    def transform(self) -> SceneTransform:
        return _TRANSFORM

    def is_outdated(self) -> bool:
        return (
            self._is_new("comparison", self.document.comparison, self.document.state.overlays)
            | super().is_outdated()
        )

    def _default_view(self) -> tuple[Camera, Floats]:
        options, truth = self.document.comparison.options, self.document.comparison.truth
        if self._is_new("home", options.shape, options.axis_ratio, options.seed):
            corners = _TRANSFORM.apply(truth.mesh(24)[0])
            middle = corners.mean(axis=0)
            # An ellipsoid is seen from its broad side, and anything with an axis at a slant to that.
            if (axis := getattr(truth, "axis", getattr(truth, "normal", None))) is not None:
                way = 0.4 * axis * np.sign(axis[2]) + np.cross(axis, (0, 0, 1)) / np.hypot(*axis[:2])
            else:
                way = truth.axes[2] if isinstance(truth, Ellipsoid) else np.array([2.0, -3.0, 1.0])
            side = Camera.facing(way if way[2] > 0 else -way)
            side = Camera(side.azimuth, min(side.elevation, 30))
            self._view = side, middle + 1.3 * (corners - middle)
        return self._view

    def _update_shapes(self, frame: Frame, camera: Camera) -> list[Sprite]:
        display = self.document.state.display
        shapes = self.document.visible_shapes() if display.shapes else {}
        colours = {name: self.palette.resolve(METHOD_COLOURS[name]) for name in _WIDTHS}
        if self._is_new("shapes", truth := shapes.get("truth")):
            drawn = [truth] if truth else []
            self._shapes.show(_TRANSFORM, drawn, np.ones(len(drawn), bool))
            self._shapes.show_grids(_TRANSFORM, drawn, axes=False)
        self._shapes.paint(rgb_table([colours["truth"]]), self._planes, self.palette)
        self._shapes.shade(self._lighting, frame, display.shape_opacity)
        for name, outline in self._outlines.items():
            outline.show(_TRANSFORM, shapes.get(name), colours[name], _WIDTHS[name] * frame.scale, camera)
        if not (shapes and display.key):
            return []
        image = legend_image(
            tuple((TITLES[name], colours[name]) for name in shapes), frame.scale, self.palette
        )
        return [Sprite(image, *(np.array(frame.size) - image.size - 10 * frame.scale))]
