"""Figures on the flat panorama, where they curve, and wrap over the seam and the poles."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

import numpy as np

from spheroid.core.records.arrays import Floats, Integers
from spheroid.gui.model.palette import Palette
from spheroid.gui.panorama.document import PanoramaDocument, geometry
from spheroid.gui.panorama.document.figures import Areas, Dots, Figure, Lines, each_colour
from spheroid.gui.panorama.document.projections import FlatLens, InsideLens
from spheroid.gui.panorama.scene.overlay import Sketch
from spheroid.gui.render.fonts import font_family_for

if TYPE_CHECKING:
    from matplotlib.figure import Figure as Page

_LONGEST_STEP = 6.0
"""Degrees of longitude. A longer segment is cut in four, again and again where it passes a pole."""
_MOST_CUTS = 5
_LARGEST_CLOSE_UP = 2400
_EXPORT_SIZE = (1000, 500)
"""An export of any size looks like a view of this one."""


@dataclass(frozen=True, eq=False)
class Trace:
    """Shapes in degrees, one after another. Each starts within the image, and runs on past the seam."""

    kind: Literal["line", "fill", "dot"]
    places: Floats
    """`(P, 2)`"""
    starts: Integers
    """Where each shape begins in `places`, and where the last one ends."""
    colours: Sequence[str]
    opacities: Floats
    width: float = 0.0

    def copies(self, lens: FlatLens) -> Iterator[tuple[int, list[int]]]:
        """Each shift in longitude that brings some shapes into sight, and which those are."""
        low, high = (each.reduceat(self.places[:, 0], self.starts[:-1]) for each in (np.minimum, np.maximum))
        for turn in turns(low.min(), high.max(), lens):
            gap = np.maximum(low + turn - lens.lon, lens.lon - high - turn)
            yield turn, np.flatnonzero(gap <= lens.reach[0]).tolist()


def traces(figures: Sequence[Figure]) -> Iterator[Trace]:
    for figure in figures:
        if isinstance(figure, Lines) and (count := len(figure.points)):
            colours, opacities = each_colour(figure.colours, count), np.full(count, figure.opacity)
            yield Trace("line", *flattened(figure.points), colours, opacities, figure.width)
        elif isinstance(figure, Dots) and (count := len(figure.points)):
            places, colours = geometry.lon_lat(figure.points), each_colour(figure.colours, count)
            yield Trace("dot", places, np.arange(count + 1), colours, np.ones(count), figure.size)
        elif isinstance(figure, Areas) and len(figure.rims):
            yield _filled(figure)


def flattened(lines: Floats) -> tuple[Floats, Integers]:
    """The `places` and `starts` of polylines `(N, M, 3)`."""
    points, owners = lines.reshape(-1, 3), np.repeat(np.arange(len(lines)), lines.shape[1])
    places = geometry.lon_lat(points)
    for _ in range(_MOST_CUTS):
        steps = np.abs((np.diff(places[:, 0]) + 180) % 360 - 180)
        if not len(long := np.flatnonzero((steps > _LONGEST_STEP) & (np.diff(owners) == 0))):
            break
        between = geometry.divided(np.stack([points[long], points[long + 1]], axis=1), 4)[:, 1:-1].reshape(
            -1, 3
        )
        after = np.repeat(long + 1, 3)
        points, owners = np.insert(points, after, between, axis=0), np.insert(owners, after, owners[after])
        places = np.insert(places, after, geometry.lon_lat(between), axis=0)
    starts = np.searchsorted(owners, np.arange(len(lines) + 1))
    laps = np.append(0, np.cumsum(np.round(np.diff(places[:, 0]) / 360)))
    places[:, 0] -= 360 * (laps - laps[starts[owners]])
    return places, starts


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
    for order, trace in enumerate(traces((*sketch.still.figures, *sketch.lively)), 1):
        copies = [(turn, index) for turn, indices in trace.copies(lens) for index in indices]
        parts, rows = np.split(trace.places, trace.starts[1:-1]), [index for _, index in copies]
        shapes = [parts[index] + np.array([turn, 0]) for turn, index in copies]
        colours, size = to_rgba_array(list(trace.colours), trace.opacities)[rows], points * trace.width
        if trace.kind == "line":
            axes.add_collection(LineCollection(shapes, colors=colours, linewidths=size, zorder=order))
        elif trace.kind == "fill":
            axes.add_collection(PolyCollection(shapes, facecolors=colours, linewidths=0, zorder=order))
        else:
            lon, lat = np.concatenate(shapes).T
            axes.scatter(lon, lat, s=size**2, c=colours, linewidths=0, zorder=order)
    for tag, sprite in sketch.tags(lens, 1.0):
        text = " ".join(tag.text.split())[:40]
        axes.text(
            *lens.place((sprite.x + sprite.image.width / 2, sprite.y + sprite.image.height / 2)),
            text,
            family=font_family_for(text),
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
    """The box that the inset shows, undistorted."""
    box, axes = document.state.chosen[-1], page.add_axes((0, 0, 1, 1))
    page.set_layout_engine("none")
    width, height = (min(round(side * page.dpi), _LARGEST_CLOSE_UP) for side in page.get_size_inches())
    lens = InsideLens.through((width, height), box, 1.0)
    axes.imshow(
        geometry.tangent_view(document.picture.level(360 * lens.sharpness), lens.window, width, height)
    )
    axes.set_axis_off()


def _filled(areas: Areas) -> Trace:
    """A fading area is a stack of ever smaller ones."""
    count, fading = len(areas.rims), np.array(areas.fading)
    shares = fading - np.append(fading[1:], 0)
    reaches = np.minimum((np.arange(len(fading)) + 0.5) / max(len(fading) - 1, 0.5), 1)[shares > 0]
    rims = geometry.divided(geometry.closed(areas.rims), math.ceil(32 / areas.rims.shape[1]))
    middles = areas.rims.mean(axis=1, keepdims=True)
    places, starts = flattened(
        (middles + reaches[:, None, None, None] * (rims - middles)).reshape(-1, *rims.shape[1:])
    )
    # A loop round a pole spans the image, and its inside reaches to the image's edge.
    first, last = places[starts[:-1]], places[starts[1:] - 1]
    is_polar = np.abs(last[:, 0] - first[:, 0]) > 180
    poles = np.tile(np.copysign(90, middles[:, 0, 2]), len(reaches))
    edges = np.stack([last[:, 0], poles, first[:, 0], poles], axis=1)[is_polar].reshape(-1, 2)
    places = np.insert(places, np.repeat(starts[1:][is_polar], 2), edges, axis=0)
    opacities = np.outer(shares[shares > 0], np.broadcast_to(areas.opacity, count)).ravel()
    colours = list(each_colour(areas.colours, count)) * len(reaches)
    return Trace("fill", places, starts + 2 * np.append(0, is_polar.cumsum()), colours, opacities)
