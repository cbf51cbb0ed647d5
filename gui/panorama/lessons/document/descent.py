"""Gradient descent of one box onto another under each loss, side by side."""

from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from spheroid.core import sphere
from spheroid.core.progress import Progress
from spheroid.core.records.arrays import Floats
from spheroid.core.records.boxes import Box
from spheroid.gui.model.exports import Chart
from spheroid.gui.model.plot import Line, Plot, Rule, Series
from spheroid.gui.panorama.document import geometry
from spheroid.gui.panorama.document.figures import Areas, Figure, Lines
from spheroid.gui.panorama.document.lesson_options import GldlOptions
from spheroid.gui.panorama.lessons.document import content
from spheroid.gui.panorama.lessons.document.content import TARGET, LessonContent, outline, role_tags
from spheroid.gui.panorama.lessons.document.globe_diagram import GlobeDiagram

STEPS = 60

_LEARNING_RATES = [0.01, 0.03, 0.1, 0.2, 0.4, 0.7, 1, 1.5, 2, 3, 4, 6, 9, 14]
_COLOURS = {"Smooth L1": content.SMOOTH_L1, "IoU loss": content.IOU, "GLDL": content.GLDL}
_CONVERGED_IOU = 0.9
_TIED_STEPS = 3


@dataclass(frozen=True, eq=False)
class Descent:
    """The path of a box under each loss, with its IoU at each step."""

    start: Box
    target: Box
    rate: float
    paths: dict[str, Floats]
    """`(STEPS + 1, 5)` under each loss."""
    ious: dict[str, Floats]

    def box(self, loss: str, step: int) -> Box:
        return Box(*self.paths[loss][step].tolist())

    @cached_property
    def globe(self) -> GlobeDiagram:
        """A diagram that frames the target and all the paths."""
        passed = [self.box(loss, step) for loss in self.paths for step in range(0, STEPS + 1, 2)]
        return GlobeDiagram.framing(geometry.outlines([self.target, *passed], 2))


def run_descent(start: Box, target: Box, gldl: GldlOptions, progress: Progress) -> Descent:
    """Descend under each loss, at the smallest shared learning rate that ends about as well as any."""
    first, goal = sphere.canonical(geometry.angles([start, target]))
    losses = (
        sphere.smooth_l1_loss,
        sphere.iou_loss,
        partial(sphere.gldl_loss, tau=gldl.tau, radial_variance=gldl.radial_variance),
    )
    tried = [sphere.descend(loss, first, goal, _LEARNING_RATES, STEPS, progress) for loss in losses]
    ious = np.stack([sphere.iou(paths, goal).numpy() for paths in tried])
    ends = ious[:, -1].sum(axis=0)
    best = int(np.argmax(ends >= ends.max() - 0.03))
    return Descent(
        start,
        target,
        _LEARNING_RATES[best],
        {name: paths[:, best].numpy() for name, paths in zip(_COLOURS, tried, strict=True)},
        dict(zip(_COLOURS, ious[..., best], strict=True)),
    )


def descent_content(descent: Descent, step: int) -> LessonContent:
    """Return the Descent lesson at one step."""
    target, steps = outline(descent.target, TARGET), np.arange(step + 1.0)
    plots, curves = [], []
    figures: list[Figure] = [target, *role_tags(descent.start, descent.target)]
    for loss, colour in _COLOURS.items():
        box, ious = descent.box(loss, step), descent.ious[loss]
        trail = Lines(geometry.direction(*descent.paths[loss][: step + 1, :2].T)[None], colour, 1.2)
        moving: list[Figure] = [trail, Areas(geometry.corners([box]), colour, 0.22), outline(box, colour)]
        start = Lines(geometry.outlines([descent.box(loss, 0)], 12), colour, 1, opacity=0.45)
        plots.append(descent.globe.diagram(f"{loss}: IoU {ious[step]:.2f}", [start, target, *moving]))
        curves.append(Line(steps, ious[: step + 1], colour, width=2))
        figures += [trail, outline(box, colour)]
    caption = f"Only the loss differs: the start is the same, and so is Adam, at a rate of {descent.rate:g}°."
    readings = [(loss, _convergence_text(ious)) for loss, ious in descent.ious.items()]
    chart = Chart("Descent", [*plots, _iou_plot(step, curves)], caption)
    return LessonContent(
        lambda: chart, figures, readings, _remark(descent.ious["IoU loss"][0]) + _tie(descent)
    )


def waiting(start: Box, target: Box) -> LessonContent:
    """Return the lesson's placeholder until the descent is computed. It has the same layout."""
    figures = [outline(target, TARGET), outline(start, content.PREDICTION)]

    def chart() -> Chart:
        diagram = GlobeDiagram.framing(geometry.outlines([start, target], 2)).diagram("", figures)
        plots = [*(replace(diagram, title=loss) for loss in _COLOURS), _iou_plot(0, [])]
        return Chart("Descent", plots, "Working out the descent…")

    return LessonContent(
        chart,
        [*figures, *role_tags(start, target)],
        [(loss, "…") for loss in _COLOURS],
        _remark(geometry.pairwise_iou([start], [target])[0, 0]),
    )


def _iou_plot(step: int, curves: list[Line]) -> Plot:
    series: tuple[Series, ...] = (Rule(step, "faint"), *curves)
    return Plot(
        f"IoU at step {step}", "step", series=series, x_range=(0, STEPS), y_range=(-0.03, 1.03), whole_x=True
    )


def _converged_step(ious: Floats) -> int | None:
    """Return the step from which the IoU stays at `_CONVERGED_IOU` or above, if there is one."""
    return (
        None if ious[-1] < _CONVERGED_IOU else int(np.flatnonzero(ious < _CONVERGED_IOU).max(initial=-1)) + 1
    )


def _convergence_text(ious: Floats) -> str:
    step = _converged_step(ious)
    return f"ends at IoU {ious[-1]:.2f}" if step is None else f"IoU {_CONVERGED_IOU} from step {step}"


def _tie(descent: Descent) -> str:
    """Return a sentence that names the losses which converge as soon as the best, if there are several."""
    steps = {loss: step for loss, ious in descent.ious.items() if (step := _converged_step(ious)) is not None}
    tied = [loss for loss, step in steps.items() if step <= min(steps.values()) + _TIED_STEPS]
    if len(tied) < 2:
        return ""
    return f" Here {', '.join(tied[:-1])} and {tied[-1]} tie, to within {_TIED_STEPS} steps."


def _remark(first_iou: float) -> str:
    if first_iou == 0:
        return (
            "The boxes start apart, so the IoU loss has no slope and its box never moves. "
            "Smooth L1 moves each number on its own; GLDL moves the box as one shape."
        )
    return (
        "The boxes overlap, so every loss has a slope. Drag them apart to see the IoU loss stall, "
        "or put them on either side of a pole."
    )
