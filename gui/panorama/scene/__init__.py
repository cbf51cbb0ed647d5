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
from spheroid.gui.panorama.document.figures import Areas, Dots, Figure, Lines, Tag, each_colour
from spheroid.gui.panorama.document.projections import GlobeLens, InsideLens, Lens
from spheroid.gui.panorama.scene.box_figures import CROWD
from spheroid.gui.panorama.scene.overlay import Sketch, handle_sprites
from spheroid.gui.render.layers import Layer, image_data, quads, surface, with_opacity
from spheroid.gui.render.scene import Frame, Scene
from spheroid.gui.render.sprites import Sprite, legend_image

_LIFT = 1.002
"""What lies on the globe is drawn a little above it, or the two would flicker through each other."""
_MIRROR = np.array([1.0, -1.0, 1.0])
"""Longitude grows to the right both on the globe and from inside, so one is the other's mirror image."""
_NEAREST, _FARTHEST = 1.2, 9.0
_WHOLE_TEXTURE = 2048
"""Sharper than this, only the part that is in view is sent to OpenGL."""
_GRID = (64, 128)


def lens_of(document: PanoramaDocument, size: Size) -> Lens:
    """That of the 3-D view."""
    return (
        InsideLens.linked(size, document.gaze)
        if document.view == "inside"
        else GlobeLens(size, document.gaze)
    )


def zoomed(camera: Camera, factor: float) -> Camera:
    """The surface grows by the factor."""
    return replace(camera, distance=min(max(1 + (camera.distance - 1) / factor, _NEAREST), _FARTHEST))


class PanoramaScene(Scene[PanoramaDocument]):
    """Its camera is the globe's in both views, so the two stay linked."""

    def __init__(self, plotter: BasePlotter, document: PanoramaDocument) -> None:
        super().__init__(plotter, document)
        self._sphere, self._close_up = _Skin(self._renderer), _Skin(self._renderer)
        self._still, self._lively = _Figures(self._renderer), _Figures(self._renderer)

    @property
    def is_inside(self) -> bool:
        return self.document.view == "inside"

    @property
    def is_heavy(self) -> bool:
        return len(self.document.state.boxes) > CROWD

    def lens(self, size: Size) -> Lens:
        return lens_of(self.document, size)

    def home(self, size: Size, angles: tuple[float, float] | None = None) -> Camera:
        return Camera(*angles) if angles else self.document.gaze

    def orbited(self, camera: Camera, right: float, up: float, size: Size) -> Camera:
        """The picture keeps pace with the pointer."""
        rate = 1 / self.lens(size).sharpness
        return camera.orbited(-rate * right, -rate * up)

    def panned(self, camera: Camera, right: float, up: float, size: Size) -> Camera:
        return self.orbited(camera, right, up, size)

    def zoomed(self, camera: Camera, factor: float) -> Camera:
        return zoomed(camera, factor)

    def pick(self, x: float, y: float, size: Size) -> Floats | None:
        """The direction under a pixel, if the sphere is there."""
        lens = self.lens(size)
        return lens.toward((x, y)) if lens.covers((x, y)) else None

    def prepare(self, frame: Frame) -> None:
        super().prepare(frame)
        if isinstance(lens := self.lens(frame.size), InsideLens):
            inside, camera = Camera.inside(-lens.lon, lens.lat), self._renderer.GetActiveCamera()
            camera.SetPosition(0, 0, 0)
            camera.SetFocalPoint(*inside.focus)
            camera.SetViewUp(*inside.axes[1])
            camera.SetViewAngle(lens.window.fov_y)
            camera.SetClippingRange(0.02, 1.1)

    def _update(self, frame: Frame, camera: Camera) -> list[Sprite]:
        document, lens = self.document, self.lens(frame.size)
        self._show_picture(lens, frame)
        for skin in (self._sphere, self._close_up):
            skin.shade(lens)
        sketch = Sketch.of(
            document, lens, frame.scale, hurried=frame.low_detail, editing=not frame.for_export
        )
        place = (lambda points: 0.98 * _MIRROR * geometry.unit(points)) if self.is_inside else _lifted
        if self._is_new("still", sketch.still, frame.scale, self.is_inside):
            self._still.show(sketch.still.figures, place, frame.scale)
            self._lively.lay_on_top()
        self._lively.show(sketch.lively, place, frame.scale)
        sprites = [sprite for _, sprite in sketch.tags(lens, frame.scale)]
        sprites += handle_sprites(sketch.handles, frame.scale)
        if outcomes := document.outcomes:
            key = legend_image(outcomes.key, frame.scale, self.palette)
            sprites.append(Sprite(key, 10 * frame.scale, 10 * frame.scale))
        return sprites

    def _show_picture(self, lens: Lens, frame: Frame) -> None:
        picture, mirror = self.document.picture, _MIRROR if self.is_inside else np.ones(3)
        wanted = picture.level(min(360 * lens.sharpness, 1e5))
        whole = picture.level(min(wanted.shape[1], _WHOLE_TEXTURE))
        if self._is_new("sphere", picture, whole.shape, self.is_inside):
            self._sphere.show(whole, (0, _GRID[0], 0, _GRID[1]), mirror)
        if wanted is whole:
            self._close_up.layer.hide()
            self._is_new("close-up")
        elif not frame.low_detail or self._is_new("close-up of", picture, self.is_inside):
            cells = _cells_in_view(lens)
            self._is_new("close-up of", picture, self.is_inside)
            if self._is_new("close-up", picture, wanted.shape, cells, self.is_inside):
                lift = 0.995 if self.is_inside else 1.0002
                self._close_up.show(wanted, cells, lift * mirror)


