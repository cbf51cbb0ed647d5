"""Two boxes under each measure, and how the measures change with one number of the prediction."""

import math
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from spheroid.core import sphere
from spheroid.core.records.arrays import Floats
from spheroid.core.records.boxes import Box
from spheroid.gui.model.exports import Chart
from spheroid.gui.model.plot import Dots, Line, Plot, Range, Rule
from spheroid.gui.panorama.document import geometry
from spheroid.gui.panorama.document.figures import Areas, Figure, Lines
from spheroid.gui.panorama.document.lesson_options import PARAMETERS, GldlOptions, LessonOptions, SweepOptions
from spheroid.gui.panorama.lessons.document import content
from spheroid.gui.panorama.lessons.document.content import (
    PREDICTION,
    TARGET,
    LessonContent,
    outline,
    role_tags,
)
from spheroid.gui.panorama.lessons.document.globe_diagram import GlobeDiagram

if TYPE_CHECKING:
    from torch import Tensor

_COLOURS = {"IoU": content.IOU, "KL": content.KL, "GLDL loss": content.GLDL, "Smooth L1": content.SMOOTH_L1}
_SAMPLES = 241
_FOV_RANGE = (0.5, 179.0)


def losses_content(
    predicted: Box, target: Box, lesson_options: LessonOptions, x_range: Range | None = None
) -> LessonContent:
    """Return the Losses lesson for a pair of boxes. `x_range` overrides the plots' range."""
    name, gldl = PARAMETERS[lesson_options.sweep.parameter], lesson_options.gldl
    low, high, at, goal = _plot_span(predicted, target, lesson_options.sweep)
    low, high = x_range or (low, high)
    values = np.unique([*np.linspace(low, high, _SAMPLES), at, goal])
    boxes = geometry.angles([predicted]).repeat(len(values), 1)
    boxes[:, list(PARAMETERS.values()).index(name)] = geometry.tensor(values)
    curves = _measures(boxes, geometry.angles([target]), gldl)
    now = {measure: float(curve[np.searchsorted(values, at)]) for measure, curve in curves.items()}
    floor = 1 - 1 / gldl.tau
    ranges = {"IoU": (-0.03, 1.03), "GLDL loss": (floor - 0.03 / gldl.tau, 1)}
    plots = [
        Plot(
            f"{measure}  {_formatted(now[measure])}",
            f"{lesson_options.sweep.parameter} (°)",
            series=(
                Rule(goal, TARGET),
                Line(values, curve, _COLOURS[measure], width=2),
                Dots(np.array([at]), np.array([now[measure]]), PREDICTION, size=10),
            ),
            x_range=(low, high),
            y_range=ranges.get(measure) or _range_up_to(curve.max()),
        )
        for measure, curve in curves.items()
    ]
    formula = f"GLDL loss = 1 − 1 / ({gldl.tau:g} + √KL), with KL in {gldl.form}."
    readings = {**now, "Similarity": 1 / (gldl.c + now["KL"])}
    return LessonContent(
        lambda: Chart("Losses", plots, f"Dot: the prediction. Dashed: the target. {formula}"),
        [*_pair_figures(predicted, target), *role_tags(predicted, target)],
        [(measure, _formatted(value)) for measure, value in readings.items()],
        _remark(predicted, target, now["IoU"], gldl),
    )


def with_globe(chart: Chart, predicted: Box, target: Box) -> Chart:
    """Return the chart with a diagram of the two boxes before its plots, for export."""
    globe = GlobeDiagram.framing(geometry.outlines([predicted, target], 4))
    return replace(chart, plots=[globe.diagram("Overlap", _pair_figures(predicted, target)), *chart.plots])


def with_value(box: Box, sweep: SweepOptions, value: float) -> Box:
    """Return the box with the swept parameter set to `value`, within its valid range."""
    name = PARAMETERS[sweep.parameter]
    if name in ("lon", "roll"):
        value = math.remainder(value, 360)
    else:
        value = float(np.clip(value, *((-90, 90) if name == "lat" else _FOV_RANGE)))
    changes: dict[str, Any] = {name: round(value, 2)}
    return replace(box, **changes)


