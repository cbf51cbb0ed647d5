"""Plots drawn by matplotlib, which writes them as true vectors."""

from typing import Any

from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator

from spheroid.gui.model.exports import Chart
from spheroid.gui.model.palette import Palette
from spheroid.gui.model.plot import Area, Bars, Dots, Line, Plot, Rule, Series, Text

_POINTS_PER_PIXEL = 0.75
_MAX_STEPS = 7


def draw_chart(chart: Chart, figure: Figure, palette: Palette) -> None:
    """Draw the chart's plots side by side on an empty figure."""
    figure.set_layout_engine("constrained", w_pad=0.08, h_pad=0.08)
    for axes, plot in zip(figure.subplots(1, len(chart.plots), squeeze=False)[0], chart.plots, strict=True):
        _draw_plot(axes, plot, palette)
    if chart.caption:
        figure.supxlabel(chart.caption, fontsize="medium", color=palette.muted, parse_math=False)


def _draw_plot(axes: Axes, plot: Plot, palette: Palette) -> None:
    axes.set(xscale="log" if plot.log_x else "linear", yscale="log" if plot.log_y else "linear")
    key = {}
    for order, series in enumerate(plot.series):
        drawn = _draw_series(axes, series, palette.resolve(series.colour), 3 + order)
        if not isinstance(series, Text) and series.name:
            key[series.name] = drawn
    # Dollar signs in a user's text must not start a formula.
    axes.set_xlabel(plot.x_label, parse_math=False)
    axes.set_ylabel(plot.y_label, parse_math=False)
    axes.set(xlim=plot.x_range, ylim=plot.y_range)
    axes.set_title(plot.title, loc="center" if plot.is_diagram else "left", parse_math=False)
    if not plot.log_x:  # Matplotlib's own choice lets signed decimals touch.
        axes.xaxis.set_major_locator(MaxNLocator(_MAX_STEPS, steps=[1, 2, 5, 10], integer=plot.whole_x))
    for axis, is_log in ((axes.xaxis, plot.log_x), (axes.yaxis, plot.log_y)):
        low, high = axis.get_view_interval()
        if is_log and low > 1e-4 and high < 1e5:
            axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
    if plot.is_diagram:
        axes.set_aspect("equal")
        axes.set_axis_off()
    if key:
        below = (0.5, 0 if plot.is_diagram else -0.16)
        legend = axes.legend(
            key.values(), key, loc="upper center", bbox_to_anchor=below, ncols=3, frameon=False
        )
        for name in legend.get_texts():
            name.set_parse_math(False)


def _draw_series(axes: Axes, series: Series, colour: str, order: int) -> Artist:
    """Draw one series at z-order `order`, and return its artist for the legend."""
    style: dict[str, Any] = {"color": colour, "zorder": order}
    match series:
        case Line():
            dashes, width = "--" if series.dashed else "-", series.width * _POINTS_PER_PIXEL
            return axes.plot(series.x, series.y, dashes, lw=width, alpha=series.opacity, **style)[0]
        case Dots():
            return axes.plot(series.x, series.y, series.mark, ms=series.size * _POINTS_PER_PIXEL, **style)[0]
        case Bars():
            return axes.stairs(series.heights, series.edges, fill=True, alpha=series.opacity, **style)
        case Area():
            return axes.fill(series.x, series.y, alpha=series.opacity, lw=0, **style)[0]
        case Rule():
            return (axes.axvline if series.vertical else axes.axhline)(series.at, ls="--", lw=0.8, **style)
        case Text():
            return axes.text(
                series.x, series.y, series.text, ha="center", va="center", parse_math=False, **style
            )
