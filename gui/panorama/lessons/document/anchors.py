"""The anchors that each rule of assignment would train on one box."""

from collections.abc import Callable
from functools import cache, partial
from typing import TYPE_CHECKING

import numpy as np

from spheroid.core import sphere
from spheroid.core.phrases import counted
from spheroid.core.progress import Progress
from spheroid.core.records.arrays import Floats
from spheroid.core.records.boxes import Box
from spheroid.gui.model.exports import Chart
from spheroid.gui.model.plot import Line, Plot, Rule
from spheroid.gui.panorama.document import geometry
from spheroid.gui.panorama.document.figures import Figure, Lines, Markers
from spheroid.gui.panorama.document.lesson_options import GldlOptions
from spheroid.gui.panorama.lessons.document import content
from spheroid.gui.panorama.lessons.document.content import TARGET, LessonContent, outline
from spheroid.gui.panorama.lessons.document.globe_diagram import GlobeDiagram

if TYPE_CHECKING:
    from torch import Tensor

RULES = {"Fixed IoU": content.SMOOTH_L1, "IoU-ATSS": content.IOU, "GLDL-ATSS": content.GLDL}

_STRICT = "Fixed IoU, without its fallback"
_WIDTH = 512
"""The input width, in pixels, of the detector whose anchors are shown."""
_SIZES = np.geomspace(2, 100, 14)
_SAMPLE_COUNT = 16

Counts = dict[str, Floats]
"""For each rule, the mean number of positives at each size."""


def anchors_content(box: Box, gldl: GldlOptions, by_size: Counts | None) -> LessonContent:
    """Return the Anchors lesson for a box. `by_size` is None until `count_by_size` has finished."""
    positives = _positive_anchors(box, gldl)
    drawn = {rule: _anchor_figures(positives[rule], colour) for rule, colour in RULES.items()}
    return LessonContent(
        partial(_chart, box, positives, drawn, by_size),
        [*(figure for figures in drawn.values() for figure in figures), outline(box, TARGET)],
        [(rule, counted(len(positives[rule]), "anchor")) for rule in RULES],
        _remark(positives),
    )


def _chart(
    box: Box, positives: dict[str, list[Box]], drawn: dict[str, list[Figure]], by_size: Counts | None
) -> Chart:
    """Return a diagram of each rule's positive anchors, and the plot of their mean count by box size."""
    everything = [box, *(anchor for anchors in positives.values() for anchor in anchors)]
    globe, target = GlobeDiagram.framing(geometry.outlines(everything, 2)), outline(box, TARGET)
    plots = [globe.diagram(f"{rule}: {len(positives[rule])}", [*drawn[rule], target]) for rule in RULES]
    size = float(np.sqrt(box.fov_x * box.fov_y))
    curves = [
        Line(_SIZES, counts, RULES.get(rule, content.SMOOTH_L1), dashed=rule == _STRICT, width=1.8)
        for rule, counts in (by_size or {}).items()
    ]
    plots.append(
        Plot(
            "Mean count by size",
            "size (°)",
            series=(Rule(size, TARGET), *curves),
            log_x=True,
            x_range=(min(_SIZES[0], size), max(_SIZES[-1], size)),
        )
    )
    caption = "The anchors that learn this box under each rule. Pink dashes: fixed IoU without its fallback."
    return Chart("Anchors", plots, caption)


def count_by_size(gldl: GldlOptions, progress: Progress) -> Counts:
    """Return each rule's mean number of positive anchors at each of `_SIZES`.

    The objects are up to three times as wide as high, at the same random places and rolls for every size.
    """
    lon, height, roll, shape = np.random.default_rng(0).uniform(-1, 1, (4, _SAMPLE_COUNT))
    places = np.column_stack([180 * lon, np.degrees(np.arcsin(height)), 90 * roll, np.sqrt(2 + shape)])
    counts = {rule: np.zeros(len(_SIZES)) for rule in (*RULES, _STRICT)}
    for index, size in enumerate(_SIZES):
        progress(index / len(_SIZES), "Counting anchors")
        for lon, lat, roll, stretch in places:
            for rule, anchors in _positive_anchors(
                Box(lon, lat, size * stretch, size / stretch, roll), gldl
            ).items():
                counts[rule][index] += len(anchors) / _SAMPLE_COUNT
    return dict(counts)


@cache
def _anchor_levels() -> "list[Tensor]":
    from spheroid.core.detection.gldl.anchors import anchor_levels

    return [level.double() for level in anchor_levels(_WIDTH)]


def _positive_anchors(box: Box, gldl: GldlOptions) -> dict[str, list[Box]]:
    """Return the anchors that each assignment rule makes positive for `box`."""
    import torch

    rules: tuple[Callable[..., Tensor], ...] = (
        sphere.assign_by_iou,
        sphere.assign_by_iou_atss,
        partial(sphere.assign_by_gldl_atss, c=gldl.c, radial_variance=gldl.radial_variance),
    )
    anchors, target = torch.cat(_anchor_levels()), geometry.angles([box])
    positives = {
        name: anchors[rule(_anchor_levels(), target) == 0] for name, rule in zip(RULES, rules, strict=True)
    }
    fixed = positives["Fixed IoU"]  # The strict rule's anchors are a subset of these.
    positives[_STRICT] = fixed[sphere.assign_by_iou(fixed, target, keep_best=False) == 0]
    return {name: [Box(*angles) for angles in each.tolist()] for name, each in positives.items()}


def _anchor_figures(anchors: list[Box], colour: str) -> list[Figure]:
    opacity = 0.9 if len(anchors) < 30 else 0.3
    return [
        Lines(geometry.outlines(anchors, 8), colour, 1, opacity),
        Markers(geometry.centres(anchors), colour, 5),
    ]


def _remark(positives: dict[str, list[Box]]) -> str:
    """Return the sentence that explains these counts of positive anchors."""
    _, by_iou, by_gldl, strict = positives.values()
    if len(by_gldl) < 2:
        return (
            "ATSS takes the anchors that stand out from the nearest ones. Here two sizes fit about as well, "
            "so under GLDL-ATSS hardly any does. Lower C, or shrink the box to see where GLDL-ATSS is strong."
        )
    if not by_iou:
        return (
            "IoU-ATSS wants a good anchor whose centre lies in the box, and there is none, so it would never "
            "learn this one. GLDL-ATSS needs no overlap, and still finds some."
        )
    if not strict:
        return (
            "No anchor reaches an IoU of 0.5, so the fixed rule falls back on those that overlap most. "
            "ATSS sets a threshold for each object from its own nearest anchors."
        )
    return (
        "A fixed threshold favours boxes that happen to fit an anchor, most of all near the poles, where "
        "anchors crowd. Try a thinner or a smaller box."
    )
