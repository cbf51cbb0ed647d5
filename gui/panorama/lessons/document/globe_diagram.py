"""Figures on the sphere as a vector diagram: a globe seen from afar, or a round window on part of one."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Self

import numpy as np

from spheroid.core.records.arrays import Floats
from spheroid.gui.model import plot
from spheroid.gui.model.camera import Camera
from spheroid.gui.panorama.document import figures, geometry

_GRATICULE_STEPS = (0.01, 0.05, 0.2, 1, 2, 5, 10, 15, 30)
_MARGIN = 1.2


class GlobeDiagram:
    """An orthographic view of the sphere.

    `window` is the radius of the part that is shown, and `half_width` the diagram's half width in such radii.
    """

    def __init__(self, camera: Camera, window: float = 1.0, half_width: float = 1.03) -> None:
        self._camera, self._window, self._half_width = camera, window, half_width

    @classmethod
    def framing(cls, directions: Floats) -> Self:
        """Return the closest view that shows all the unit vectors `(..., 3)`."""
        points = directions.reshape(-1, 3)
        middle = points.mean(axis=0)
        for count in range(2, 40):  # Converges to the centre of the smallest enclosing ball.
            middle += (points[np.square(points - middle).sum(axis=1).argmax()] - middle) / count
        camera = Camera.facing(middle)
        nearness = max(float((points @ camera.axes[2]).min()), 0)
        return cls(camera, min(_MARGIN * np.sqrt(1 - nearness**2), 1.0))

    def diagram(self, title: str, drawn: Sequence[figures.Figure]) -> plot.Plot:
        """Return a plot of the figures over the globe and its graticule."""
        series = (*self._backdrop, *(each for figure in drawn for each in self._series(figure)))
        limits = -self._half_width, self._half_width
        return plot.Plot(title, series=series, x_range=limits, y_range=limits, is_diagram=True)

    def _series(self, figure: figures.Figure) -> Iterator[plot.Series]:
        """Yield a figure on the sphere as the plot series that draw it in the diagram."""
        match figure:
            case figures.Lines(colours=str(colour)):
                x, y = self._visible_lines(figure.points)
                yield plot.Line(x, y, colour, width=figure.width, opacity=figure.opacity)
            case figures.Areas(colours=str(colour), opacity=float(opacity)):
                for rim in figure.rims:
                    x, y, _ = self._project(self._front_part(rim) if figure.on_sphere else rim).T
                    yield plot.Area(x, y, colour, opacity=opacity)
            case figures.Markers(colours=str(colour)):
                x, y = self._visible_lines(figure.points[None])
                yield plot.Dots(x[np.isfinite(x)], y[np.isfinite(x)], colour, size=figure.size)
            case figures.Tag():
                x, y, _ = self._project(figure.points.mean(axis=0))
                yield plot.Text(float(x), float(y), figure.text, figure.colour)

    def _project(self, points: Floats) -> Floats:
        """Return points `(..., 3)` as right, up and towards the viewer, in radii of the window."""
        projected: Floats = points @ self._camera.axes.T / self._window
        return projected

    def _visible_lines(self, lines: Floats) -> Floats:
        """Return the x and y of polylines `(N, M, 3)`, with NaN where they are hidden or out of view."""
        projected = self._project(lines)
        flat, radius = projected[..., :2], np.hypot(projected[..., 0], projected[..., 1])
        shown = (projected[..., 2] >= 0) | (radius > 1.001)
        if self._window < 1:
            inside = np.pad((projected[..., 2] >= 0) & (radius <= 1), ((0, 0), (1, 1)))
            shown = inside[:, :-2] | inside[:, 1:-1] | inside[:, 2:]
            flat = flat / np.maximum(radius, 1)[..., None]
        flat = np.where(shown[..., None], flat, np.nan)
        return np.pad(flat, ((0, 0), (0, 1), (0, 0)), constant_values=np.nan).reshape(-1, 2).T

    def _front_part(self, rim: Floats) -> Floats:
        """Return the outline of the part of a convex region that faces the viewer, on the sphere."""
        from spheroid.core.sphere.polygons import clip_polygon

        corners = clip_polygon(geometry.tensor(rim), geometry.tensor(self._camera.axes[2:])).numpy()
        return geometry.unit(geometry.subdivided(geometry.closed(corners[None]), 24)[0])

    @cached_property
    def _backdrop(self) -> tuple[plot.Series, ...]:
        x, y = geometry.circle(97).T
        across, up = self._visible_lines(self._graticule())
        return (
            plot.Area(x, y, "faint", opacity=0.13),
            plot.Line(across, up, "faint", width=1, opacity=0.55),
            plot.Line(x, y, "faint", width=1),
        )

    def _graticule(self) -> Floats:
        lon, lat, reach = self._camera.azimuth, self._camera.elevation, np.degrees(np.arcsin(self._window))
        holds_pole = abs(lat) + reach >= 90
        across = 180 if holds_pole else np.degrees(np.arcsin(self._window / np.cos(np.radians(lat))))
        lons, lats = (lon - across, lon + across), (max(lat - reach, -90), min(lat + reach, 90))
        meridians = geometry.direction(_round_values(*lons)[:, None], np.linspace(*lats, 73))
        parallels = geometry.direction(np.linspace(*lons, 73), _round_values(*lats)[:, None])
        return np.concatenate([meridians, parallels])


def _round_values(low: float, high: float) -> Floats:
    """Return up to about eight multiples of a round step between `low` and `high`."""
    step = next((step for step in _GRATICULE_STEPS if high - low <= 8 * step), _GRATICULE_STEPS[-1])
    return step * np.arange(np.ceil(low / step), high / step)
