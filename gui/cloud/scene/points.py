"""A cloud's points: their colours, shading and size, and which of them is under the pointer."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from vtkmodules.vtkRenderingCore import vtkRenderer

from spheroid.core.records.arrays import Floats, Integers
from spheroid.gui.cloud.document.fitted import FittedDocument, rounded
from spheroid.gui.cloud.document.result import Found
from spheroid.gui.cloud.scene.colours import DISTANCE_RAMP, probability_ramp, ramp_colours, shape_colour
from spheroid.gui.cloud.scene.stage import Stage
from spheroid.gui.model.camera import Camera, Size
from spheroid.gui.model.palette import Palette, rgb
from spheroid.gui.render.layers import Layer
from spheroid.gui.render.scene import Frame

_MOST_BEADS = 20_000
"""Round points take half as long again as square ones, and only large ones show the difference."""
_UNFITTED = "#93a3b8"
DENSE = 10_000
"""More points than this are drawn as a closed surface."""
_UNDER_POINTER, _NEAR_POINTER = 3, 9


def colouring(document: FittedDocument[Any]) -> str:
    chosen: str | None = document.state.display.colour
    return chosen or ("shape" if len(document.shown or ()) > 1 else "inlier probability")


def distance_range(document: FittedDocument[Any]) -> float:
    chosen: float | None = document.state.display.distance_range
    return chosen or rounded(3 * max((fit.sigma for fit in document.shown or ()), default=1.0))


def shape_colours(document: FittedDocument[Any]) -> list[str]:
    """Of the shapes on show. One that is replayed keeps the colour that it has among the others."""
    count = len(document.result or ())
    return [
        shape_colour(each, count) for each in ([document.selected] if document.iteration else range(count))
    ]


@dataclass(frozen=True, eq=False)
class _Part:
    layer: Layer
    rows: Integers
    points: Floats
    colours: Floats


class PointLayers:
    def __init__(self, renderer: vtkRenderer) -> None:
        self._layers = [Layer(renderer), Layer(renderer)]
        """Points on surfaces; and loose clutter, which is drawn smaller."""
        self._parts: list[_Part] = []
        self._projected: tuple[Camera, Size, Floats] | None = None

    @property
    def points(self) -> Floats:
        """Those on show, in the scene's coordinates."""
        return np.concatenate([np.zeros((0, 3), np.float32), *(part.points for part in self._parts)])

    def place(self, stage: Stage, points: Floats, normals: Floats, light: Floats) -> None:
        self._placed = stage.place(points).clip(-1e9, 1e9).astype(np.float32)
        self._flatness = np.sqrt(np.einsum("ij,ij->i", normals, normals))
        self._shade = (
            1 - 0.42 * self._flatness + 0.58 * np.abs(normals @ (light @ stage.rotation).astype("f"))
        )

    def colour(self, document: FittedDocument[Any], count: int, palette: Palette) -> None:
        """Choose the leading `count` points, less those that are hidden."""
        shown, display, kept = document.shown, document.state.display, document.kept[:count]
        if shown:
            colours, is_outlier = _colours(document, shown, count, palette), shown.labels[:count] < 0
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
        self._parts, self._projected = [], None
        for layer, chosen in zip(self._layers, (is_shown & ~is_loose, is_shown & is_loose), strict=True):
            rows = np.flatnonzero(chosen)
            part = _Part(layer, rows, self._placed.take(rows, axis=0), colours.take(rows, axis=0))
            layer.show_points(part.points, part.colours)
            self._parts.append(part)

    def fade(self, subject: Floats, towards_eye: Floats, palette: Palette) -> None:
        """Haze tells the far side of a cloud from the near one."""
        far, near = np.quantile(subject[:: len(subject) // 2000 + 1] @ towards_eye, [0.02, 0.75]).tolist()
        background = rgb(palette.background).astype("f")
        for part in self._parts:
            haze = 0.5 * ((near - part.points @ towards_eye.astype("f")) / max(near - far, 0.5)).clip(0, 1)
            part.layer.recolour(part.colours + haze[:, None] * (background - part.colours))

    def resize(self, spacing: float, chosen: int | None, frame: Frame, camera: Camera) -> None:
        """Points just large enough to touch make a dense scan look like a surface, at any zoom."""
        touching = 1.6 * spacing * camera.focal_length(frame.size) / camera.distance / frame.scale
        bead = float(np.clip(min(frame.size) / frame.scale / 140, 3.2, 4.6))
        diameter = chosen or float(np.clip(touching, 1.5, bead if len(self._placed) < DENSE else 7))
        most_beads = _MOST_BEADS * (3 if frame.for_export and diameter > 5 else 1)
        is_round = len(self._placed) <= most_beads and not frame.low_detail
        for layer, pixels in zip(self._layers, (diameter, chosen or min(diameter, 0.8 * bead)), strict=True):
            look = layer.actor.GetProperty()
            look.SetRenderPointsAsSpheres(is_round)
            look.SetLighting(is_round)
            look.SetAmbient(0.8 * is_round)
            look.SetDiffuse(0.25 if is_round else 1)
            look.SetPointSize(pixels * frame.scale)

    def row_at(self, x: float, y: float, camera: Camera, size: Size) -> int | None:
        """In the sample: the foremost of the points under a pixel, or else the nearest beside it."""
        if not self._parts:
            return None
        if self._projected is None or self._projected[:2] != (camera, size):
            self._projected = camera, size, np.ascontiguousarray(camera.project(self.points, size).T, "f")
        across, up = self._projected[2]
        near = np.flatnonzero((np.abs(across - x) < _NEAR_POINTER) & (np.abs(up - y) < _NEAR_POINTER))
        if not len(near):
            return None
        rows, away = (
            np.concatenate([part.rows for part in self._parts])[near],
            np.hypot(across[near] - x, up[near] - y),
        )
        under = rows[away < _UNDER_POINTER]
        return int(
            under[(self._placed[under] @ camera.axes[2]).argmax()] if len(under) else rows[away.argmin()]
        )


def _colours(document: FittedDocument[Any], shown: Found, count: int, palette: Palette) -> Floats:
    match colouring(document):
        case "shape":
            table = np.array([rgb(each) for each in (*shape_colours(document), palette.clutter)], "f")
            return table.take(shown.labels[:count], axis=0)
        case "signed distance":
            shares = shown.distance[:count] / np.float64(distance_range(document))
            colours = ramp_colours(DISTANCE_RAMP, 0.5 + shares / 2)
            colours[~(np.abs(shares) <= 1)] = rgb(palette.clutter)
            return colours
    return ramp_colours(probability_ramp(palette), shown.probability[:count])
