"""A panel of several pages, with a row of buttons to choose between them."""

from PyQt6.QtCore import pyqtSignal
from PyQt6.QtWidgets import QStackedWidget, QToolButton, QWidget

from spheroid.gui.widgets.layout import as_widget, column, row, switch_for, tab_button


class Pages(QWidget):
    turned = pyqtSignal()
    """Another page has been shown."""

    def __init__(self) -> None:
        super().__init__()
        self.buttons: dict[str, QToolButton] = {}
        self._switch, self._stack = switch_for(), QStackedWidget()
        bar = as_widget(row(self._switch, margins=(10, 8, 10, 0)))
        self.setLayout(column(bar, self._stack, stretched=self._stack))

    @property
    def title(self) -> str:
        """The title of the page on show."""
        return list(self.buttons)[self._stack.currentIndex()]

    def add(self, title: str, page: QWidget) -> None:
        self.buttons[title] = button = tab_button(title)
        button.setChecked(not self._stack.count())
        button.setStyleSheet("padding: 4px 2px;")
        button.clicked.connect(lambda: self.turn_to(title))
        if (layout := self._switch.layout()) is not None:
            layout.addWidget(button)
        self._stack.addWidget(page)

    def turn_to(self, title: str) -> None:
        self.buttons[title].setChecked(True)
        self._stack.setCurrentIndex(list(self.buttons).index(title))
        self.turned.emit()
