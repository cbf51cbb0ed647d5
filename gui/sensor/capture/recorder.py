"""Copying the lines from a serial port into a file, where the table reader finds them like any others."""

from pathlib import Path

from PyQt6.QtCore import QIODevice, QObject, QSignalBlocker, pyqtSignal
from PyQt6.QtSerialPort import QSerialPort, QSerialPortInfo

from spheroid.core.errors import InputError

_Error = QSerialPort.SerialPortError
_MAX_LINE_BYTES = 4096
_HARMLESS = (_Error.NoError, _Error.UnsupportedOperationError, _Error.TimeoutError)
"""Reading goes on after these. On Windows an unplug can be a PermissionError or an UnknownError."""
_ADVICE = {
    _Error.DeviceNotFoundError: " Is the board plugged in?",
    _Error.PermissionError: (
        " Close any other program that uses it, such as a serial monitor."
        " On Linux, your user must be in the port's group, usually dialout."
    ),
}


def port_names() -> list[str]:
    """Return the names of the serial ports, USB ones first."""
    ports = sorted(QSerialPortInfo.availablePorts(), key=lambda port: not port.hasVendorIdentifier())
    return [port.portName() for port in ports]


class Recorder(QObject):
    """Appends the complete lines from a serial port to a file. It never writes to the port."""

    grew = pyqtSignal(int)
    """So many bytes have been added to the file."""
    lost = pyqtSignal(str)
    """The port has closed by itself, for this reason."""

    def __init__(self, path: Path) -> None:
        super().__init__()
        self._path = path
        self._last_line = self._unfinished = b""
        self._port = QSerialPort(self)
        self._port.readyRead.connect(self._read_lines)
        self._port.errorOccurred.connect(self._on_error)

    @property
    def last_line(self) -> str:
        """The latest line as text, or the start of the first one."""
        return " ".join((self._last_line or self._unfinished).decode(errors="replace").split())

    def start(self, name: str, baud: int) -> None:
        """Open the port `name`, and record until `stop` or until it is lost."""
        self._port.setPortName(name)
        self._port.setBaudRate(baud)
        if not self._port.open(QIODevice.OpenModeFlag.ReadOnly):
            advice = _ADVICE.get(self._port.error(), "")
            raise InputError(f"{name}: cannot be opened: {self._port.errorString().rstrip('.')}.{advice}")
        # Boards with native USB print nothing without DTR, and the ESP32-S2 and S3 need RTS too. DTR goes
        # first, since RTS alone resets an ESP32, or starts the sequence that enters its bootloader.
        with QSignalBlocker(self._port):  # A port without these lines reports errors, and still works.
            self._port.setDataTerminalReady(True)
            self._port.setRequestToSend(True)

    def stop(self) -> None:
        if self._port.isOpen():
            self._read_lines()
            self._port.close()
        self._unfinished = b""  # A line that was cut short would read as a wrong sample.

    def _read_lines(self) -> None:
        """Append the complete lines that have arrived, and keep any unfinished one for later."""
        data = self._unfinished + self._port.readAll().data()
        end = max(data.rfind(b"\n"), data.rfind(b"\r")) + 1
        lines, self._unfinished = data[:end], data[end:][-_MAX_LINE_BYTES:]
        if not lines:
            return
        self._last_line = (lines.strip().splitlines() or [self._last_line])[-1]
        try:
            with self._path.open("ab") as stream:
                stream.write(lines)
        except OSError as error:
            self._port.close()
            self.lost.emit(f"The capture cannot grow: {error.strerror}.")
        else:
            self.grew.emit(len(lines))

    def _on_error(self, error: QSerialPort.SerialPortError) -> None:
        if error not in _HARMLESS and self._port.isOpen():
            self.stop()
            self.lost.emit(f"{self._port.portName()} was disconnected.")
