"""The commands that every workspace shares, and the order of the menus."""

from spheroid.gui.commands import Command

COMMANDS = {
    "open_files": Command("&Open…", "folder-open-outline", "Ctrl+O", "File/open"),
    "open_logs": Command("Open Sensor Lo&g…", "compass-outline", "Ctrl+L", "File/open"),
    "new_capture": Command("Li&ve Capture", "usb-port", "Ctrl+Shift+L", "File/open"),
    "export_screenshot": Command("&Export Picture…", "camera-outline", "Ctrl+E", "File/picture"),
    "close_file": Command("&Close File", "close", "Ctrl+W", "File/leave"),
    "close": Command("&Quit", "", "Ctrl+Q", "File/leave"),
    "undo": Command("&Undo", "undo", "Ctrl+Z", "Edit/undo"),
    "redo": Command("&Redo", "redo", "Ctrl+Shift+Z; Ctrl+Y", "Edit/undo"),
    "choose_columns": Command("Choose C&olumns…", "table-column", "", "Edit/table"),
    "show_panorama": Command("&Panorama", "panorama-sphere-outline", "Ctrl+1", "View/kind", checkable=True),
    "show_cloud": Command("Point &cloud", "scatter-plot-outline", "Ctrl+2", "View/kind", checkable=True),
    "use_as_cloud": Command("&Fit shapes", "scatter-plot-outline", "", "Edit/table", checkable=True),
    "use_as_log": Command("Cali&brate", "compass-outline", "", "Edit/table", checkable=True),
    "reset_view": Command("&Reset View", "fit-to-screen-outline", "Ctrl+0", "View/camera"),
    "cancel": Command("&Cancel", "", "Esc", "Run/stop"),
}

# The groups that come first and last in each menu. Any others go between them.
MENUS = {
    "&File": (("open", "save", "export", "picture"), ("leave",)),
    "&Edit": (("undo",), ("table",)),
    "&View": (("kind", "camera"), ("window",)),
    "&Run": (("run",), ("stop",)),
    "E&xamples": (("data",), ()),
    "&Help": ((), ("help",)),
}
