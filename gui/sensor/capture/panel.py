"""The controls of a live capture."""

from PyQt6.QtCore import QSettings, Qt, pyqtSignal
from PyQt6.QtWidgets import QComboBox, QPushButton, QSizePolicy, QWidget

from spheroid.core.errors import InputError
from spheroid.gui.sensor.capture import recorder
from spheroid.gui.widgets.forms import Rows
from spheroid.gui.widgets.layout import column, plain_label
from spheroid.gui.widgets.theme import icon

_BAUD_RATES = ("9600", "19200", "38400", "57600", "115200", "230400", "460800", "921600")
_MAX_BAUD = 100_000_000


class PortPanel(QWidget):
    toggled = pyqtSignal()

    def __init__(self) -> None:
        super().__init__()
        self.port, self.baud, self._rows = _PortBox(), QComboBox(), Rows()
        self.baud.addItems(_BAUD_RATES)
        self.port.setToolTip("The serial port that the board prints to. Choose one, or type its name.")
        self.baud.setToolTip("As in the board's Serial.begin.")
        for line, (label, box) in enumerate((("Port", self.port), ("Baud rate", self.baud))):
            box.setEditable(True)
            box.setCompleter(None)
            box.setInsertPolicy(QComboBox.InsertPolicy.NoInsert)
            box.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
            box.setAccessibleName(label)
            self._rows.grid.addWidget(plain_label(label), line, 0)
            self._rows.grid.addWidget(box, line, 1)
        self.baud.setCurrentText(str(QSettings().value("baud", "115200")))
        self.port.list_ports()
        if self.port.findText(last := str(QSettings().value("port", ""))) >= 0:
            self.port.setCurrentText(last)
        self.button = QPushButton()
        self.button.setObjectName("primary")
        self.button.clicked.connect(self.toggled)
        self.last_line = plain_label("", "note")
        self.last_line.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Preferred)
        self.setLayout(column(self._rows, self.button, self.last_line, spacing=6))

    def port_and_baud(self) -> tuple[str, int]:
        """Return the chosen port and baud rate, and remember them for the next capture."""
        port, baud = self.port.currentText().strip(), self.baud.currentText().strip()
        if not port:
            raise InputError("There is no port to open. Plug the board in, and choose it under Port.")
        if not (baud.isdecimal() and len(baud) < 12 and 0 < int(baud) <= _MAX_BAUD):
            raise InputError(f"The baud rate must be a whole number, such as 115200, not {baud!r}.")
        QSettings().setValue("port", port)
        QSettings().setValue("baud", baud)
        return port, int(baud)

    def show_state(self, is_recording: bool, has_data: bool) -> None:
        self._rows.setEnabled(not is_recording)
        self.button.setText(" Stop" if is_recording else " Resume" if has_data else " Start")
        self.button.setIcon(icon("stop" if is_recording else "record", "field"))

    def show_line(self, line: str) -> None:
        self.last_line.setText(self.fontMetrics().elidedText(line, Qt.TextElideMode.ElideRight, self.width()))


class _PortBox(QComboBox):
    def list_ports(self) -> None:
        typed = self.currentText()
        self.clear()
        self.addItems(recorder.port_names())
        if typed:
            self.setCurrentText(typed)

    def showPopup(self) -> None:
        self.list_ports()  # A board may have been plugged in meanwhile.
        super().showPopup()
