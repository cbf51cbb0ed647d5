"""A panorama on a sphere, seen as a globe or from its centre, with its boxes."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
from pyvista.plotting import BasePlotter
from vtkmodules.vtkRenderingCore import vtkRenderer, vtkTexture

from spheroid.core.records.arrays import Floats
from spheroid.gui.model.camera import Camera, Size
from spheroid.gui.model.palette import rgb
from spheroid.gui.panorama.document import PanoramaDocument, Pixels, geometry
from spheroid.gui.panorama.document.figures import Areas, Figure, Lines, Markers, Tag, each_colour
from spheroid.gui.panorama.document.projections import GlobeProjection, InsideProjection, Projection
from spheroid.gui.panorama.scene.box_figures import MANY_BOXES, MAX_FRAMED_RADIUS
from spheroid.gui.panorama.scene.overlay import BoxOverlay, handle_sprites
from spheroid.gui.render.layers import Layer, image_data, quads, surface, with_opacity
from spheroid.gui.render.scene import Frame, Scene
from spheroid.gui.render.sprites import Sprite, legend_image

_LIFT = 1.002
"""The radius at which figures are drawn on the globe, to avoid z-fighting."""
_MIRROR = np.array([1.0, -1.0, 1.0])
"""The inside view mirrors the sphere, so that longitude grows to the right there as on the globe."""
_NEAREST, _FARTHEST = 1.2, 9.0
_MAX_WHOLE_TEXTURE_WIDTH = 2048
"""Of a wider image, only the part in view is uploaded to OpenGL."""
_FRAMED_FILL = 0.9
"""The share of an exported picture that figures may fill, which leaves room for their labels."""
_GRID = (64, 128)
"""The rows and columns of the sphere's mesh."""


def projection_of(document: PanoramaDocument, size: Size) -> Projection:
    """Return the projection of the 3-D view."""
    if document.view == "inside":
        return InsideProjection.from_camera(size, document.view_camera)
    return GlobeProjection(size, document.view_camera)


def zoomed(camera: Camera, factor: float) -> Camera:
    """Return the camera moved so that the globe's surface appears `factor` times as large."""
    return replace(camera, distance=min(max(1 + (camera.distance - 1) / factor, _NEAREST), _FARTHEST))


