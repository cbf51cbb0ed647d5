import os
from functools import partialmethod

import numpy as np
import pytest
from PyQt6.QtSerialPort import QSerialPort
from PyQt6.QtTest import QTest

from spheroid.gui.sensor.capture.recorder import Recorder

tty = pytest.importorskip("tty", reason="needs pseudo-terminals", exc_type=ImportError)

OFFSET = pytest.approx((20, -10, 5), abs=0.3)


class Board:
    """The far end of a pseudo-terminal."""

    def __init__(self):
        self._far, self._near = os.openpty()
        tty.setraw(self._near)
        self.name = os.ttyname(self._near)

    def print(self, data):
        for start in range(0, len(data), 997):  # In pieces that end in the middle of lines.
            os.write(self._far, data[start : start + 997])
            QTest.qWait(2)

    def unplug(self):
        if self._far is not None:
            os.close(self._far)
            os.close(self._near)
        self._far = None


@pytest.fixture
def plug_in(user):
    """Starts capturing from a new board, in a capture that is opened first."""
    user.press("Ctrl+Shift+L")
    boards = []

    def plug():
        boards.append(Board())
        fill(user.workspace.port.port, boards[-1].name)
        user.click(user.workspace.port.button)
        assert user.document.is_recording, user.message
        return boards[-1]

    yield plug
    for board in boards:
        board.unplug()


def fill(box, text):
    box.lineEdit().selectAll()
    QTest.keyClicks(box, text)


def lines(rows, pattern="{:.2f},{:.2f},{:.2f}\r\n"):
    return "".join(pattern.format(*row) for row in rows).encode()


def calibration_of(user, count):
    user.wait(lambda: user.document.result.samples.total == count and not user.document.needs_calibration)
    return user.document.result.calibration


def test_the_fit_and_the_coverage_follow_the_sensor(user, plug_in, tumble):
    board, samples = plug_in(), tumble(800)
    below = samples[:, 2] < 5
    pattern = "Raw:0,0,8192,1,2,3,{:.0f},{:.0f},{:.0f}\r\n"
    board.print(b"Sensor found\r\n" + lines(10 * samples[below], pattern))
    half = calibration_of(user, below.sum())
    before = user.sees()
    board.print(lines(10 * samples[~below], pattern))
    whole = calibration_of(user, 800)
    assert half.coverage < 0.65 < 0.95 < whole.coverage
    assert whole.offset / 10 == OFFSET
    assert whole.unit == "0.1uT"
    assert (user.sees() != before).any()
    assert user.workspace.port.last_line.text().startswith("Raw:")


def test_unplugging_loses_no_sample_and_the_capture_resumes_and_saves(user, plug_in, tumble, tmp_path):
    first, second = lines(tumble()[:300]), lines(tumble()[300:])
    board = plug_in()
    board.print(first + b"12.5,3.25,1")
    calibration_of(user, 300)
    board.unplug()
    user.wait(lambda: "disconnected" in user.message)
    assert not user.document.is_recording
    assert calibration_of(user, 300).offset == OFFSET

    plug_in().print(second)
    calibration_of(user, 600)
    user.press("Ctrl+R")
    user.press("Ctrl+Shift+E", tmp_path / "boat")
    assert (tmp_path / "boat.txt").read_bytes() == first + second
    scratch = user.document.source.path
    user.press("Ctrl+W")
    assert user.workspace is None
    assert not scratch.exists()


def test_closing_or_quitting_asks_first_and_a_failed_save_keeps_the_capture(user, plug_in, tumble, tmp_path):
    board, data = plug_in(), lines(tumble(100))
    board.print(data)
    calibration_of(user, 100)
    user.press("Ctrl+Q", "Cancel")
    (tmp_path / "link.txt").symlink_to(tmp_path / "nowhere" / "log.txt")
    user.press("Ctrl+W", "Save", tmp_path / "link.txt")
    assert "cannot be written" in user.message
    assert user.window.isVisible()
    board.print(data)
    calibration_of(user, 200)
    user.press("Ctrl+W", "Save", tmp_path / "log.txt")
    assert user.workspace is None
    assert (tmp_path / "log.txt").read_bytes() == 2 * data


