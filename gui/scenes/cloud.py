"""A point cloud with its fitted shapes."""

from collections.abc import Sequence

import numpy as np
import pyvista as pv
from pyvista.plotting import BasePlotter

from spheroid.core.records.arrays import Floats
from spheroid.core.records.fits import Fit, Segmentation
from spheroid.core.records.shapes import Ellipsoid, Plane, Shape, Sphere
from spheroid.gui.documents.camera import Camera, Size, focal_length
from spheroid.gui.documents.cloud import CloudDocument
from spheroid.gui.scenes import lettering
from spheroid.gui.scenes.base import Frame, Scene
from spheroid.gui.scenes.colours import BACKGROUND, CLUTTER, INK, probability_colours, rgb, shape_colour
from spheroid.gui.scenes.layers import Layer, surface, with_opacity
from spheroid.gui.scenes.lettering import Sprite
from spheroid.gui.scenes.stage import Stage

POINTS_WHILE_MOVING = 50_000
_UNFITTED = "#93a3b8"
_DENSE = 10_000
_LONGEST_LEGEND = 12
_AXIS_OVERHANG = 1.16


class CloudScene(Scene[CloudDocument]):
    def __init__(self, plotter: BasePlotter, document: CloudDocument) -> None:
        super().__init__(plotter, document)
        # Round points take half as long again as square ones, and only large ones show the difference.
        beads = {"lighting": True, "ambient": 0.8, "diffuse": 0.25, "render_points_as_spheres": True}
        look = beads if len(document.sample.points) <= POINTS_WHILE_MOVING else {}
        self._points = Layer(self._renderer, **look)
        self._clutter = Layer(self._renderer, **look)
        self._axes = Layer(self._renderer)
        self._surfaces = Layer(self._renderer, lighting=True, ambient=0.8, diffuse=0.25)
        self._grids = Layer(self._renderer)
        # A dense scan hides the very shape that was fitted to it, so its lines show through faintly.
        self._hidden_grids = Layer(self._renderer)
        self._hidden_axes = Layer(self._renderer)

    def home(self, size: Size, angles: tuple[float, float] | None = None) -> Camera:
        # The camera holds still while a slider tunes the same shapes.
        kinds = [fit.shape.name for fit in self.document.result or ()]
        if self._is_new("stage", self.document.state.display.up):
            self._stage = Stage.of(self.document)
        if self._is_new("home", self._stage, kinds):
            self._side, self._subject = self._stage.best_side(self.document)
        return (Camera(*angles) if angles else self._side).framing(self._subject, size, fill=0.85)

    def is_outdated(self) -> bool:
        # A frame for each step of a slider would only hold up the fit that it waits for.
        return self._is_new(
            "picture", self.document.camera, self.document.result, self.document.state.display
        )

    def _update(self, frame: Frame, camera: Camera) -> list[Sprite]:
        sample, result, display = self.document.sample, self.document.result, self.document.state.display
        side = self.home(frame.size)
        count = min(len(sample.points), POINTS_WHILE_MOVING) if frame.hurried else len(sample.points)
        if self._is_new("points", self._stage, result, display.outliers, count):
            self._show_points(count, light=side.orbited(-35, 30).axes[2])
        if self._is_new("haze", self._drawn["points"], camera.azimuth, camera.elevation):
            self._fade_far_points(camera.axes[2])
        fits = result if result and display.shapes else ()
        if self._is_new("shapes", self._stage, fits):
            self._show_shapes(fits)
        if fits:
            self._glaze_shapes(camera)

        # Points just large enough to touch make a dense scan look like a surface, at any zoom.
        spacing = sample.spacing / self._stage.radius * np.sqrt(len(sample.points) / count)
        touching = 1.6 * spacing * focal_length(frame.size) / camera.distance / frame.scale
        diameter = float(np.clip(touching, 1.5, 4.6 if count < _DENSE else 5.6))
        self._points.actor.prop.point_size = diameter * frame.scale
        self._clutter.actor.prop.point_size = min(diameter, 3.6) * frame.scale
        for layer in (self._grids, self._hidden_grids):
            layer.actor.prop.line_width = 1.1 * frame.scale
        for layer in (self._axes, self._hidden_axes):
            layer.actor.prop.line_width = 1.6 * frame.scale
        return [*self._axis_names(fits, frame, camera), *_key(result, frame.scale)]

    def _show_points(self, count: int, light: Floats) -> None:
        sample, result = self.document.sample, self.document.result
        points = self._stage.place(sample.points[:count]).astype(np.float32)
        normals = sample.normals[:count] @ self._stage.rotation.T
        flatness = np.linalg.norm(normals, axis=1)
        shade = 1 - 0.42 * flatness + 0.58 * np.abs(normals @ light)
        colours = (_point_colours(result, count) * shade[:, None]).clip(0, 255).astype(np.float32)
        is_outlier = result.labels[:count] < 0 if result else np.zeros(count, dtype=bool)
        is_shown = ~is_outlier | self.document.state.display.outliers
        is_loose = is_outlier & (flatness < 0.5)
        self._coloured = {
            layer: (points[chosen], colours[chosen])
            for layer, chosen in ((self._points, is_shown & ~is_loose), (self._clutter, is_shown & is_loose))
        }
        for layer, parts in self._coloured.items():
            layer.show_points(*parts)

    def _fade_far_points(self, towards_eye: Floats) -> None:
        """Haze tells the far side of a cloud from the near one."""
        far, near = np.quantile(self._subject @ towards_eye, [0.02, 0.75])
        for layer, (points, colours) in self._coloured.items():
            haze = 0.5 * ((near - points @ towards_eye) / max(near - far, 0.5)).clip(0, 1)
            layer.recolour(colours + haze[:, None].astype(np.float32) * (rgb(BACKGROUND) - colours))

    def _show_shapes(self, fits: Sequence[Fit]) -> None:
        for layer in (self._surfaces, self._grids, self._axes, self._hidden_grids, self._hidden_axes):
            layer.hide()
        if not fits:
            return
        colours = np.array([rgb(shape_colour(index, len(fits))) for index in range(len(fits))])
        meshes = [self._surface(fit.shape, 96 if len(fits) < 8 else 40) for fit in fits]
        merged = meshes[0].append_polydata(*meshes[1:])
        self._surfaces.show(merged)
        self._normals = np.asarray(merged.point_data["Normals"])
        self._surface_colours = np.repeat(colours, [mesh.n_points for mesh in meshes], axis=0)

        grids = [self._stage.place(_grid(fit.shape)) for fit in fits]
        counts = [len(grid) for grid in grids]
        self._outwards = np.concatenate([grid - grid.mean(axis=(0, 1)) for grid in grids])
        self._outwards /= np.linalg.norm(self._outwards, axis=-1, keepdims=True) + 1e-12
        self._grid_colours = np.repeat(colours * (0.95 if len(fits) == 1 else 0.7), counts, axis=0)
        axes = self._stage.place(np.concatenate([_axes(fit.shape) for fit in fits]))
        ink = np.tile(rgb(INK), (len(axes), 1))
        self._grids.show_lines(np.concatenate(grids), self._grid_colours)
        self._axes.show_lines(axes, ink)
        if len(fits) == 1 and isinstance(fits[0].shape, Ellipsoid | Sphere):
            self._hidden_grids.show_lines(grids[0], self._grid_colours)
            self._hidden_axes.show_lines(axes, with_opacity(ink, 0.55))

    def _glaze_shapes(self, camera: Camera) -> None:
        """Like glass, a shape is dense at its rim, and clearest where it lies over the points."""
        facing = self._normals @ camera.axes[2]
        rim = (1 - np.abs(facing)) ** 2
        opacity = np.where(facing > 0, 0.06 + 0.2 * rim, 0.14 + 0.4 * rim)
        self._surfaces.recolour(with_opacity(self._surface_colours, opacity))
        nearness = (0.5 + 2 * self._outwards @ camera.axes[2]).clip(0, 1)
        self._grids.recolour(with_opacity(self._grid_colours[:, None], 0.3 + 0.5 * nearness))
        self._hidden_grids.recolour(with_opacity(self._grid_colours[:, None], 0.6 * nearness))
        for layer in (self._hidden_grids, self._hidden_axes):
            layer.bring_to_front(camera.position)

    def _surface(self, shape: Shape, resolution: int) -> pv.PolyData:
        vertices, triangles = shape.mesh(resolution)
        mesh = surface(self._stage.place(vertices), triangles)
        smooth: pv.PolyData = mesh.compute_normals(cell_normals=False, consistent_normals=False)
        return smooth

    def _axis_names(self, fits: Sequence[Fit], frame: Frame, camera: Camera) -> list[Sprite]:
        if len(fits) != 1:
            return []
        sprites = []
        for letter, ends in zip("abc", self._stage.place(_axes(fits[0].shape)), strict=False):
            far, near = camera.project(ends[np.argsort(ends @ camera.axes[2])], frame.size)
            image = lettering.symbol(letter, frame.scale)
            outwards = (near - far) / max(float(np.linalg.norm(near - far)), 1e-9)
            corner = near + 12 * frame.scale * outwards - np.array(image.size) / 2
            if np.isfinite(corner).all():
                sprites.append(Sprite(image, *corner))
        return sprites


