"""Figures on the flat panorama, where they curve, and wrap over the seam and the poles."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

import numpy as np

from spheroid.core.records.arrays import Floats, Integers
from spheroid.gui.model.palette import Palette
from spheroid.gui.panorama.document import PanoramaDocument, geometry
from spheroid.gui.panorama.document.figures import Areas, Figure, Lines, Markers, each_colour
from spheroid.gui.panorama.document.projections import FlatProjection, InsideProjection
from spheroid.gui.panorama.scene.overlay import BoxOverlay
from spheroid.gui.render.fonts import font_family_for

if TYPE_CHECKING:
    from matplotlib.figure import Figure as Page

_MAX_STEP = 6.0
"""A segment that spans more degrees of longitude is cut in four, repeatedly near a pole."""
_MAX_SUBDIVISIONS = 5
_LARGEST_CLOSE_UP = 2400
_EXPORT_SIZE = (1000, 500)
"""Lines and labels in an export are scaled as in a view of this size."""


@dataclass(frozen=True, eq=False)
class FlatShapes:
    """Lines, fills or dots in degrees. Each starts within the image, and may continue past the seam."""

    kind: Literal["line", "fill", "dot"]
    places: Floats
    """`(P, 2)`: the longitudes and latitudes of all the shapes' vertices."""
    starts: Integers
    """Where each shape begins in `places`, and where the last one ends."""
    colours: Sequence[str]
    opacities: Floats
    width: float = 0.0

    def visible_copies(self, projection: FlatProjection) -> Iterator[tuple[int, list[int]]]:
        """Yield each shift in longitude that brings shapes into view, with the indices of those shapes."""
        low, high = (each.reduceat(self.places[:, 0], self.starts[:-1]) for each in (np.minimum, np.maximum))
        for offset in seam_offsets(low.min(), high.max(), projection):
            gap = np.maximum(low + offset - projection.lon, projection.lon - high - offset)
            yield offset, np.flatnonzero(gap <= projection.half_span[0]).tolist()


def flat_shapes(figures: Sequence[Figure]) -> Iterator[FlatShapes]:
    """Yield the figures, except tags, in the flat view's coordinates."""
    for figure in figures:
        if isinstance(figure, Lines) and (count := len(figure.points)):
            colours, opacities = each_colour(figure.colours, count), np.full(count, figure.opacity)
            yield FlatShapes("line", *flattened(figure.points), colours, opacities, figure.width)
        elif isinstance(figure, Markers) and (count := len(figure.points)):
            places, colours = geometry.lon_lat(figure.points), each_colour(figure.colours, count)
            yield FlatShapes("dot", places, np.arange(count + 1), colours, np.ones(count), figure.size)
        elif isinstance(figure, Areas) and len(figure.rims):
            yield _filled(figure)


def flattened(lines: Floats) -> tuple[Floats, Integers]:
    """Return the `places` and `starts` of `FlatShapes` for polylines `(N, M, 3)`."""
    points, owners = lines.reshape(-1, 3), np.repeat(np.arange(len(lines)), lines.shape[1])
    places = geometry.lon_lat(points)
    for _ in range(_MAX_SUBDIVISIONS):
        steps = np.abs((np.diff(places[:, 0]) + 180) % 360 - 180)
        if not len(long := np.flatnonzero((steps > _MAX_STEP) & (np.diff(owners) == 0))):
            break
        between = geometry.subdivided(np.stack([points[long], points[long + 1]], axis=1), 4)[:, 1:-1].reshape(
            -1, 3
        )
        after = np.repeat(long + 1, 3)
        points, owners = np.insert(points, after, between, axis=0), np.insert(owners, after, owners[after])
        places = np.insert(places, after, geometry.lon_lat(between), axis=0)
    starts = np.searchsorted(owners, np.arange(len(lines) + 1))
    windings = np.append(0, np.cumsum(np.round(np.diff(places[:, 0]) / 360)))
    places[:, 0] -= 360 * (windings - windings[starts[owners]])
    return places, starts


def seam_offsets(low: float, high: float, projection: FlatProjection) -> range:
    """Return the multiples of 360° that shift the longitudes from `low` to `high` into view."""
    first = math.ceil((projection.lon - projection.half_span[0] - high) / 360)
    return range(360 * first, math.floor(projection.lon + projection.half_span[0] - low) + 1, 360)