def _measures(predicted: "Tensor", target: "Tensor", gldl: GldlOptions) -> dict[str, Floats]:
    """Return the IoU, KL, GLDL loss and smooth L1 loss `(N,)` of predictions against one target."""
    variance = gldl.radial_variance
    values = (
        sphere.iou(predicted, target),
        sphere.kl_divergence(predicted, target, radial_variance=variance),
        sphere.gldl_loss(predicted, target, tau=gldl.tau, radial_variance=variance),
        sphere.smooth_l1_loss(sphere.canonical(predicted), target),
    )
    return {name: each.numpy() for name, each in zip(_COLOURS, values, strict=True)}


def _plot_span(predicted: Box, target: Box, sweep: SweepOptions) -> tuple[float, float, float, float]:
    """Return the plots' lower and upper x limits, and the prediction's and the target's values.

    The limits grow by doubling, so that most drags leave them unchanged.
    """
    name = PARAMETERS[sweep.parameter]
    at, goal = getattr(predicted, name), getattr(target, name)
    reach, limits = 1.5 * max(target.fov_x, target.fov_y), (-90.0, 90.0)
    if name in ("lon", "roll"):
        at, limits = goal + math.remainder(at - goal, 360), (goal - 180, goal + 180)
        reach = 90 if name == "roll" else reach / math.cos(math.radians(target.lat))
    elif name != "lat":
        limits = min(_FOV_RANGE[0], at, goal), max(_FOV_RANGE[1], at, goal)
    while reach < (360 if sweep.whole_range else abs(at - goal)):
        reach *= 2
    span: Range = max(goal - reach, limits[0]), min(goal + reach, limits[1])
    return *span, at, goal


def _range_up_to(highest: float) -> Range:
    """Return a y range that holds `highest`. It grows in coarse steps, so that a drag seldom changes it."""
    top = 1.5 ** math.ceil(math.log(max(1.02 * highest, 1e-3), 1.5))
    return -0.03 * top, top


def _pair_figures(predicted: Box, target: Box) -> list[Figure]:
    shared = sphere.overlap_polygon(*geometry.angles([predicted, target])).numpy()
    ellipses = geometry.unit(geometry.ellipses([target, predicted], 64))
    return [
        *([Areas(shared[None], content.IOU, 0.55)] if len(shared) else []),
        Lines(ellipses[:1], TARGET, 1.2),
        Lines(ellipses[1:], PREDICTION, 1.2),
        outline(target, TARGET),
        outline(predicted, PREDICTION),
    ]


def _formatted(value: float) -> str:
    return f"{value:.3f}" if value < 10 else f"{value:.1f}" if value < 1e5 else f"{value:.2e}"


def _remark(predicted: Box, target: Box, iou: float, gldl: GldlOptions) -> str:
    """Return the sentence that explains how the losses behave for this pair of boxes."""
    if max(predicted.fov_x, predicted.fov_y, target.fov_x, target.fov_y) > 120:
        return "Above 120° the tangent rectangle grows far faster than the box, and KL no longer follows IoU."
    if gldl.form == "3-D" and np.dot(*geometry.centres([predicted, target])) < 0:
        return "Past a quarter turn the 3-D form can fall again: it hardly tells a place from its antipode."
    if iou == 0:
        return (
            "The boxes are apart, so IoU is flat at 0 and cannot say which way to go. "
            "Gaussians reach everywhere: the GLDL loss still slopes towards the target."
        )
    if any(math.isclose(box.fov_x, box.fov_y, rel_tol=0.03) for box in (predicted, target)):
        return "A square's Gaussian is round, so KL cannot see its roll, though IoU does."
    if abs(target.lat) > 60:
        return (
            "Near a pole, many degrees of longitude are a short way. Smooth L1 counts them all; "
            "IoU and KL see only how the boxes lie."
        )
    return (
        "KL measures the error in the target's own widths and heights, so it falls as IoU rises, whatever "
        "the size. Smooth L1 counts degrees: the same for a cup as for a wall."
    )
