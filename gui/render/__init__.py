"""Drawing with VTK and matplotlib. No Qt, so the window and `spheroid render` draw the same picture."""
