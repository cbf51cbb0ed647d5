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
from spheroid.gui.cloud.scene.colours import (
    DISTANCE_RAMP,
    SHAPE_COLOUR_COUNT,
    TEMPLATE_POINTS,
    probability_ramp,
)
from spheroid.gui.cloud.scene.points import (
    DENSE_POINTS,
    PointLayers,
    colouring,
    distance_range,
    shape_colours,
)
from spheroid.gui.cloud.scene.shapes import ShapeLayers, bring_to_front
from spheroid.gui.cloud.scene.transform import SceneTransform
from spheroid.gui.model.camera import Camera, Size
from spheroid.gui.model.palette import rgb
from spheroid.gui.render.layers import Layer
from spheroid.gui.render.scene import Frame, Scene
from spheroid.gui.render.sprites import Sprite, legend_image, legend_row_image

DocumentT = TypeVar("DocumentT", bound=FittedDocument[Any])

POINTS_WHILE_MOVING = 30_000
_POINTS_WITHOUT_A_GPU = 80_000
"""The most points in a still frame under software OpenGL. More would stall the window."""
_MARGIN = 10
_ORTHOGRAPHIC_DEPTH = 1000


class CloudScene(Scene[DocumentT]):
    def __init__(self, plotter: BasePlotter, document: DocumentT) -> None:
        super().__init__(plotter, document)
        self._points = PointLayers(self._renderer)
        self._template = Layer(
            self._renderer, lighting=True, ambient=0.8, diffuse=0.25, render_points_as_spheres=True
        )
        self._shapes = ShapeLayers(self._renderer)
        self._foot_line = Layer(self._renderer)

    @property
    def is_heavy(self) -> bool:
        return len(self.document.sample.points) > 2 * POINTS_WHILE_MOVING

    @property
    def transform(self) -> SceneTransform:
        """The transform from file to scene coordinates, for the chosen up axis."""
        if self._is_new("transform", self.document.state.display.up):
            self._transform = SceneTransform.of(self.document)
        return self._transform

    def camera(self, size: Size) -> Camera:
        return replace(super().camera(size), orthographic=self.document.orthographic)

    def home(self, size: Size, angles: tuple[float, float] | None = None) -> Camera:
        side, targets = self._default_view()
        wanted = replace(Camera(*angles) if angles else side, orthographic=self.document.orthographic)
        if self._is_new("framing", wanted, size, self._drawn["home"]):
            self._framed = wanted.framing(targets, size, fill=0.85)
        return self._framed

    def camera_on_axis(self, axis: int, side: int, size: Size) -> Camera:
        """Return the camera on the positive or negative `side` of the file's axis 0, 1 or 2."""
        facing = Camera.facing(side * self.transform.rotation[:, axis])
        if abs(facing.elevation) > 89:  # From above, x runs to the right, as on a map.
            x, y, _ = self.transform.rotation[:, 1 if axis == 0 else 0]
            facing = replace(facing, azimuth=float(np.degrees(np.arctan2(-x, y))))
        return self.home(size, (facing.azimuth, facing.elevation))

    def fitted_to_view(self, size: Size) -> Camera:
        """Return the camera at the present angles that frames all visible points except far outliers."""
        points = self._points.points.astype(float)
        if len(points) < 2:
            return self.camera(size)
        away = np.linalg.norm(points - np.median(points, axis=0), axis=1)
        return self.camera(size).framing(points[away <= 5 * np.quantile(away, 0.9)], size, fill=0.92)

    def pick(self, x: float, y: float, size: Size) -> Vector | None:
        """Return the point under a pixel, in file coordinates, or None."""
        row = self._points.row_at(x, y, self.camera(size), size)
        return None if row is None else vector(self._sample.points[row])

    def region(self, pixels: Floats, size: Size, *, keep: bool) -> Region:
        """Return the region inside an outline of `pixels` `(N, 2)`, as the present camera sees it."""
        camera, transform = self.camera(size), self.transform
        outline = (pixels - np.array(size) / 2) / camera.focal_length(size)
        if camera.orthographic:
            outline *= camera.distance * transform.radius
        right, up, back = map(vector, camera.axes @ transform.rotation)
        eye = vector(transform.origin + transform.radius * camera.position @ transform.rotation)
        return Region(keep, eye, (right, up, back), camera.orthographic, tuple(map(tuple, outline.tolist())))

    def is_outdated(self) -> bool:
        # Fit options are left out: a frame for each step of a slider would only delay the refit.
        document = self.document
        moved = document.camera, document.orthographic, document.picked, document.selected, document.step
        found = document.result, document.error
        return self._is_new("picture", *moved, *found, document.regions, document.state.display)

    def prepare(self, frame: Frame) -> None:
        super().prepare(frame)
        if self.document.orthographic:  # Zooming moves the camera, which must not cut into the cloud.
            distance = self.camera(frame.size).distance
            vtk_camera = self._renderer.GetActiveCamera()
            vtk_camera.SetClippingRange(distance - _ORTHOGRAPHIC_DEPTH, distance + _ORTHOGRAPHIC_DEPTH)

    @cached_property
    def _is_software(self) -> bool:
        """Whether OpenGL is rendered on the CPU."""
        report = self._renderer.GetRenderWindow().ReportCapabilities().lower()
        return any(name in report for name in ("llvmpipe", "softpipe", "basic render", "software renderer"))

    def _default_view(self) -> tuple[Camera, Floats]:
        """Return the default camera's angles, and the points `(N, 3)` that it should frame."""
        # The camera holds still while a slider tunes the same shapes.
        result = self.document.result
        if self._is_new(
            "home", self.transform, [fit.shape.name for fit in result or ()], result and result.fitted
        ):
            self._view = self.transform.default_view(self.document)
        return self._view

    def _update(self, frame: Frame, camera: Camera) -> list[Sprite]:
        self._update_points(frame, camera)
        sprites = [*self._update_shapes(frame, camera), *self._update_probe(frame, camera)]
        display, margin = self.document.state.display, _MARGIN * frame.scale
        if display.key and (key := self._key(frame.scale)):
            sprites.append(Sprite(key, margin, margin))
        if display.marks:
            directions = tuple(map(vector, (camera.axes @ self.transform.rotation).T))
            axes = annotations.axes(directions, frame.scale, self.palette)
            pixels_per_unit = camera.focal_length(frame.size) / camera.distance / self.transform.radius
            bar = annotations.scale_bar(pixels_per_unit, frame.scale, self.palette)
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
        document, transform = self.document, self.transform
        sample, displayed, display = document.sample, document.displayed, document.state.display
        side, targets = self._default_view()
        count = len(sample.points) if displayed is None else len(displayed.labels)
        if frame.low_detail or (displayed is None and document.needs_fit):  # Leave the cores to the fit.
            count = min(count, POINTS_WHILE_MOVING)
        elif count > _POINTS_WITHOUT_A_GPU and not frame.for_export and self._is_software:
            count = _POINTS_WITHOUT_A_GPU
        if self._is_new("places", transform, sample, side):
            self._sample = sample
            self._points.set_points(
                transform, sample.points, sample.normals, light=side.orbited(-35, 30).axes[2]
            )
        if self._is_new("points", self._drawn["places"], displayed, document.regions, display, count):
            self._points.colour(document, count, self.palette)
        if self._is_new("depth cue", self._drawn["points"], camera.azimuth, camera.elevation):
            self._points.apply_depth_cue(targets, camera.axes[2], self.palette)
        spacing = sample.spacing / transform.radius * np.sqrt(len(sample.points) / count)
        self._points.resize(spacing, display.point_size, frame, camera)

        step = document.iteration
        if self._is_new("template", transform, step):
            template = np.zeros((0, 3)) if step is None or step.template is None else step.template
            self._template.show_points(
                transform.apply(template), np.tile(rgb(TEMPLATE_POINTS), (len(template), 1))
            )
        self._template.actor.prop.point_size = min(frame.size) / 100
        if len(sample.points) > DENSE_POINTS:  # A dense cloud would hide the template.
            bring_to_front(self._template, camera, rank=1)

    def _update_shapes(self, frame: Frame, camera: Camera) -> list[Sprite]:
        """Update the shapes' layers, and return their labels."""
        document, display = self.document, self.document.state.display
        displayed = document.displayed if display.shapes else None
        # Beside the colours of distance, an orange shape would read as one of them.
        is_neutral = colouring(document) == "signed distance"
        if self._is_new("shapes", self.transform, displayed, is_neutral):
            colours = [self.palette.muted if is_neutral else each for each in shape_colours(document)]
            shapes = [fit.shape for fit in displayed or ()]
            surfaces = displayed.surfaces if displayed else None
            self._shapes.show(self.transform, shapes, colours, self.palette, axes=True, surfaces=surfaces)
        marked = document.selected if len(displayed or ()) > 1 and not frame.for_export else None
        self._shapes.update_opacity(frame, camera, marked)
        has_legend = colouring(document) == "shape" and len(displayed or ()) <= SHAPE_COLOUR_COUNT
        numbers = self._shapes.numbers(frame, camera, marked) if display.key and not has_legend else []
        return [*self._shapes.axis_names(frame, camera), *numbers]

    def _update_probe(self, frame: Frame, camera: Camera) -> list[Sprite]:
        """Update the line from the clicked point to its foot, and return their markers and label."""
        probe = self.document.probe
        if probe is None:
            self._foot_line.hide()
            return []
        ends = self.transform.apply(
            np.array([probe.point, probe.point if probe.foot is None else probe.foot])
        )
        self._foot_line.show_lines(ends[None], rgb(self.palette.ink)[None])
        self._foot_line.actor.prop.line_width = 1.8 * frame.scale
        bring_to_front(self._foot_line, camera, rank=5)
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
        """Return the colour bar or the legend for the present colouring, if it has one."""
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
        if len(indices) > SHAPE_COLOUR_COUNT:  # The colours repeat, so the shapes are numbered instead.
            return None
        titles = [shape_title(index, document.result[index]) for index in indices]
        names = list(zip(titles, shape_colours(document), strict=True))
        outliers = [("Outliers", palette.clutter)] if document.state.display.outliers else []
        return legend_image((*names, *outliers), scale, palette)
