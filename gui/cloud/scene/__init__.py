"""A point cloud with its fitted shapes."""

from dataclasses import replace
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
from PIL import Image
from pyvista.plotting import BasePlotter

from spheroid.core.records.arrays import Floats
from spheroid.gui.cloud.document.fitted import FittedDocument, shape_title
from spheroid.gui.cloud.document.region import Region, Vector, vector
from spheroid.gui.cloud.scene import annotations
from spheroid.gui.cloud.scene.colours import DISTANCE_RAMP, SHAPE_COLOURS, TEMPLATE_POINTS, probability_ramp
from spheroid.gui.cloud.scene.points import DENSE, PointLayers, colouring, distance_range, shape_colours
from spheroid.gui.cloud.scene.shapes import Glass, bring_to_front
from spheroid.gui.cloud.scene.stage import Stage
from spheroid.gui.model.camera import Camera, Size
from spheroid.gui.model.palette import rgb
from spheroid.gui.render.layers import Layer
from spheroid.gui.render.scene import Frame, Scene
from spheroid.gui.render.sprites import Sprite, legend_image, legend_row_image

DocumentT = TypeVar("DocumentT", bound=FittedDocument[Any])

POINTS_WHILE_MOVING = 30_000
_POINTS_WITHOUT_A_GPU = 80_000
"""A still frame of more would hold up the window."""
_MARGIN = 10
_ORTHOGRAPHIC_DEPTH = 1000


