"""Drawing fitted shapes, as translucent surfaces or as silhouettes."""

from collections.abc import Sequence

import numpy as np
from vtkmodules.vtkRenderingCore import vtkRenderer

from spheroid.core.records.arrays import Floats, Integers
from spheroid.core.records.shapes import Ellipsoid, Plane, Shape, Sphere, frame_about
from spheroid.gui.cloud.document.result import Surfaces
from spheroid.gui.cloud.scene import annotations
from spheroid.gui.cloud.scene.colours import rgb_table
from spheroid.gui.cloud.scene.transform import SceneTransform
from spheroid.gui.model.camera import Camera
from spheroid.gui.model.palette import Palette, rgb
from spheroid.gui.render.layers import Layer, quads, surface, with_opacity
from spheroid.gui.render.scene import Frame
from spheroid.gui.render.sprites import Sprite, symbol_image, without_overlaps

_AXIS_OVERHANG = 1.16
_SILHOUETTE_POINTS, _SILHOUETTE_ROWS = 129, 33
_MAX_DETAILED = 60
"""With more shapes than this, grids, axes and numbers would hide the points, and are left out."""
_MAX_MOVING_VERTICES = 100_000
"""Larger surfaces are hidden while the view moves."""


def bring_to_front(layer: Layer, camera: Camera, rank: int = 0) -> None:
    """Move a layer towards the camera without changing its image, so that only a higher `rank` hides it."""
    layer.actor.SetOrigin(*camera.position)
    layer.actor.SetScale(1.0 if camera.orthographic else 0.2 * 0.8**rank)
    layer.actor.SetPosition(*camera.axes[2] * (50 + 10 * rank) * camera.orthographic)


