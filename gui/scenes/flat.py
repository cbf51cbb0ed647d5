"""Figures on the flat panorama, where they curve, and wrap over the seam and the poles."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

import numpy as np

from spheroid.core.records.arrays import Floats
from spheroid.gui.documents import geometry
from spheroid.gui.documents.figures import Areas, Dots, Figure, Lines, each_colour
from spheroid.gui.documents.lenses import FlatLens, InsideLens
from spheroid.gui.documents.panorama import PanoramaDocument
from spheroid.gui.scenes.box_figures import Sketch
from spheroid.gui.scenes.palette import Palette

if TYPE_CHECKING:
    from matplotlib.figure import Figure as Page

_LONGEST_STEP = 6.0
"""Degrees of longitude. A longer segment is halved, as happens often where a line passes a pole."""
_LARGEST_CLOSE_UP = 2400
_EXPORT_SIZE = (1000, 500)
"""An export of any size looks like a view of this one."""


@dataclass(frozen=True, eq=False)
class Trace:
    """Shapes in degrees `(M, 2)`. Each starts within the image, and runs on past the seam."""

    kind: Literal["line", "fill", "dot"]
    shapes: list[Floats]
    colours: Sequence[str]
    opacities: Floats
    width: float = 0.0


def traces(figures: Sequence[Figure]) -> Iterator[Trace]:
    for figure in figures:
        if isinstance(figure, Lines) and (count := len(figure.points)):
            colours, opacities = each_colour(figure.colours, count), np.full(count, figure.opacity)
            yield Trace("line", flattened(figure.points), colours, opacities, figure.width)
        elif isinstance(figure, Dots) and (count := len(figure.points)):
            places = list(geometry.lon_lat(figure.points)[:, None])
            yield Trace("dot", places, each_colour(figure.colours, count), np.ones(count), figure.size)
        elif isinstance(figure, Areas) and len(figure.rims):
            yield from _fills(figure)


def flattened(lines: Floats) -> list[Floats]:
    places = _unwrapped(lines)
    flat = list(places)
    for index in np.flatnonzero(np.abs(np.diff(places[..., 0])).max(axis=1, initial=0) > _LONGEST_STEP):
        line = lines[index]
        for _ in range(10):
            long = np.flatnonzero(np.abs(np.diff(flat[index][:, 0])) > _LONGEST_STEP)
            if not len(long):
                break
            line = np.insert(line, long + 1, (line[long] + line[long + 1]) / 2, axis=0)
            flat[index] = _unwrapped(line)
    return flat


def turns(low: float, high: float, lens: FlatLens) -> range:
    """By how many degrees to shift what spans these longitudes, for each time that it shows."""
    first = math.ceil((lens.lon - lens.reach[0] - high) / 360)
    return range(360 * first, math.floor(lens.lon + lens.reach[0] - low) + 1, 360)


def draw_flat(document: PanoramaDocument, page: "Page", palette: Palette) -> None:
    """The image, under boxes and labels that stay vectors."""
    from matplotlib.collections import LineCollection, PolyCollection
    from matplotlib.colors import to_rgba_array
    from matplotlib.lines import Line2D

    lens, axes = FlatLens(_EXPORT_SIZE), page.add_axes((0, 0, 1, 1))
    page.set_layout_engine("none")
    width = min(page.get_figwidth(), 2 * page.get_figheight())
    points = 72 * width / _EXPORT_SIZE[0]
    image = document.picture.level(max(width * page.dpi, 2048))
    axes.imshow(image, extent=(-180, 180, -90, 90), interpolation="antialiased")
    sketch = Sketch.of(document, lens, 1.0, editing=False)
    for order, trace in enumerate(traces((*sketch.still, *sketch.lively)), 1):
        copies = [
            (shape + np.array([turn, 0]), index)
            for index, shape in enumerate(trace.shapes)
            for turn in turns(shape[:, 0].min(), shape[:, 0].max(), lens)
        ]
        shapes, rows = [shape for shape, _ in copies], [index for _, index in copies]
        colours, size = to_rgba_array(list(trace.colours), trace.opacities)[rows], points * trace.width
        if trace.kind == "line":
            axes.add_collection(LineCollection(shapes, colors=colours, linewidths=size, zorder=order))
        elif trace.kind == "fill":
            axes.add_collection(PolyCollection(shapes, facecolors=colours, linewidths=0, zorder=order))
        else:
            axes.scatter(*np.concatenate(shapes).T, s=size**2, c=colours, linewidths=0, zorder=order)
    for tag, sprite in sketch.tags(lens, 1.0):
        axes.text(
            *lens.place((sprite.x + sprite.image.width / 2, sprite.y + sprite.image.height / 2)),
            " ".join(tag.text.split())[:40],
            size=10.5 * points,
            color="#14181f",
            ha="center",
            va="center_baseline",
            parse_math=False,
            bbox={"boxstyle": "round,pad=0.28", "facecolor": tag.colour, "linewidth": 0},
            zorder=1000,
        )
    if outcomes := document.outcomes:
        marks = [
            Line2D([], [], color=colour, linewidth=3 * points, label=name) for name, colour in outcomes.key
        ]
        colouring = {"facecolor": palette.background, "labelcolor": palette.ink, "edgecolor": "none"}
        axes.legend(handles=marks, loc="lower left", fontsize=12 * points, **colouring).set_zorder(1001)
    axes.set(xlim=(-180, 180), ylim=(-90, 90))
    axes.set_axis_off()


def draw_close_up(document: PanoramaDocument, page: "Page", palette: Palette) -> None:
    """The first selected box, undistorted."""
    box, axes = document.state.chosen[0], page.add_axes((0, 0, 1, 1))
    page.set_layout_engine("none")
    width, height = (min(round(side * page.dpi), _LARGEST_CLOSE_UP) for side in page.get_size_inches())
    lens = InsideLens.through((width, height), box, 1.0)
    axes.imshow(
        geometry.tangent_view(document.picture.level(360 * lens.sharpness), lens.window, width, height)
    )
    axes.set_axis_off()


def _unwrapped(lines: Floats) -> Floats:
    places = geometry.lon_lat(lines)
    places[..., 0] = np.unwrap(places[..., 0], period=360)
    return places


def _fills(areas: Areas) -> Iterator[Trace]:
    """A fading area is a stack of ever smaller ones."""
    count, fading = len(areas.rims), np.array(areas.fading)
    rims = geometry.divided(geometry.closed(areas.rims), math.ceil(48 / areas.rims.shape[1]))
    middles = areas.rims.mean(axis=1, keepdims=True)
    reaches = np.minimum((np.arange(len(fading)) + 0.5) / (len(fading) - 1), 1) if len(fading) > 1 else [1.0]
    for reach, share in zip(reaches, fading - np.append(fading[1:], 0), strict=True):
        if share > 0:
            loops = flattened(middles + reach * (rims - middles))
            shapes = [
                _closed_over_pole(loop, middle[0, 2]) for loop, middle in zip(loops, middles, strict=True)
            ]
            yield Trace(
                "fill", shapes, each_colour(areas.colours, count), share * areas.opacity * np.ones(count)
            )


def _closed_over_pole(loop: Floats, height: float) -> Floats:
    """A loop round a pole spans the image, and its inside reaches to the image's edge."""
    if abs(loop[-1, 0] - loop[0, 0]) < 180:
        return loop
    pole = math.copysign(90, height)
    return np.vstack([loop, (loop[-1, 0], pole), (loop[0, 0], pole)])
