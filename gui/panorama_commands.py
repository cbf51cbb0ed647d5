"""The Panorama workspace's commands, and what the mouse does in it.

Each command is the method of that name, in the workspace or in one of its parts.
"""

from spheroid.gui.commands import Command

_NUDGE = "Edit/change/&Nudge"

COMMANDS = {
    "open_folder": Command("Open &Folder…", "folder-image", "Ctrl+Shift+O", "File/open", always=True),
    "import_boxes": Command("&Import Boxes…", "import", "Ctrl+I", "File/save"),
    "open_truth": Command("Compare with &True Boxes…", "check-decagram-outline", "", "File/save"),
    "close_truth": Command("Stop Comparing", "close", "", "File/save"),
    "save": Command("Save &Boxes", "content-save-move-outline", "Ctrl+Shift+E", "File/export", "text"),
    "save_as": Command("Save Boxes As…", "", "", "File/export"),
    "export_boxes": Command("E&xport Boxes…", "export-variant", "", "File/export"),
    "draw_boxes": Command("D&raw", "vector-square-plus", "D", "Edit/boxes", checkable=True),
    "add_box": Command("&Add Box", "plus", "Ctrl+B", "Edit/boxes"),
    "duplicate_boxes": Command("Dup&licate", "content-duplicate", "Ctrl+D", "Edit/boxes"),
    "copy_boxes": Command("&Copy Boxes", "", "Ctrl+C", "Edit/boxes"),
    "paste_boxes": Command("Paste &Boxes", "", "Ctrl+V", "Edit/boxes"),
    "delete_box": Command("&Delete", "trash-can-outline", "Del; Backspace", "Edit/boxes"),
    "select_all_boxes": Command("&Select All", "", "Ctrl+A", "Edit/select"),
    "next_box": Command("Ne&xt Box", "", "N", "Edit/select"),
    "previous_box": Command("Pre&vious Box", "", "P", "Edit/select"),
    "relabel": Command("R&elabel", "", "F2", "Edit/change"),
    "keep_boxes": Command("&Keep as Mine", "check", "K", "Edit/change"),
    "move_left": Command("Left", "", "Alt+Left", _NUDGE),
    "move_right": Command("Right", "", "Alt+Right", _NUDGE),
    "move_up": Command("Up", "", "Alt+Up", _NUDGE),
    "move_down": Command("Down", "", "Alt+Down", _NUDGE),
    "make_narrower": Command("Narrower", "", "Alt+Shift+Left", _NUDGE),
    "make_wider": Command("Wider", "", "Alt+Shift+Right", _NUDGE),
    "make_taller": Command("Taller", "", "Alt+Shift+Up", _NUDGE),
    "make_shorter": Command("Shorter", "", "Alt+Shift+Down", _NUDGE),
    "roll_left": Command("Roll Anticlockwise", "", "[", _NUDGE),
    "roll_right": Command("Roll Clockwise", "", "]", _NUDGE),
    "rename_class": Command("Rena&me Class…", "rename-box-outline", "", "Edit/classes"),
    "recolour_class": Command("Class Colour…", "palette-outline", "", "Edit/classes"),
    "set_field_of_view": Command("Field of Vie&w…", "", "", "Edit/classes"),
    "view_globe": Command("&Globe", "earth", "G", "View/sphere", checkable=True),
    "view_inside": Command("&Inside", "eye-outline", "I", "View/sphere", checkable=True),
    "view_flat": Command("&Flat", "panorama-variant-outline", "F", "View/sphere", checkable=True),
    "zoom_in": Command("Zoom In", "magnify-plus-outline", "+; =", "View/camera"),
    "zoom_out": Command("Zoom Out", "magnify-minus-outline", "-", "View/camera"),
    "zoom_to_box": Command("&Zoom to Box", "", "Z", "View/camera"),
    "previous_panorama": Command("Pre&vious Panorama", "chevron-up", "PgUp", "View/sheets"),
    "next_panorama": Command("Ne&xt Panorama", "chevron-down", "PgDown", "View/sheets"),
    "detect": Command("&Detect", "play", "Ctrl+R", "Run/run", "run"),
    "detect_all": Command("Detect in &All Panoramas", "play-box-multiple-outline", "Ctrl+Shift+R", "Run/run"),
    "choose_model": Command("Choose a &Model's Folder…", "folder-outline", "", "Run/run"),
}

GESTURES = {
    "Ctrl+drag": "Draw a box",
    "Drag a selected box": "Move, resize or roll it",
    "Alt while dragging": "Draw or resize from the centre",
    "Shift while rolling": "Steps of 15°",
    "Shift+click, Shift+drag": "Select several",
    "Double-click": "Zoom to a box, or add one",
    "1 to 9": "Give a class",
}