class ShapeLayers:
    """Translucent surfaces: whole ones with a grid and any axes, and trimmed ones with an outline."""

    def __init__(self, renderer: vtkRenderer) -> None:
        self._axes, self._surfaces, self._grids, self._outlines = (Layer(renderer) for _ in range(4))
        # A dense scan hides the very shape that was fitted to it, so its lines show through faintly.
        self._hidden_grids, self._hidden_axes = Layer(renderer), Layer(renderer)
        self._shapes: Sequence[Shape] = ()

    def show(
        self,
        transform: SceneTransform,
        shapes: Sequence[Shape],
        colours: Sequence[str],
        palette: Palette,
        *,
        axes: bool,
        surfaces: Surfaces | None = None,
    ) -> None:
        """Replace the shapes, drawn as `surfaces` or else whole. With `axes`, ellipsoids show theirs."""
        self._shapes = shapes
        self._ends: Floats = np.zeros((0, 2, 3))
        lines = self._grids, self._outlines, self._axes, self._hidden_grids, self._hidden_axes
        for layer in (self._surfaces, *lines):
            layer.hide()
        if not shapes:
            return
        self._colours = rgb_table(colours)
        line_colours = self._colours * (0.95 if len(shapes) == 1 or palette.is_dark else 0.7)
        is_whole = np.ones(len(shapes), dtype=bool)
        if surfaces is None:
            patches, normals = zip(*(_patch(transform, shape, 65, 21) for shape in shapes), strict=True)
            self._normals, self._middles = np.concatenate(normals), np.mean(patches, axis=1)
            self._owners: Integers = np.arange(len(shapes)).repeat(65 * 21)
            self._surfaces.show_patches(np.stack(patches), quads(21, 65), self._colours)
        else:
            vertices = transform.apply(surfaces.mesh.vertices)
            self._normals, self._owners = transform.turn(surfaces.normals), surfaces.owners
            self._middles = transform.apply(surfaces.middles)
            self._surfaces.show(surface(vertices, surfaces.mesh.triangles))
            outlined = surfaces.owners[surfaces.outline[:, 0]]
            self._outlines.show_lines(vertices[surfaces.outline], line_colours[outlined])
            is_whole[outlined] = False
        detailed = np.flatnonzero(is_whole & (len(shapes) <= _MAX_DETAILED)).tolist()
        self._show_details(
            transform, [shapes[each] for each in detailed], line_colours[detailed], palette, axes
        )

    def _show_details(
        self,
        transform: SceneTransform,
        shapes: Sequence[Shape],
        colours: Floats,
        palette: Palette,
        axes: bool,
    ) -> None:
        """Draw the grids of whole `shapes`, and with `axes` the ellipsoids' axes."""
        self._outwards: Floats = np.zeros((0, 1, 3))
        self._grid_colours: Floats = np.zeros((0, 3))
        if not shapes:
            return
        grids = [
            transform.apply(_grid(shape, *((2, 2) if isinstance(shape, Plane) else (13, 7))))
            for shape in shapes
        ]
        self._outwards = np.concatenate([grid - grid.mean(axis=(0, 1)) for grid in grids])
        self._outwards /= np.linalg.norm(self._outwards, axis=-1, keepdims=True) + 1e-12
        self._grid_colours = np.repeat(colours, [len(grid) for grid in grids], axis=0)
        self._grids.show_lines(np.concatenate(grids), self._grid_colours)
        if axes:
            self._ends = transform.apply(np.concatenate([_axes(shape) for shape in shapes]))
        ink = np.tile(rgb(palette.ink), (len(self._ends), 1))
        self._axes.show_lines(self._ends, ink)
        if len(self._shapes) == 1 and isinstance(shapes[0], Ellipsoid | Sphere):
            self._hidden_grids.show_lines(grids[0], self._grid_colours)
            self._hidden_axes.show_lines(self._ends, with_opacity(ink, 0.55))

    def update_opacity(self, frame: Frame, camera: Camera, marked: int | None = None) -> None:
        """Set the opacities and line widths for the camera. The shape at `marked` is highlighted.

        A surface is most opaque at its silhouette, and clearest where it faces the camera.
        """
        if not self._shapes:
            return
        is_hidden = frame.low_detail and len(self._owners) > _MAX_MOVING_VERTICES
        self._surfaces.actor.SetVisibility(not is_hidden)
        if not is_hidden:
            facing = self._normals @ camera.axes[2].astype(self._normals.dtype)
            rim = (1 - np.abs(facing)) ** 2
            opacity = np.where(facing > 0, 0.06 + 0.2 * rim, 0.14 + 0.4 * rim)
            opacity *= 0.7 if frame.palette.is_dark else 1
            if marked is not None:
                opacity[self._owners == marked] += 0.15
            self._surfaces.recolour(with_opacity(self._colours.take(self._owners, axis=0), opacity))
        nearness = (0.5 + 2 * self._outwards @ camera.axes[2]).clip(0, 1)
        self._grids.recolour(with_opacity(self._grid_colours[:, None], 0.3 + 0.5 * nearness))
        self._hidden_grids.recolour(with_opacity(self._grid_colours[:, None], 0.6 * nearness))
        for layer in (self._hidden_grids, self._hidden_axes):
            bring_to_front(layer, camera)
        for layer in (self._grids, self._hidden_grids, self._outlines):
            layer.actor.prop.line_width = 1.0 * frame.scale
        for layer in (self._axes, self._hidden_axes):
            layer.actor.prop.line_width = 1.5 * frame.scale

    def axis_names(self, frame: Frame, camera: Camera) -> list[Sprite]:
        """Return the letters a, b and c at the near ends of a lone ellipsoid's axes."""
        sprites = []
        for letter, ends in zip("abc", self._ends if len(self._shapes) == 1 else (), strict=False):
            far, near = camera.project(ends[np.argsort(ends @ camera.axes[2])], frame.size)
            image = symbol_image(letter, frame.scale, frame.palette)
            outwards = (near - far) / max(float(np.linalg.norm(near - far)), 1e-9)
            corner = near + 12 * frame.scale * outwards - np.array(image.size) / 2
            if (np.abs(corner) < 1e6).all():
                sprites.append(Sprite(image, *corner))
        return sprites

    def numbers(self, frame: Frame, camera: Camera, marked: int | None) -> list[Sprite]:
        """Return a label with each of several shapes' numbers. Of very many, only `marked` is labelled."""
        if len(self._shapes) < 2:
            return []
        indices = [] if marked is None else [marked]
        is_crowded = len(self._shapes) > _MAX_DETAILED
        if not is_crowded:
            indices += [index for index in range(len(self._shapes)) if index != marked]
        sprites = []
        for index, at in zip(indices, camera.project(self._middles[indices], frame.size), strict=True):
            image = annotations.note((str(index + 1),), frame.scale, frame.palette)
            if not (np.abs(at) < 1e6).all():
                continue
            if is_crowded:  # The label would hide so small a shape, so it stands above a ring.
                ring = annotations.ring(8, False, frame.scale, frame.palette)
                return [
                    Sprite(ring, *(at - ring.width / 2)),
                    Sprite(image, *(at + np.array([-image.width, ring.height]) / 2)),
                ]
            sprites.append(Sprite(image, *(at - np.array(image.size) / 2)))
        return without_overlaps(sprites)


