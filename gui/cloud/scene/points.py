"""A cloud's points: their colours, shading and size, and which of them is under the pointer."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from vtkmodules.vtkRenderingCore import vtkRenderer

from spheroid.core.records.arrays import Floats, Integers
from spheroid.gui.cloud.document.fitted import FittedDocument, round_length
from spheroid.gui.cloud.document.result import FitResult
from spheroid.gui.cloud.scene.colours import (
    DISTANCE_RAMP,
    probability_ramp,
    ramp_colours,
    rgb_table,
    shape_colour,
)
from spheroid.gui.cloud.scene.transform import SceneTransform
from spheroid.gui.model.camera import Camera, Size
from spheroid.gui.model.palette import Palette, rgb
from spheroid.gui.render.layers import Layer
from spheroid.gui.render.scene import Frame

_MAX_ROUND_POINTS = 20_000
"""Larger clouds get square points. Round ones are 50% slower, and differ visibly only when large."""
_UNFITTED = "#93a3b8"
DENSE_POINTS = 10_000
"""More points than this are drawn as a closed surface."""
_UNDER_POINTER, _NEAR_POINTER = 3, 9
"""The distances in pixels within which a point is under the pointer, and near it."""


def colouring(document: FittedDocument[Any]) -> str:
    """Return the chosen one of `COLOURINGS`, or the default for the number of shapes."""
    chosen: str | None = document.state.display.colour
    return chosen or ("shape" if len(document.displayed or ()) > 1 else "inlier probability")


def distance_range(document: FittedDocument[Any]) -> float:
    """Return the signed distance at the colour bar's ends: the chosen one, or about 3 sigma."""
    chosen: float | None = document.state.display.distance_range
    return chosen or round_length(3 * max((fit.sigma for fit in document.displayed or ()), default=1.0))


def shape_colours(document: FittedDocument[Any]) -> list[str]:
    """Return the colours of the displayed shapes. A replayed shape keeps its colour in the result."""
    count = len(document.result or ())
    return [
        shape_colour(each, count) for each in ([document.selected] if document.iteration else range(count))
    ]


@dataclass(frozen=True, eq=False)
class _PointGroup:
    """The points in one layer: their rows in the sample, scene positions and colours."""

    layer: Layer
    rows: Integers
    points: Floats
    colours: Floats