def shape_title(index: int, fit: Fit) -> str:
    return f"{fit.shape.name.capitalize()} {index + 1}"


def _point_colours(result: Segmentation | None, count: int) -> Floats:
    if not result:
        return np.tile(rgb(_UNFITTED), (count, 1))
    if len(result) == 1:
        return probability_colours(result[0].inlier_probability[:count])
    palette = [*(shape_colour(index, len(result)) for index in range(len(result))), CLUTTER]
    return np.array([rgb(colour) for colour in palette])[result.labels[:count]]


def _key(result: Segmentation | None, scale: float) -> list[Sprite]:
    if not result:
        return []
    if len(result) == 1:
        image = lettering.colour_bar(scale)
    else:
        names = [
            (shape_title(index, fit), shape_colour(index, len(result))) for index, fit in enumerate(result)
        ]
        if len(names) > _LONGEST_LEGEND:
            names[_LONGEST_LEGEND - 1 :] = [(f"and {len(names) - _LONGEST_LEGEND + 1} more", "#ffffff00")]
        image = lettering.legend((*names, ("Outliers", CLUTTER)), scale)
    return [Sprite(image, 12 * scale, 12 * scale)]


def _grid(shape: Shape) -> Floats:
    """Lines `(N, M, 3)` on the surface, which show its form where no points lie."""
    along = np.linspace(0, 1, 97)
    meridians, parallels = (2, 2) if isinstance(shape, Plane) else (13, 7)
    u, v = np.meshgrid(np.linspace(0, 1, meridians), along, indexing="ij")
    level, around = np.meshgrid(np.linspace(0, 1, parallels), along, indexing="ij")
    return shape.surface(np.concatenate([u, around])[..., None], np.concatenate([v, level])[..., None])


def _axes(shape: Shape) -> Floats:
    """The two ends `(N, 2, 3)` of each of an ellipsoid's axes, a little beyond its surface."""
    if not isinstance(shape, Ellipsoid):
        return np.zeros((0, 2, 3))
    arms = shape.axes * (shape.semi_axes + (_AXIS_OVERHANG - 1) * shape.semi_axes.mean())[:, None]
    return np.stack([shape.center - arms, shape.center + arms], axis=1)
