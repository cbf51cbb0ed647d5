"""The Point cloud workspace's commands and examples."""

from spheroid.gui.commands import Command, Example
from spheroid.gui.jobs import cloud_tasks

COMMANDS = {
    "export_shapes": Command("Export S&hapes…", "export-variant", "Ctrl+Shift+E", "File/export"),
    "export_points": Command("Export Labelled &Points…", "table-arrow-right", "", "File/export"),
    "fit": Command("&Fit", "play", "Ctrl+R", "Run/run", "run"),
}

EXAMPLES = (Example("Example ellipsoid", cloud_tasks.open_cloud),)
