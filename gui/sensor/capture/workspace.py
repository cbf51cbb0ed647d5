"""A log that grows from a serial port, and is calibrated again as it does."""

import shutil
from collections.abc import Callable
from dataclasses import replace

from PyQt6.QtCore import QTimer
from PyQt6.QtWidgets import QWidget

from spheroid.core.io.atomic import replacing
from spheroid.gui.model.document import Columns
from spheroid.gui.sensor.capture.panel import PortPanel
from spheroid.gui.sensor.capture.recorder import Recorder
from spheroid.gui.sensor.document import CalibrationResult, CaptureDocument, DrawnSamples
from spheroid.gui.sensor.workspace import SensorWorkspace
from spheroid.gui.shell.workspace import Shell
from spheroid.gui.widgets import dialogs
from spheroid.gui.widgets.layout import Section

_UPDATE_MS = 200


class CaptureWorkspace(SensorWorkspace[CaptureDocument]):
    icon_name = "usb-port"

    def __init__(self, document: CaptureDocument, shell: Shell) -> None:
        document.source.path.parent.mkdir(mode=0o700, exist_ok=True)
        self._recorder = Recorder(document.source.path)
        self._recorder.grew.connect(self._on_received)
        self._recorder.lost.connect(self._on_lost)
        self._submitted = document.received
        self.port = PortPanel()
        self.port.toggled.connect(lambda: shell.run_reporting_errors(self.toggle_capture))
        super().__init__(document, shell)
        self._timer = QTimer(self.port)
        self._timer.timeout.connect(self._poll)
        self._timer.start(_UPDATE_MS)

    def refresh(self) -> None:
        super().refresh()
        self.port.show_state(self.document.is_recording, self.document.received > 0)

    @property
    def can_choose_columns(self) -> bool:
        return self.document.received > 0

    def toggle_capture(self) -> None:
        self.shell.banner.dismiss()
        if self.document.is_recording:
            self._stop()
        else:
            self._recorder.start(*self.port.port_and_baud())
            self.document.set_recording(True)

    def calibrate(self) -> None:
        """Calibrate the samples so far. The job has no title, so the status bar does not flicker."""
        self._submitted = self.document.received
        if self._submitted:
            self._submit("")
        else:
            self._requested = self.document.state.options
            self.document.set_results(self._requested, [CalibrationResult(DrawnSamples())])

    def use_columns(self, columns: Columns) -> None:
        self.document.source = replace(self.document.source, columns=columns)
        self.calibrate()
        self.document.invalidate_calibration()

    def save_capture(self) -> bool:
        """Ask for a file and save the lines as they came. Return whether they were saved."""
        filters = {"Text": [".txt", ".log"]}
        if _is_comma_separated(self.document.source.path.read_bytes()):
            filters["CSV"] = [".csv"]
        path = self.ask_to_save("Save Capture", ".txt", filters)
        if path is None:
            return False
        with replacing(path) as scratch:
            shutil.copyfile(self.document.source.path, scratch)
        self.document.mark_saved()
        self.shell.status.show_text(f"Saved {path}")
        return True

    def may_discard(self, ask_to_save_project: Callable[[], bool]) -> bool:
        if not self.document.has_unsaved_work:
            return True
        question = f"Save the samples of {self.document.name}?"
        answer = dialogs.ask_about_unsaved(self.shell.window, question, "They will be lost otherwise.")
        return self.save_capture() if answer == dialogs.Answer.Save else answer == dialogs.Answer.Discard

    def close(self) -> None:
        self._timer.stop()
        self._recorder.stop()
        super().close()
        shutil.rmtree(self.document.source.path.parent, ignore_errors=True)

    def _top_panels(self) -> list[QWidget]:
        return [Section("Live capture", self.port)]

    def _on_received(self, count: int) -> None:
        self.document.received += count

    def _poll(self) -> None:
        """Show the latest line, and calibrate any new samples unless a calibration is running."""
        self.port.show_line(self._recorder.last_line)
        is_busy = any(job.channel == self.document.source for job in self.shell.worker.jobs)
        if self.document.received > self._submitted and not is_busy:
            self.calibrate()

    def _stop(self) -> None:
        self._recorder.stop()
        self.calibrate()
        self.document.set_recording(False)

    def _on_lost(self, reason: str) -> None:
        self._stop()
        self.shell.banner.show_error(f"{reason} The samples so far are kept: save them, or press Resume.")

    def _show_no_calibration(self, error: str) -> None:
        document = self.document
        if not document.received:
            self.result.show_message(
                "Waiting for a line of numbers. If none comes, check the baud rate."
                if document.is_recording
                else "Choose the board's port, press Start, and turn the sensor slowly every way."
            )
        elif document.is_recording or not error:
            self.result.show_message(f"No calibration yet. {error}")
        else:
            super()._show_no_calibration(error)


def _is_comma_separated(lines: bytes) -> bool:
    """Return whether the last of `lines` has commas, and no semicolon or tab as its separator."""
    last = lines.rstrip().rpartition(b"\n")[2]
    return b"," in last and b";" not in last and b"\t" not in last
