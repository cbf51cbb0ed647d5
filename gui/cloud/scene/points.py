"""A cloud's points or mesh: which part is drawn, how large, and which point is under the pointer."""

from typing import Any

import numpy as np
from vtkmodules.vtkRenderingCore import vtkRenderer

from spheroid.core.records.arrays import Floats, Integers
from spheroid.gui.cloud.document.drawn_mesh import DrawnMesh
from spheroid.gui.cloud.document.fitted import FittedDocument
from spheroid.gui.cloud.document.region import Mask
from spheroid.gui.cloud.document.sample import PointSample
from spheroid.gui.cloud.scene.colouring import FIT_COLOURINGS, colouring, is_solid, point_colours
from spheroid.gui.cloud.scene.transform import SceneTransform
from spheroid.gui.model.camera import Camera, Size
from spheroid.gui.model.palette import Palette, rgb
from spheroid.gui.render.scene import Frame
from spheroid.gui.render.shaded import Lighting, SplatLayer, SurfaceLayer, opacity_by_angle

_DISC_RADIUS = 0.95
"""In local spacings. Discs this large cover 99% of a randomly sampled surface."""
_TRIANGLES_PER_POINT = 3
"""About this many triangles take as long to draw as one disc."""
_LARGEST_DISC = 16
"""In pixels, when all of the sample is drawn. Seen from nearer, the points come apart."""
_UNDER_POINTER, _NEAR_POINTER = 3, 9
"""The distances in pixels within which a point is under the pointer, and near it."""


