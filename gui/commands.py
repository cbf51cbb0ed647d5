"""Everything that the menus, the toolbar and the keyboard can ask for."""

from dataclasses import dataclass
from typing import Any

from spheroid.gui.capture_workspace import CaptureWorkspace
from spheroid.gui.cloud_workspace import CloudWorkspace
from spheroid.gui.log_workspace import LogWorkspace, SensorWorkspace
from spheroid.gui.panorama_workspace import PanoramaWorkspace
from spheroid.gui.workspace import Workspace


@dataclass(frozen=True)
class Command:
    text: str
    icon: str = ""
    keys: str = ""
    """Shortcuts, with "; " between them."""
    of: type[Workspace[Any]] | None = None
    """The kind of workspace that it needs. Without one, it is the window's."""


# Each calls the method of its name, on the current workspace or on the window.
COMMANDS = {
    "open_files": Command("&Open…", "folder-open-outline", "Ctrl+O"),
    "open_boxes": Command("Open &Boxes…", "", "Ctrl+Shift+O"),
    "open_logs": Command("Open Sensor Lo&g…", "compass-outline", "Ctrl+L"),
    "new_capture": Command("Li&ve Capture", CaptureWorkspace.icon_name, "Ctrl+Shift+L"),
    "open_example_log": Command("Example Se&nsor Log"),
    "open_example_cloud": Command("Example &Ellipsoid"),
    "open_example_panorama": Command("Example &Lake"),
    "save": Command("&Save Boxes", "content-save-outline", "Ctrl+S", PanoramaWorkspace),
    "save_as": Command("Save Boxes &As…", "", "Ctrl+Shift+S", PanoramaWorkspace),
    "export_shapes": Command("Export S&hapes…", "export-variant", "Ctrl+S", CloudWorkspace),
    "export_points": Command("Export Labelled &Points…", "table-arrow-right", "Ctrl+Shift+S", CloudWorkspace),
    "save_capture": Command("&Save Capture…", "content-save-outline", "Ctrl+S", CaptureWorkspace),
    "export_calibration": Command("Export Cal&ibration…", "export-variant", "Ctrl+S", LogWorkspace),
    "export_samples": Command(
        "Export Calibrated S&amples…", "table-arrow-right", "Ctrl+Shift+S", SensorWorkspace
    ),
    "export_screenshot": Command("Export Sc&reenshot…", "camera-outline", "Ctrl+E", Workspace),
    "close_file": Command("&Close File", "close", "Ctrl+W"),
    "close": Command("&Quit", "", "Ctrl+Q"),
    "add_box": Command("&Add Box", "plus", "Ctrl+B", PanoramaWorkspace),
    "delete_box": Command("&Delete Box", "trash-can-outline", "Del; Backspace", PanoramaWorkspace),
    "use_as_cloud": Command("&Fit shapes", CloudWorkspace.icon_name),
    "use_as_log": Command("Cali&brate", LogWorkspace.icon_name),
    "choose_columns": Command("Choose C&olumns…", "table-column"),
    "show_panorama": Command("&Panorama", PanoramaWorkspace.icon_name, "Ctrl+1"),
    "show_cloud": Command("Point &cloud", CloudWorkspace.icon_name, "Ctrl+2"),
    "reset_view": Command("&Reset View", "fit-to-screen-outline", "Ctrl+0", Workspace),
    "fit": Command("&Fit", "play", "Ctrl+R", CloudWorkspace),
    "calibrate": Command("Cali&brate", "play", "Ctrl+R", LogWorkspace),
    "toggle_capture": Command("&Start or Stop Capture", "", "Ctrl+R", CaptureWorkspace),
    "detect": Command("&Detect", "play", "Ctrl+R", PanoramaWorkspace),
    "cancel": Command("&Cancel", "", "Esc"),
}

MENUS = {
    "&File": [
        ["open_files", "open_boxes", "open_logs", "new_capture"],
        ["open_example_cloud", "open_example_log", "open_example_panorama"],
        ["save", "save_as", "save_capture"],
        ["export_shapes", "export_points", "export_calibration", "export_samples", "export_screenshot"],
        ["close_file", "close"],
    ],
    "&Edit": [["undo", "redo"], ["add_box", "delete_box"], ["choose_columns"]],
    "&View": [["show_panorama", "show_cloud"], ["use_as_cloud", "use_as_log"], ["reset_view"]],
    "&Run": [["fit", "calibrate", "toggle_capture", "detect", "cancel"]],
}
