"""The widget that shows a plot live."""

import math
import re
from html import escape
from itertools import zip_longest
from typing import Any

import numpy as np
import pyqtgraph as pg
from PyQt6.QtCore import QRectF, Qt, pyqtSignal
from PyQt6.QtGui import QColor, QFontMetrics, QMouseEvent, QResizeEvent
from PyQt6.QtWidgets import QBoxLayout, QLabel, QSizePolicy, QWidget

from spheroid.gui.model.plot import Area, Bars, Dots, Line, Plot, Rule, Series, Text
from spheroid.gui.widgets import theme
from spheroid.gui.widgets.layout import column, plain_label, row

_LABEL_WIDTH = 34
_HEADING_GAP = 6
_MAX_SMOOTH_POINTS = 4000
"""Longer curves are drawn thin and without anti-aliasing, which is many times quicker."""


class PlotView(QWidget):
    """A pyqtgraph view of a `Plot`. With `zooms`, the mouse pans and zooms along x."""

    picked = pyqtSignal(float)
    """The x under a press or a drag."""
    dragging = pyqtSignal(bool)

    def __init__(self, *, zooms: bool = False) -> None:
        super().__init__()
        self.plot = Plot()
        self.title, self.key = plain_label("", "heading"), QLabel()
        for label in (self.title, self.key):
            label.setMinimumWidth(1)
        self.title.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Preferred)
        self.canvas = _Canvas(self, zooms)
        self._items: list[Any] = []
        self._heading = row(self.title, self.key)
        self.setLayout(column(self._heading, self.canvas, stretched=self.canvas, spacing=4))
        theme.changed.connect(self._recolour)

    def show_plot(self, plot: Plot) -> None:
        """Show `plot`, updating only what differs from the last one."""
        earlier, self.plot = self.plot, plot
        has_new_axes = not self._items or _axis_settings(plot) != _axis_settings(earlier)
        if has_new_axes:
            self._show_axes()
        if has_new_axes or (plot.x_range, plot.y_range) != (earlier.x_range, earlier.y_range):
            self._show_ranges()
        for index, (old, new) in enumerate(zip_longest(earlier.series, plot.series)):
            if new is None:
                self.canvas.removeItem(self._items.pop())
                continue
            if type(old) is not type(new):
                item = self._add_item(new, index)
                for replaced in self._items[index : index + 1]:
                    self.canvas.removeItem(replaced)
                self._items[index : index + 1] = [item]
            if has_new_axes or old != new:
                self._fill(self._items[index], new)
        self._show_heading()
        self.canvas.viewport().update()

    def _recolour(self) -> None:
        self._show_axes()
        self._show_heading()
        for item, series in zip(self._items, self.plot.series, strict=True):
            self._fill(item, series)
        self.canvas.viewport().update()

    def _show_heading(self) -> None:
        resolve = theme.palette().resolve
        self.title.setText(self.plot.title)
        words = [f'<span style="color: {resolve(c)}">■</span>&nbsp;{escape(n)}' for n, c in self.plot.key]
        self.key.setText(" &nbsp; ".join(words))
        self.key.setVisible(bool(words))
        self._arrange_heading()

    def resizeEvent(self, event: QResizeEvent | None) -> None:
        super().resizeEvent(event)
        self._arrange_heading()

    def _arrange_heading(self) -> None:
        """Put the key beneath the title if the two do not fit on one line."""
        needed = self.title.sizeHint().width() + self.key.sizeHint().width() + _HEADING_GAP
        is_wrapped, ways = bool(self.plot.key) and needed > self.width(), QBoxLayout.Direction
        self._heading.setDirection(ways.TopToBottom if is_wrapped else ways.LeftToRight)
        self._heading.setSpacing(0 if is_wrapped else _HEADING_GAP)

    def _show_axes(self) -> None:
        plot, canvas, palette = self.plot, self.canvas, theme.palette()
        canvas.setBackground(palette.background)
        canvas.setAspectLocked(plot.is_diagram)
        top, right = (0, 0) if plot.is_diagram else (12, 20)  # Room for the last labels.
        canvas.getPlotItem().setContentsMargins(0, top, right, 0)
        place = Qt.AlignmentFlag.AlignHCenter if plot.is_diagram else Qt.AlignmentFlag.AlignLeft
        self.title.setAlignment(place | Qt.AlignmentFlag.AlignVCenter)
        for side, label, is_log in (("bottom", plot.x_label, plot.log_x), ("left", plot.y_label, plot.log_y)):
            axis = canvas.getAxis(side)
            axis.setPen(palette.faint)
            axis.setTextPen(palette.muted)
            axis.setLabel(escape(label) or None, color=palette.muted)
            axis.setLogMode(is_log)
            canvas.showAxis(side, bool(plot.series) and not plot.is_diagram)
        canvas.getAxis("bottom").is_whole = plot.whole_x

    def _show_ranges(self) -> None:
        plot, canvas = self.plot, self.canvas
        canvas.enableAutoRange(x=plot.x_range is None, y=plot.y_range is None)
        ranges = {
            name: tuple(_axis_values(limits, is_log))
            for name, limits, is_log in (
                ("xRange", plot.x_range, plot.log_x),
                ("yRange", plot.y_range, plot.log_y),
            )
            if limits
        }
        if ranges:
            canvas.setRange(**ranges, padding=0)

    def _add_item(self, series: Series, index: int) -> Any:
        kinds = {Dots: pg.ScatterPlotItem, Rule: pg.InfiniteLine, Text: pg.TextItem}
        item = kinds.get(type(series), pg.PlotCurveItem)()
        item.setZValue(index)
        self.canvas.addItem(item, ignoreBounds=isinstance(series, Rule | Text))
        return item

    def _fill(self, item: Any, series: Series) -> None:
        """Set the data and the style of a pyqtgraph item from `series`."""
        plot, colour = self.plot, QColor(theme.palette().resolve(series.colour))
        if isinstance(series, Rule):
            item.setAngle(90 if series.vertical else 0)
            item.setPen(pg.mkPen(colour, style=Qt.PenStyle.DashLine))
            item.setValue(float(_axis_values(series.at, plot.log_x if series.vertical else plot.log_y)))
            return
        if isinstance(series, Bars):
            x, y = _axis_values(series.edges, plot.log_x), _axis_values(series.heights, plot.log_y)
        else:
            x, y = _axis_values(series.x, plot.log_x), _axis_values(series.y, plot.log_y)
        match series:
            case Line():
                colour.setAlphaF(series.opacity)
                is_short = len(x) < _MAX_SMOOTH_POINTS
                style = Qt.PenStyle.DashLine if series.dashed else Qt.PenStyle.SolidLine
                pen = pg.mkPen(colour, width=series.width if is_short else 1, style=style)
                item.setData(x, y, pen=pen, antialias=is_short, connect="finite")
            case Dots():
                item.setData(x, y, symbol=series.mark, size=series.size, pen=None, brush=colour)
            case Bars():
                colour.setAlphaF(series.opacity)
                floor = float(y[np.isfinite(y)].min(initial=0)) - 0.3 if plot.log_y else 0.0
                y = np.where(np.isfinite(y), y, floor)
                item.setData(x, y, stepMode="center", fillLevel=floor, brush=colour, pen=None)
            case Area():
                colour.setAlphaF(series.opacity)
                item.setData(x, y, fillLevel="enclosed", brush=colour, pen=None, antialias=True)
            case Text():
                item.setAnchor((0.5, 0.5))
                item.setText(series.text, colour)
                item.setPos(float(x), float(y))


