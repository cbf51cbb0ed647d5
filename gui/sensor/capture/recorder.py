"""Copying the lines from a serial port into a file, where the table reader finds them like any others."""

from pathlib import Path

from PyQt6.QtCore import QIODevice, QObject, pyqtSignal
from PyQt6.QtSerialPort import QSerialPort, QSerialPortInfo

from spheroid.core.errors import InputError

_Error = QSerialPort.SerialPortError
_LONGEST_LINE = 4096
_ADVICE = {
    _Error.DeviceNotFoundError: " Is the board plugged in?",
    _Error.PermissionError: (
        " Close any other program that uses it, such as a serial monitor."
        " On Linux, your user must be in the port's group, usually dialout."
    ),
}


def port_names() -> list[str]:
    """USB ports first, since that is where boards are."""
    ports = sorted(QSerialPortInfo.availablePorts(), key=lambda port: not port.hasVendorIdentifier())
    return [port.portName() for port in ports]


class Recorder(QObject):
    """It only ever reads from the port. Each `start` adds to the same file."""

    lost = pyqtSignal(str)
    """The port has closed by itself, for this reason."""

    def __init__(self, path: Path, size: int = 0) -> None:
        super().__init__()
        self.size = size
        self._path = path
        self._last_line = self._unfinished = b""
        self._port = QSerialPort(self)
        self._port.readyRead.connect(self._take)
        self._port.errorOccurred.connect(self._check)

    @property
    def last_line(self) -> str:
        return " ".join((self._last_line or self._unfinished).decode(errors="replace").split())

    def start(self, name: str, baud: int) -> None:
        self._port.setPortName(name)
        self._port.setBaudRate(baud)
        if not self._port.open(QIODevice.OpenModeFlag.ReadOnly):
            advice = _ADVICE.get(self._port.error(), "")
            raise InputError(f"{name}: cannot be opened: {self._port.errorString().rstrip('.')}.{advice}")
        self._port.setDataTerminalReady(True)  # Boards with native USB print nothing without it.

    def stop(self) -> None:
        if self._port.isOpen():
            self._take()
            self._port.close()
        self._unfinished = b""  # A line that was cut short would read as a wrong sample.

    def _take(self) -> None:
        data = self._unfinished + self._port.readAll().data()
        end = max(data.rfind(b"\n"), data.rfind(b"\r")) + 1
        lines, self._unfinished = data[:end], data[end:][-_LONGEST_LINE:]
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
            self.size += len(lines)

    def _check(self, error: QSerialPort.SerialPortError) -> None:
        if error in (_Error.ResourceError, _Error.ReadError) and self._port.isOpen():
            self.stop()
            self.lost.emit(f"{self._port.portName()} was disconnected.")