class CloudScene(Scene[DocumentT]):
    def __init__(self, plotter: BasePlotter, document: DocumentT) -> None:
        super().__init__(plotter, document)
        self._points = PointLayers(self._renderer)
        self._template = Layer(
            self._renderer, lighting=True, ambient=0.8, diffuse=0.25, render_points_as_spheres=True
        )
        self._glass = Glass(self._renderer)
        self._plumb_line = Layer(self._renderer)

    @property
    def is_heavy(self) -> bool:
        return len(self.document.sample.points) > 2 * POINTS_WHILE_MOVING

    @property
    def stage(self) -> Stage:
        if self._is_new("stage", self.document.state.display.up):
            self._stage = Stage.of(self.document)
        return self._stage

    def camera(self, size: Size) -> Camera:
        return replace(super().camera(size), orthographic=self.document.orthographic)

    def home(self, size: Size, angles: tuple[float, float] | None = None) -> Camera:
        side, subject = self._best_side()
        wanted = replace(Camera(*angles) if angles else side, orthographic=self.document.orthographic)
        if self._is_new("framing", wanted, size, self._drawn["home"]):
            self._framed = wanted.framing(subject, size, fill=0.85)
        return self._framed

    def along(self, axis: int, side: int, size: Size) -> Camera:
        """The camera on the positive or negative `side` of the file's x, y or z."""
        facing = Camera.facing(side * self.stage.rotation[:, axis])
        if abs(facing.elevation) > 89:  # From above, x runs to the right, as on a map.
            x, y, _ = self.stage.rotation[:, 1 if axis == 0 else 0]
            facing = replace(facing, azimuth=float(np.degrees(np.arctan2(-x, y))))
        return self.home(size, (facing.azimuth, facing.elevation))

    def fitted_to_view(self, size: Size) -> Camera:
        """From the present side, the camera that holds all the points on show but far strays."""
        points = self._points.points.astype(float)
        if len(points) < 2:
            return self.camera(size)
        away = np.linalg.norm(points - np.median(points, axis=0), axis=1)
        return self.camera(size).framing(points[away <= 5 * np.quantile(away, 0.9)], size, fill=0.92)

    def pick(self, x: float, y: float, size: Size) -> Vector | None:
        """A point, in the file's coordinates."""
        row = self._points.row_at(x, y, self.camera(size), size)
        return None if row is None else vector(self._sample.points[row])

    def region(self, pixels: Floats, size: Size, *, keep: bool) -> Region:
        """What an outline in the picture encloses."""
        camera, stage = self.camera(size), self.stage
        outline = (pixels - np.array(size) / 2) / camera.focal_length(size)
        if camera.orthographic:
            outline *= camera.distance * stage.radius
        right, up, back = map(vector, camera.axes @ stage.rotation)
        eye = vector(stage.origin + stage.radius * camera.position @ stage.rotation)
        return Region(keep, eye, (right, up, back), camera.orthographic, tuple(map(tuple, outline.tolist())))

    def is_outdated(self) -> bool:
        # A frame for each step of a slider would only hold up the fit that it waits for.
        document = self.document
        moved = document.camera, document.orthographic, document.picked, document.selected, document.step
        found = document.result, document.problem
        return self._is_new("picture", *moved, *found, document.regions, document.state.display)

    def prepare(self, frame: Frame) -> None:
        super().prepare(frame)
        if self.document.orthographic:  # Zooming moves the camera, which must not cut into the cloud.
            distance = self.camera(frame.size).distance
            lens = self._renderer.GetActiveCamera()
            lens.SetClippingRange(distance - _ORTHOGRAPHIC_DEPTH, distance + _ORTHOGRAPHIC_DEPTH)

    @cached_property
    def _is_software(self) -> bool:
        report = self._renderer.GetRenderWindow().ReportCapabilities().lower()
        return any(name in report for name in ("llvmpipe", "softpipe", "basic render", "software renderer"))

    def _best_side(self) -> tuple[Camera, Floats]:
        # The camera holds still while a slider tunes the same shapes.
        result = self.document.result
        if self._is_new(
            "home", self.stage, [fit.shape.name for fit in result or ()], result and result.fitted
        ):
            self._side = self.stage.best_side(self.document)
        return self._side

    def _update(self, frame: Frame, camera: Camera) -> list[Sprite]:
        self._update_points(frame, camera)
        sprites = [*self._update_shapes(frame, camera), *self._update_probe(frame, camera)]
        display, margin = self.document.state.display, _MARGIN * frame.scale
        if display.key and (key := self._key(frame.scale)):
            sprites.append(Sprite(key, margin, margin))
        if display.marks:
            directions = tuple(map(vector, (camera.axes @ self.stage.rotation).T))
            axes = annotations.axes(directions, frame.scale, self.palette)
            pixels_a_unit = camera.focal_length(frame.size) / camera.distance / self.stage.radius
            bar = annotations.scale_bar(pixels_a_unit, frame.scale, self.palette)
            left = frame.size[0] - axes.width - margin / 2
            sprites += [Sprite(axes, left, margin / 2), Sprite(bar, left - bar.width, margin)]
        if step := self.document.iteration:
            top = frame.size[1] - margin
            lines = (
                f"Step {(self.document.step or 0) + 1} of {len(self.document.history)}",
                f"σ = {step.sigma:.3g}, inliers {step.inlier_fraction:.0%}",
            )
            image = annotations.note(lines, frame.scale, self.palette)
            sprites.append(Sprite(image, margin, top - image.height))
            if step.template is not None and display.key:
                key = legend_row_image(
                    (("●", "Template points", TEMPLATE_POINTS),), frame.scale, self.palette
                )
                sprites.append(Sprite(key, margin, top - image.height - key.height))
        return sprites

    def _update_points(self, frame: Frame, camera: Camera) -> None:
        document, stage = self.document, self.stage
        sample, shown, display = document.sample, document.shown, document.state.display
        side, subject = self._best_side()
        count = len(sample.points) if shown is None else len(shown.labels)
        if frame.low_detail or (shown is None and document.needs_fit):  # The fit has more use for the cores.
            count = min(count, POINTS_WHILE_MOVING)
        elif count > _POINTS_WITHOUT_A_GPU and not frame.for_export and self._is_software:
            count = _POINTS_WITHOUT_A_GPU
        if self._is_new("places", stage, sample, side):
            self._sample = sample
            self._points.place(stage, sample.points, sample.normals, light=side.orbited(-35, 30).axes[2])
        if self._is_new("points", self._drawn["places"], shown, document.regions, display, count):
            self._points.colour(document, count, self.palette)
        if self._is_new("haze", self._drawn["points"], camera.azimuth, camera.elevation):
            self._points.fade(subject, camera.axes[2], self.palette)
        spacing = sample.spacing / stage.radius * np.sqrt(len(sample.points) / count)
        self._points.resize(spacing, display.point_size, frame, camera)

        step = document.iteration
        if self._is_new("template", stage, step):
            template = np.zeros((0, 3)) if step is None or step.template is None else step.template
            self._template.show_points(
                stage.place(template), np.tile(rgb(TEMPLATE_POINTS), (len(template), 1))
            )
        self._template.actor.prop.point_size = min(frame.size) / 100
        if len(sample.points) > DENSE:  # The scan would hide them.
            bring_to_front(self._template, camera, rank=1)

    def _update_shapes(self, frame: Frame, camera: Camera) -> list[Sprite]:
        document, display = self.document, self.document.state.display
        shown = document.shown if display.shapes else None
        # Beside the colours of distance, an orange shape would read as one of them.
        is_neutral = colouring(document) == "signed distance"
        if self._is_new("shapes", self.stage, shown, is_neutral):
            colours = [self.palette.muted if is_neutral else each for each in shape_colours(document)]
            self._glass.show(self.stage, [fit.shape for fit in shown or ()], colours, self.palette, axes=True)
        is_marked = len(shown or ()) > 1 and not frame.for_export
        self._glass.glaze(frame, camera, document.selected if is_marked else None)
        has_legend = colouring(document) == "shape" and len(shown or ()) <= SHAPE_COLOURS
        numbers = self._glass.numbers(frame, camera) if display.key and not has_legend else []
        return [*self._glass.axis_names(frame, camera), *numbers]

    def _update_probe(self, frame: Frame, camera: Camera) -> list[Sprite]:
        probe = self.document.probe
        if probe is None:
            self._plumb_line.hide()
            return []
        ends = self.stage.place(np.array([probe.point, probe.point if probe.foot is None else probe.foot]))
        self._plumb_line.show_lines(ends[None], rgb(self.palette.ink)[None])
        self._plumb_line.actor.prop.line_width = 1.8 * frame.scale
        bring_to_front(self._plumb_line, camera, rank=5)
        point, foot = camera.project(ends, frame.size)
        if not (np.abs([point, foot]) < 1e6).all():
            return []
        rings = [annotations.ring(*look, frame.scale, self.palette) for look in ((6, False), (2.5, True))]
        sprites = [
            Sprite(image, *(at - image.width / 2)) for image, at in zip(rings, (point, foot), strict=True)
        ]
        if probe.foot is None:
            return sprites[:1]
        label = annotations.note((f"d = {probe.distance:+.3g}".replace("-", "−"),), frame.scale, self.palette)
        gap = 12 * frame.scale
        left = point[0] + gap if point[0] >= foot[0] else point[0] - gap - label.width
        return [*sprites, Sprite(label, left, point[1] - label.height / 2)]

    def _key(self, scale: float) -> Image.Image | None:
        document, palette = self.document, self.palette
        if not document.result:
            return None
        match colouring(document):
            case "inlier probability":
                ticks = "0", "0.5", "1"
                return annotations.colour_bar(
                    "Inlier probability", probability_ramp(palette), ticks, scale, palette
                )
            case "signed distance":
                reach = f"{distance_range(document):.4g}".replace("-", "−")
                ticks = f"−{reach}", "0", f"+{reach}"
                return annotations.colour_bar("Signed distance", DISTANCE_RAMP, ticks, scale, palette)
        indices = [document.selected] if document.iteration else range(len(document.result))
        titles = [shape_title(index, document.result[index]) for index in indices]
        names = list(zip(titles, shape_colours(document), strict=True))
        if len(names) > SHAPE_COLOURS:  # The colours repeat, so the shapes wear their numbers instead.
            return None
        outliers = [("Outliers", palette.clutter)] * document.state.display.outliers
        return legend_image((*names, *outliers), scale, palette)