class _Axis(pg.AxisItem):  # type: ignore[misc]
    is_whole = False

    def boundingRect(self) -> QRectF:
        """Return room for long labels at both ends. pyqtgraph leaves out any that reach beyond it."""
        bounds: QRectF = super().boundingRect()
        return bounds.adjusted(-12, 0, 12, 0) if self.orientation == "bottom" else bounds

    def tickSpacing(self, low: float, high: float, size: float) -> list[tuple[float, float]]:
        """Return pyqtgraph's step, or the next round one at which the labels do not touch."""
        levels = super().tickSpacing(low, high, size)
        if not levels or size <= 0:
            return []
        step, metrics = (
            max(round(levels[0][0]), 1) if self.is_whole else levels[0][0],
            QFontMetrics(self.font()),
        )
        while step < abs(high - low):
            ends = [step * math.ceil(min(low, high) / step), step * math.floor(max(low, high) / step)]
            widest = max(map(metrics.horizontalAdvance, self.tickStrings(ends, 1, step)))
            if step * size >= abs(high - low) * (
                widest + 8 if self.orientation == "bottom" else metrics.height()
            ):
                break
            digit = int(f"{step:.0e}"[0])
            step *= 2 if digit == 5 else (digit + 1) / digit
        return [(step, 0)]

    def tickStrings(self, values: list[float], scale: float, spacing: float) -> list[str]:
        return [re.sub("^-", "−", text) for text in super().tickStrings(values, scale, spacing)]

    def logTickValues(self, low: float, high: float, size: float, _: object) -> list[tuple[int, list[float]]]:
        """Return as many round ticks as fit. pyqtgraph's own would overlap."""
        room = size / (_LABEL_WIDTH if self.orientation == "bottom" else _LABEL_WIDTH / 2)
        decades = range(math.floor(low), math.ceil(high) + 1)
        for digits in (range(1, 10), (1, 2, 5), (1, 3), (1,)):
            ticks = [decade + math.log10(digit) for decade in decades for digit in digits]
            ticks = [tick for tick in ticks if low <= tick <= high]
            if np.diff(ticks).min(initial=np.inf) * room >= high - low:
                break
        else:
            ticks = ticks[:: math.ceil((high - low) / max(room, 1))]
        return [(1, ticks)]

    def logTickStrings(self, values: list[float], *_: object) -> list[str]:
        return [f"{10.0**value:g}" for value in values]


