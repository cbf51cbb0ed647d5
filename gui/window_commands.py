"""The commands that every workspace shares, and the order of the menus."""

from spheroid.gui.commands import Command

_THEME = "View/window/&Theme"

COMMANDS = {
    "new_project": Command("&New Project", "file-outline", "Ctrl+N", "File/open"),
    "open_files": Command("&Open…", "folder-open-outline", "Ctrl+O", "File/open"),
    "open_logs": Command("Open Sensor Lo&g…", "compass-outline", "Ctrl+L", "File/open"),
    "new_capture": Command("Li&ve Capture", "usb-port", "Ctrl+Shift+L", "File/open"),
    "save_project": Command("&Save Project", "content-save-outline", "Ctrl+S", "File/project"),
    "save_project_as": Command("Save Project &As…", "", "Ctrl+Shift+S", "File/project"),
    "recover": Command("Recover &Unsaved Work", "", "", "File/project"),
    "export_picture": Command("&Export Picture…", "camera-outline", "Ctrl+E", "File/picture"),
    "close_file": Command("&Close File", "close", "Ctrl+W", "File/leave"),
    "close": Command("&Quit", "", "Ctrl+Q", "File/leave"),
    "undo": Command("&Undo", "undo", "Ctrl+Z", "Edit/undo"),
    "redo": Command("&Redo", "redo", "Ctrl+Shift+Z; Ctrl+Y", "Edit/undo"),
    "copy_picture": Command("Copy &Picture", "", "Ctrl+Shift+C", "Edit/picture"),
    "use_as_cloud": Command("&Fit shapes", "scatter-plot-outline", "", "Edit/table", checkable=True),
    "use_as_log": Command("Cali&brate", "compass-outline", "", "Edit/table", checkable=True),
    "choose_columns": Command("Choose C&olumns…", "table-column", "", "Edit/table"),
    "show_panorama": Command("&Panorama", "panorama-sphere-outline", "Ctrl+1", "View/kind", checkable=True),
    "show_cloud": Command("Point &cloud", "scatter-plot-outline", "Ctrl+2", "View/kind", checkable=True),
    "next_file": Command("&Next File", "", "Ctrl+Tab; F6", "View/kind"),
    "reset_view": Command("&Reset View", "fit-to-screen-outline", "Ctrl+0", "View/camera"),
    "toggle_files": Command("Fi&les Panel", "", "F9", "View/window", checkable=True),
    "toggle_settings": Command("&Settings Panel", "", "F10", "View/window", checkable=True),
    "reset_layout": Command("Reset La&yout", "", "", "View/window"),
    "theme_system": Command("As the &System", menu=_THEME, checkable=True),
    "theme_light": Command("&Light", menu=_THEME, checkable=True),
    "theme_dark": Command("&Dark", menu=_THEME, checkable=True),
    "switch_theme": Command("S&witch Light and Dark", "", "Ctrl+Shift+T", _THEME),
    "cancel": Command("&Cancel", "", "Esc", "Run/stop"),
    "show_shortcuts": Command("&Shortcuts", "keyboard-outline", "F1", "Help/help"),
    "about": Command("&About Spheroid", "", "", "Help/help"),
}

NEEDING_A_FILE = {
    *("save_project", "save_project_as", "close_file", "export_picture", "copy_picture"),
    *("undo", "redo", "reset_view", "use_as_cloud", "use_as_log", "choose_columns"),
}

GESTURES = {
    "Drag, arrow keys": "Orbit",
    "Right or middle drag": "Pan",
    "Wheel, pinch": "Zoom",
}

# The groups that come first and last in each menu. Any others go between them.
MENUS = {
    "&File": (("open", "recent", "project", "save", "export", "picture"), ("leave",)),
    "&Edit": (("undo",), ("picture", "table")),
    "&View": (("kind", "camera"), ("window",)),
    "&Run": (("run",), ("stop", "device")),
    "E&xamples": (("data",), ()),
    "&Help": ((), ("help",)),
}
