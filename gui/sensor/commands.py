"""The sensor feature's commands, examples and files."""

from itertools import count
from typing import Any

from spheroid.core.io.flight_logs import FLIGHT_LOG_SUFFIXES
from spheroid.core.io.tables import TABLE_SUFFIXES
from spheroid.gui.sensor import tasks
from spheroid.gui.sensor.capture.workspace import CaptureWorkspace
from spheroid.gui.sensor.document import CaptureDocument, DrawnSamples, capture_source
from spheroid.gui.sensor.workspace import LogWorkspace, SensorWorkspace
from spheroid.gui.shell.feature import Command, Commands, Example, Feature
from spheroid.gui.shell.opener import FileOpener
from spheroid.gui.shell.tables.tasks import TableUse
from spheroid.gui.widgets import dialogs

_CALIBRATE = TableUse("log", "Cali&brate", "compass-outline", tasks.open_log, tasks.is_sensor_log)


def _open_logs(opener: FileOpener) -> None:
    opener.open(dialogs.ask_to_open(opener.shell.window, "Open Sensor Log", {}), _CALIBRATE)


def _new_capture(opener: FileOpener) -> None:
    names = {each.name for each in opener.manager.documents()}
    name = next(name for number in count(1) if (name := f"Capture {number}") not in names)
    opener.manager.open_document(CaptureDocument(capture_source(name), DrawnSamples()))


# fmt: off
_GLOBAL: Commands[FileOpener] = {
    "open_logs": Command("Open Sensor Lo&g…", "compass-outline", "Ctrl+L", "File/open", run=_open_logs),
    "new_capture": Command("Li&ve Capture", "usb-port", "Ctrl+Shift+L", "File/open", run=_new_capture),
}

_LOG: Commands[LogWorkspace] = {
    "export_calibration": Command("Export Cal&ibration…", "export-variant", "Ctrl+Shift+E", "File/export",
        run=LogWorkspace.export_calibration, enabled=lambda w: w.calibration),
    "calibrate": Command("Cali&brate", "play", "Ctrl+R", "Run/run", "run", run=LogWorkspace.calibrate),
}

_SENSOR: Commands[SensorWorkspace[Any]] = {
    "check_calibration": Command("Chec&k a Saved Calibration…", "clipboard-check-outline", "", "Run/run",
        run=SensorWorkspace.check_calibration),
    "export_samples": Command("Export Calibrated S&amples…", "table-arrow-right", "", "File/export",
        run=SensorWorkspace.export_samples, enabled=lambda w: w.calibration),
}

_CAPTURE: Commands[CaptureWorkspace] = {
    "save_capture": Command("Save Cap&ture…", "export-variant", "Ctrl+Shift+E", "File/export", "text",
        run=CaptureWorkspace.save_capture, enabled=lambda w: w.document.received),
    "toggle_capture": Command("&Start or Stop Capture", "", "Ctrl+R", "Run/run",
        run=CaptureWorkspace.toggle_capture),
}
# fmt: on

FEATURE = Feature(
    {FileOpener: _GLOBAL, LogWorkspace: _LOG, SensorWorkspace: _SENSOR, CaptureWorkspace: _CAPTURE},
    examples=(Example("Example sensor log", tasks.open_log),),
    file_filters={"Sensor logs": (*TABLE_SUFFIXES, *FLIGHT_LOG_SUFFIXES, ".gz")},
    table_use=_CALIBRATE,
)