def draw_flat(document: PanoramaDocument, page: "Page", palette: Palette) -> None:
    """Draw the flat panorama on a matplotlib figure, with its boxes and labels as vectors."""
    from matplotlib.collections import LineCollection, PolyCollection
    from matplotlib.colors import to_rgba_array
    from matplotlib.lines import Line2D

    projection, axes = FlatProjection(_EXPORT_SIZE), page.add_axes((0, 0, 1, 1))
    page.set_layout_engine("none")
    width = min(page.get_figwidth(), 2 * page.get_figheight())
    points = 72 * width / _EXPORT_SIZE[0]
    image = document.pyramid.level(max(width * page.dpi, 2048))
    axes.imshow(image, extent=(-180, 180, -90, 90), interpolation="antialiased")
    overlay = BoxOverlay.of(document, projection, 1.0, editing=False)
    for order, flat in enumerate(flat_shapes((*overlay.static.figures, *overlay.dynamic)), 1):
        visible_copies = [
            (offset, index) for offset, indices in flat.visible_copies(projection) for index in indices
        ]
        parts, rows = np.split(flat.places, flat.starts[1:-1]), [index for _, index in visible_copies]
        shapes = [parts[index] + np.array([offset, 0]) for offset, index in visible_copies]
        colours, size = to_rgba_array(list(flat.colours), flat.opacities)[rows], points * flat.width
        if flat.kind == "line":
            axes.add_collection(LineCollection(shapes, colors=colours, linewidths=size, zorder=order))
        elif flat.kind == "fill":
            axes.add_collection(PolyCollection(shapes, facecolors=colours, linewidths=0, zorder=order))
        else:
            lon, lat = np.concatenate(shapes).T
            axes.scatter(lon, lat, s=size**2, c=colours, linewidths=0, zorder=order)
    for tag, sprite in overlay.tags(projection, 1.0):
        text = " ".join(tag.text.split())[:40]
        axes.text(
            *projection.lon_lat_at((sprite.x + sprite.image.width / 2, sprite.y + sprite.image.height / 2)),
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
    if matches := document.matches:
        marks = [
            Line2D([], [], color=colour, linewidth=3 * points, label=name) for name, colour in matches.legend
        ]
        colouring = {"facecolor": palette.background, "labelcolor": palette.ink, "edgecolor": "none"}
        axes.legend(handles=marks, loc="lower left", fontsize=12 * points, **colouring).set_zorder(1001)
    axes.set(xlim=(-180, 180), ylim=(-90, 90))
    axes.set_axis_off()


def draw_close_up(document: PanoramaDocument, page: "Page", palette: Palette) -> None:
    """Draw the last selected box, undistorted, on a matplotlib figure."""
    box, axes = document.state.selected_boxes[-1], page.add_axes((0, 0, 1, 1))
    page.set_layout_engine("none")
    width, height = (min(round(side * page.dpi), _LARGEST_CLOSE_UP) for side in page.get_size_inches())
    projection = InsideProjection.fitted_to((width, height), box, 1.0)
    axes.imshow(
        geometry.tangent_view(
            document.pyramid.level(360 * projection.pixels_per_degree), projection.view_box, width, height
        )
    )
    axes.set_axis_off()


def _filled(areas: Areas) -> FlatShapes:
    """Return areas as flat polygons. One that fades becomes a stack of ever smaller ones."""
    count, (radii, layer_opacities) = len(areas.rims), areas.layers()
    rims = geometry.subdivided(geometry.closed(areas.rims), math.ceil(32 / areas.rims.shape[1]))
    middles = areas.rims.mean(axis=1, keepdims=True)
    places, starts = flattened(
        (middles + radii[:, None, None, None] * (rims - middles)).reshape(-1, *rims.shape[1:])
    )
    # A loop round a pole spans the image, and its inside reaches to the image's edge.
    first, last = places[starts[:-1]], places[starts[1:] - 1]
    is_polar = np.abs(last[:, 0] - first[:, 0]) > 180
    poles = np.tile(np.copysign(90, middles[:, 0, 2]), len(radii))
    edges = np.stack([last[:, 0], poles, first[:, 0], poles], axis=1)[is_polar].reshape(-1, 2)
    places = np.insert(places, np.repeat(starts[1:][is_polar], 2), edges, axis=0)
    opacities = np.outer(layer_opacities, np.broadcast_to(areas.opacity, count)).ravel()
    colours = list(each_colour(areas.colours, count)) * len(radii)
    return FlatShapes("fill", places, starts + 2 * np.append(0, is_polar.cumsum()), colours, opacities)