class _Skin:
    """Part of the sphere, with that part of a panorama on it."""

    def __init__(self, renderer: vtkRenderer) -> None:
        self.layer = Layer(renderer, culling="back")  # The mirror turns the faces inwards.
        self._points: Floats = np.zeros((0, 3))
        self._lit_from: object = None

    def show(self, image: Pixels, cells: tuple[int, int, int, int], scale: Floats) -> None:
        """`cells` are the first and last lines of the grid, from the top and from the left. Columns wrap."""
        (top, bottom, left, right), (height, width) = cells, image.shape[:2]
        across, down = np.meshgrid(
            np.arange(left, right + 1) / _GRID[1], np.arange(bottom, top - 1, -1) / _GRID[0]
        )
        points = geometry.direction(360 * across - 180, 90 - 180 * down).reshape(-1, 3)
        # A pixel to spare at each side, so that the seam is blended like anywhere else.
        first_row, last_row = math.floor(down.min() * height), math.ceil(down.max() * height)
        columns = range(math.floor(across.min() * width) - 1, math.ceil(across.max() * width) + 1)
        mesh = surface(points * scale, quads(*across.shape))
        u, v = (
            (across * width - columns[0]) / len(columns),
            (last_row - down * height) / (last_row - first_row),
        )
        mesh.active_texture_coordinates = np.stack([u.ravel(), v.ravel()], axis=-1)
        self._points, self._lit_from = points, None
        self.layer.show(mesh)
        part = wrapped(image[first_row:last_row][::-1], columns)
        texture = vtkTexture()
        texture.SetInputData(image_data(part))
        texture.InterpolateOn()
        # VTK filters anisotropically by default, which can stall software OpenGL for minutes at the rim.
        texture.SetMaximumAnisotropicFiltering(1)
        texture.SetWrap(vtkTexture.ClampToEdge)
        self.layer.actor.SetTexture(texture)

    def shade(self, lens: Lens) -> None:
        """The globe darkens towards its rim. OpenGL's lighting would add a quarter to a software frame."""
        eye = lens.camera.axes[2].tolist() if isinstance(lens, GlobeLens) else []
        if eye != self._lit_from:
            self._lit_from = eye
            light = (0.84 + 0.2 * self._points @ eye).clip(0, 1) if eye else np.ones(len(self._points))
            self.layer.recolour(np.repeat(255 * light, 3))