class PanoramaScene(Scene[PanoramaDocument]):
    """The globe or the inside view. Both use the globe's camera, so that they stay linked."""

    def __init__(self, plotter: BasePlotter, document: PanoramaDocument) -> None:
        super().__init__(plotter, document)
        self._sphere, self._detail = _TexturedSphere(self._renderer), _TexturedSphere(self._renderer)
        self._static, self._dynamic = _FigureLayers(self._renderer), _FigureLayers(self._renderer)

    @property
    def is_inside(self) -> bool:
        return self.document.view == "inside"

    @property
    def is_heavy(self) -> bool:
        return len(self.document.state.boxes) > MANY_BOXES

    def projection(self, size: Size) -> Projection:
        return (
            projection_of(self.document, size) if self.is_inside else GlobeProjection(size, self.camera(size))
        )

    def camera(self, size: Size) -> Camera:
        """Return the user's camera. In an export of the whole globe, it steps back to frame all figures."""
        camera = super().camera(size)
        is_close_up = camera.distance * math.sin(math.radians(camera.view_angle / 2)) < 1
        if not self.is_exported or self.is_inside or is_close_up:
            return camera
        overlay = BoxOverlay.of(self.document, GlobeProjection(size, camera), 1.0, editing=False)
        figures = (*overlay.static.figures, *overlay.dynamic)
        shapes = [each.rims if isinstance(each, Areas) else each.points for each in figures]
        points = np.concatenate([np.zeros((1, 3)), *(each.reshape(-1, 3) for each in shapes)])
        seen = points[np.linalg.norm(points, axis=1) <= MAX_FRAMED_RADIUS] @ camera.axes.T
        slopes = _FRAMED_FILL * np.array(size) / 2 / camera.focal_length(size)
        return replace(camera, distance=max(camera.distance, (abs(seen[:, :2]) / slopes + seen[:, 2:]).max()))

    def home(self, size: Size, angles: tuple[float, float] | None = None) -> Camera:
        return Camera(*angles) if angles else self.document.view_camera

    def orbited(self, camera: Camera, right: float, up: float, size: Size) -> Camera:
        """Return the camera turned so that the image follows a drag of so many pixels."""
        rate = 1 / self.projection(size).pixels_per_degree
        return camera.orbited(-rate * right, -rate * up)

    def panned(self, camera: Camera, right: float, up: float, size: Size) -> Camera:
        return self.orbited(camera, right, up, size)

    def zoomed(self, camera: Camera, factor: float) -> Camera:
        return zoomed(camera, factor)

    def pick(self, x: float, y: float, size: Size) -> Floats | None:
        """Return the direction under a pixel, or None outside the sphere."""
        projection = self.projection(size)
        return projection.direction_at((x, y)) if projection.covers((x, y)) else None

    def prepare(self, frame: Frame) -> None:
        super().prepare(frame)
        if isinstance(projection := self.projection(frame.size), InsideProjection):
            inside, camera = Camera.inside(-projection.lon, projection.lat), self._renderer.GetActiveCamera()
            camera.SetPosition(0, 0, 0)
            camera.SetFocalPoint(*inside.focus)
            camera.SetViewUp(*inside.axes[1])
            camera.SetViewAngle(projection.view_box.fov_y)
            camera.SetClippingRange(0.02, 1.1)

    def _update(self, frame: Frame, camera: Camera) -> list[Sprite]:
        """Update the sphere's texture and the boxes' figures, and return the labels, handles and legend."""
        document, projection = self.document, self.projection(frame.size)
        self._show_image(projection, frame)
        for sphere in (self._sphere, self._detail):
            sphere.shade(projection)
        overlay = BoxOverlay.of(
            document, projection, frame.scale, low_detail=frame.low_detail, editing=not frame.for_export
        )
        if self._is_new("static", overlay.static, frame.scale, self.is_inside):
            self._static.show(overlay.static.figures, self._to_scene, frame.scale)
            self._dynamic.raise_to_top()
        self._dynamic.show(overlay.dynamic, self._to_scene, frame.scale)
        sprites = [sprite for _, sprite in overlay.tags(projection, frame.scale)]
        sprites += handle_sprites(overlay.handles, frame.scale)
        if matches := document.matches:
            key = legend_image(matches.legend, frame.scale, self.palette)
            sprites.append(Sprite(key, 10 * frame.scale, 10 * frame.scale))
        return sprites

    def _to_scene(self, points: Floats) -> Floats:
        """Return figures' points `(..., 3)` just off the side of the sphere that is in view."""
        return 0.98 * _MIRROR * geometry.unit(points) if self.is_inside else _LIFT * points

    def _show_image(self, projection: Projection, frame: Frame) -> None:
        """Texture the whole sphere and, when zoomed in, the part in view at a higher resolution."""
        pyramid, mirror = self.document.pyramid, _MIRROR if self.is_inside else np.ones(3)
        wanted = pyramid.level(min(360 * projection.pixels_per_degree, 1e5))
        whole = pyramid.level(min(wanted.shape[1], _MAX_WHOLE_TEXTURE_WIDTH))
        if self._is_new("sphere", pyramid, whole.shape, self.is_inside):
            self._sphere.show(whole, (0, _GRID[0], 0, _GRID[1]), mirror)
        if wanted is whole:
            self._detail.layer.hide()
            self._is_new("close-up")
        elif not frame.low_detail or self._is_new("close-up of", pyramid, self.is_inside):
            cells = _cells_in_view(projection)
            self._is_new("close-up of", pyramid, self.is_inside)
            if self._is_new("close-up", pyramid, wanted.shape, cells, self.is_inside):
                lift = 0.995 if self.is_inside else 1.0002
                self._detail.show(wanted, cells, lift * mirror)


class _TexturedSphere:
    """Part of the sphere, with that part of a panorama on it."""

    def __init__(self, renderer: vtkRenderer) -> None:
        self.layer = Layer(renderer, culling="back")  # The mirror turns the faces inwards.
        self._points: Floats = np.zeros((0, 3))
        self._lit_from: object = None

    def show(self, image: Pixels, cells: tuple[int, int, int, int], scale: Floats) -> None:
        """Show the mesh's cells between the grid lines (top, bottom, left, right). Columns wrap round."""
        (top, bottom, left, right), (height, width) = cells, image.shape[:2]
        across, down = np.meshgrid(
            np.arange(left, right + 1) / _GRID[1], np.arange(bottom, top - 1, -1) / _GRID[0]
        )
        points = geometry.direction(360 * across - 180, 90 - 180 * down).reshape(-1, 3)
        # One extra column at each side, so that the seam is blended like anywhere else.
        first_row, last_row = math.floor(down.min() * height), math.ceil(down.max() * height)
        columns = range(math.floor(across.min() * width) - 1, math.ceil(across.max() * width) + 1)
        mesh = surface(points * scale, quads(*across.shape))
        u = (across * width - columns[0]) / len(columns)
        v = (last_row - down * height) / (last_row - first_row)
        mesh.active_texture_coordinates = np.stack([u.ravel(), v.ravel()], axis=-1)
        self._points, self._lit_from = points, None
        self.layer.show(mesh)
        part = wrapped_columns(image[first_row:last_row][::-1], columns)
        texture = vtkTexture()
        texture.SetInputData(image_data(part))
        texture.InterpolateOn()
        # VTK filters anisotropically by default, which can stall software OpenGL for minutes at the rim.
        texture.SetMaximumAnisotropicFiltering(1)
        texture.SetWrap(vtkTexture.ClampToEdge)
        self.layer.actor.SetTexture(texture)

    def shade(self, projection: Projection) -> None:
        """Darken the globe towards its rim by vertex colours, which are faster than software lighting."""
        eye = projection.camera.axes[2].tolist() if isinstance(projection, GlobeProjection) else []
        if eye != self._lit_from:
            self._lit_from = eye
            light = (0.84 + 0.2 * self._points @ eye).clip(0, 1) if eye else np.ones(len(self._points))
            self.layer.recolour(np.repeat(255 * light, 3))