def test_unnamed_columns_are_picked_while_the_capture_runs(user, plug_in, tumble):
    board = plug_in()
    data = lines(np.column_stack([tumble(200) / 10, tumble(200)]), "{:.2f} " * 6 + "\n")
    board.print(data)
    user.wait(lambda: "Choose Columns" in user.workspace.result.text())
    user.click(user.button("choose_columns"))
    dialog = user.dialog()
    board.print(data)
    user.click(dialog.cards["4", "5", "6"])
    user.click(dialog.buttons["log"])
    assert calibration_of(user, 400).offset == OFFSET


def test_a_wrong_port_or_baud_rate_is_explained(user, plug_in, tmp_path):
    panel = user.workspace.port
    user.click(panel.button)
    assert "no port" in user.message
    fill(panel.port, str(tmp_path / "gone"))
    user.click(panel.button)
    assert "gone: cannot be opened" in user.message
    fill(panel.baud, "fast")
    user.click(panel.button)
    assert "baud rate must be" in user.message
    assert not user.document.is_recording

    fill(panel.baud, "9600")
    plug_in().print(np.random.default_rng(0).bytes(3000))
    user.wait(lambda: "What has come" in user.workspace.result.text())
    assert "check the baud rate" in user.workspace.result.text()
    user.press("Ctrl+W", "Discard")
    assert user.workspace is None


def test_dtr_goes_up_before_rts_and_a_port_without_them_still_records(user, plug_in, tumble, monkeypatch):
    raised = []

    def failing(port, line, is_up):
        raised.append((line, is_up))
        port.errorOccurred.emit(QSerialPort.SerialPortError.UnknownError)

    monkeypatch.setattr(QSerialPort, "setDataTerminalReady", partialmethod(failing, "DTR"))
    monkeypatch.setattr(QSerialPort, "setRequestToSend", partialmethod(failing, "RTS"))
    plug_in().print(lines(tumble(300)))
    assert raised == [("DTR", True), ("RTS", True)]
    assert calibration_of(user, 300).offset == OFFSET


@pytest.mark.parametrize(
    ("error", "is_unplug"),
    [("PermissionError", True), ("UnknownError", True), ("UnsupportedOperationError", False)],
)
def test_the_errors_by_which_windows_reports_an_unplug_end_the_recording(
    app, qtbot, tmp_path, error, is_unplug
):
    board, recorder, reasons = Board(), Recorder(tmp_path / "log.txt"), []
    recorder.lost.connect(reasons.append)
    recorder.start(board.name, 9600)
    with qtbot.waitSignal(recorder.grew):
        board.print(b"1,2,3\n")
    port = recorder.findChild(QSerialPort)
    port.errorOccurred.emit(QSerialPort.SerialPortError[error])
    assert (len(reasons), port.isOpen()) == (is_unplug, not is_unplug)
    assert (tmp_path / "log.txt").read_bytes() == b"1,2,3\n"
    recorder.stop()
    board.unplug()


def test_closing_after_a_save_asks_while_samples_may_still_arrive(user, plug_in, tumble, tmp_path):
    board, data = plug_in(), lines(tumble(100))
    board.print(data)
    calibration_of(user, 100)
    user.press("Ctrl+Shift+E", tmp_path / "first.csv")
    for keys in ("Ctrl+W", "Ctrl+N", "Ctrl+Q"):
        user.press(keys, "Cancel")
    board.print(data)
    calibration_of(user, 200)
    user.press("Ctrl+R")
    user.press("Ctrl+W", "Save", tmp_path / "second.txt")
    assert [(tmp_path / name).read_bytes() for name in ("first.csv", "second.txt")] == [data, 2 * data]


def test_a_capture_is_not_saved_under_an_ending_that_it_does_not_match(user, plug_in, tumble, tmp_path):
    plug_in().print(lines(tumble(100), "{:.2f} {:.2f} {:.2f}\n"))
    calibration_of(user, 100)
    for name in ("log.json", "log.csv"):
        user.press("Ctrl+W", "Save", tmp_path / name)
        assert f"{name}: the name must end in one of .txt, .log." in user.message
        assert not (tmp_path / name).exists()
    assert user.document.is_recording
