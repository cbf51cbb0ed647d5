"""The strip below a sensor's samples: field strength over time, and the map of coverage."""

from PIL.ImageQt import ImageQt
from PyQt6.QtCore import QPointF
from PyQt6.QtGui import QPainter, QPaintEvent
from PyQt6.QtWidgets import QFrame, QWidget

from spheroid.gui.sensor.document import CalibrationResult, LogDocument
from spheroid.gui.sensor.document.plots import strength_plot
from spheroid.gui.sensor.scene.coverage import coverage_map
from spheroid.gui.widgets import theme
from spheroid.gui.widgets.layout import as_widget, column, plain_label, row
from spheroid.gui.widgets.plot import PlotView


class LogStrip(QFrame):
    def __init__(self, document: LogDocument) -> None:
        super().__init__()
        self.setObjectName("strip")
        self._document = document
        self._shown: CalibrationResult | None = None
        self.strength, self.map = PlotView(zooms=True), CoverageMap(document)
        self.strength.setToolTip("The length of each sample, before and after. The wheel zooms in time.")
        self._map_title = plain_label("", "heading")
        self._right = as_widget(column(self._map_title, self.map, stretched=self.map))
        layout = row(self.strength, self._right, spacing=24, margins=(12, 10, 12, 4))
        layout.setStretch(0, 2)
        layout.setStretch(1, 1)
        self.setLayout(layout)

    def refresh(self) -> None:
        result = self._document.result
        self.map.update()
        if result is self._shown:
            return
        self._shown = result
        if result.calibration:
            self._map_title.setText(f"Coverage {result.calibration.coverage:.0%}")
        self._right.setVisible(result.calibration is not None)
        self.strength.show_plot(strength_plot(self._document))


class CoverageMap(QWidget):
    def __init__(self, document: LogDocument) -> None:
        super().__init__()
        self._document = document
        self.setMinimumWidth(120)
        self.setToolTip(
            "Every direction of the field, as the sensor sees it. Turn the sensor until no gap is left."
        )

    def paintEvent(self, event: QPaintEvent | None) -> None:
        result, ratio = self._document.result, self.devicePixelRatioF()
        if result.calibration is None:
            return
        width = max(min(self.width(), 2 * (self.height() - 8), 640), 20)
        latest = result.calibrated[-1] if self._document.is_recording else None
        image = ImageQt(
            coverage_map(result.calibration, round(width * ratio), ratio, latest, theme.palette())
        )
        image.setDevicePixelRatio(ratio)
        with QPainter(self) as painter:
            painter.drawImage(QPointF((self.width() - width) // 2, (self.height() - width // 2) // 3), image)
