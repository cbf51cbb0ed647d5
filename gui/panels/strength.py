"""The strip below a sensor's samples: field strength over time, and the map of coverage."""

import numpy as np
import pyqtgraph as pg
from PIL.ImageQt import ImageQt
from PyQt6.QtCore import QPointF
from PyQt6.QtGui import QPainter, QPaintEvent
from PyQt6.QtWidgets import QFrame, QLabel, QWidget

from spheroid.gui.documents.log import LogDocument, Outcome
from spheroid.gui.panels.layout import column, plain_label, row
from spheroid.gui.panels.result import coloured
from spheroid.gui.scenes.colours import BACKGROUND, CALIBRATED, RAW, REJECTED
from spheroid.gui.scenes.coverage import coverage_map
from spheroid.gui.theme import COLOURS

_MOST_CROSSES = 1500
_SMOOTH = 4000
"""Longer curves are drawn thin and without anti-aliasing, which is many times quicker."""


class LogStrip(QFrame):
    def __init__(self, document: LogDocument) -> None:
        super().__init__()
        self.setObjectName("strip")
        self._document = document
        self._shown: Outcome | None = None
        self.plot, self.map = StrengthPlot(), CoverageMap(document)
        self._plot_title, self._map_title = plain_label("", "heading"), plain_label("", "heading")
        left, self._right = QWidget(), QWidget()
        words = coloured("— before", "muted"), coloured("— after", "accent")
        self._key = QLabel(" &nbsp; ".join(words))
        above = column(self.plot, stretched=self.plot, spacing=4)
        above.insertLayout(0, row(self._plot_title, self._key, stretched=self._plot_title))
        left.setLayout(above)
        self._right.setLayout(column(self._map_title, self.map, stretched=self.map))
        layout = row(left, self._right)
        layout.setStretch(0, 2)
        layout.setStretch(1, 1)
        layout.setSpacing(24)
        layout.setContentsMargins(12, 10, 12, 4)
        self.setLayout(layout)

    def refresh(self) -> None:
        outcome = self._document.outcome
        self.map.update()
        if outcome is self._shown:
            return
        self._shown = outcome
        calibration, unit = outcome.calibration, outcome.trace.unit
        if calibration:
            unit = calibration.unit if self._document.state.options.field is None else "as calibrated"
            self._map_title.setText(f"Coverage {calibration.coverage:.0%}")
        self._plot_title.setText(f"Field strength ({unit})" if unit else "Field strength")
        self._right.setVisible(calibration is not None)
        self._key.setVisible(calibration is not None)
        self.plot.show_outcome(outcome)


class StrengthPlot(pg.PlotWidget):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__(background=BACKGROUND, enableMenu=False)
        self.setMinimumHeight(90)
        self.setAcceptDrops(False)
        self.setMouseEnabled(y=False)
        self.setToolTip("The length of each sample, before and after. The wheel zooms in time.")
        for side in ("left", "bottom"):
            axis = self.getAxis(side)
            axis.setPen(COLOURS["faint"])
            axis.setTextPen(COLOURS["muted"])
            axis.setStyle(maxTickLevel=0, tickLength=4)
            axis.enableAutoSIPrefix(False)
        self.getPlotItem().setContentsMargins(0, 8, 0, 0)  # Room for the top label.
        self.before, self.after = self.plot(), self.plot()
        self.rejected = self.plot(pen=None, symbol="x", symbolSize=7, symbolPen=None, symbolBrush=REJECTED)

    def show_outcome(self, outcome: Outcome) -> None:
        calibration, time, is_rejected = outcome.calibration, outcome.trace.time, outcome.is_rejected
        before = np.linalg.norm(outcome.trace.raw, axis=1) * (calibration.gain if calibration else 1)
        after = np.linalg.norm(outcome.calibrated, axis=1)
        is_short = len(time) < _SMOOTH
        for curve, values, colour in ((self.before, before, RAW), (self.after, after, CALIBRATED)):
            kept = np.flatnonzero(~is_rejected[: len(values)])
            pen = pg.mkPen(colour, width=1.3 if is_short and curve is self.after else 1)
            curve.setData(time[kept], values[kept], pen=pen, antialias=is_short)
        self.getAxis("bottom").setLabel(outcome.trace.time_title, color=COLOURS["muted"])
        for side in ("left", "bottom"):
            self.showAxis(side, len(time) > 0)
        if not len(time):
            self.rejected.setData([], [])
            return
        # Spikes must not flatten the curves, so those beyond them are marked at the edge.
        low, high = np.quantile(
            np.append(before[~is_rejected], after[~is_rejected[: len(after)]]), [0, 0.999]
        )
        margin = 0.08 * (high - low) or 1.0
        self.setYRange(low - margin, high + margin, padding=0.04)
        marked = np.flatnonzero(is_rejected)
        marked = marked[:: len(marked) // _MOST_CROSSES + 1]
        self.rejected.setData(time[marked], after[marked].clip(low - margin, high + margin))


class CoverageMap(QWidget):
    def __init__(self, document: LogDocument) -> None:
        super().__init__()
        self._document = document
        self.setMinimumWidth(120)
        self.setToolTip(
            "Every direction of the field, as the sensor sees it. Turn the sensor until no gap is left."
        )

    def paintEvent(self, event: QPaintEvent | None) -> None:
        outcome, ratio = self._document.outcome, self.devicePixelRatioF()
        if outcome.calibration is None:
            return
        width = max(min(self.width(), 2 * (self.height() - 8), 400), 20)
        now = outcome.calibrated[-1] if self._document.is_recording else None
        image = ImageQt(coverage_map(outcome.calibration, round(width * ratio), ratio, now))
        image.setDevicePixelRatio(ratio)
        with QPainter(self) as painter:
            painter.drawImage(QPointF((self.width() - width) // 2, (self.height() - width // 2) // 3), image)
