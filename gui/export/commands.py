"""The commands that export a picture of the current workspace."""

from typing import Any

from spheroid.gui.export.exporter import Exporter
from spheroid.gui.shell.feature import Command, Commands, Feature
from spheroid.gui.shell.workspace import Workspace

# fmt: off
_COMMANDS: Commands[Workspace[Any]] = {
    "export_picture": Command("&Export Picture…", "camera-outline", "Ctrl+E", "File/picture", "right",
        run=lambda w: Exporter(w).ask(), enabled=lambda w: w.has_scene),
    "copy_picture": Command("Copy &Picture", "", "Ctrl+Shift+C", "Edit/picture",
        run=lambda w: Exporter(w).copy(), enabled=lambda w: w.has_scene),
}
# fmt: on

FEATURE = Feature({Workspace: _COMMANDS})