class Outline:
    """A shape's silhouette, drawn in front of the points and of outlines of a lower `rank`."""

    def __init__(self, renderer: vtkRenderer, rank: int) -> None:
        self._layer, self._rank = Layer(renderer), rank

    def show(
        self, transform: SceneTransform, shape: Shape | None, colour: str, width: float, camera: Camera
    ) -> None:
        if shape is None:
            self._layer.hide()
            return
        lines = _silhouette(transform, shape, camera)
        self._layer.show_lines(lines, np.tile(rgb(colour), (len(lines), 1)))
        self._layer.actor.prop.line_width = width
        bring_to_front(self._layer, camera, self._rank)


def _silhouette(transform: SceneTransform, shape: Shape, camera: Camera) -> Floats:
    """Return lines `(N, M, 3)` in the scene: the shape's open edges, and where it turns from the eye."""
    eye = camera.position + 1e7 * camera.orthographic * camera.axes[2]
    if isinstance(shape, Ellipsoid | Sphere):
        # The unit sphere's silhouette is a circle, and the affine map takes it to the ellipsoid's.
        arms = (
            shape.axes * shape.semi_axes[:, None]
            if isinstance(shape, Ellipsoid)
            else np.eye(3) * shape.radius
        )
        centre, arms = transform.apply(shape.center), arms @ transform.rotation.T / transform.radius
        seen_from = np.linalg.solve(arms.T, eye - centre)
        square = max(float(seen_from @ seen_from), 1.0)
        turn = np.linspace(0, 2 * np.pi, _SILHOUETTE_POINTS)[:, None]
        first, second, _ = frame_about(seen_from / np.linalg.norm(seen_from))
        circle = seen_from / square + np.sqrt(1 - 1 / square) * (np.cos(turn) * first + np.sin(turn) * second)
        rim: Floats = centre + circle @ arms
        return rim[None]
    # Each triangle of a grid in which the surface turns from the eye has two edges on which it does so.
    points, normals = _patch(transform, shape, _SILHOUETTE_POINTS, _SILHOUETTE_ROWS)
    facing = np.einsum("ij,ij->i", normals, eye - points)
    edges = quads(_SILHOUETTE_ROWS, _SILHOUETTE_POINTS)[:, [[0, 1], [1, 2], [2, 0], [0, 2], [2, 3], [3, 0]]]
    start, end = edges[np.diff(facing[edges] > 0)[..., 0]].T
    share = facing[start] / (facing[start] - facing[end])
    lines = [(points[start] + share[:, None] * (points[end] - points[start])).reshape(-1, 2, 3)]
    grid = points.reshape(_SILHOUETTE_ROWS, _SILHOUETTE_POINTS, 3)
    for sides in grid[[0, -1]], grid[:, [0, -1]].swapaxes(0, 1):
        if not np.allclose(sides[0], sides[1], atol=1e-6):  # Otherwise they are a seam.
            lines.append(np.stack([sides[:, :-1], sides[:, 1:]], axis=2).reshape(-1, 2, 3))
    return np.concatenate(lines)


def _patch(transform: SceneTransform, shape: Shape, around: int, along: int) -> tuple[Floats, Floats]:
    """Return a grid of scene points `(along * around, 3)` on the surface, and their outward normals."""
    u, v = (each.reshape(-1, 1) for each in np.meshgrid(np.linspace(0, 1, around), np.linspace(0, 1, along)))
    inner = v.clip(1e-3, 1 - 1e-3)  # A pole has no tangents.
    here, right, above = (
        transform.apply(shape.surface(u + du, inner + dv)) for du, dv in ((0, 0), (1e-4, 0), (0, 1e-4))
    )
    normals = np.cross(right - here, above - here)
    return transform.apply(shape.surface(u, v)), normals / (
        np.linalg.norm(normals, axis=1, keepdims=True) + 1e-300
    )


def _grid(shape: Shape, meridians: int, parallels: int, length: int = 65) -> Floats:
    """Return the surface's meridians and parallels as lines `(N, length, 3)`, in file coordinates."""
    along = np.linspace(0, 1, length)
    u, v = np.meshgrid(np.linspace(0, 1, meridians), along, indexing="ij")
    level, around = np.meshgrid(np.linspace(0, 1, parallels), along, indexing="ij")
    return shape.surface(np.concatenate([u, around])[..., None], np.concatenate([v, level])[..., None])


def _axes(shape: Shape) -> Floats:
    """Return the ends `(N, 2, 3)` of an ellipsoid's axes, a little beyond its surface.

    Other shapes have none.
    """
    if not isinstance(shape, Ellipsoid):
        return np.zeros((0, 2, 3))
    arms = shape.axes * (shape.semi_axes + (_AXIS_OVERHANG - 1) * shape.semi_axes.mean())[:, None]
    return np.stack([shape.center - arms, shape.center + arms], axis=1)