class PointLayers:
    """The layers that draw a cloud: splats, or the faces of a mesh."""

    def __init__(self, renderer: vtkRenderer) -> None:
        self._splats, self._faces = SplatLayer(renderer), SurfaceLayer(renderer)
        self.actors = self._splats.actor, self._faces.actor
        self.rows: Integers = np.zeros(0, int)
        """The sample's rows that are on show, whether or not there is time to draw them all."""
        self.positions: Floats = np.zeros((0, 3), np.float32)
        """Every point of the sample `(N, 3)`, in scene coordinates."""
        self._projected: tuple[Camera, Size, Floats] | None = None

    @property
    def points(self) -> Floats:
        """The points on show `(N, 3)`, in scene coordinates."""
        return self.positions.take(self.rows, axis=0)

    def set_sample(self, transform: SceneTransform, sample: PointSample) -> None:
        self._transform, self._normals = transform, transform.turn(sample.normals)
        self.positions = transform.apply(sample.points).clip(-1e9, 1e9).astype(np.float32)
        self._spacings = (sample.spacings / transform.radius).clip(1e-12, 1).astype(np.float32)
        self.is_surface = sample.is_surface
        self._is_flat = (np.linalg.norm(sample.normals, axis=1) >= 0.5) & ~sample.is_stray

    def choose(self, document: FittedDocument[Any], unclipped: Mask) -> None:
        """Work out which points are on show, and whether the mesh can be drawn in their place."""
        sample, displayed, display = document.sample, document.displayed, document.state.display
        labels = displayed.labels if displayed else np.zeros(len(sample.points), int)
        count = len(labels) if colouring(document) in FIT_COLOURINGS else len(sample.points)
        labels = np.pad(labels, (0, count - len(labels)), constant_values=-2)  # Neither shape nor outlier.
        is_hidden = [each.is_hidden and not is_solid(document) for each in document.displayed_shapes] or [
            False
        ]
        self._kept = document.kept[:count]
        is_wanted = ~np.array([*is_hidden, False, not display.outliers])[labels]
        self._is_wanted = np.where(self._kept, is_wanted, display.left_out) & display.points
        # Outliers are either the rest of an object or loose clutter, of which a little is flat by chance.
        is_outlier, is_flat = labels == -1, self._is_flat[:count]
        are_clutter = np.count_nonzero(is_outlier & is_flat) < 0.4 * np.count_nonzero(is_outlier)
        self._is_loose = ~self._kept | (is_outlier & (are_clutter | ~is_flat))
        self._mesh = sample.mesh if display.mesh and count == len(sample.points) else None
        self._spread: Integers | None = None
        self.rows, self._projected = np.flatnonzero(self._is_wanted & unclipped[:count]), None

    def colour(self, document: FittedDocument[Any], marked: tuple[int, ...], palette: Palette) -> None:
        """Colour the chosen points, so that the shapes at `marked` stand out."""
        self._colours = point_colours(document, len(self._kept), marked, palette)
        self._colours[~self._kept] = 0.4 * rgb(palette.clutter) + 0.6 * rgb(palette.background)
        self._has_own_colours = colouring(document) == "own colours"

    def draws_faces(self, most: float) -> bool:
        """Return whether a frame with time for `most` points should draw the mesh."""
        return self._mesh is not None and len(self._mesh.mesh.triangles) <= _TRIANGLES_PER_POINT * most

    def show(self, most: float) -> None:
        """Show the mesh, or else up to `most` of the points."""
        self._shows_faces = self.draws_faces(most)
        if self._mesh and self._shows_faces:
            self._splats.hide()
            self._show_faces(self._mesh)
            return
        rows, shares = self._thinned(most)
        shares = shares * len(self._kept) / len(self.positions)
        self._thinning = 1 / np.sqrt(shares.mean()) if len(rows) else 1
        radii = _DISC_RADIUS * self._spacings[rows] / np.sqrt(shares) * np.where(self._is_loose[rows], -1, 1)
        points, normals, colours = (each[rows] for each in (self.positions, self._normals, self._colours))
        self._splats.show_splats(points, normals, radii, colours)
        self._faces.hide()

    def shade(
        self,
        lighting: Lighting,
        frame: Frame,
        planes: Floats,
        opacity: float,
        point_size: int | None,
        lift: float,
    ) -> None:
        """Set the look for the next frame. Without a `point_size` in pixels, points just touch.

        A translucent mesh is drawn `lift` nearer than it is. Discs blend less evenly, and go back.
        """
        relief = 0.35 if self._has_own_colours else 1.0  # A photograph has its own shading.
        by_angle, lift = opacity_by_angle(opacity), lift * (opacity < 1)
        if self._shows_faces and opacity < 1 and not frame.low_detail:
            self._faces.sort(lighting.camera)
        self._faces.shade(
            lighting,
            planes,
            1.6 * frame.scale,
            opacity=by_angle,
            relief=relief,
            gloss=0.08,
            lift=lift,
        )
        dot = float(np.clip(min(frame.size) / frame.scale / 140, 3.6, 5))
        as_discs = self.is_surface and not point_size
        thinning = 1 if self._shows_faces else self._thinning
        largest = _LARGEST_DISC * min(thinning, 2) if as_discs else dot
        least, loose, most = (point_size,) * 3 if point_size else (1.5, 0.8 * dot, largest)
        self._splats.shade(
            lighting,
            planes,
            (least * frame.scale, loose * frame.scale, most * frame.scale),
            as_discs=as_discs,
            lift=-lift * as_discs,
            opacity=1 - (1 - opacity) ** (0.25 if as_discs else 1),  # About four discs cover each pixel.
            relief=relief if self.is_surface else 0.4 * relief,
        )

    def evenly_spread(self, most: int) -> Integers:
        """Return up to `most` of the rows on show, as evenly spread over the surfaces as they can be."""
        if self._spread is None:
            self._spread = self._thinned(most)[0]
        return self._spread

    def row_at(self, x: float, y: float, camera: Camera, size: Size) -> int | None:
        """Return the sample row of the nearest point on the surface seen at a pixel, or else beside it."""
        if self._projected is None or self._projected[:2] != (camera, size):
            self._projected = camera, size, np.ascontiguousarray(camera.project(self.points, size).T, "f")
        across, up = self._projected[2]
        reach = np.inf if self._mesh else _NEAR_POINTER
        near = np.flatnonzero((np.abs(across - x) < reach) & (np.abs(up - y) < reach))
        if not len(near):
            return None
        rows, away = self.rows[near], np.hypot(across[near] - x, up[near] - y)
        # The ray meets a point's disc where it crosses the tangent plane within the disc's radius.
        ray, offsets = camera.ray(x, y, size), self.positions[rows] - camera.eye(x, y, size)
        normals, radii, depths = self._normals[rows], self._spacings[rows], offsets @ ray
        sideways = offsets - depths[:, None] * ray
        rises = np.einsum("ij,ij->i", sideways, normals) / np.abs(normals @ ray).clip(0.25)
        is_hit = np.einsum("ij,ij->i", sideways, sideways) + rises**2 < radii**2
        is_hit = (is_hit & ~self._is_loose[rows] & self.is_surface) | (away < _UNDER_POINTER)
        if not is_hit.any():
            return int(rows[away.argmin()]) if away.min() < _NEAR_POINTER else None
        front = np.where(is_hit, depths, np.inf).argmin()
        is_hit &= depths <= depths[front] + 2 * radii[front] * self.is_surface
        if self._mesh:  # The far side of a thin wall is as near as the points beside this one.
            heights = offsets @ normals[front] * -np.sign(normals[front] @ ray)
            is_hit &= heights >= heights[is_hit].max() - radii[front] / 5
        return int(rows[np.where(is_hit, away, np.inf).argmin()])

    def _thinned(self, most: float) -> tuple[Integers, Floats]:
        """Return up to `most` of the rows on show, and the share of its neighbours that each is drawn with.

        Dense parts are thinned first, so that the far walls of a laser scan keep their few points.
        """
        if len(self.rows) <= most:
            return self.rows, np.ones(len(self.rows))
        areas = self._spacings[self.rows].astype(float) ** 2
        areas = np.where(self._is_flat[self.rows], areas, np.minimum(areas, np.median(areas[:2000])))
        priorities = (self.rows + 1) / len(self._kept) / areas  # The sample is shuffled, so rows are random.
        threshold = np.partition(priorities, int(most))[int(most)]
        is_drawn = priorities < threshold
        return self.rows[is_drawn], np.minimum(threshold * areas[is_drawn], 1)

    def _show_faces(self, drawn: DrawnMesh) -> None:
        vertices, triangles = drawn.mesh
        if not self._is_wanted.all():
            triangles = triangles[self._is_wanted[drawn.nearest[:, 0]][triangles].sum(axis=1) >= 2]
        colours = drawn.blend(self._colours)
        if self._has_own_colours and drawn.colours is not None:
            colours = np.where(self._kept[drawn.nearest[:, :1]], drawn.colours, colours)
        self._faces.show_surface(
            self._transform.apply(vertices), triangles, self._transform.turn(drawn.normals)
        )
        self._faces.recolour(colours)
