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
from spheroid.gui.sensor.document import CaptureDocument, Outcome, Trace
from spheroid.gui.sensor.workspace import SensorWorkspace
from spheroid.gui.shell.workspace import Shell
from spheroid.gui.widgets import dialogs
from spheroid.gui.widgets.layout import Section

_UPDATE_MS = 200


class CaptureWorkspace(SensorWorkspace[CaptureDocument]):
    icon_name = "usb-port"

    def __init__(self, document: CaptureDocument, shell: Shell) -> None:
        document.source.path.parent.mkdir(mode=0o700, exist_ok=True)
        self._recorder = Recorder(document.source.path, document.received)
        self._recorder.lost.connect(self._lose)
        self._submitted = document.received
        self.port = PortPanel()
        self.port.toggled.connect(lambda: shell.run_reporting_errors(self.toggle_capture))
        super().__init__(document, shell)
        self._clock = QTimer(self.port)
        self._clock.timeout.connect(self._catch_up)
        self._clock.start(_UPDATE_MS)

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
            self._recorder.start(*self.port.choice())
            self.document.set_recording(True)

    def calibrate(self) -> None:
        """With no title, since the status bar would flicker, and Cancel would only delay the next one."""
        self.document.received = self._submitted = self._recorder.size
        if self._submitted:
            self._submit("")
        else:
            self._requested = self.document.state.options
            self.document.settle(self._requested, Outcome(Trace()))

    def use_columns(self, columns: Columns) -> None:
        self.document.source = replace(self.document.source, columns=columns)
        self.calibrate()
        self.document.expect_calibration()

    def save_capture(self) -> bool:
        """The lines as they came, so the other sensors' columns are kept too."""
        path = self.ask_to_save("Save Capture", ".txt", {"Text": [".txt"], "CSV": [".csv"]})
        if path is None:
            return False
        with replacing(path) as scratch:
            shutil.copyfile(self.document.source.path, scratch)
        self.document.received = self._recorder.size
        self.document.mark_saved()
        self.shell.status.show_text(f"Saved {path}")
        return True

    def may_discard(self, ask_to_save_project: Callable[[], bool]) -> bool:
        self.document.received = self._recorder.size
        if not self.document.has_unsaved_work:
            return True
        question = f"Save the samples of {self.document.name}?"
        answer = dialogs.ask_about_unsaved(self.shell.window, question, "They will be lost otherwise.")
        return self.save_capture() if answer == dialogs.Answer.Save else answer == dialogs.Answer.Discard

    def close(self) -> None:
        self._clock.stop()
        self._recorder.stop()
        super().close()
        shutil.rmtree(self.document.source.path.parent, ignore_errors=True)

    def _top_panels(self) -> list[QWidget]:
        return [Section("Live capture", self.port)]

    def _catch_up(self) -> None:
        """One calibration at a time, so a slow machine falls behind by no more than that."""
        self.port.show_line(self._recorder.last_line)
        is_busy = any(job.channel == self.document.source for job in self.shell.worker.jobs)
        self.document.received = self._recorder.size
        if self._recorder.size > self._submitted and not is_busy:
            self.calibrate()

    def _stop(self) -> None:
        self._recorder.stop()
        self.calibrate()
        self.document.set_recording(False)

    def _lose(self, reason: str) -> None:
        self._stop()
        self.shell.banner.show_error(f"{reason} The samples so far are kept: save them, or press Resume.")

    def _explain(self, problem: str) -> None:
        document = self.document
        if not document.received:
            self.result.show_message(
                "Waiting for a line of numbers. If none comes, check the baud rate."
                if document.is_recording
                else "Choose the board's port, press Start, and turn the sensor slowly every way."
            )
        elif document.is_recording or not problem:
            self.result.show_message(f"No calibration yet. {problem}")
        else:
            super()._explain(problem)
