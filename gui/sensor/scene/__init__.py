"""A sensor's samples side by side: raw on their ellipsoid, and calibrated on the coverage globe."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from pyvista.plotting import BasePlotter
from vtkmodules.vtkRenderingCore import vtkRenderer

from spheroid.core.records.arrays import Floats
from spheroid.core.records.calibrations import Calibration
from spheroid.gui.model.camera import Camera, Size
from spheroid.gui.model.palette import Palette, rgb
from spheroid.gui.render.layers import Layer, quads, surface, with_opacity
from spheroid.gui.render.scene import Frame, Scene
from spheroid.gui.render.sprites import Sprite, caption_image, legend_row_image, symbol_image
from spheroid.gui.sensor.document import CalibrationResult, LogDocument
from spheroid.gui.sensor.scene.coverage import SENSOR_COLOURS, SensorColours, as_3d, coverage_colours

_HALF_SPACING = 1.4
"""Half the distance between the two sets of samples. Rejected ones beyond it are not drawn."""
_AXIS_LENGTH, _LETTER_DISTANCE = 1.2, 1.28
_MAX_CROSSES = 1500
_NARROW_WIDTH = 540
"""In a picture narrower than this many pixels, the captions and the legend shrink to fit."""
_DEFAULT_VIEW = Camera(35, 20)


@dataclass(frozen=True, eq=False)
class _SampleSet:
    """Samples about the origin, about one unit in radius, and the surface that they should lie on."""

    title: str
    note: str
    colour: str
    points: Floats
    stretch: Floats | None = None
    """The matrix `(3, 3)` that maps the unit sphere to the surface."""


class LogScene(Scene[LogDocument]):
    def __init__(self, plotter: BasePlotter, document: LogDocument) -> None:
        super().__init__(plotter, document)
        self._views = _SampleSetLayers(self._renderer), _SampleSetLayers(self._renderer)
        self._now = Layer(self._renderer, render_points_as_spheres=True)

    def home(self, size: Size, angles: tuple[float, float] | None = None) -> Camera:
        result = self.document.result
        calibration = result.calibration
        # The camera holds still while a capture grows.
        if self._is_new("side", calibration and calibration.model == "planar", result.samples.columns):
            self._view_angles = _default_view(calibration, faces_gap=not self.document.source.live)
        side = Camera(*angles) if angles else self._view_angles
        width = _HALF_SPACING * (2 if calibration else 1)
        corners = np.array([[-width, -1.66], [width, 1.86]]) @ side.axes[:2]
        return side.framing(corners, size, fill=0.98)

    def _update(self, frame: Frame, camera: Camera) -> list[Sprite]:
        """Place the raw and the calibrated samples side by side, and return their captions and legend."""
        result = self.document.result
        calibration = result.calibration
        if self._is_new("samples", result):
            self._sample_sets = list(_sample_sets(result, SENSOR_COLOURS[self.palette]))
            for view in self._views:
                view.hide()
            for view, sample_set in zip(self._views, self._sample_sets, strict=False):
                view.show(sample_set, result, self.palette, is_globe=view is self._views[1])
        pixel = camera.distance / camera.focal_length(frame.size) * frame.scale
        # Each set turns about its own centre, so the two stay side by side.
        middles = np.outer([-_HALF_SPACING, _HALF_SPACING] if calibration else [0], camera.axes[0])
        sprites = []
        text_scale = min(frame.scale, frame.size[0] / _NARROW_WIDTH)
        for view, sample_set, middle in zip(self._views, self._sample_sets, middles, strict=False):
            view.place(middle, camera, pixel, frame.scale)
            image = caption_image(sample_set.title, sample_set.note, text_scale, self.palette)
            x, y = camera.project(middle[None] + _LETTER_DISTANCE * camera.axes[1], frame.size)[0]
            y += 12 * frame.scale  # Clear of an upright axis's letter.
            sprites.append(
                Sprite(image, x - image.width / 2, min(y, frame.size[1] - image.height - 2 * frame.scale))
            )
        self._now.hide()
        if self.document.is_recording and self._sample_sets:
            latest = np.array([sample_set.points[-1] for sample_set in self._sample_sets]) + middles
            self._now.show_points(latest, np.tile(rgb(self.palette.ink), (len(latest), 1)))
            self._now.actor.prop.point_size = 11 * frame.scale
        if not self._sample_sets:
            image = caption_image(
                "No samples yet", "They will appear here as they come.", frame.scale, self.palette
            )
            sprites.append(Sprite(image, *(np.array(frame.size) - image.size) / 2))
        if calibration:
            for letter, axis in zip("xyz"[: len(calibration.offset)], np.eye(3), strict=False):
                end = middles[1] + _LETTER_DISTANCE * axis
                if abs(axis @ camera.axes[2]) < 0.6 or axis @ camera.axes[2] > 0:
                    image = symbol_image(letter, frame.scale, self.palette)
                    x, y = camera.project(end[None], frame.size)[0] - np.array(image.size) / 2
                    sprites.append(Sprite(image, x, y))
            key = legend_row_image(self._key(calibration), text_scale, self.palette)
            sprites.append(Sprite(key, (frame.size[0] - key.width) / 2, 6 * frame.scale))
        return [sprite for sprite in sprites if np.isfinite([sprite.x, sprite.y]).all()]

    def _key(self, calibration: Calibration) -> tuple[tuple[str, str, str], ...]:
        """Return the legend's entries: marker, name and colour."""
        colours = SENSOR_COLOURS[self.palette]
        entries = [("●", "Raw", colours.raw), ("●", "Calibrated", colours.calibrated)]
        if self.document.is_recording:
            entries.append(("●", "Latest", self.palette.ink))
        if calibration.rejected:
            is_far = any(view.has_far_samples for view in self._views)
            entries.append(("✕", "Rejected (some out of view)" if is_far else "Rejected", colours.rejected))
        if calibration.coverage < 1:
            entries.append(("■", "Gap in coverage", colours.gap))
        return tuple(entries)