class PointLayers:
    """The layers that draw a cloud's points."""

    def __init__(self, renderer: vtkRenderer) -> None:
        self._layers = [Layer(renderer), Layer(renderer)]
        """Points on surfaces; and loose clutter, which is drawn smaller."""
        self._groups: list[_PointGroup] = []
        self._projected: tuple[Camera, Size, Floats] | None = None

    @property
    def points(self) -> Floats:
        """The visible points `(N, 3)`, in scene coordinates."""
        return np.concatenate([np.zeros((0, 3), np.float32), *(group.points for group in self._groups)])

    def set_points(self, transform: SceneTransform, points: Floats, normals: Floats, light: Floats) -> None:
        """Set the points, in file coordinates, and shade them for a `light` direction in the scene."""
        self._positions = transform.apply(points).clip(-1e9, 1e9).astype(np.float32)
        self._flatness = np.sqrt(np.einsum("ij,ij->i", normals, normals))
        self._shade = (
            1 - 0.42 * self._flatness + 0.58 * np.abs(normals @ (light @ transform.rotation).astype("f"))
        )

    def colour(self, document: FittedDocument[Any], count: int, palette: Palette) -> None:
        """Colour and show the leading `count` points, except those that the display options hide."""
        displayed, display, kept = document.displayed, document.state.display, document.kept[:count]
        if displayed:
            colours, is_outlier = _colours(document, displayed, count, palette), displayed.labels[:count] < 0
        else:
            colours, is_outlier = np.tile(rgb(_UNFITTED).astype("f"), (count, 1)), np.zeros(count, dtype=bool)
        colours *= self._shade[:count, None]
        if not kept.all():
            clutter, background = (rgb(each).astype("f") for each in (palette.clutter, palette.background))
            np.copyto(
                colours, 0.4 * clutter * self._shade[:count, None] + 0.6 * background, where=~kept[:, None]
            )
        np.minimum(colours, 255, out=colours)
        is_shown = np.where(kept, ~is_outlier | display.outliers, display.left_out)
        is_loose = ~kept | (is_outlier & (self._flatness[:count] < 0.5))
        self._groups, self._projected = [], None
        for layer, chosen in zip(self._layers, (is_shown & ~is_loose, is_shown & is_loose), strict=True):
            rows = np.flatnonzero(chosen)
            group = _PointGroup(layer, rows, self._positions.take(rows, axis=0), colours.take(rows, axis=0))
            layer.show_points(group.points, group.colours)
            self._groups.append(group)

    def apply_depth_cue(self, targets: Floats, towards_eye: Floats, palette: Palette) -> None:
        """Blend points into the background with their depth, over the depth range of `targets`."""
        far, near = np.quantile(targets[:: len(targets) // 2000 + 1] @ towards_eye, [0.02, 0.75]).tolist()
        background = rgb(palette.background).astype("f")
        for group in self._groups:
            fade = 0.5 * ((near - group.points @ towards_eye.astype("f")) / max(near - far, 0.5)).clip(0, 1)
            group.layer.recolour(group.colours + fade[:, None] * (background - group.colours))

    def resize(self, spacing: float, chosen: int | None, frame: Frame, camera: Camera) -> None:
        """Set the point size to `chosen` pixels, or so that points `spacing` apart just touch."""
        touching = 1.6 * spacing * camera.focal_length(frame.size) / camera.distance / frame.scale
        round_size = float(np.clip(min(frame.size) / frame.scale / 140, 3.2, 4.6))
        diameter = chosen or float(
            np.clip(touching, 1.5, round_size if len(self._positions) < DENSE_POINTS else 7)
        )
        max_round = _MAX_ROUND_POINTS * (3 if frame.for_export and diameter > 5 else 1)
        is_round = len(self._positions) <= max_round and not frame.low_detail
        for layer, pixels in zip(
            self._layers, (diameter, chosen or min(diameter, 0.8 * round_size)), strict=True
        ):
            look = layer.actor.GetProperty()
            look.SetRenderPointsAsSpheres(is_round)
            look.SetLighting(is_round)
            look.SetAmbient(0.8 * is_round)
            look.SetDiffuse(0.25 if is_round else 1)
            look.SetPointSize(pixels * frame.scale)

    def row_at(self, x: float, y: float, camera: Camera, size: Size) -> int | None:
        """Return the sample row of the front point under a pixel, or else of the nearest beside it."""
        if not self._groups:
            return None
        if self._projected is None or self._projected[:2] != (camera, size):
            self._projected = camera, size, np.ascontiguousarray(camera.project(self.points, size).T, "f")
        across, up = self._projected[2]
        near = np.flatnonzero((np.abs(across - x) < _NEAR_POINTER) & (np.abs(up - y) < _NEAR_POINTER))
        if not len(near):
            return None
        rows = np.concatenate([group.rows for group in self._groups])[near]
        away = np.hypot(across[near] - x, up[near] - y)
        under = rows[away < _UNDER_POINTER]
        return int(
            under[(self._positions[under] @ camera.axes[2]).argmax()] if len(under) else rows[away.argmin()]
        )


def _colours(document: FittedDocument[Any], displayed: FitResult, count: int, palette: Palette) -> Floats:
    """Return RGB `(count, 3)` for the leading points, under the document's colouring."""
    match colouring(document):
        case "shape":
            table = rgb_table([*shape_colours(document), palette.clutter])
            return table.take(displayed.labels[:count], axis=0)
        case "signed distance":
            shares = displayed.distance[:count] / np.float64(distance_range(document))
            colours = ramp_colours(DISTANCE_RAMP, 0.5 + shares / 2)
            colours[~(np.abs(shares) <= 1)] = rgb(palette.clutter)
            return colours
    return ramp_colours(probability_ramp(palette), displayed.probability[:count])