class _Figures:
    """A layer for each figure. They blend in order."""

    def __init__(self, renderer: vtkRenderer) -> None:
        self._renderer = renderer
        self._layers: list[Layer] = []

    def show(self, figures: Sequence[Figure], place: Callable[[Floats], Floats], scale: float) -> None:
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
                layer.show_lines(place(figure.points), with_opacity(colours, figure.opacity))
            elif isinstance(figure, Dots):
                layer.actor.GetProperty().SetPointSize(figure.size * scale)
                layer.show_points(place(figure.points), with_opacity(colours, 1.0))
            else:
                rings, shares = _rings(figure)
                opacity = np.reshape(figure.opacity, (-1, 1)) * np.repeat(shares, rings.shape[2])
                faces, tints = quads(*rings.shape[1:3]), with_opacity(colours[:, None], opacity)
                layer.show_patches(place(rings.reshape(count, -1, 3)), faces, tints)

    def lay_on_top(self) -> None:
        props = self._renderer.GetViewProps()
        for layer in self._layers:  # Not by way of the renderer, which would free their buffers.
            props.RemoveItem(layer.actor)
            props.AddItem(layer.actor)

    def _layer(self) -> Layer:
        layer = Layer(self._renderer)
        layer.actor.ForceTranslucentOn()
        return layer


def wrapped(image: Pixels, columns: range) -> Pixels:
    """These columns, which may run on round the seam. `np.take` is several times slower."""
    width = image.shape[1]
    turns = range(columns.start // width * width, columns.stop, width)
    return np.hstack([image[:, max(columns.start - turn, 0) : columns.stop - turn] for turn in turns])


def _lifted(points: Floats) -> Floats:
    return _LIFT * points


def _rgb(colours: Sequence[str]) -> Floats:
    known = {colour: rgb(colour) for colour in set(colours)}
    return np.array([known[colour] for colour in colours]).reshape(-1, 3)


def _rings(areas: Areas) -> tuple[Floats, Floats]:
    """Loops `(N, R, M, 3)` from the middle of each area to its rim, and the share of the opacity at each."""
    rims, steps = geometry.closed(areas.rims), max(len(areas.fading), 2)
    if areas.on_sphere:  # No cell may be so large that it sinks below the surface.
        longest = np.linalg.norm(np.diff(geometry.unit(rims), axis=1), axis=-1).max()
        widest = np.linalg.norm(geometry.unit(rims) - geometry.unit(rims[:, :1]), axis=-1).max()
        rims, steps = (
            geometry.divided(rims, math.ceil(longest / 0.05 + 1e-9)),
            steps + math.ceil(widest / 0.07),
        )
    middles, reach = areas.rims.mean(axis=1)[:, None, None], np.linspace(0, 1, steps)
    rings = middles + reach[:, None, None] * (rims[:, None] - middles)
    shares = np.interp(reach, np.linspace(0, 1, len(areas.fading)), areas.fading)
    return geometry.unit(rings) if areas.on_sphere else rings, shares


def _cells_in_view(lens: Lens) -> tuple[int, int, int, int]:
    """The part of the grid that holds all that the lens sees, with a margin."""
    width, height = lens.size
    seen = np.array([lens.toward((x * width / 6, y * height / 6)) for x in range(7) for y in range(7)])
    lon, lat = geometry.lon_lat(seen).T
    lon = lon[24] + (lon - lon[24] + 180) % 360 - 180
    rows, columns = (90 - lat) / 180 * _GRID[0], (lon + 180) / 360 * _GRID[1]
    top, bottom = max(math.floor(rows.min()) - 1, 0), min(math.ceil(rows.max()) + 1, _GRID[0])
    if np.ptp(lon) > 200:  # A pole is in view.
        return (0, bottom, 0, _GRID[1]) if lat[24] > 0 else (top, _GRID[0], 0, _GRID[1])
    return top, bottom, math.floor(columns.min()) - 1, math.ceil(columns.max()) + 1
