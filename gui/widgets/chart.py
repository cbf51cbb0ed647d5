"""The widget that shows a chart live: its plots side by side, above its caption."""

from PyQt6.QtCore import Qt, QTimer, pyqtSignal
from PyQt6.QtWidgets import QFrame

from spheroid.gui.model.exports import Chart
from spheroid.gui.widgets.layout import column, plain_label, row
from spheroid.gui.widgets.plot import PlotView

_PREPARING_MS = 400


class ChartView(QFrame):
    picked = pyqtSignal(float)
    """The x under a press or a drag in a plot that has axes."""
    dragging = pyqtSignal(bool)

    def __init__(self) -> None:
        super().__init__()
        self.setObjectName("strip")
        self.views: list[PlotView] = []
        self.caption = plain_label("", "note", wraps=True)
        self.caption.setAlignment(Qt.AlignmentFlag.AlignCenter)
        self._row = row()
        self.setLayout(
            column(self._row, self.caption, stretched=self._row, spacing=4, margins=(10, 8, 10, 6))
        )

    def prepare(self, count: int) -> None:
        """Create `count` plot widgets ahead of time, one by one so that the window does not stall."""
        timer = QTimer(self)
        timer.timeout.connect(lambda: self._add_view() if len(self.views) < count else timer.stop())
        timer.start(_PREPARING_MS)

    def show_chart(self, chart: Chart) -> None:
        while len(self.views) < len(chart.plots):
            self._add_view()
        for index, view in enumerate(self.views):
            view.setVisible(index < len(chart.plots))
        for view, plot in zip(self.views, chart.plots, strict=False):
            view.show_plot(plot)
        self.caption.setText(chart.caption)
        self.caption.setVisible(bool(chart.caption))

    def _add_view(self) -> None:
        self.views.append(view := PlotView())
        view.hide()
        view.picked.connect(self.picked)
        view.dragging.connect(self.dragging)
        self._row.addWidget(view, stretch=1)
