"""A panel of several pages, with a row of buttons to choose between them."""

from PyQt6.QtCore import pyqtSignal
from PyQt6.QtWidgets import QSizePolicy, QStackedWidget, QToolButton, QWidget

from spheroid.gui.widgets.layout import column, row, switch_for


class Pages(QWidget):
    turned = pyqtSignal()
    """Another page has been shown."""

    def __init__(self) -> None:
        super().__init__()
        self.buttons: dict[str, QToolButton] = {}
        self._switch, self._stack, bar = switch_for(), QStackedWidget(), QWidget()
        layout = row(self._switch)
        layout.setContentsMargins(10, 8, 10, 0)
        bar.setLayout(layout)
        self.setLayout(column(bar, self._stack, stretched=self._stack))

    @property
    def title(self) -> str:
        """The title of the page on show."""
        return list(self.buttons)[self._stack.currentIndex()]

    def add(self, title: str, page: QWidget) -> None:
        self.buttons[title] = button = QToolButton()
        button.setText(title)
        button.setCheckable(True)
        button.setAutoExclusive(True)
        button.setChecked(not self._stack.count())
        button.setStyleSheet("padding: 4px 2px;")
        button.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Fixed)
        button.clicked.connect(lambda: self.turn_to(title))
        if (layout := self._switch.layout()) is not None:
            layout.addWidget(button)
        self._stack.addWidget(page)

    def turn_to(self, title: str) -> None:
        self.buttons[title].setChecked(True)
        self._stack.setCurrentIndex(list(self.buttons).index(title))
        self.turned.emit()
