"""The Panorama workspace's commands and examples."""

from spheroid.gui.commands import Command, Example
from spheroid.gui.jobs import panorama_tasks

COMMANDS = {
    "save": Command("Save &Boxes", "export-variant", "Ctrl+Shift+E", "File/export"),
    "save_as": Command("Save Boxes As…", "", "", "File/export"),
    "add_box": Command("&Add Box", "plus", "Ctrl+B", "Edit/boxes"),
    "delete_box": Command("&Delete Box", "trash-can-outline", "Del; Backspace", "Edit/boxes"),
    "detect": Command("&Detect", "play", "Ctrl+R", "Run/run", "run"),
}

EXAMPLES = (Example("Example lake", panorama_tasks.open_panorama),)
