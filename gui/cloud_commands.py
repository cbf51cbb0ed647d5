"""The commands of the Point cloud workspace, and those that it shares with the playground."""

from spheroid.gui.commands import Command

_SIDES = "View/axes/Look &From"

SHARED = {
    "copy_results": Command("&Copy Results", "content-copy", "Ctrl+C", "Edit/copy"),
    "fit_to_view": Command("Fit &to View", "arrow-expand-all", "F", "View/axes"),
    "toggle_orthographic": Command("Ort&hographic", "cube-outline", "O", "View/axes", "icon", checkable=True),
    **{
        f"look_from_{side}_{axis}": Command(f"{sign}{axis}", "", f"{shift}{axis.upper()}", _SIDES)
        for axis in "xyz"
        for side, sign, shift in (("plus", "+", ""), ("minus", "−", "Shift+"))
    },
    "next_colouring": Command("Next Colo&uring", "palette-outline", "C", "View/points"),
    "toggle_outliers": Command("Hi&de Outliers", "", "H", "View/points", checkable=True),
    "play_run": Command("&Play or Pause the EM Run", "play-pause", "Space", "Run/replay"),
    "previous_step": Command("Pre&vious Step", "skip-previous", ",", "Run/replay"),
    "next_step": Command("&Next Step", "skip-next", ".", "Run/replay"),
}

CLOUD = {
    "export_shapes": Command("Export S&hapes…", "export-variant", "Ctrl+Shift+E", "File/export"),
    "export_points": Command("Export Labelled &Points…", "table-arrow-right", "", "File/export"),
    "lasso_to_fit": Command("&Lasso a Region to Fit", "lasso", "L", "Edit/lasso", "icon", checkable=True),
    "lasso_to_leave_out": Command(
        "Lasso a Region to Leave &Out", "content-cut", "Shift+L", "Edit/lasso", "icon", checkable=True
    ),
    "clear_regions": Command("Fit &All Points", "selection-remove", "", "Edit/lasso"),
    "fit": Command("&Fit", "play", "Ctrl+R", "Run/run", "run"),
    **SHARED,
}

PLAYGROUND = {
    "new_scene": Command("New &Scene", "dice-multiple-outline", "Ctrl+R", "Run/run", "run"),
    **SHARED,
}

GESTURES = {
    "Click a point": "Its coordinates and its foot on the shape",
    "Double-click a point": "Turn about it",
}