class _SampleSetLayers:
    """The layers that draw one set of samples, with its surface and its rejected samples."""

    def __init__(self, renderer: vtkRenderer) -> None:
        self._points = Layer(
            renderer, lighting=True, ambient=0.85, diffuse=0.2, render_points_as_spheres=True
        )
        self._crosses, self._axes = Layer(renderer), Layer(renderer)
        self._shell = Layer(renderer, lighting=True, ambient=0.86, diffuse=0.17)
        self._grid = Layer(renderer)
        self._layers = self._points, self._crosses, self._axes, self._shell, self._grid
        self.has_far_samples = False

    def hide(self) -> None:
        for layer in self._layers:
            layer.hide()

    def show(
        self, sample_set: _SampleSet, result: CalibrationResult, palette: Palette, *, is_globe: bool
    ) -> None:
        """Show the samples and their surface. The calibrated set, `is_globe`, shows the coverage too."""
        self._colours = SENSOR_COLOURS[palette]
        calibration, is_rejected = result.calibration, result.is_rejected
        kept, rejected = sample_set.points[~is_rejected], sample_set.points[is_rejected]
        self._points.show_points(kept, np.tile(rgb(sample_set.colour), (len(kept), 1)))
        self._diameter = 4.4 if len(kept) < 1000 else 3.2 if len(kept) < 8000 else 2.2
        near = rejected[np.linalg.norm(rejected, axis=1) < 1.1 * _HALF_SPACING]
        self.has_far_samples = len(near) < len(rejected)
        self._rejected = near[:: len(near) // _MAX_CROSSES + 1]
        if calibration is None or sample_set.stretch is None:
            return
        plane = None if is_globe and len(calibration.offset) == 3 else _plane_of(calibration)
        # The shell lies just under the noise, so that it hides the far samples and none of the near ones.
        stretch = sample_set.stretch * max(1 - 2.5 * calibration.spread, 0.85)
        sphere = _sphere(121, 241)
        directions, points = (sphere, sphere) if plane is None else _ring(plane)
        tint = (
            coverage_colours(calibration, directions, 0.04, palette) if is_globe else rgb(self._colours.shell)
        )
        mesh = surface((points @ stretch).reshape(-1, 3), quads(*points.shape[:2]))
        normals = (
            directions @ np.linalg.inv(stretch) if plane is None else np.broadcast_to(plane[2], points.shape)
        )
        normals = normals / np.linalg.norm(normals, axis=-1, keepdims=True)
        mesh.point_data.active_normals = normals.reshape(-1, 3)
        self._shell.show(mesh, with_opacity(np.broadcast_to(tint, points.shape), 0.84))
        self._shell.actor.prop.culling = "back" if plane is None else "none"
        if plane is None:
            lines = np.concatenate([_sphere(7, 97), _sphere(97, 13).swapaxes(0, 1)])
            ink = with_opacity(np.tile(rgb(sample_set.colour), (len(lines), 1)), 0.22)
            self._grid.show_lines(1.003 * lines @ stretch, ink)
        if is_globe:
            axes = np.eye(3)[: len(calibration.offset), None] * np.array([[0], [_AXIS_LENGTH]])
            self._axes.show_lines(axes, np.tile(rgb(palette.ink), (len(axes), 1)))

    def place(self, middle: Floats, camera: Camera, pixel: float, scale: float) -> None:
        """Move the layers to `middle`, and draw the rejected samples' crosses facing the camera.

        It also sets the sizes of points and lines. `pixel` is a pixel's length in scene units.
        """
        arm = 3.2 if len(self._rejected) < 300 else 2.0
        strokes = np.array([[[-1, -1], [1, 1]], [[-1, 1], [1, -1]]]) @ camera.axes[:2] * arm * pixel
        crosses = (self._rejected[:, None, None] + strokes).reshape(-1, 2, 3)
        self._crosses.show_lines(crosses, np.tile(rgb(self._colours.rejected), (len(crosses), 1)))
        self._points.actor.prop.point_size = self._diameter * scale
        for layer in self._layers:
            layer.actor.position = tuple(middle)
            layer.actor.prop.line_width = (1.0 if layer is self._grid else 1.5) * scale


def _sample_sets(result: CalibrationResult, colours: SensorColours) -> Iterator[_SampleSet]:
    """Yield the raw samples and, if there is a calibration, the calibrated ones, scaled for drawing."""
    raw, calibration = as_3d(result.samples.raw), result.calibration
    if not len(raw):
        return
    if calibration is None:
        raw = raw - np.quantile(raw, [0.01, 0.99], axis=0).mean(axis=0)
        radius = np.quantile(np.linalg.norm(raw, axis=1), 0.99) or 1.0
        yield _SampleSet("Raw", "not calibrated", colours.raw, 1.15 * raw / radius)
        return
    count = len(calibration.offset)
    stretch = np.eye(3) * calibration.field / calibration.gain
    stretch[:count, :count] = np.linalg.inv(calibration.matrix) * calibration.field
    raw = raw - as_3d(calibration.offset)
    # Both have one scale, unless the raw set would then reach into the other.
    radius = max(calibration.field / calibration.gain, float(np.linalg.norm(stretch, 2)) / 1.25)
    shift = np.linalg.norm(calibration.offset) * calibration.gain / calibration.field
    note = f"spread {calibration.spread_before:.1%}, offset {shift:.0%} of the field"
    yield _SampleSet("Raw", note, colours.raw, raw / radius, stretch / radius)
    note = f"spread {calibration.spread:.1%}, coverage {calibration.coverage:.0%}"
    points = as_3d(result.calibrated) / calibration.field
    yield _SampleSet("Calibrated", note, colours.calibrated, points, np.eye(3))


def _default_view(calibration: Calibration | None, *, faces_gap: bool) -> Camera:
    """Return the default camera's angles, which with `faces_gap` show the largest gap in coverage."""
    if calibration is None:
        return _DEFAULT_VIEW
    if calibration.model == "planar":
        if calibration.normal is None:
            return Camera(-90, 90)
        is_level = calibration.normal[2] > 0.7
        return Camera(35, 35) if is_level else Camera.facing(calibration.normal).orbited(50, 15)
    if not faces_gap or calibration.cells.gap is None:
        return _DEFAULT_VIEW
    # With less than half covered, face the samples instead of the gap.
    target = Camera.facing(calibration.cells.gap * (1 if calibration.coverage > 0.5 else -1))
    return Camera(target.azimuth - 38, float(np.clip(target.elevation + 18, -35, 40)))


def _plane_of(calibration: Calibration) -> Floats | None:
    """Return a planar calibration's unit rows, two in its plane and then its normal; otherwise None."""
    if calibration.model != "planar":
        return None
    return np.eye(3) if calibration.normal is None else Camera.facing(calibration.normal).axes


def _sphere(rows: int, columns: int) -> Floats:
    """Return a grid `(rows, columns, 3)` of points on the unit sphere."""
    lon, lat = np.meshgrid(np.linspace(-np.pi, np.pi, columns), np.linspace(-np.pi / 2, np.pi / 2, rows))
    return np.stack([np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)], axis=-1)


def _ring(plane: Floats) -> tuple[Floats, Floats]:
    """Return the directions and the points, each `(2, 361, 3)`, of a flat ring in `plane`."""
    turn = np.linspace(0, 2 * np.pi, 361)
    directions = np.tile(np.column_stack([np.cos(turn), np.sin(turn)]) @ plane[:2], (2, 1, 1))
    return directions, directions * np.array([1.0, 0.78])[:, None, None]