class _FigureLayers:
    """One layer for each figure, blended in order."""

    def __init__(self, renderer: vtkRenderer) -> None:
        self._renderer = renderer
        self._layers: list[Layer] = []

    def show(self, figures: Sequence[Figure], transform: Callable[[Floats], Floats], scale: float) -> None:
        drawn = [figure for figure in figures if not isinstance(figure, Tag)]
        self._layers += [self._layer() for _ in range(len(drawn) - len(self._layers))]
        for layer in self._layers[len(drawn) :]:
            layer.actor.SetVisibility(False)
        for layer, figure in zip(self._layers, drawn, strict=False):
            count = len(figure.rims if isinstance(figure, Areas) else figure.points)
            colours = _rgb(each_colour(figure.colours, count))
            if not count:
                layer.hide()
            elif isinstance(figure, Lines):
                layer.actor.GetProperty().SetLineWidth(figure.width * scale)
                layer.show_lines(transform(figure.points), with_opacity(colours, figure.opacity))
            elif isinstance(figure, Markers):
                layer.actor.GetProperty().SetPointSize(figure.size * scale)
                layer.show_points(transform(figure.points), with_opacity(colours, 1.0))
            else:
                rings, fading = _rings(figure)
                opacity = np.reshape(figure.opacity, (-1, 1)) * np.repeat(fading, rings.shape[2])
                faces, tints = quads(*rings.shape[1:3]), with_opacity(colours[:, None], opacity)
                layer.show_patches(transform(rings.reshape(count, -1, 3)), faces, tints)

    def raise_to_top(self) -> None:
        """Make these layers draw after all the others."""
        props = self._renderer.GetViewProps()
        for layer in self._layers:  # The renderer's own RemoveActor would free their buffers.
            props.RemoveItem(layer.actor)
            props.AddItem(layer.actor)

    def _layer(self) -> Layer:
        layer = Layer(self._renderer)
        layer.actor.ForceTranslucentOn()
        return layer


def wrapped_columns(image: Pixels, columns: range) -> Pixels:
    """Return an image's `columns`, which may wrap round the seam. `np.take` is several times slower."""
    width = image.shape[1]
    offsets = range(columns.start // width * width, columns.stop, width)
    return np.hstack([image[:, max(columns.start - offset, 0) : columns.stop - offset] for offset in offsets])


def _rgb(colours: Sequence[str]) -> Floats:
    known = {colour: rgb(colour) for colour in set(colours)}
    return np.array([known[colour] for colour in colours]).reshape(-1, 3)


def _rings(areas: Areas) -> tuple[Floats, Floats]:
    """Return loops `(N, R, M, 3)` from each area's middle to its rim, and the relative opacity `(R,)`."""
    rims, steps = geometry.closed(areas.rims), max(len(areas.fading), 2)
    if areas.on_sphere:  # No cell may be so large that it sinks below the surface.
        longest = np.linalg.norm(np.diff(geometry.unit(rims), axis=1), axis=-1).max()
        widest = np.linalg.norm(geometry.unit(rims) - geometry.unit(rims[:, :1]), axis=-1).max()
        rims = geometry.subdivided(rims, math.ceil(longest / 0.05 + 1e-9))
        steps = steps + math.ceil(widest / 0.07)
    middles, reach = areas.rims.mean(axis=1)[:, None, None], np.linspace(0, 1, steps)
    rings = middles + reach[:, None, None] * (rims[:, None] - middles)
    fading = np.interp(reach, np.linspace(0, 1, len(areas.fading)), areas.fading)
    return geometry.unit(rings) if areas.on_sphere else rings, fading


def _cells_in_view(projection: Projection) -> tuple[int, int, int, int]:
    """Return the grid lines (top, bottom, left, right) that enclose what is in view, with a margin."""
    width, height = projection.size
    seen = np.array(
        [projection.direction_at((x * width / 6, y * height / 6)) for x in range(7) for y in range(7)]
    )
    lon, lat = geometry.lon_lat(seen).T
    lon = lon[24] + (lon - lon[24] + 180) % 360 - 180
    rows, columns = (90 - lat) / 180 * _GRID[0], (lon + 180) / 360 * _GRID[1]
    top, bottom = max(math.floor(rows.min()) - 1, 0), min(math.ceil(rows.max()) + 1, _GRID[0])
    if np.ptp(lon) > 200:  # A pole is in view.
        return (0, bottom, 0, _GRID[1]) if lat[24] > 0 else (top, _GRID[0], 0, _GRID[1])
    return top, bottom, math.floor(columns.min()) - 1, math.ceil(columns.max()) + 1