class _Canvas(pg.PlotWidget):  # type: ignore[misc]
    def __init__(self, view: PlotView, zooms: bool) -> None:
        axes = {side: _Axis(side) for side in ("left", "bottom")}
        super().__init__(background=theme.palette().background, enableMenu=False, axisItems=axes)
        self._view = view
        self.setMinimumSize(90, 80)
        self.setAcceptDrops(False)
        self.setMouseEnabled(x=zooms, y=False)
        if not zooms:
            self.hideButtons()
            # Update only on request: each update recomposes the window, which is slow on software OpenGL.
            self.setViewportUpdateMode(self.ViewportUpdateMode.NoViewportUpdate)
            self.getViewBox().sigResized.connect(lambda: self.viewport().update())
        for side, axis in axes.items():
            axis.setStyle(maxTickLevel=0, tickLength=4, hideOverlappingLabels=False)
            axis.enableAutoSIPrefix(False)
            self.showAxis(side, False)

    def mousePressEvent(self, event: QMouseEvent) -> None:
        super().mousePressEvent(event)
        self._view.dragging.emit(True)
        self._pick(event)

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        super().mouseReleaseEvent(event)
        self._view.dragging.emit(False)

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        super().mouseMoveEvent(event)
        self._pick(event)

    def _pick(self, event: QMouseEvent) -> None:
        if event.buttons() & Qt.MouseButton.LeftButton and not self._view.plot.is_diagram:
            x = self.getViewBox().mapSceneToView(self.mapToScene(event.position().toPoint())).x()
            self._view.picked.emit(10**x if self._view.plot.log_x else x)


def _axis_settings(plot: Plot) -> tuple[object, ...]:
    """Return what the axes depend on, to compare two plots by."""
    axes = plot.x_label, plot.y_label, plot.log_x, plot.log_y
    return *axes, plot.whole_x, plot.is_diagram, bool(plot.series)


def _axis_values(values: Any, is_log: bool) -> Any:
    """Return `values` as pyqtgraph plots them: on a log axis their log10, or NaN unless positive."""
    values = np.asarray(values, dtype=float)
    return np.log10(np.where(values > 0, values, np.nan)) if is_log else values
